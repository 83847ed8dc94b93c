//! `-rm`, and the trash.

use std::io;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use staddle_client::path;
use staddle_rpc::exception;

use super::{
    flags::Flags,
    glob,
    item::{Item, Place, Remote},
    shell::{IS_DIRECTORY, NOT_FOUND, Shell, path_error},
};

/// Other clients may be taking the same names in the trash.
const MAX_TRASH_ATTEMPTS: usize = 5;

pub async fn run(shell: &Shell, flags: Flags) -> Result<()> {
    for operand in &flags.operands {
        let Some(mut items) = shell.report(glob::expand(shell, operand).await)? else { continue };
        items.retain(|item| item.status.is_some());
        if items.is_empty() && !flags.has("f") {
            shell.report::<()>(Err(path_error(operand, NOT_FOUND)))?;
        }
        for item in items {
            shell.report(remove(shell, &flags, item).await)?;
        }
    }
    Ok(())
}

async fn remove(shell: &Shell, flags: &Flags, item: Item<Remote>) -> Result<()> {
    let recursive = flags.has("r") || flags.has("R");
    ensure!(recursive || !item.is_directory(), item.error(IS_DIRECTORY));
    let Remote { client, path } = &item.place;
    let trash = item.place.at(path::join(&client.home(), ".Trash"));
    if !flags.has("skipTrash")
        && !path::is_within(path, &trash.path)
        && trash_is_on(shell, &item.place).await?
    {
        let moved = move_to_trash(&item.place, &trash).await;
        let moved = moved.with_context(|| item.error("Not moved to the trash (-skipTrash deletes it)"))?;
        eprintln!("Moved: '{}' to trash at: {}", item.place.qualified(), moved.qualified());
        return Ok(());
    }
    if flags.has("safely") && !is_confirmed(shell, &item.place).await? {
        shell.warn(item.error("Left as it is"));
        return Ok(());
    }
    let problem = if path == "/" { "The root cannot be deleted" } else { NOT_FOUND };
    ensure!(client.delete(path, recursive).await?, item.error(problem));
    shell.print(format_args!("Deleted {}", item.shown))
}

async fn trash_is_on(shell: &Shell, place: &Remote) -> Result<bool> {
    Ok(shell.config.float("fs.trash.interval", 0.0, 0.0..)? > 0.0
        || !place.client.trash_interval().await?.is_zero())
}

/// Moves `place` to the same path under `trash`/Current. Names that are taken there get a time added.
async fn move_to_trash(place: &Remote, trash: &Remote) -> Result<Remote> {
    ensure!(!path::is_within(&trash.path, &place.path), "it contains the trash");
    let mut attempts = 0;
    loop {
        attempts += 1;
        let mut target = trash.join("Current");
        let mut names = place.path[1..].split('/').peekable();
        while let Some(name) = names.next() {
            let is_last = names.peek().is_none();
            if is_last {
                place.client.mkdirs(&target.path, 0o700).await?;
            }
            target = target.join(name);
            if target.status().await?.is_some_and(|found| is_last || !found.is_directory) {
                target.path += &Timestamp::now().as_millisecond().to_string();
            }
        }
        match place.client.rename(&place.path, &target.path, staddle_client::Rename::ToTrash).await {
            Err(error) if error.is(exception::FILE_ALREADY_EXISTS) && attempts < MAX_TRASH_ATTEMPTS => {}
            outcome => return Ok(outcome.map(|()| target)?),
        }
    }
}

async fn is_confirmed(shell: &Shell, place: &Remote) -> Result<bool> {
    let limit: u64 = shell.config.number("hadoop.shell.safely.delete.limit.num.files", 100, 0..)?;
    let files = place.client.content_summary(&place.path).await?.file_count;
    if limit == 0 || files <= limit {
        return Ok(true);
    }
    eprint!("Proceed deleting {files} files? (Y or N) ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes"))
}
