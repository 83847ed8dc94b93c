//! Deletes a replica in two steps, so that a hung disk holds up only its own files: the replica leaves the
//! map, and later its files are unlinked. A new replica on the same volume unlinks them first.

use std::{collections::BTreeMap, io};

use parking_lot::Mutex;
use staddle_proto::{BlockId, digest};
use tokio::sync::Notify;

use super::{Claims, Store, name};
use crate::files::{self, MetaName};

/// One volume's deleted replicas whose files are still there. At most what the volume can hold.
#[derive(Default)]
pub struct Discarded {
    names: Mutex<BTreeMap<BlockId, MetaName>>,
    unlinking: Claims,
    pub added: Notify,
}

impl Store {
    /// Both steps at once.
    pub fn delete(&self, id: BlockId, expected: Option<digest::Replica>) -> io::Result<()> {
        self.discard(id, expected, || Some(())).map_or(Ok(()), |volume| self.unlink(volume, id))
    }

    /// Takes the replica out of the map, which stops its writer, and returns its volume. With `expected`, only
    /// if it still reports exactly so. `permit` may refuse; what it returns is held across no I/O or wait.
    pub fn discard<P>(
        &self,
        id: BlockId,
        expected: Option<digest::Replica>,
        permit: impl FnOnce() -> Option<P>,
    ) -> Option<u16> {
        // Whoever holds the claim may be stuck for good on a volume that has failed.
        let _claim = self.claims.claim_while(id, || self.map().get(id).is_some())?;
        let _permit = permit()?;
        let replica = self.map().get(id).filter(|it| expected.is_none() || it.reported(id) == expected)?;
        self.map().set(id, None);
        self.activity.replicas_removed.add(1);
        let discarded = &self.volume(replica.volume).discarded;
        discarded.names.lock().insert(id, name(id, &replica));
        discarded.added.notify_one();
        Some(replica.volume)
    }

    /// Tries every discarded replica of a working volume, and returns the last error.
    pub fn unlink_discarded(&self, volume: u16) -> io::Result<()> {
        let ids: Vec<_> = self.volume(volume).discarded.names.lock().keys().copied().collect();
        let working = ids.into_iter().take_while(|_| !self.map().totals(volume).failed);
        working.filter_map(|id| self.unlink(volume, id).err()).last().map_or(Ok(()), Err)
    }

    /// After this, the volume has no file of a discarded replica of the block.
    pub(super) fn unlink(&self, volume: u16, id: BlockId) -> io::Result<()> {
        let volume = self.volume(volume);
        let _claim = volume.discarded.unlinking.claim(id);
        let Some(name) = volume.discarded.names.lock().get(&id).copied() else { return Ok(()) };
        files::remove(&*volume.tree.directory(id), name).inspect_err(|_| volume.doubted.notify_one())?;
        volume.discarded.names.lock().remove(&id);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path, thread};

    use staddle_proto::{Block, GenStamp, checksum::Checksum};

    use super::*;
    use crate::{
        replica::admission::{Stage, WriteRequest},
        store::{Durability, Identity, Volume},
    };

    const ID: BlockId = BlockId(1);

    fn store_in(path: &Path) -> Store {
        let volumes = vec![Volume::new(path, "DS-1".into(), 0)];
        let store = Store::unscanned(Identity::unstored("dn".into(), 0), volumes);
        store.scan_volume(0);
        put(&store);
        store
    }

    fn put(store: &Store) {
        let request = WriteRequest {
            storage_type: None,
            is_alone: true,
            block: Block { id: ID, stamp: GenStamp(1), length: 0 },
            new_stamp: GenStamp(1),
            stage: Stage::Create,
            expected: 0..=0,
            checksum: Checksum::new(2, 512).unwrap(),
        };
        store.write(&request).unwrap().append(&[], Durability::Closed(0)).unwrap();
    }

    #[test]
    fn a_late_unlink_spares_the_next_replica() {
        let root = tempfile::tempdir().unwrap();
        let store = store_in(root.path());
        let files = || fs::read_dir(root.path().join("blocks/subdir0/subdir0")).unwrap().count();
        assert_eq!(store.discard(ID, None, || None::<()>), None);
        assert_eq!(store.discard(ID, None, || Some(())), Some(0));
        put(&store);
        store.unlink_discarded(0).unwrap();
        assert_eq!(files(), 2);
        store.delete(ID, None).unwrap();
        assert_eq!(files(), 0);
    }

    #[test]
    fn a_deletion_stops_waiting_for_a_stuck_replica_when_its_volume_fails() {
        let root = tempfile::tempdir().unwrap();
        let store = store_in(root.path());
        let _stuck = store.claims.claim(ID);
        thread::scope(|scope| {
            let deletion = scope.spawn(|| store.discard(ID, None, || Some(())));
            store.fail_volume(0, "it hangs");
            assert_eq!(deletion.join().unwrap(), None);
        });
    }
}
