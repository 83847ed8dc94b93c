//! Watches the NameNode's directory.
//!
//! A NameNode serves from memory and the journal, so a failed disk is a reason to step aside only
//! while another NameNode could take over.

use std::convert::Infallible;
use std::io;
use std::path::Path;

use parking_lot::Mutex;
use staddle_config::NameNodeSettings;
use tracing::{info, warn};

use super::{COULD_LEAD, Peers};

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

    pub async fn watch(&self, settings: &NameNodeSettings, mut peers: Peers) -> Infallible {
        loop {
            tokio::time::sleep(settings.disk_check_interval).await;
            let (path, reserve) = (settings.directory.clone(), settings.disk_reserve);
            let checked = tokio::task::spawn_blocking(move || check(&path, reserve)).await;
            let fault = match checked.unwrap_or_else(|stopped| Err(stopped.into())) {
                Ok(()) => None,
                Err(cause) => Some((
                    format!("{:?} has failed: {cause}", settings.directory),
                    peers.any(COULD_LEAD).await,
                )),
            };
            match (std::mem::replace(&mut *self.fault.lock(), fault.clone()), fault) {
                (None, Some((fault, _))) => warn!("{fault}"),
                (Some(_), None) => info!("{:?} works again", settings.directory),
                _ => {}
            }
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
