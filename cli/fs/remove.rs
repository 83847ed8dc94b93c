//! `-rm` and `-rmdir`.

use std::{
    collections::{HashMap, hash_map::Entry},
    io,
};

use anyhow::{Result, bail, ensure};
use staddle_config::keys;

use super::{
    flags::{Flags, MANY},
    glob,
    item::Item,
    shell::{REFUSED, Shell},
    trash,
    walk::{Output, Walk},
};

pub async fn rm(shell: &Shell, words: Vec<String>) -> Result<()> {
    let flags = Flags::parse(words, "f r R skipTrash safely", 1..=MANY)?;
    let recursive = flags.has("r") || flags.has("R");
    let mut items = glob::expand_each(shell, &flags.operands, flags.has("f")).await?;
    items.retain(|item| item.status.is_some() || !flags.has("f"));
    let mut has_trash = HashMap::new();
    for Item { place, .. } in items.iter().filter(|_| !flags.has("skipTrash")) {
        if let Entry::Vacant(entry) = has_trash.entry(place.file_system()) {
            entry.insert(!trash::settings(shell, place).await?.interval.is_zero());
        }
    }
    let remove = async |item: &Item, output: &mut Output| {
        let place = &item.place;
        if recursive {
            item.existing()?
        } else {
            item.file()?
        };
        if has_trash.get(&place.file_system()) == Some(&true)
            && let Some(moved) = trash::move_in(place).await?
        {
            output.remark =
                Some(format!("Moved: '{}' to trash at: {}", place.qualified(), moved.qualified()));
            return Ok(());
        }
        if flags.has("safely") && !is_confirmed(shell, item).await? {
            output.remark = Some("Delete aborted at user request.\n".into());
            return Ok(());
        }
        if !place.delete(recursive).await? {
            ensure!(
                flags.has("skipTrash") || place.path == "/",
                "File does not exist: {}",
                place.qualified()
            );
            bail!(item.error(REFUSED));
        }
        output.line(format_args!("Deleted {}", item.shown));
        Ok(())
    };
    let walk = if flags.has("safely") { Walk::one_by_one(shell) } else { Walk::pipelined(shell) };
    walk.items(items, remove).await
}

async fn is_confirmed(shell: &Shell, item: &Item) -> Result<bool> {
    let limit = shell.config.read(keys::SAFELY_DELETE_LIMIT)?;
    let files = if limit == 0 { 0 } else { item.place.summary().await?.file_count };
    if files <= limit {
        return Ok(true);
    }
    shell.flush()?;
    loop {
        eprint!("Proceed deleting {files} files? (Y or N) ");
        let mut answer = String::new();
        let has_ended = io::stdin().read_line(&mut answer)? == 0;
        match answer.trim().to_ascii_lowercase().as_str() {
            "y" | "yes" => return Ok(true),
            "n" | "no" => return Ok(false),
            _ if has_ended => return Ok(false),
            _ => eprintln!("Invalid input: {}", answer.trim()),
        }
    }
}

pub async fn rmdir(shell: &Shell, words: Vec<String>) -> Result<()> {
    const IGNORE: &str = "-ignore-fail-on-non-empty";
    let flags = Flags::parse(words, IGNORE, 1..=MANY)?;
    Walk::pipelined(shell)
        .operands(&flags.operands, async |item, _| {
            item.directory()?;
            if item.place.list().await?.is_empty() {
                ensure!(item.place.delete(false).await?, item.error(REFUSED));
            } else {
                ensure!(flags.has(IGNORE), item.error("Directory is not empty"));
            }
            Ok(())
        })
        .await
}
