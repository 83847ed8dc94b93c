//! The volumes as a set: scanning them at start, choosing one for a new replica, and giving up on one.

use std::{fmt::Display, sync::atomic::Ordering, thread};

use anyhow::ensure;
use parking_lot::Mutex;
use staddle_config::DataNodeSettings;
use staddle_proto::{BlockId, hadoop::StorageTypeProto, peer::DiskUsage};

use super::{Claims, Identity, ReplicaMap, Store, StoreError, Volume, name, volume::Reservation};
use crate::{
    files,
    replica::{Replica, State},
};

impl Store {
    /// Scans the data directories, all at once. One that cannot be scanned or written has failed.
    pub fn open(identity: Identity, settings: &DataNodeSettings) -> anyhow::Result<Self> {
        let mut volumes: Vec<_> = identity
            .disks
            .iter()
            .map(|(path, storage_id)| Volume::new(path, storage_id.clone(), settings.reserved_bytes))
            .collect();
        for (path, storage_type) in &settings.data_directories {
            let path = staddle_disk::storage_path(path);
            volumes.iter_mut().filter(|it| it.path == path).for_each(|it| it.storage_type = *storage_type);
        }
        ensure!(u16::try_from(volumes.len()).is_ok(), "dfs.datanode.data.dir lists over {} paths", u16::MAX);
        let store = Self::unscanned(identity, volumes);
        let displaced = Mutex::new(Vec::new());
        thread::scope(|scope| {
            for index in 0..store.volumes.len() as u16 {
                let (store, displaced) = (&store, &displaced);
                scope.spawn(move || {
                    let duplicates = store.scan_volume(index);
                    displaced.lock().extend(duplicates);
                });
            }
        });
        displaced.into_inner().into_iter().for_each(|duplicate| store.settle(duplicate));
        store.identity.check_failures()?;
        Ok(store)
    }

    pub fn unscanned(identity: Identity, volumes: Vec<Volume>) -> Self {
        Self {
            identity,
            activity: Default::default(),
            map: Mutex::new(ReplicaMap::new(volumes.len())),
            volumes,
            claims: Claims::default(),
            next_volume: 0.into(),
            next_writer: 0.into(),
            copies_begun: 0.into(),
        }
    }

    /// Returns the duplicates, to be settled once every volume is scanned.
    pub fn scan_volume(&self, index: u16) -> Vec<(BlockId, Replica)> {
        let mut displaced = Vec::new();
        let scanned = self.volume(index).tree.scan(index, &mut |replicas| {
            let mut map = self.map();
            displaced.extend(replicas.into_iter().filter_map(|each| adopt(&mut map, each)));
        });
        if let Err(error) = scanned {
            self.fail_volume(index, error);
        }
        displaced
    }

    /// Deals with the second replica of a block, as a disk that was away brings back.
    pub fn settle(&self, duplicate: (BlockId, Replica)) {
        // The replica that displaced it may have gone with its volume.
        let Some((id, lesser)) = adopt(&mut self.map(), duplicate) else { return };
        // If it stayed, a later replica on its volume would share its data file and its sync record.
        let is_surplus = self.map().get(id).is_some_and(|kept| kept.volume != lesser.volume);
        if !is_surplus || files::remove(&*self.directory(id, &lesser), name(id, &lesser)).is_err() {
            tracing::warn!("block {id} has two replicas here: only the more advanced one is served");
        }
    }

    pub fn volume(&self, index: u16) -> &Volume {
        &self.volumes[usize::from(index)]
    }

    /// Forgets the volume's replicas, which stops their writers, and touches its files no more.
    pub fn fail_volume(&self, index: u16, cause: impl Display) {
        self.identity.give_up(&self.volume(index).path, cause);
        self.map().fail_volume(index);
        self.claims.wake();
    }

    pub fn usage(&self, index: u16) -> DiskUsage {
        let space = self.volume(index).space();
        let used = self.map().totals(index).used_bytes;
        DiskUsage { capacity: space.capacity, used, remaining: space.remaining }
    }

    /// Reserves `bytes` on the next working volume in turn that has them and is of the type asked for.
    /// A writer that names none gets a `DISK` if there is one, and never memory.
    pub(super) fn choose_volume(
        &self,
        asked: Option<StorageTypeProto>,
        bytes: u64,
    ) -> Result<(u16, Reservation<'_>), StoreError> {
        let (mut working, first) = (self.map().working(), self.next_volume.fetch_add(1, Ordering::Relaxed));
        let lasting = working
            .iter()
            .map(|&index| self.volume(index).storage_type)
            .filter(|&it| it != StorageTypeProto::RamDisk);
        let storage_type = asked.or_else(|| lasting.min()).unwrap_or(StorageTypeProto::Disk);
        working.retain(|&index| self.volume(index).storage_type == storage_type);
        let mut in_turn = (0..working.len()).map(|step| working[(first + step) % working.len()]);
        in_turn
            .find_map(|index| Some((index, self.volume(index).reserve(bytes)?)))
            .ok_or(StoreError::Full(bytes, storage_type.as_str_name()))
    }
}

/// Adds a scanned replica. Of two of one block the more advanced is served, and the other is returned.
fn adopt(map: &mut ReplicaMap, (id, replica): (BlockId, Replica)) -> Option<(BlockId, Replica)> {
    let rank = |of: &Replica| (of.stamp, !of.corrupt, of.stored.length, of.state == State::Finalized);
    match map.get(id) {
        _ if map.totals(replica.volume).failed => None,
        Some(other) if rank(&other) >= rank(&replica) => Some((id, replica)),
        other => {
            map.set(id, Some(replica));
            other.map(|other| (id, other))
        }
    }
}
