//! What an inode was, and where, for the snapshots that hold it.
//!
//! Only an inode that changed or moved after a snapshot has a history. A change saves the versions of the inode's
//! ancestors too, so two moments that share a directory's version share all below it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use staddle_proto::InodeId;

use super::old_blocks::OldBlock;
use super::records::{InodeRecord, flag, kind};
use super::snapshots::{Hold, Snapshots, slot_key};
use super::{Namespace, Quota, Usage};
use crate::store::{SlotSet, Table, id_key};

/// Sorts below any byte that can follow a whole UTF-8 name.
const END_OF_NAME: u8 = 0x80;
const KEY_SUFFIX_BYTES: usize = 1 + size_of::<u64>();

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct History {
    inode: u32,
    /// Oldest first, like `departures`.
    pub versions: SmallVec<[Version; 1]>,
    /// The places that the inode has left.
    pub departures: SmallVec<[u32; 2]>,
    /// When it came to its place, with the older snapshots that would otherwise seem to hold it there.
    pub arrival: Option<(u32, Hold)>,
    /// The departures from this directory, by their keys.
    pub departed: SlotSet,
    /// By index, and then by `until`.
    pub old_blocks: Vec<OldBlock>,
    /// The highest among the versions.
    pub replication: u16,
    /// The file is deleted, and only its versions are left.
    pub is_emptied: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Version {
    pub until: u32,
    pub hold: Hold,
    /// Counts as a user of its profile. Its name, its parent and a file's content mean nothing.
    pub record: InodeRecord,
    /// Children, or blocks.
    pub count: u32,
    pub usage: Usage,
    /// At least what left the tree, of what snapshots held, between this version and the next.
    pub lost: Usage,
    pub quota: Option<Arc<Quota>>,
}

/// A child that left a directory, by a rename or a delete.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Departure {
    key: Box<[u8]>,
    pub until: u32,
    pub hold: Hold,
    pub inode: u32,
    pub directory: u32,
    /// What the directory is charged for a child that was renamed. A deleted one still has its own share.
    pub charge: Option<Usage>,
}

impl Departure {
    pub fn name(&self) -> &[u8] {
        &self.key[..self.key.len() - KEY_SUFFIX_BYTES]
    }
}

/// Orders departures by name as listings are, and then by time.
pub(super) fn departure_key(name: &[u8], until: u32) -> Vec<u8> {
    [name, &[END_OF_NAME], &id_key(until.into())].concat()
}

pub(super) fn key_of_departure<'a>(departures: &'a Table<Departure>) -> impl Fn(u32) -> &'a [u8] {
    |slot| &departures[slot].key
}

impl History {
    /// The place of the version that a snapshot with this id sees, or else one past the last.
    pub fn version_place(&self, snapshot: u32) -> usize {
        self.versions.partition_point(|version| version.until <= snapshot)
    }
}

impl Snapshots {
    fn history_slot(&self, inode: u32) -> u32 {
        let found =
            self.histories_by_inode.find(&slot_key(inode), |slot| slot_key(self.histories[slot].inode));
        found.expect("a flagged inode has a history")
    }
}

impl Namespace {
    #[inline]
    pub(super) fn history(&self, slot: u32) -> Option<&History> {
        let snapshots = &self.stored.snapshots;
        self.record(slot).has(flag::HISTORY).then(|| &*snapshots.histories[snapshots.history_slot(slot)])
    }

    /// Starts one if there is none.
    pub(super) fn history_mut(&mut self, inode: u32) -> &mut History {
        if !self.record(inode).has(flag::HISTORY) {
            self.record_mut(inode).set(flag::HISTORY, true);
            let Snapshots { histories, histories_by_inode, .. } = &mut self.stored.snapshots;
            let slot = histories.insert(Arc::new(History { inode, ..History::default() }));
            histories_by_inode.insert(&slot_key(inode), slot, |slot| slot_key(histories[slot].inode));
        }
        let slot = self.stored.snapshots.history_slot(inode);
        Arc::make_mut(&mut self.stored.snapshots.histories[slot])
    }

    pub(super) fn drop_history_if_empty(&mut self, inode: u32) {
        let is_empty = |it: &History| {
            it.versions.is_empty()
                && it.departures.is_empty()
                && it.arrival.is_none()
                && it.departed.len() == 0
        };
        if self.history(inode).is_some_and(is_empty) {
            self.record_mut(inode).set(flag::HISTORY, false);
            let snapshots = &mut self.stored.snapshots;
            let slot = snapshots.history_slot(inode);
            snapshots.histories_by_inode.remove(&slot_key(inode), slot);
            snapshots.histories.remove(slot);
        }
    }

    /// The id of the first snapshot that can hold the inode where it is now, going by its moves.
    pub(super) fn arrival(&self, slot: u32) -> u32 {
        self.history(slot).and_then(|history| history.arrival.as_ref()).map_or(0, |(time, _)| *time)
    }

