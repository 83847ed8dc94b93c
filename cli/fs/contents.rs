//! The commands that join, cut and replicate files: `-getmerge`, `-appendToFile`, `-concat`,
//! `-truncate` and `-setrep`.

use std::{cell::RefCell, str::FromStr, time::Duration};

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use staddle_client::CreateOptions;
use staddle_proto::hadoop::{
    ConcatRequestProto, GetBlockLocationsRequestProto, GetBlockLocationsResponseProto,
    IsFileClosedRequestProto, IsFileClosedResponseProto, SetReplicationRequestProto,
    SetReplicationResponseProto, TruncateRequestProto, TruncateResponseProto,
};
use tokio::time::sleep;

use super::{
    flags::{Flags, MANY, misuse, number},
    glob,
    item::{self, Item},
    shell::{IS_DIRECTORY, Shell},
    staging::{WriteOptions, write_file},
    streams::{Reader, WHOLE, Writer, create_empty},
    walk::Walk,
};

const POLL_PERIOD: Duration = Duration::from_millis(250);
/// `-setrep -w` prints a dot every ten seconds.
const POLLS_PER_DOT: u32 = 40;
const CONCAT_OPERANDS: &str = "<target path> <src path> <src path> ...";

pub async fn merge(shell: &Shell, words: Vec<String>) -> Result<()> {
    let mut flags = Flags::parse(words, "nl skip-empty-file", 2..=MANY)?;
    let target = Item::local(shell, &flags.take_destination()).await?;
    ensure!(!target.is_directory(), target.error(IS_DIRECTORY));
    let files = RefCell::new(Vec::new());
    Walk::one_by_one(shell)
        .operands(&flags.operands, async |item, _| {
            let mut found =
                if item.existing()?.is_directory { item.children().await? } else { vec![item.clone()] };
            item::sort(&mut found);
            files.borrow_mut().extend(found.into_iter().filter(|file| !file.is_directory()));
            Ok(())
        })
        .await?;
    // A file that lacks a part could pass for the whole.
    if shell.has_failed() {
        return Ok(());
    }
    let files = files.into_inner();
    let progress = shell.progress();
    progress.set_length(files.iter().flat_map(|file| &file.status).map(|status| status.length).sum());
    let create = CreateOptions { overwrite: true, ..CreateOptions::default() };
    write_file(&target.place, WriteOptions { create, ..WriteOptions::default() }, async |writer| {
        for file in &files {
            let is_empty = file.existing()?.length == 0;
            if !is_empty {
                writer
                    .write_from(Reader::open(&file.place, WHOLE, false).await?, |bytes| progress.inc(bytes))
                    .await?;
            }
            if flags.has("nl") && !(is_empty && flags.has("skip-empty-file")) {
                writer.write(Bytes::from_static(b"\n")).await?;
            }
        }
        Ok(())
    })
    .await
}

pub async fn append(shell: &Shell, words: Vec<String>) -> Result<()> {
    ensure!(words.len() >= 2, "missing destination argument");
    let mut flags = Flags::parse(words, "n", 2..=MANY)?;
    let target = glob::expand_one(shell, &flags.take_destination()).await?;
    let (client, path) = (target.place.hdfs("append")?, &target.place.path);
    // All are checked first, so that running the command again does not add some of them twice.
    let mut sources = Vec::new();
    if flags.operands.iter().any(|operand| operand != "-") {
        for operand in &flags.operands {
            ensure!(operand != "-", "stdin (-) must be the sole input argument when present");
            let source = Item::local(shell, operand).await?;
            source.file()?;
            sources.push(source.place);
        }
    }
    if target.status.is_none() {
        create_empty(&target.place, false).await?;
    }
    let mut writer = Writer::Hdfs(if flags.has("n") {
        client.append_in_new_block(path).await?
    } else {
        client.append(path).await?
    });
    let outcome = async {
        if sources.is_empty() {
            writer.write_from(Reader::standard_input(), |_| {}).await?;
        }
        for source in &sources {
            writer.write_from(Reader::open(source, WHOLE, false).await?, |_| {}).await?;
        }
        Ok(())
    }
    .await;
    // Left open, the file would shut other writers out until its lease ended.
    outcome.and(writer.close().await)
}

pub async fn concat(shell: &Shell, words: Vec<String>) -> Result<()> {
    let items = glob::expand_all(shell, &words).await?;
    let Some((target, sources)) = items.split_first() else {
        bail!("Target path not specified. {CONCAT_OPERANDS}")
    };
    ensure!(sources.len() >= 2, "The number of source paths is less than 2. {CONCAT_OPERANDS}");
    ensure!(target.file().is_ok(), "Target path {} does not exist or is not file.", target.place.qualified());
    let file_system = target.place.file_system();
    for source in sources {
        let path = source.place.qualified();
        ensure!(source.file().is_ok(), "{path} does not exist or is not file.");
        ensure!(
            source.place.file_system() == file_system,
            misuse(format!("Wrong FS: {path}, expected: {file_system}"))
        );
    }
    let srcs = sources.iter().map(|source| source.place.path.clone()).collect();
    target.place.change("concat", &ConcatRequestProto { trg: target.place.path.clone(), srcs }).await
}

