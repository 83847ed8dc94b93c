//! What each volume needs in the background: checks of the disk, its files and their bytes, and unlinking.

mod cursor;
mod scanner;

use std::{future::pending, sync::Arc, time::Duration};

use futures::future::try_join_all;
use staddle_rpc::unblock;
use tokio::time::{sleep, timeout};

use crate::node::Node;

/// A disk that gives no error is still checked this often, since an idle one gives none.
const ROUTINE_CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// Errors come in floods.
const MIN_CHECK_GAP: Duration = Duration::from_secs(1);

/// Ends only when more volumes have failed than are tolerated.
pub async fn run(node: &Arc<Node>) -> anyhow::Result<()> {
    let working = node.store.map().working();
    let tend = async |volume| {
        let cause = tokio::select! {
            cause = await_failure(node, volume) => cause,
            () = watch_files(node, volume) => unreachable!("it runs for ever"),
            () = unlink_discarded(node, volume) => unreachable!("it runs for ever"),
            () = scanner::run(node, volume) => unreachable!("it runs for ever"),
        };
        let failing = node.clone();
        unblock(move || failing.store.fail_volume(volume, cause)).await;
        node.store.identity.check_failures()
    };
    try_join_all(working.into_iter().map(tend)).await.map(drop)
}

/// Returns why the volume has failed.
async fn await_failure(node: &Arc<Node>, volume: u16) -> String {
    let limit = node.settings.disk_check_timeout;
    loop {
        _ = timeout(ROUTINE_CHECK_INTERVAL, node.store.volume(volume).doubted.notified()).await;
        let node = node.clone();
        match timeout(limit, unblock(move || node.store.volume(volume).tree.check())).await {
            Ok(Ok(())) => sleep(MIN_CHECK_GAP).await,
            Ok(Err(error)) => return error.to_string(),
            Err(_) => return format!("it did not sync one byte in {limit:?}"),
        }
    }
}

async fn unlink_discarded(node: &Arc<Node>, index: u16) {
    let volume = node.store.volume(index);
    loop {
        volume.discarded.added.notified().await;
        let mut pause = MIN_CHECK_GAP;
        // What could not be deleted is tried again without a new order, ever more slowly.
        while let shared = node.clone()
            && let Err(error) = unblock(move || shared.store.unlink_discarded(index)).await
        {
            tracing::warn!("cannot delete a replica's files in {:?}: {error}", volume.path);
            sleep(MIN_CHECK_GAP).await;
            _ = timeout(pause, volume.discarded.added.notified()).await;
            pause = ROUTINE_CHECK_INTERVAL.min(2 * pause);
        }
    }
}

async fn watch_files(node: &Arc<Node>, volume: u16) {
    let Some(interval) = node.settings.directory_scan_interval else { return pending().await };
    loop {
        sleep(interval).await;
        let shared = node.clone();
        if let Err(error) = unblock(move || shared.store.find_vanished(volume)).await {
            let volume = node.store.volume(volume);
            tracing::warn!("cannot list data directory {:?}: {error}", volume.path);
            volume.doubted.notify_one();
        }
    }
}
