//! A user's trash, `.Trash` in the home directory: moving a path into it, and `-expunge`.

use std::{iter, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};
use jiff::Timestamp;
use staddle_client::{Rename, path};
use staddle_config::{TRASH_CURRENT, TRASH_DIRECTORY, TrashSettings, trash_checkpoint_names};
use staddle_rpc::exception;
use tokio::time::sleep;

use super::{
    flags::Flags,
    place::Place,
    shell::{Shell, is_exception, is_fatal},
};

/// Other clients may be taking the same names in the trash.
const MAX_ATTEMPTS: usize = 5;
const ADVICE: &str = "Consider using -skipTrash option";

/// The cluster's interval wins over the client's, unless it is zero.
pub async fn settings(shell: &Shell, place: &Place) -> Result<TrashSettings> {
    let mut settings = TrashSettings::from_config(&shell.config)?;
    if let Some(client) = &place.client {
        let interval = client.trash_interval().await?;
        settings.interval = if interval.is_zero() { settings.interval } else { interval };
    }
    Ok(settings)
}

/// Moves `place` to the same path under `Current`. `None` if it is in the trash already.
pub async fn move_in(place: &Place) -> Result<Option<Place>> {
    let trash = place.home()?.join(TRASH_DIRECTORY);
    let source = place.qualified();
    if path::is_within(&place.path, &trash.path) {
        return Ok(None);
    }
    ensure!(
        !path::is_within(&trash.path, &place.path),
        "Cannot move \"{source}\" to the trash, as it contains the trash. {ADVICE}"
    );
    let wanted = trash.join(TRASH_CURRENT).join(&place.path[1..]);
    let mut attempts = 0;
    loop {
        attempts += 1;
        let mut target = wanted.clone();
        let outcome = async {
            make_room(&mut target).await?;
            place.rename(&target, Rename::ToTrash).await
        }
        .await;
        let Err(error) = outcome else { return Ok(Some(target)) };
        if is_fatal(&error) {
            return Err(error);
        }
        let is_missing = is_exception(&error, exception::FILE_NOT_FOUND);
        ensure!(!is_missing || place.status().await?.is_some(), "File does not exist: {source}");
        // If the source is there, the emptier has just made a checkpoint of the target's directory.
        if attempts == MAX_ATTEMPTS || !(is_missing || is_exception(&error, exception::FILE_ALREADY_EXISTS)) {
            bail!("Failed to move {source} to trash {}: {error:#}. {ADVICE}", target.qualified());
        }
    }
}

/// Makes the parents of `target`. A name on the way to it that is taken gets the time added.
async fn make_room(target: &mut Place) -> Result<()> {
    let parent = |target: &Place| target.parent().ok_or_else(|| anyhow!("the trash is the root"));
    if let Err(error) = parent(target)?.make_directory(0o700).await {
        let mut blocking = None;
        for ancestor in iter::successors(target.parent(), Place::parent) {
            // Below a file, the look-up itself may be refused.
            if let Ok(Some(found)) = ancestor.status().await {
                blocking = Some(ancestor).filter(|_| !found.is_directory);
                break;
            }
        }
        let file = blocking.ok_or(error)?;
        target.path.insert_str(file.path.len(), &Timestamp::now().as_millisecond().to_string());
        parent(target)?.make_directory(0o700).await?;
    }
    let plain = target.path.clone();
    while target.status().await?.is_some() {
        sleep(Duration::from_millis(1)).await;
        target.path = format!("{plain}{}", Timestamp::now().as_millisecond());
    }
    Ok(())
}

pub async fn expunge(shell: &Shell, words: Vec<String>) -> Result<()> {
    let flags = Flags::parse(words, "immediate fs=", 0..=2)?;
    let start = shell.working_directory(flags.value("fs").filter(|uri| !uri.is_empty()).unwrap_or("/"))?;
    let trash = start.home()?.join(TRASH_DIRECTORY);
    if trash.status().await?.is_none() {
        return Ok(());
    }
    let (settings, immediate) = (settings(shell, &trash).await?, flags.has("immediate"));
    if immediate {
        make_checkpoint(shell, &trash).await?;
    }
    for (name, _) in trash.list().await? {
        let is_due = settings.has_expired(&name, Timestamp::now())
            || (immediate && TrashSettings::is_checkpoint(&name));
        let entry = trash.join(&name);
        if is_due && entry.delete(true).await? {
            shell.remark(format_args!("Deleted trash checkpoint: {}", entry.path));
        }
    }
    if immediate { Ok(()) } else { make_checkpoint(shell, &trash).await }
}

async fn make_checkpoint(shell: &Shell, trash: &Place) -> Result<()> {
    let current = trash.join(TRASH_CURRENT);
    if current.status().await?.is_none() {
        return Ok(());
    }
    for checkpoint in trash_checkpoint_names(Timestamp::now()).map(|name| trash.join(&name)) {
        if checkpoint.status().await?.is_none() {
            current.rename(&checkpoint, Rename::Plain).await?;
            shell.remark(format_args!("Created trash checkpoint: {}", checkpoint.path));
            return Ok(());
        }
    }
    bail!("no name is free for a checkpoint in {}", trash.path)
}