/// Takes the first operand, which must be `expected`.
fn take_number<T: FromStr>(shell: &Shell, flags: &mut Flags, expected: &str) -> Result<T> {
    Ok(number(&flags.operands.remove(0))
        .inspect_err(|_| shell.warn(format_args!("Illegal {expected} integer expected")))?)
}

pub async fn truncate(shell: &Shell, words: Vec<String>) -> Result<()> {
    let mut flags = Flags::parse(words, "w", 2..=MANY)?;
    let length: i64 = take_number(shell, &mut flags, "length, a non-negative")?;
    let length = u64::try_from(length).map_err(|_| misuse("length must be >= 0"))?;
    let unfinished = RefCell::new(Vec::new());
    Walk::one_by_one(shell)
        .operands(&flags.operands, async |item, output| {
            let (before, shown) = (item.file()?.length, &item.shown);
            let sizes = format!("Current size: {before}, truncate size: {length}.");
            ensure!(length <= before, misuse(format!("Cannot truncate to a larger file size. {sizes}")));
            let client = item.place.hdfs("truncate")?;
            let request = TruncateRequestProto { src: item.place.path.clone(), new_length: length, client_name: client.name().into() };
            if client.call::<_, TruncateResponseProto>("truncate", &request).await?.result {
                output.line(format_args!("Truncated {shown} to length: {length}"));
            } else if flags.has("w") {
                unfinished.borrow_mut().push(item.clone());
            } else {
                output.line(format_args!(
                    "Truncating {shown} to length: {length}. Wait for block recovery to complete before further \
                     updating this file."
                ));
            }
            Ok(())
        })
        .await?;
    for item in unfinished.into_inner() {
        shell.print(format_args!("Waiting for {} ...", item.shown))?;
        shell.flush()?;
        while !is_closed(&item).await? {
            sleep(POLL_PERIOD).await;
        }
        shell.print(format_args!("Truncated {} to length: {length}", item.shown))?;
    }
    Ok(())
}

async fn is_closed(item: &Item) -> Result<bool> {
    let request = IsFileClosedRequestProto { src: item.place.path.clone() };
    let answer: IsFileClosedResponseProto =
        item.place.hdfs("truncate")?.call("isFileClosed", &request).await?;
    Ok(answer.result)
}

pub async fn set_replication(shell: &Shell, words: Vec<String>) -> Result<()> {
    let mut flags = Flags::parse(words, "R w", 2..=MANY)?;
    let replication: i16 = take_number(shell, &mut flags, "replication, a positive")?;
    ensure!(replication >= 1, misuse("replication must be >= 1"));
    let changed = RefCell::new(Vec::new());
    // The files are waited for in the order of their changes.
    let walk = if flags.has("w") { Walk::one_by_one(shell) } else { Walk::pipelined(shell) };
    walk.descending(true)
        .operands(&flags.operands, async |item, output| {
            if item.existing()?.is_directory {
                return Ok(());
            }
            if let Some(client) = &item.place.client {
                let request = SetReplicationRequestProto {
                    src: item.place.path.clone(),
                    replication: replication as u32,
                };
                let answer: SetReplicationResponseProto = client.call("setReplication", &request).await?;
                ensure!(answer.result, "Could not set replication for: {}", item.shown);
            }
            output.line(format_args!("Replication {replication} set: {}", item.shown));
            changed.borrow_mut().extend(flags.has("w").then(|| item.clone()));
            Ok(())
        })
        .await?;
    for item in changed.into_inner() {
        wait_for_replicas(shell, &item, replication as usize).await?;
    }
    Ok(())
}

async fn wait_for_replicas(shell: &Shell, item: &Item, wanted: usize) -> Result<()> {
    shell.write(format!("Waiting for {} ...", item.shown).as_bytes())?;
    let request = GetBlockLocationsRequestProto {
        src: item.place.path.clone(),
        offset: 0,
        length: i64::MAX.cast_unsigned(),
    };
    let (mut polls, mut has_warned) = (0, false);
    while let Some(client) = &item.place.client {
        let answer: GetBlockLocationsResponseProto = client.call("getBlockLocations", &request).await?;
        let mut counts = answer.locations.iter().flat_map(|file| &file.blocks).map(|block| block.locs.len());
        let Some(count) = counts.find(|count| *count != wanted) else { break };
        if count > wanted && !has_warned {
            shell.print(
                "\nWARNING: the waiting time may be long for DECREASING the number of replications.",
            )?;
            has_warned = true;
        }
        if polls % POLLS_PER_DOT == 0 {
            shell.write(b".")?;
        }
        shell.flush()?;
        polls += 1;
        sleep(POLL_PERIOD).await;
    }
    shell.print(" done")
}