    pub(super) fn departures_of(&self, slot: u32) -> impl Iterator<Item = &Departure> {
        let slots = self.history(slot).into_iter().flat_map(|history| &history.departures);
        slots.map(|&slot| &self.stored.snapshots.departures[slot])
    }

    /// The place in the inode's departures of the one that a snapshot with this id sees, and its slot.
    pub(super) fn departure_seen(&self, slot: u32, snapshot: u32) -> Option<(usize, u32)> {
        let (slots, departures) = (&self.history(slot)?.departures, &self.stored.snapshots.departures);
        let place = slots.partition_point(|&slot| departures[slot].until <= snapshot);
        slots.get(place).map(|&slot| (place, slot))
    }

    /// Those of the inode's holders that see it as it is now.
    pub(super) fn holders_of_present(&self, slot: u32, holders: &Hold) -> Hold {
        self.stored.snapshots.narrow(holders, self.last_saved(slot), InodeId(0))
    }

    fn last_saved(&self, slot: u32) -> u32 {
        self.history(slot).and_then(|history| history.versions.last()).map_or(0, |version| version.until)
    }

    /// Saves the inode and its ancestors for the snapshots that see them as they are now.
    #[inline]
    pub(super) fn save(&mut self, slot: u32) {
        // A newer inode is in no snapshot, and its ancestors were saved when it was linked.
        if InodeId(self.record(slot).id) <= self.stored.snapshots.last_inode {
            self.save_lineage(slot);
        }
    }

    fn save_lineage(&mut self, slot: u32) {
        if self.last_saved(slot) == self.stored.snapshots.clock {
            return;
        }
        let mut holders = Hold::default();
        for slot in self.lineage(slot) {
            holders = self.holders_given(slot, self.holders_in_place(slot, &holders));
            let hold = self.holders_of_present(slot, &holders);
            if !hold.is_empty() {
                self.add_version(slot, hold);
            }
        }
    }

    fn add_version(&mut self, slot: u32, hold: Hold) {
        let (inode, record) = (self.at(slot), *self.record(slot));
        let count = match record.kind() {
            kind::DIRECTORY => inode.child_count(),
            _ => self.written_blocks(slot),
        };
        let version = Version {
            until: self.stored.snapshots.clock,
            hold,
            record,
            count: count as u32,
            usage: self.own_tally(slot).current,
            lost: Usage::default(),
            quota: inode.directory().and_then(|directory| directory.quota.clone()),
        };
        let replication = inode.profile().replication;
        self.stored.snapshots.entrust(slot, &version.hold);
        self.retain_profile(record.profile);
        let history = self.history_mut(slot);
        history.versions.push(version);
        history.replication = history.replication.max(replication);
    }

    /// Notes that the inode is about to leave its directory, and says whether a snapshot holds it there.
    pub(super) fn depart(&mut self, slot: u32, is_deleted: bool) -> bool {
        let hold = self.holders_here(slot);
        self.forget_arrival(slot);
        if hold.is_empty() {
            return false;
        }
        let (directory, until) = (self.record(slot).parent, self.stored.snapshots.clock);
        let key = departure_key(self.at(slot).name(), until).into();
        let departure = Departure { key, until, hold: Hold::default(), inode: slot, directory, charge: None };
        let departures = &mut self.stored.snapshots.departures;
        let new = departures.insert(Departure { charge: (!is_deleted).then(Usage::default), ..departure });
        self.history_mut(slot).departures.push(new);
        let mut departed = std::mem::take(&mut self.history_mut(directory).departed);
        let key_of = key_of_departure(&self.stored.snapshots.departures);
        departed.insert(key_of(new), new, key_of);
        self.history_mut(directory).departed = departed;
        self.hold_departure(new, hold);
        self.note_loss(directory, self.own_tally(slot).current);
        true
    }

    pub(super) fn hold_departure(&mut self, departure: u32, hold: Hold) {
        let snapshots = &mut self.stored.snapshots;
        snapshots.entrust(snapshots.departures[departure].inode, &hold);
        snapshots.departures[departure].hold = hold;
        self.update_charge(departure);
    }

    pub(super) fn drop_departure(&mut self, slot: u32, place: usize) {
        let dropped = self.history_mut(slot).departures.remove(place);
        let Departure { key, directory, charge, .. } = self.stored.snapshots.departures.remove(dropped);
        self.history_mut(directory).departed.remove(&key, dropped);
        self.drop_history_if_empty(directory);
        match charge {
            Some(charge) => self.recharge(directory, charge, Usage::default()),
            None => self.cut_loose(slot),
        }
    }

    /// Notes that the inode has just been moved into its directory.
    pub(super) fn arrive(&mut self, slot: u32) {
        let hold = self.holders_here(slot);
        if !hold.is_empty() {
            self.stored.snapshots.entrust(slot, &hold);
            self.history_mut(slot).arrival = Some((self.stored.snapshots.clock, hold));
        }
    }

    pub(super) fn forget_arrival(&mut self, slot: u32) {
        if self.history(slot).is_some() {
            self.history_mut(slot).arrival = None;
            self.drop_history_if_empty(slot);
        }
    }
}
