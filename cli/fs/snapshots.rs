//! `-createSnapshot`, `-deleteSnapshot` and `-renameSnapshot`.

use anyhow::{Result, ensure};
use staddle_proto::hadoop::{
    CreateSnapshotRequestProto, CreateSnapshotResponseProto, DeleteSnapshotRequestProto,
    RenameSnapshotRequestProto,
};

use super::{flags::misuse, glob, place::Place, shell::Shell};

async fn directory(shell: &Shell, operand: &str) -> Result<Place> {
    let item = glob::expand_one(shell, operand).await?;
    item.directory()?;
    Ok(item.place)
}

fn exactly<const COUNT: usize>(words: Vec<String>) -> Result<[String; COUNT]> {
    words.try_into().map_err(|_| misuse("Incorrect number of arguments."))
}

pub async fn create(shell: &Shell, words: Vec<String>) -> Result<()> {
    ensure!(!words.is_empty(), misuse("<snapshotDir> is missing."));
    ensure!(words.len() <= 2, misuse("Too many arguments."));
    let root = directory(shell, &words[0]).await?;
    let request =
        CreateSnapshotRequestProto { snapshot_root: root.path.clone(), snapshot_name: words.get(1).cloned() };
    let answer: CreateSnapshotResponseProto =
        root.hdfs("a snapshot")?.call("createSnapshot", &request).await?;
    shell.print(format_args!("Created snapshot {}", answer.snapshot_path))
}

pub async fn delete(shell: &Shell, words: Vec<String>) -> Result<()> {
    let [operand, name] = exactly(words)?;
    let root = directory(shell, &operand).await?;
    let request =
        DeleteSnapshotRequestProto { snapshot_root: root.path.clone(), snapshot_name: name.clone() };
    root.change("deleteSnapshot", &request).await?;
    shell.print(format_args!("Deleted snapshot {name} under {}", root.qualified()))
}

pub async fn rename(shell: &Shell, words: Vec<String>) -> Result<()> {
    let [operand, old, new] = exactly(words)?;
    let root = directory(shell, &operand).await?;
    let request = RenameSnapshotRequestProto {
        snapshot_root: root.path.clone(),
        snapshot_old_name: old.clone(),
        snapshot_new_name: new.clone(),
    };
    root.change("renameSnapshot", &request).await?;
    shell.print(format_args!("Renamed snapshot {old} to {new} under {}", root.qualified()))
}
