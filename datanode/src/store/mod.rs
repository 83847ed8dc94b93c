//! All the replicas of one DataNode: applies the rules to the files, and keeps the map in step.
//!
//! A replica's files are changed, or opened, only under its block's claim. The map's lock is never held
//! across I/O, so async code may take it; everything else here blocks.

mod claims;
mod identity;
mod map;
mod volume;
mod writer;

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    thread,
};

use anyhow::{Context, ensure};
pub use identity::Identity;
pub use map::ReplicaMap;
use parking_lot::{Mutex, MutexGuard};
use staddle_config::DataNodeSettings;
use staddle_disk::Disk;
use staddle_proto::{
    Block, BlockId, GenStamp, digest,
    hadoop::ExtendedBlockProto,
    peer::{DiskUsage, FreezeAnswer},
};
pub use writer::{Durability, Writer};

use self::{claims::Claims, volume::Volume};
use crate::{
    files::{self, FileError, MetaName, ReplicaReader, ReplicaWriter},
    replica::{self, Refusal, Replica, State, recovery},
};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Files(#[from] FileError),
    #[error("no data directory has {0} bytes free")]
    Full(u64),
    #[error("this DataNode does not serve block pool {0:?}")]
    OtherPool(String),
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self::Files(error.into())
    }
}

pub struct Store {
    pub identity: Identity,
    volumes: Vec<Volume>,
    map: Mutex<ReplicaMap>,
    claims: Claims,
    next_volume: AtomicUsize,
    next_writer: AtomicU64,
}

impl Store {
    /// Scans the data directories, all at once.
    pub fn open(identity: Identity, settings: &DataNodeSettings) -> anyhow::Result<Self> {
        let paths = &settings.data_directories;
        ensure!(u16::try_from(paths.len()).is_ok(), "dfs.datanode.data.dir lists over {} paths", u16::MAX);
        let map = Mutex::new(ReplicaMap::new(paths.len()));
        let open = |index: usize| {
            let volume =
                Volume::open(&paths[index], identity.storage_ids[index].clone(), settings.reserved_bytes)?;
            volume.scan(index as u16, |replicas| adopt(&mut map.lock(), replicas))?;
            io::Result::Ok(volume)
        };
        let volumes = thread::scope(|scope| {
            let scans: Vec<_> = (0..paths.len()).map(|index| scope.spawn(move || open(index))).collect();
            let scanned = scans.into_iter().map(|scan| scan.join().expect("a panic stops the process"));
            let named = scanned
                .zip(paths)
                .map(|(volume, path)| volume.with_context(|| format!("cannot scan data directory {path:?}")));
            named.collect::<anyhow::Result<_>>()
        })?;
        Ok(Self {
            identity,
            volumes,
            map,
            claims: Claims::default(),
            next_volume: 0.into(),
            next_writer: 0.into(),
        })
    }

