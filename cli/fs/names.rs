//! The commands that make and change names: `-mkdir`, `-mv`, `-touch` and `-touchz`.

use anyhow::{Result, ensure};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use staddle_client::Rename;
use staddle_proto::hadoop::{RenameRequestProto, RenameResponseProto};

use super::{
    destination::{Destination, check_source},
    flags::{Flags, MANY, misuse, take_option},
    glob,
    shell::{EXISTS, NOT_FOUND, REFUSED, Shell, path_error},
    streams::create_empty,
    walk::Walk,
};

pub async fn mkdir(shell: &Shell, words: Vec<String>) -> Result<()> {
    let flags = Flags::parse(words, "p", 1..=MANY)?;
    Walk::one_by_one(shell)
        .operands(&flags.operands, async |item, _| {
            if item.status.is_some() {
                item.directory()?;
                ensure!(flags.has("p"), item.error(EXISTS));
                return Ok(());
            }
            if let Some(parent) = item.place.parent().filter(|_| !flags.has("p")) {
                ensure!(parent.status().await?.is_some(), path_error(&parent.qualified(), NOT_FOUND));
            }
            item.place.make_directory(0o777).await
        })
        .await
}

pub async fn mv(shell: &Shell, words: Vec<String>) -> Result<()> {
    let mut flags = Flags::parse(words, "", 2..=MANY)?;
    let destination = Destination(glob::expand_one(shell, &flags.take_destination()).await?);
    let sources = glob::expand_all(shell, &flags.operands).await?;
    destination.check(sources.len(), false).await?;
    Walk::one_by_one(shell)
        .items(sources, async |source, _| {
            let target = destination.target(source.place.name());
            check_source(source, &target).await?;
            let (from, to) = (&source.place, &target.place);
            let is_taken = to.status().await?.is_some();
            ensure!(from.file_system() == to.file_system(), source.error("Does not match target filesystem"));
            ensure!(!is_taken, target.error(EXISTS));
            let Some(client) = &from.client else { return from.rename(to, Rename::Plain).await };
            // The older of the two calls, whose refusals are the ones that Hadoop's shell prints.
            let request = RenameRequestProto { src: from.path.clone(), dst: to.path.clone() };
            ensure!(
                client.call::<_, RenameResponseProto>("rename", &request).await?.result,
                source.error(REFUSED)
            );
            Ok(())
        })
        .await
}

pub async fn touchz(shell: &Shell, words: Vec<String>) -> Result<()> {
    let flags = Flags::parse(words, "", 1..=MANY)?;
    Walk::one_by_one(shell)
        .operands(&flags.operands, async |item, _| {
            if item.status.is_some() {
                ensure!(item.file()?.length == 0, item.error("Not a zero-length file"));
            } else {
                item.check_parent().await?;
            }
            create_empty(&item.place, true).await
        })
        .await
}

pub async fn touch(shell: &Shell, mut words: Vec<String>) -> Result<()> {
    let given = take_option(&mut words, "-t")?;
    let flags = Flags::parse(words, "a m c t", 1..=MANY)?;
    let given = given.as_deref().map(parse_time).transpose()?;
    Walk::one_by_one(shell)
        .operands(&flags.operands, async |item, _| {
            if item.status.is_none() {
                item.check_parent().await?;
            }
            if item.place.status().await?.is_none() {
                if flags.has("c") {
                    return Ok(());
                }
                create_empty(&item.place, false).await?;
                if given.is_none() {
                    return Ok(());
                }
            }
            let time = given.unwrap_or_else(Timestamp::now).as_millisecond().cast_unsigned();
            let unless_only = |other, own| (flags.has(own) || !flags.has(other)).then_some(time);
            item.place.set_times(unless_only("a", "m"), unless_only("m", "a")).await
        })
        .await
}

fn parse_time(text: &str) -> Result<Timestamp> {
    let time = DateTime::strptime("%Y%m%d:%H%M%S", text)
        .and_then(|time| TimeZone::system().to_ambiguous_timestamp(time).later());
    time.map_err(|_| {
        misuse(format!(
            "Unable to parse the specified timestamp {text}. The expected format is yyyyMMdd:HHmmss"
        ))
    })
}
