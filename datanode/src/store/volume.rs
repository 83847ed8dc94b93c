//! One data directory: HDFS's tree of `subdirA/subdirB`, and the space that is left.

use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use staddle_disk::{Disk, RealDisk, create_private_directory, sync_directory};
use staddle_proto::BlockId;

use crate::{files, replica::Replica};

/// Subdirectories at each of the two levels.
const FAN_OUT: u64 = 32;

pub struct Volume {
    pub storage_id: String,
    root: PathBuf,
    reserved_bytes: u64,
    /// The subdirectories that this process has made sure are durable.
    prepared: Mutex<HashSet<PathBuf>>,
}

/// In bytes, without the reserve.
pub struct Space {
    pub capacity: u64,
    pub remaining: u64,
}

impl Volume {
    pub fn open(directory: &Path, storage_id: String, reserved_bytes: u64) -> io::Result<Self> {
        let root = directory.join("blocks");
        create_private_directory(&root)?;
        Ok(Self { storage_id, root, reserved_bytes, prepared: Mutex::default() })
    }

    fn path(&self, id: BlockId) -> PathBuf {
        self.root.join(format!("subdir{}/subdir{}", (id.0 >> 16) % FAN_OUT, (id.0 >> 8) % FAN_OUT))
    }

    /// The directory of an existing replica.
    pub fn directory(&self, id: BlockId) -> Arc<dyn Disk> {
        Arc::new(RealDisk::new(self.path(id)))
    }

    /// The directory for a new replica.
    pub fn prepare_directory(&self, id: BlockId) -> io::Result<Arc<dyn Disk>> {
        let path = self.path(id);
        if !self.prepared.lock().contains(&path) {
            // Whoever created it, another thread or a killed process, may not have synced it.
            create_private_directory(&path)?;
            path.ancestors().skip(1).take(2).try_for_each(sync_directory)?;
            self.prepared.lock().insert(path);
        }
        Ok(self.directory(id))
    }

    pub fn space(&self) -> io::Result<Space> {
        let stats = rustix::fs::statvfs(&self.root)?;
        let usable = |blocks: u64| (blocks * stats.f_frsize).saturating_sub(self.reserved_bytes);
        Ok(Space { capacity: usable(stats.f_blocks), remaining: usable(stats.f_bavail) })
    }

    /// Hands over the replicas on this volume, whose number is `index`, a directory at a time.
    pub fn scan(&self, index: u16, mut found: impl FnMut(Vec<(BlockId, Replica)>)) -> io::Result<()> {
        for number in 0..FAN_OUT * FAN_OUT {
            let path = self.path(BlockId((number / FAN_OUT) << 16 | (number % FAN_OUT) << 8));
            if path.try_exists()? {
                let mut replicas = files::scan(&RealDisk::new(&path), index)?;
                for (id, _) in replicas.extract_if(.., |(id, _)| self.path(*id) != path) {
                    tracing::warn!(
                        "block {id} is in {path:?} and not served: move it to {:?}",
                        self.path(id)
                    );
                }
                found(replicas);
            }
        }
        Ok(())
    }
}
