//! `-cat`, `-mkdir` and `-mv`.

use anyhow::{Result, anyhow, ensure};
use staddle_client::path;

use super::{
    destination::Destination,
    flags::Flags,
    glob,
    item::{Item, Place, Remote},
    shell::{EXISTS, IS_DIRECTORY, NOT_DIRECTORY, NOT_FOUND, Shell, path_error},
};

pub async fn cat(shell: &Shell, flags: Flags) -> Result<()> {
    let cat = async |item: Item<Remote>| {
        ensure!(!item.existing()?.is_directory, item.error(IS_DIRECTORY));
        item.place.read(flags.has("ignoreCrc"), |bytes| shell.write(bytes)).await
    };
    for item in glob::expand_all(shell, &flags.operands).await? {
        shell.report(cat(item).await)?;
    }
    Ok(())
}

pub async fn mkdir(shell: &Shell, flags: Flags) -> Result<()> {
    let mkdir = async |item: Item<Remote>| {
        if let Some(status) = &item.status {
            ensure!(status.is_directory, item.error(NOT_DIRECTORY));
            ensure!(flags.has("p"), item.error(EXISTS));
            return Ok(());
        }
        if let Some(parent) = item.place.parent().filter(|_| !flags.has("p")) {
            ensure!(parent.status().await?.is_some(), path_error(&parent.qualified(), NOT_FOUND));
        }
        item.place.make_directory().await
    };
    for item in glob::expand_all(shell, &flags.operands).await? {
        shell.report(mkdir(item).await)?;
    }
    Ok(())
}

pub async fn mv(shell: &Shell, mut flags: Flags) -> Result<()> {
    let destination = Destination::remote(shell, &flags.take_destination()).await?;
    let sources = glob::expand_all(shell, &flags.operands).await?;
    destination.check(sources.len(), false).await?;
    let mv = async |source: Item<Remote>| {
        let is_directory = source.existing()?.is_directory;
        let target = destination.target(source.place.name());
        let (from, to) = (&source.place, &target.place);
        ensure!(
            from.client.nameservice().id == to.client.nameservice().id,
            source.error("Does not match target filesystem")
        );
        if is_directory && path::is_within(&to.path, &from.path) {
            let (target, problem) = match to.path == from.path {
                true => (to.qualified(), "are identical"),
                false => (target.shown, "is a subdirectory of itself"),
            };
            return Err(anyhow!("`{}' to `{target}': {problem}", source.shown));
        }
        ensure!(to.status().await?.is_none(), target.error(EXISTS));
        Ok(from.client.rename(&from.path, &to.path, staddle_client::Rename::Plain).await?)
    };
    for source in sources {
        shell.report(mv(source).await)?;
    }
    Ok(())
}
