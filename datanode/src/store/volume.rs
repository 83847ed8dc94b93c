//! One data directory: HDFS's tree of `subdirA/subdirB`, the space that is left, and whether it works.

use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use staddle_disk::{Disk, RealDisk, create_private_directory, sync_directory};
use staddle_proto::{BlockId, hadoop::StorageTypeProto};
use tokio::sync::Notify;

use super::{Discarded, Suspects};
use crate::{files, replica::Replica};

/// Subdirectories at each of the two levels.
const FAN_OUT: u64 = 32;
const BLOCKS: &str = "blocks";
const PROBE_FILE: &str = "probe";

pub struct Volume {
    pub storage_id: String,
    pub storage_type: StorageTypeProto,
    pub path: PathBuf,
    /// Notified by an I/O error, which may be the first sign of a failing disk.
    pub doubted: Notify,
    pub suspects: Suspects,
    pub discarded: Discarded,
    pub tree: Box<dyn Tree>,
    /// What the replicas being written may still grow by.
    promised_bytes: AtomicU64,
}

/// Where a volume's files are. A simulation has its own.
pub trait Tree: Send + Sync {
    /// The directory of an existing replica.
    fn directory(&self, id: BlockId) -> Arc<dyn Disk>;
    /// The directory for a new replica.
    fn prepare_directory(&self, id: BlockId) -> io::Result<Arc<dyn Disk>>;
    fn measure(&self) -> io::Result<Space>;
    /// Writes, syncs and removes a file. A disk that is merely full passes, as does any disk while this
    /// process is short of descriptors or memory.
    fn check(&self) -> io::Result<()>;
    /// Hands over the replicas on this volume, whose number is `index`, a directory at a time.
    fn scan(&self, index: u16, found: &mut dyn FnMut(Vec<(BlockId, Replica)>)) -> io::Result<()>;
    /// The blocks that have a data file and a checksum file, in order. Changes nothing.
    fn list(&self) -> io::Result<Vec<BlockId>>;
}

struct Subdirectories {
    root: PathBuf,
    kept_free_bytes: u64,
    /// The subdirectories that this process has made sure are durable.
    prepared: Mutex<HashSet<PathBuf>>,
}

/// In bytes, without what is kept free. What is promised to writers does not remain.
#[derive(Default)]
pub struct Space {
    pub capacity: u64,
    pub remaining: u64,
}

/// Space that is promised to one writer until it is used or dropped.
pub struct Reservation<'a> {
    volume: &'a Volume,
    bytes: u64,
}

impl Reservation<'_> {
    pub fn release(&mut self, bytes: u64) {
        let released = bytes.min(self.bytes);
        self.bytes -= released;
        self.volume.promised_bytes.fetch_sub(released, Ordering::Relaxed);
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.release(self.bytes);
    }
}

impl Volume {
    pub fn new(path: &Path, storage_id: String, kept_free_bytes: u64) -> Self {
        let tree = Subdirectories { root: path.join(BLOCKS), kept_free_bytes, prepared: Mutex::default() };
        Self::on(Box::new(tree), path, storage_id)
    }

    pub fn on(tree: Box<dyn Tree>, path: &Path, storage_id: String) -> Self {
        let (doubted, suspects, discarded) = Default::default();
        Self {
            storage_id,
            storage_type: StorageTypeProto::Disk,
            path: path.to_owned(),
            doubted,
            suspects,
            discarded,
            tree,
            promised_bytes: 0.into(),
        }
    }

    /// A volume that cannot be measured has no space.
    pub fn space(&self) -> Space {
        let Space { capacity, remaining } = self.measure();
        Space { capacity, remaining: remaining.saturating_sub(self.promised_bytes()) }
    }

    pub fn promised_bytes(&self) -> u64 {
        self.promised_bytes.load(Ordering::Relaxed)
    }

    fn measure(&self) -> Space {
        self.tree.measure().inspect_err(|_| self.doubted.notify_one()).unwrap_or_default()
    }

    /// Promises `bytes`, if that many remain.
    pub fn reserve(&self, bytes: u64) -> Option<Reservation<'_>> {
        let free = self.measure().remaining;
        let promise = |promised: u64| promised.checked_add(bytes).filter(|&total| total <= free);
        self.promised_bytes.try_update(Ordering::Relaxed, Ordering::Relaxed, promise).ok()?;
        Some(Reservation { volume: self, bytes })
    }
}

impl Tree for Subdirectories {
    fn directory(&self, id: BlockId) -> Arc<dyn Disk> {
        Arc::new(RealDisk::new(self.path_of(id)))
    }

    fn prepare_directory(&self, id: BlockId) -> io::Result<Arc<dyn Disk>> {
        let path = self.path_of(id);
        if !self.prepared.lock().contains(&path) {
            // Whoever created it, another thread or a killed process, may not have synced it.
            create_private_directory(&path)?;
            path.ancestors().skip(1).take(2).try_for_each(sync_directory)?;
            self.prepared.lock().insert(path);
        }
        Ok(self.directory(id))
    }

    fn measure(&self) -> io::Result<Space> {
        let stats = rustix::fs::statvfs(&self.root)?;
        let usable = |blocks: u64| (blocks * stats.f_frsize).saturating_sub(self.kept_free_bytes);
        Ok(Space { capacity: usable(stats.f_blocks), remaining: usable(stats.f_bavail) })
    }

    fn check(&self) -> io::Result<()> {
        // An error may also mean that someone has removed a subdirectory.
        self.prepared.lock().clear();
        let disk = RealDisk::new(&self.root);
        let probe = || {
            let file = disk.create(PROBE_FILE)?;
            let written = file.write(0, &[0]).and_then(|()| file.sync());
            written.and(disk.remove(PROBE_FILE))
        };
        probe().or_else(|error| if files::is_shortage(&error) { Ok(()) } else { Err(error) })
    }

    fn scan(&self, index: u16, found: &mut dyn FnMut(Vec<(BlockId, Replica)>)) -> io::Result<()> {
        create_private_directory(&self.root)?;
        self.check()?;
        self.for_each_directory(|path| {
            let mut replicas = files::scan(&RealDisk::new(path), index)?;
            for (id, _) in replicas.extract_if(.., |(id, _)| self.path_of(*id) != path) {
                tracing::warn!("block {id} is in {path:?} and not served: move it to {:?}", self.path_of(id));
            }
            found(replicas);
            Ok(())
        })
    }

    fn list(&self) -> io::Result<Vec<BlockId>> {
        let mut ids = Vec::new();
        self.for_each_directory(|path| files::list(&RealDisk::new(path)).map(|found| ids.extend(found)))?;
        ids.sort_unstable();
        Ok(ids)
    }
}

/// Where a block's replica is in a data directory.
pub(crate) fn subdirectory(data_directory: &Path, id: BlockId) -> PathBuf {
    data_directory.join(BLOCKS).join(branch(id))
}

fn branch(id: BlockId) -> String {
    format!("subdir{}/subdir{}", (id.0 >> 16) % FAN_OUT, (id.0 >> 8) % FAN_OUT)
}

impl Subdirectories {
    fn path_of(&self, id: BlockId) -> PathBuf {
        self.root.join(branch(id))
    }

    fn for_each_directory(&self, mut visit: impl FnMut(&Path) -> io::Result<()>) -> io::Result<()> {
        for number in 0..FAN_OUT * FAN_OUT {
            let path = self.path_of(BlockId((number / FAN_OUT) << 16 | (number % FAN_OUT) << 8));
            if path.try_exists()? {
                visit(&path)?;
            }
        }
        Ok(())
    }
}
