//! Writes a file under a temporary name and renames it once it is whole, so that a write that fails
//! or is interrupted leaves the target as it was, and nothing beside it.

use std::{collections::BTreeMap, future::pending, process, sync::Once, time::Duration};

use anyhow::Result;
use futures::future::join_all;
use parking_lot::Mutex;
use staddle_client::{CreateOptions, Rename};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::{RwLock, RwLockReadGuard},
    time::timeout,
};

use super::{place::Place, sidecar, streams::Writer};

/// How long an interrupted command may spend on its temporary files.
const CLEANUP_PATIENCE: Duration = Duration::from_secs(10);

/// The temporary files, by name. `None` once the command has been interrupted.
static UNFINISHED: Mutex<Option<BTreeMap<String, Place>>> = Mutex::new(Some(BTreeMap::new()));
/// Shared while a temporary file is being made, so that the cleanup cannot come too early for it.
static CREATING: RwLock<()> = RwLock::const_new(());

#[derive(Clone, Copy, Default)]
pub struct WriteOptions {
    pub create: CreateOptions,
    /// Under the final name from the start.
    pub direct: bool,
    pub with_sidecar: bool,
}

pub async fn write_file(
    target: &Place,
    options: WriteOptions,
    fill: impl AsyncFnOnce(&mut Writer) -> Result<()>,
) -> Result<()> {
    let finish = async |mut writer: Writer| {
        fill(&mut writer).await?;
        writer.close().await
    };
    // A rename would put a plain file in the place of /dev/null or a named pipe.
    if target.is_special() {
        return finish(Writer::create(target, options.create).await?).await;
    }
    if options.direct {
        if target.client.is_none() {
            sidecar::remove(&target.path)?;
        }
        finish(Writer::create(target, options.create).await?).await?;
    } else {
        // Unique, so that two copies to one target cannot publish each other's unfinished bytes.
        let temporary = target.resolve(&format!("../.{:016x}._COPYING_", rand::random::<u64>()));
        let creating = enlist(&temporary).await?;
        let writer = Writer::create(&temporary, options.create).await;
        drop(creating);
        let outcome = async {
            finish(writer?).await?;
            temporary.rename(target, Rename::overwriting(options.create.overwrite)).await
        }
        .await;
        if outcome.is_err() {
            // The first error is the one to report.
            let _ = temporary.delete(false).await;
        }
        update(|files| drop(files.remove(temporary.name()))).await;
        outcome?;
    }
    if options.with_sidecar { sidecar::write(&target.path) } else { Ok(()) }
}

async fn enlist(temporary: &Place) -> Result<RwLockReadGuard<'static, ()>> {
    static WATCH: Once = Once::new();
    if !WATCH.is_completed() {
        let signals = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        // On a worker, since the main thread may be blocked on a pipe.
        WATCH.call_once(|| drop(tokio::spawn(clean_up_at(signals))));
    }
    let creating = CREATING.read().await;
    update(|files| drop(files.insert(temporary.name().into(), temporary.clone()))).await;
    Ok(creating)
}

/// After an interrupt it never returns: the cleanup ends the process.
async fn update(change: impl FnOnce(&mut BTreeMap<String, Place>)) {
    let is_done = UNFINISHED.lock().as_mut().map(change).is_some();
    if !is_done {
        pending().await
    }
}

async fn clean_up_at((mut interrupt, mut terminate): (Signal, Signal)) {
    let kind = tokio::select! {
        _ = interrupt.recv() => SignalKind::interrupt(),
        _ = terminate.recv() => SignalKind::terminate(),
    };
    let _no_more = timeout(CLEANUP_PATIENCE, CREATING.write()).await;
    let files = UNFINISHED.lock().take().unwrap_or_default();
    let _ = timeout(CLEANUP_PATIENCE, join_all(files.values().map(|file| file.delete(false)))).await;
    process::exit(128 + kind.as_raw_value())
}
