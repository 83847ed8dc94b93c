//! Watches the NameNode's directory.
//!
//! A NameNode serves from memory and the journal, so a failed disk is a reason to step aside only
//! while another NameNode could take over.

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use staddle_config::NameNodeSettings;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};

use super::{COULD_LEAD, Peers};

/// Far more than a sync takes on a disk that is only busy.
const MAX_STALL: Duration = Duration::from_secs(60);
/// When the other NameNode dies, one with a failed disk is needed at once.
const RELIEF_CHECK_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct DiskHealth {
    /// What is wrong, and whether another NameNode could lead.
    fault: Mutex<Option<(String, bool)>>,
}

impl DiskHealth {
    pub fn fault(&self) -> Option<String> {
        self.fault.lock().clone().map(|(fault, _)| fault)
    }

    pub fn reason_to_yield(&self) -> Option<String> {
        self.fault.lock().clone().and_then(|(fault, has_relief)| has_relief.then_some(fault))
    }

    pub async fn watch(&self, settings: &NameNodeSettings, peers: Peers) -> Infallible {
        let (directory, mut fault) = (&staddle_disk::storage_path(&settings.directory), None);
        loop {
            let (path, reserve) = (directory.clone(), settings.disk_reserve);
            let stalls_at = Instant::now() + settings.disk_check_interval + MAX_STALL;
            let mut checked = pin!(async {
                sleep(settings.disk_check_interval).await;
                spawn_blocking(move || check(&path, reserve)).await?
            });
            let mut is_checked = false;
            while !is_checked {
                tokio::select! {
                    biased;
                    outcome = &mut checked => (fault, is_checked) = (outcome.err(), true),
                    () = sleep_until(stalls_at), if fault.is_none() => {
                        fault = Some(io::Error::other(format!("a write has hung for {MAX_STALL:?}")));
                    }
                    () = sleep(RELIEF_CHECK_INTERVAL), if fault.is_some() => {}
                }
                self.publish(directory, fault.as_ref().map(io::Error::to_string), &peers).await;
            }
        }
    }

    async fn publish(&self, directory: &Path, cause: Option<String>, peers: &Peers) {
        let fault = match cause {
            None => None,
            Some(cause) => Some((format!("{directory:?} has failed: {cause}"), peers.any(COULD_LEAD).await)),
        };
        match (std::mem::replace(&mut *self.fault.lock(), fault.clone()), fault) {
            (None, Some((fault, _))) => warn!("{fault}"),
            (Some(_), None) => info!("{directory:?} works again"),
            _ => {}
        }
    }
}

fn check(directory: &Path, reserve: u64) -> io::Result<()> {
    let space = rustix::fs::statvfs(directory)?;
    let free = space.f_bavail * space.f_frsize;
    if free < reserve {
        let message = format!("{free} bytes are free, and dfs.namenode.resource.du.reserved is {reserve}");
        return Err(io::Error::new(io::ErrorKind::StorageFull, message));
    }
    let probe = directory.join("disk_check.tmp");
    staddle_disk::create_file(&probe)?.sync_all()?;
    std::fs::remove_file(probe)
}