    pub fn map(&self) -> MutexGuard<'_, ReplicaMap> {
        self.map.lock()
    }

    /// Empty until this DataNode has joined a cluster.
    pub fn pool(&self) -> &str {
        self.identity.cluster().map_or("", |cluster| &cluster.block_pool_id)
    }

    pub fn check_pool(&self, pool: &str) -> Result<(), StoreError> {
        if pool.is_empty() || pool != self.pool() {
            return Err(StoreError::OtherPool(pool.to_owned()));
        }
        Ok(())
    }

    /// The block that a request names, if it is of this DataNode's pool.
    pub fn block(&self, named: &ExtendedBlockProto) -> Result<Block, StoreError> {
        self.check_pool(&named.pool_id)?;
        let (id, stamp) = (BlockId(named.block_id), GenStamp(named.generation_stamp));
        Ok(Block { id, stamp, length: named.num_bytes() })
    }

    /// The replica of `stamp` or later. Does not block.
    pub fn find(&self, id: BlockId, stamp: GenStamp) -> Result<Replica, Refusal> {
        replica::current(self.map().get(id), stamp)
    }

    /// Opens the replica of `stamp` or later.
    pub fn read(&self, id: BlockId, stamp: GenStamp) -> Result<(Replica, ReplicaReader), StoreError> {
        let _claim = self.claims.claim(id);
        let replica = self.find(id, stamp)?;
        let reader = ReplicaReader::open(&*self.directory(id, &replica), name(id, &replica), replica.stored);
        Ok((replica, self.note_damage(id, &replica, reader)?))
    }

    /// Marks the replica corrupt if `result`, which came from the files of `seen`, shows damage. A replica
    /// that has been recovered or reopened since is left alone.
    pub fn note_damage<T>(
        &self,
        id: BlockId,
        seen: &Replica,
        result: Result<T, FileError>,
    ) -> Result<T, FileError> {
        if let Err(error @ FileError::Damaged(_)) = &result {
            tracing::warn!("block {id}: {error}");
            self.map().update(id, |replica| replica.corrupt |= name(id, replica) == name(id, seen));
        }
        result
    }

    /// Deletes the replica, which stops its writer. With `expected`, only if it still reports exactly so.
    pub fn delete(&self, id: BlockId, expected: Option<digest::Replica>) -> io::Result<()> {
        let _claim = self.claims.claim(id);
        let replica = self.map().get(id);
        match replica.filter(|replica| expected.is_none() || replica.reported(id) == expected) {
            Some(replica) => self.remove(id, &replica),
            None => Ok(()),
        }
    }

    /// The first step of a block recovery.
    pub fn freeze(
        &self,
        id: BlockId,
        stamp: GenStamp,
        recovery: GenStamp,
    ) -> Result<FreezeAnswer, StoreError> {
        let _claim = self.claims.claim(id);
        let mut map = self.map();
        let frozen = recovery::freeze(map.get(id), stamp, recovery)?;
        if frozen.is_some() {
            map.set(id, frozen);
        }
        Ok(FreezeAnswer { replica: frozen.map(Into::into) })
    }

    /// The second step of a block recovery. Returns the storage id of the finalized replica.
    pub fn finish_recovery(
        &self,
        id: BlockId,
        recovery: GenStamp,
        length: u64,
    ) -> Result<String, StoreError> {
        let _claim = self.claims.claim(id);
        let replica = recovery::check_finish(self.map().get(id), recovery, length)?;
        let mut files = self.reopen(id, &replica, length)?;
        self.commit(&mut files, recovery, State::Finalized)?;
        Ok(self.volumes[usize::from(replica.volume)].storage_id.clone())
    }

    pub fn usage(&self) -> io::Result<Vec<DiskUsage>> {
        let usage = |(index, volume): (usize, &Volume)| {
            let space = volume.space()?;
            let used = self.map().volumes()[index].used_bytes;
            Ok(DiskUsage { capacity: space.capacity, used, remaining: space.remaining })
        };
        self.volumes.iter().enumerate().map(usage).collect()
    }

    /// The next volume in turn that has `bytes` free.
    fn choose_volume(&self, bytes: u64) -> Result<usize, StoreError> {
        let first = self.next_volume.fetch_add(1, Ordering::Relaxed);
        let mut in_turn = (0..self.volumes.len()).map(|step| (first + step) % self.volumes.len());
        let has_room =
            |index: &usize| self.volumes[*index].space().is_ok_and(|space| space.remaining >= bytes);
        in_turn.find(has_room).ok_or(StoreError::Full(bytes))
    }

    fn directory(&self, id: BlockId, replica: &Replica) -> Arc<dyn Disk> {
        self.volumes[usize::from(replica.volume)].directory(id)
    }

    fn remove(&self, id: BlockId, replica: &Replica) -> io::Result<()> {
        files::remove(&*self.directory(id, replica), name(id, replica))?;
        self.map().set(id, None);
        Ok(())
    }

    /// Opens a replica's files for a change, cut to `length`.
    fn reopen(&self, id: BlockId, replica: &Replica, length: u64) -> Result<ReplicaWriter, FileError> {
        let opened =
            ReplicaWriter::open(self.directory(id, replica), name(id, replica), replica.stored, length);
        let files = self.note_damage(id, replica, opened)?;
        self.map().update(id, |replica| {
            (replica.stored, replica.visible) = (files.extent(), replica.visible.min(length));
        });
        Ok(files)
    }

    /// Makes `files` durable as an open or a finalized replica of `stamp`, and only then says so in the map.
    fn commit(&self, files: &mut ReplicaWriter, stamp: GenStamp, state: State) -> Result<(), FileError> {
        let result = if state == State::Finalized { files.finalize(stamp) } else { files.sync(stamp) };
        let (name, stored) = (files.name(), files.extent());
        self.map().update(name.id, |replica| match &result {
            Ok(()) if state == State::Finalized => {
                *replica = Replica::finalized(replica.volume, stamp, stored.length)
            }
            Ok(()) => *replica = Replica { stamp, state, stored, synced: stored.length, ..*replica },
            Err(error) => {
                // The rename may have happened, and the map is how the files are found.
                (replica.stamp, replica.state) = (name.stamp, name.state);
                if name.state == State::Finalized {
                    replica.synced = stored.length;
                }
                replica.corrupt |= matches!(error, FileError::Damaged(_));
            }
        });
        result
    }
}

fn name(id: BlockId, replica: &Replica) -> MetaName {
    MetaName { id, stamp: replica.stamp, state: replica.state }
}

/// Adds scanned replicas. Of two of one block the more advanced is served, and the other stays on its disk.
fn adopt(map: &mut ReplicaMap, replicas: Vec<(BlockId, Replica)>) {
    let rank = |replica: &Replica| (replica.stamp, replica.stored.length, replica.state == State::Finalized);
    for (id, replica) in replicas {
        let other = map.get(id);
        if other.is_some() {
            tracing::warn!("block {id} has two replicas here: only the more advanced one is served");
        }
        if other.is_none_or(|other| rank(&other) < rank(&replica)) {
            map.set(id, Some(replica));
        }
    }
}
