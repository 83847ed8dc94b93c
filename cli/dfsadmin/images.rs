//! `-saveNamespace`, `-rollEdits` and `-fetchImage`.

use std::{fs, io::Write, path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use staddle_config::keys;
use staddle_journalnode::Journal;
use staddle_proto::hadoop::{
    Empty, RollEditsResponseProto, SaveNamespaceRequestProto, SaveNamespaceResponseProto,
};
use staddle_rpc::peer::Trust;

use super::{Admin, BadArguments, say};
use crate::pages::Pages;

const IMAGE_PAGE: &str = "/imagetransfer?getimage=1&txid=latest";
const NAME_HEADER: &str = "x-image-edits-name";
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn save_namespace(admin: &Admin, args: &[&str]) -> Result<()> {
    let request = match args {
        [] => SaveNamespaceRequestProto::default(),
        ["-beforeShutdown"] => unless_recent(admin)?,
        _ => bail!(BadArguments),
    };
    admin
        .on_each_namenode("Save namespace", async |target| {
            let answer: SaveNamespaceResponseProto = target.client.call("saveNamespace", &request).await?;
            let text = if answer.saved() {
                "Save namespace successful"
            } else {
                "No extra checkpoint has been made"
            };
            Ok(target.line(text, "for"))
        })
        .await
}

/// Asks for an image only if several checkpoints were missed.
fn unless_recent(Admin { config, .. }: &Admin) -> Result<SaveNamespaceRequestProto> {
    let missed = config.read(keys::NAMENODE_MISSING_CHECKPOINTS)?;
    let period = config.read(keys::NAMENODE_CHECKPOINT_PERIOD)?;
    let window = missed.saturating_mul(period.as_secs());
    let gap = missed.saturating_mul(config.read(keys::NAMENODE_CHECKPOINT_TXNS)?);
    say(format_args!(
        "Do checkpoint if necessary before stopping namenode. \
         The time window is {window} seconds, and the transaction gap is {gap}"
    ))?;
    Ok(SaveNamespaceRequestProto { time_window: Some(window), tx_gap: Some(gap) })
}

pub async fn roll_edits(admin: &Admin, args: &[&str]) -> Result<()> {
    ensure!(args.is_empty(), BadArguments);
    let answer: RollEditsResponseProto = admin.client.call("rollEdits", &Empty {}).await?;
    say(format_args!(
        "Successfully rolled edit logs.\nNew segment starts at txid {}",
        answer.new_segment_tx_id
    ))
}

/// Copies the newest image. It gets its name only once it is whole and synced.
///
/// An image holds the keys of tokens, so it takes more than a user's word: a superuser's ticket, or else a daemon's
/// proof.
pub async fn fetch_image(admin: &Admin, args: &[&str]) -> Result<()> {
    let [directory] = args else { bail!(BadArguments) };
    let directory = Path::new(directory);
    ensure!(directory.is_dir(), "{directory:?} is not a directory");
    match admin.config.uses_kerberos()? {
        true => fetch_from_namenode(admin, directory).await,
        false => fetch_from_journal(admin, directory).await,
    }
}

async fn fetch_from_journal(Admin { config, .. }: &Admin, directory: &Path) -> Result<()> {
    let fetch = async {
        let journal = Journal::from_config(config, Trust::from_config(config)?)?;
        let txid = *journal.images().await?.first().context("the JournalNodes hold no image")?;
        anyhow::Ok(journal.fetch_image(txid, &staddle_namenode::image::file_in(directory, txid)).await?)
    };
    fetch.await.context("cannot fetch an image, which without Kerberos only the daemons' own user can")
}

async fn fetch_from_namenode(admin: &Admin, directory: &Path) -> Result<()> {
    // Only the active answers, so this finds it.
    admin.client.status("/").await?;
    let pages = Pages::of_last_active(&admin.config, &admin.client, SILENCE_TIMEOUT)?;
    let image = pages.get(IMAGE_PAGE).await?;
    let is_image =
        |name: &&String| name.strip_prefix("fsimage_").is_some_and(|txid| txid.parse::<u64>().is_ok());
    let name = image.headers.get(NAME_HEADER).filter(is_image);
    let path =
        directory.join(name.with_context(|| format!("{} did not name an image", pages.url(IMAGE_PAGE)))?);
    let partial = path.with_added_extension("tmp");
    let download = async {
        let mut file = staddle_disk::create_file(&partial)?;
        image.for_each_piece(|piece| Ok(file.write_all(&piece)?)).await?;
        anyhow::Ok(staddle_disk::commit_file(&file, &partial, &path)?)
    };
    let outcome = download.await.inspect_err(|_| drop(fs::remove_file(&partial)));
    outcome.with_context(|| format!("cannot fetch {path:?}"))
}
