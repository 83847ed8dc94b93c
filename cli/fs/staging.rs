//! Writes a file under a temporary name and renames it once it is whole, so that a write that fails
//! or is interrupted leaves the target as it was, and nothing beside it.

use std::{collections::BTreeMap, fs, future::pending, process, sync::Once, time::Duration};

use anyhow::Result;
use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use parking_lot::Mutex;
use staddle_client::{CreateOptions, Rename};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::{RwLock, RwLockReadGuard},
    time::timeout,
};

use super::{local, place::Place, sidecar, streams::Writer};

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
    /// A local file and its name are on the disk at the end, because its source is about to be deleted.
    pub syncs: bool,
}

pub async fn write_file(
    target: &Place,
    options: WriteOptions,
    fill: impl AsyncFnOnce(&mut Writer) -> Result<()>,
) -> Result<()> {
    let (named, real) = (target, target.without_links());
    // What a file replaces is gone for good, so the file must be safe first.
    let syncs = (options.syncs || real.is_some()) && !target.is_special();
    let finish = async |mut writer: Writer| {
        fill(&mut writer).await?;
        if syncs {
            writer.sync()?;
        }
        writer.close().await
    };
    // A rename would put a plain file in the place of /dev/null, a named pipe or a link.
    if target.is_special() {
        return finish(Writer::create(target, options.create).await?).await;
    }
    let target = real.as_ref().unwrap_or(target);
    if named.is_link() {
        sidecar::remove(&named.path)?;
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
    if let Some(parent) = target.parent().filter(|parent| options.syncs && parent.client.is_none()) {
        local::sync_directory(&parent.path)?;
    }
    if options.with_sidecar { sidecar::write(&named.path) } else { Ok(()) }
}

async fn enlist(temporary: &Place) -> Result<RwLockReadGuard<'static, ()>> {
    static WATCH: Once = Once::new();
    if !WATCH.is_completed() {
        let signals = ending_signals()?;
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

/// Without those that the process was started to ignore, as under `nohup`.
fn ending_signals() -> Result<Vec<(SignalKind, Signal)>> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask =
        status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    let ends = |kind: &SignalKind| mask.is_some_and(|ignored| ignored >> (kind.as_raw_value() - 1) & 1 == 0);
    let kinds = [SignalKind::hangup(), SignalKind::interrupt(), SignalKind::terminate()];
    kinds.into_iter().filter(ends).map(|kind| Ok((kind, signal(kind)?))).collect()
}

async fn clean_up_at(signals: Vec<(SignalKind, Signal)>) {
    let arrival =
        |(kind, mut signal): (SignalKind, Signal)| async move { signal.recv().await.map(|()| kind) };
    let mut arrivals: FuturesUnordered<_> = signals.into_iter().map(arrival).collect();
    let Some(kind) = arrivals.next().await.flatten() else { return };
    let _no_more = timeout(CLEANUP_PATIENCE, CREATING.write()).await;
    let files = UNFINISHED.lock().take().unwrap_or_default();
    let _ = timeout(CLEANUP_PATIENCE, join_all(files.values().map(|file| file.delete(false)))).await;
    process::exit(128 + kind.as_raw_value())
}
