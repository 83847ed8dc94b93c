//! `-stat`, `-test` and `-checksum`.

use anyhow::{Result, bail};
use jiff::tz::TimeZone;
use rustix::fs::{Access, access};
use staddle_proto::{
    hadoop::{CheckAccessRequestProto, FsActionProto},
    mode_string,
};
use staddle_rpc::exception;

use super::{
    flags::{Flags, MANY, misuse},
    item::Item,
    ls::format_time,
    place::Place,
    shell::{Shell, is_exception},
    walk::Walk,
};

const SECONDS: &str = "%Y-%m-%d %H:%M:%S";

pub async fn stat(shell: &Shell, words: Vec<String>) -> Result<()> {
    let mut flags = Flags::parse(words, "R", 1..=MANY)?;
    let format = if flags.operands[0].contains('%') { flags.operands.remove(0) } else { "%y".into() };
    let descends = flags.has("R");
    let paths = Flags::parse(flags.operands, "R", 1..=MANY)?.operands;
    Walk::pipelined(shell)
        .descending(descends)
        .operands(&paths, async |item, output| describe(item, &format).map(|line| output.line(line)))
        .await
}

fn describe(item: &Item, format: &str) -> Result<String> {
    let status = item.existing()?;
    let (mut line, mut letters) = (String::new(), format.chars());
    while let Some(letter) = letters.next() {
        if letter != '%' {
            line.push(letter);
            continue;
        }
        line += &match letters.next() {
            Some('a') => format!("{:o}", status.mode),
            Some('A') => mode_string(false, status.mode.into()).split_off(1),
            Some('b') => status.length.to_string(),
            Some('F') => (if status.is_directory { "directory" } else { "regular file" }).into(),
            Some('g') => status.group.clone(),
            Some('n') => item.place.name().into(),
            Some('o') => status.block_bytes.to_string(),
            Some('r') => status.replication.to_string(),
            Some('u') => status.owner.clone(),
            Some('x') => format_time(status.accessed_ms, &TimeZone::UTC, SECONDS),
            Some('X') => status.accessed_ms.cast_signed().to_string(),
            Some('y') => format_time(status.modified_ms, &TimeZone::UTC, SECONDS),
            Some('Y') => status.modified_ms.cast_signed().to_string(),
            other => other.into_iter().collect(),
        };
    }
    Ok(line)
}

pub async fn test(shell: &Shell, words: Vec<String>) -> Result<()> {
    const TESTS: &str = "e d f s z w r";
    let flags = Flags::parse(words, TESTS, 1..=1)?;
    let test = match TESTS.split(' ').filter(|test| flags.has(test)).collect::<Vec<_>>()[..] {
        [test] => test,
        [] => bail!(misuse("No test flag given")),
        _ => bail!(misuse("Only one test flag is allowed")),
    };
    Walk::pipelined(shell)
        .operands(&flags.operands, async |item, _| {
            let holds = match (&item.status, test) {
                (None, _) => false,
                (Some(status), "d") => status.is_directory,
                (Some(status), "f") => !status.is_directory,
                (Some(status), "s") => status.length > 0,
                (Some(status), "z") => status.length == 0,
                (_, "w") => is_allowed(&item.place, FsActionProto::Write, Access::WRITE_OK).await?,
                (_, "r") => is_allowed(&item.place, FsActionProto::Read, Access::READ_OK).await?,
                _ => true,
            };
            if !holds {
                shell.fail();
            }
            Ok(())
        })
        .await
}

async fn is_allowed(place: &Place, in_hdfs: FsActionProto, on_disk: Access) -> Result<bool> {
    if place.client.is_none() {
        return Ok(access(&place.path, on_disk).is_ok());
    }
    match place
        .change("checkAccess", &CheckAccessRequestProto { path: place.path.clone(), mode: in_hdfs.into() })
        .await
    {
        Err(error)
            if [exception::ACCESS_CONTROL, exception::FILE_NOT_FOUND]
                .iter()
                .any(|class| is_exception(&error, class)) =>
        {
            Ok(false)
        }
        outcome => outcome.map(|()| true),
    }
}

pub async fn checksum(shell: &Shell, words: Vec<String>) -> Result<()> {
    let flags = Flags::parse(words, "v", 1..=MANY)?;
    Walk::pipelined(shell)
        .operands(&flags.operands, async |item, output| {
            let block_bytes = item.file()?.block_bytes;
            let checksum = match &item.place.client {
                Some(client) => {
                    client.checksum(&item.place.path, client.settings().composite_checksums).await?
                }
                None => None,
            };
            let checksum = checksum.map_or("NONE".into(), |sum| format!("{}\t{}", sum.algorithm, sum.hex()));
            let more = if flags.has("v") { format!("\tBlockSize={block_bytes}") } else { String::new() };
            output.line(format_args!("{}\t{checksum}{more}", item.shown));
            Ok(())
        })
        .await
}
