//! All the replicas of one DataNode: applies the rules to the files, and keeps the map in step.
//!
//! A replica's files are changed, or opened, only under its block's claim, until it leaves the map. The map's lock is never held
//! across I/O, so async code may take it; everything else here blocks.

mod activity;
mod claims;
mod damage;
mod deletion;
mod identity;
mod map;
mod recovery_target;
mod suspects;
mod volume;
mod volumes;
mod writer;

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize},
    },
    time::Instant,
};

pub use identity::{Failures, Identity};
pub use map::ReplicaMap;
use parking_lot::{Mutex, MutexGuard};
use staddle_disk::Disk;
use staddle_proto::{Block, BlockId, GenStamp, hadoop::ExtendedBlockProto, peer::FreezeAnswer};
pub(crate) use volume::subdirectory;
pub use volume::{Space, Tree, Volume};
pub use writer::{Durability, Writer};

use self::{activity::Activity, claims::Claims, deletion::Discarded, suspects::Suspects};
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
    #[error("no {1} data directory has {0} bytes free")]
    Full(u64, &'static str),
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
    pub activity: Activity,
    volumes: Vec<Volume>,
    map: Mutex<ReplicaMap>,
    claims: Claims,
    next_volume: AtomicUsize,
    next_writer: AtomicU64,
    /// A copy can put other files in the place of a replica, and leave it looking the same.
    pub copies_begun: AtomicU64,
}

impl Store {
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

    /// How much of an open block a reader may be shown. Does not block.
    pub fn visible_length(&self, block: Block) -> Result<u64, Refusal> {
        match self.find(block.id, block.stamp) {
            Ok(replica) if replica.corrupt => Err(Refusal::Corrupt),
            // A reader takes "not found" to mean that nothing was written.
            Err(Refusal::NotFound) if !self.identity.failures.lock().is_empty() => {
                Err(Refusal::MayBeOnFailedDisk)
            }
            found => found.map(|replica| replica.visible),
        }
    }

    /// Opens the replica of `stamp` or later.
    pub fn read(&self, id: BlockId, stamp: GenStamp) -> Result<(Replica, ReplicaReader), StoreError> {
        let _claim = self.claims.claim(id);
        let replica = self.find(id, stamp)?;
        Ok((replica, self.note_claimed(id, &replica, self.open_files(id, &replica))?))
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
        let may_be_on_failed_disk = frozen.is_none() && !self.identity.failures.lock().is_empty();
        Ok(FreezeAnswer { replica: frozen.map(Into::into), may_be_on_failed_disk })
    }

    /// The second step of a block recovery. Returns the storage id of the finalized replica.
    pub fn finish_recovery(
        &self,
        id: BlockId,
        recovery: GenStamp,
        length: u64,
        truncating: bool,
    ) -> Result<String, StoreError> {
        // The new stamp outdates the replicas that did not answer, so damage here must be known before.
        if self.proves_corrupt(id) {
            return Err(Refusal::Corrupt.into());
        }
        let _claim = self.claims.claim(id);
        let mut replica = recovery::check_finish(self.map().get(id), recovery, length, truncating)?;
        if length < replica.synced {
            let mut files = self.reopen(id, &replica, replica.stored.length)?;
            let disowned = files.disown_after(length);
            self.record(&replica, &files, State::Restarted, disowned)?;
            replica = self.find(id, replica.stamp)?;
        }
        let mut files = self.reopen(id, &replica, length)?;
        self.commit(&replica, &mut files, recovery, State::Finalized)?;
        Ok(self.volume(replica.volume).storage_id.clone())
    }

    fn open_files(&self, id: BlockId, replica: &Replica) -> Result<ReplicaReader, FileError> {
        ReplicaReader::open(&*self.directory(id, replica), name(id, replica), replica.stored)
    }

    fn directory(&self, id: BlockId, replica: &Replica) -> Arc<dyn Disk> {
        self.volume(replica.volume).tree.directory(id)
    }

    fn remove(&self, id: BlockId, replica: &Replica) -> io::Result<()> {
        files::remove(&*self.directory(id, replica), name(id, replica))
            .inspect_err(|_| self.volume(replica.volume).doubted.notify_one())?;
        self.map().set(id, None);
        Ok(())
    }

    /// Opens a replica's files for a change, cut to `length`.
    fn reopen(&self, id: BlockId, replica: &Replica, length: u64) -> Result<ReplicaWriter, FileError> {
        let opened =
            ReplicaWriter::open(self.directory(id, replica), name(id, replica), replica.stored, length);
        let files = self.note_claimed(id, replica, opened)?;
        self.map().update(id, |replica| {
            (replica.stored, replica.visible) = (files.extent(), replica.visible.min(length));
        });
        Ok(files)
    }

    /// Makes `files` durable as an open or a finalized replica of `stamp`, and only then says so in the map.
    fn commit(
        &self,
        replica: &Replica,
        files: &mut ReplicaWriter,
        stamp: GenStamp,
        state: State,
    ) -> Result<(), FileError> {
        let began = Instant::now();
        let result = if state == State::Finalized { files.finalize(stamp) } else { files.sync(stamp) };
        self.activity.syncs.record(began.elapsed(), 1);
        self.record(replica, files, state, result)
    }

    /// Brings the map in step with `files`, after an attempt to make them durable in `state`.
    fn record(
        &self,
        before: &Replica,
        files: &ReplicaWriter,
        state: State,
        result: Result<(), FileError>,
    ) -> Result<(), FileError> {
        let (MetaName { id, stamp, state: named }, stored) = (files.name(), files.extent());
        // First, so that a replica whose sync failed is never reported as good.
        let result = self.note_claimed(id, before, result);
        self.map().update(id, |replica| match &result {
            Ok(()) if state == State::Finalized => {
                *replica = Replica {
                    corrupt: replica.corrupt,
                    ..Replica::finalized(replica.volume, stamp, stored.length)
                }
            }
            Ok(()) => *replica = Replica { stamp, state, stored, synced: stored.length, ..*replica },
            Err(_) => {
                // The rename may have happened, and the map is how the files are found.
                (replica.stamp, replica.state) = (stamp, named);
                if named == State::Finalized {
                    replica.synced = stored.length;
                }
            }
        });
        result
    }
}

fn name(id: BlockId, replica: &Replica) -> MetaName {
    MetaName { id, stamp: replica.stamp, state: replica.state }
}
