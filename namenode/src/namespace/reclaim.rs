//! Deleting, and freeing in slices what neither the tree nor a snapshot holds.
//!
//! A deleted tree that snapshots hold stays linked within itself. The work is done in this order, so that nothing
//! is freed while a history names it:
//!
//! 1. A review drops from a history what only a deleted snapshot held.
//! 2. Garbage is what no snapshot holds. It is taken apart and freed.
//! 3. A sweep goes through a deleted tree, and turns into garbage what no snapshot holds.
//!
//! NameNodes do this each at its own pace, so no edit's result may depend on how far it has come.

use staddle_proto::InodeId;

use super::records::{flag, kind};
use super::snapshots::{Hold, slot_key};
use super::{BlockState, Inode, NO_SLOT, Namespace, ROOT_ID, Writer};
use crate::store::id_key;

impl Namespace {
    pub fn has_garbage(&self) -> bool {
        !self.stored.totals.garbage.is_empty() || self.is_recounting()
    }

    /// Whether tallies may still count something that no snapshot holds any more.
    pub fn is_recounting(&self) -> bool {
        !(self.stored.snapshots.reviews.is_empty() && self.stored.snapshots.sweeps.is_empty())
    }

    /// Deleted files that stay open until their last block, which a snapshot holds, is recovered.
    pub fn orphans(&self) -> impl Iterator<Item = Inode<'_>> {
        self.stored.snapshots.orphans.iter().map(|&slot| self.at(slot))
    }

    /// A file of the tree, or one of the [`orphans`](Self::orphans).
    pub fn find_recoverable(&self, id: InodeId) -> Option<Inode<'_>> {
        self.find(id).or_else(|| Some(self.at(self.slot_of(id).filter(|&slot| self.is_orphan(slot))?)))
    }

    pub(super) fn is_orphan(&self, slot: u32) -> bool {
        self.stored.snapshots.orphans.contains(&slot)
    }

    pub(super) fn delete(&mut self, slot: u32, time: i64) {
        let snapshottable: Vec<_> = self.at(slot).snapshottable_within().map(|it| it.slot).collect();
        snapshottable.into_iter().for_each(|directory| self.set_snapshottable(directory, false));
        let parent = self.record(slot).parent;
        if self.unlink(slot, time, true) {
            self.count_as_deleted(slot, parent);
        }
        self.discard(slot);
    }

    /// Lets a test hold small trees in the states that only large ones are in between edits.
    pub fn reclaim_only_when_asked(&mut self) {
        self.reclaims_in_edits = false;
    }

    /// Frees what has been deleted, in about `steps` small steps.
    pub fn reclaim(&mut self, mut steps: usize) {
        while steps > 0 {
            let spent = if let Some((snapshot, kept)) = self.stored.snapshots.reviews.last_mut() {
                let snapshot = *snapshot;
                let Some(slot) = kept.first() else {
                    self.stored.snapshots.reviews.pop();
                    continue;
                };
                kept.remove(&slot_key(slot), slot);
                self.review(slot, snapshot)
            } else if let Some(&slot) = self.stored.totals.garbage.last() {
                self.take_apart(slot)
            } else if let Some((id, after)) = self.stored.snapshots.sweeps.pop() {
                self.slot_of(id).map_or(0, |slot| self.sweep(slot, after, steps))
            } else {
                return;
            };
            steps = steps.saturating_sub(1 + spent);
        }
    }

    /// Drops the versions of a file that no snapshot holds, without waiting for their reviews.
    pub(super) fn forget_versions(&mut self, slot: u32) {
        let versions = self.history(slot).into_iter().flat_map(|history| &history.versions);
        let keepers: Vec<_> = versions.map(|version| version.hold.keeper().1).collect();
        for keeper in keepers {
            self.review(slot, keeper);
        }
        assert!(
            self.history(slot).is_none_or(|it| it.versions.is_empty()),
            "an edit joins a snapshot's file"
        );
    }

    pub(super) fn sweep_later(&mut self, slot: u32) {
        self.stored.snapshots.sweeps.push((InodeId(self.record(slot).id), None));
    }

    /// Ends the count of a deleted inode in the directory that it was in.
    pub(super) fn cut_loose(&mut self, slot: u32) {
        self.count_out(slot);
        let record = self.record_mut(slot);
        record.parent = NO_SLOT;
        record.set(flag::DELETED, false);
    }

    /// For an inode that is in no directory any more.
    pub(super) fn discard(&mut self, slot: u32) {
        if self.departures_of(slot).next().is_some() {
            self.sweep_later(slot);
        } else {
            self.stored.totals.garbage.push(slot);
        }
    }

    /// Passes on to older snapshots, or drops, what this deleted one kept of the inode. Returns the steps spent.
    fn review(&mut self, slot: u32, snapshot: u32) -> usize {
        // The inode may have been freed since it was entrusted, and its slot used again.
        let Some(history) = self.history(slot) else { return 0 };
        let snapshots = &self.stored.snapshots;
        let rest = |hold: &Hold| (hold.keeper().1 == snapshot).then(|| snapshots.narrow(hold, 0, InodeId(0)));
        let place = history.version_place(snapshot);
        let version = history.versions.get(place).and_then(|version| rest(&version.hold));
        let arrival = history.arrival.as_ref().and_then(|(time, hold)| Some((*time, rest(hold)?)));
        let seen = self.departure_seen(slot, snapshot);
        let departure = seen.and_then(|(place, it)| Some((place, it, rest(&snapshots.departures[it].hold)?)));
        let spent = history.versions.len() + history.old_blocks.len() + self.current_blocks(slot).len();
        let may_hold_less = departure.is_some() || version.is_some() && !self.at(slot).is_directory();

        match version {
            Some(hold) if hold.is_empty() => self.drop_version(slot, place),
            Some(hold) => {
                self.stored.snapshots.entrust(slot, &hold);
                self.history_mut(slot).versions[place].hold = hold;
            }
            None => {}
        }
        if let Some(arrival) = arrival {
            let arrival = Some(arrival).filter(|(_, hold)| !hold.is_empty());
            arrival.iter().for_each(|(_, hold)| self.stored.snapshots.entrust(slot, hold));
            self.history_mut(slot).arrival = arrival;
        }
        match departure {
            Some((place, _, hold)) if hold.is_empty() => self.drop_departure(slot, place),
            Some((_, departure, hold)) => self.hold_departure(departure, hold),
            None => seen.into_iter().for_each(|(_, departure)| self.update_charge(departure)),
        }
        self.drop_history_if_empty(slot);
        if may_hold_less && !self.at(slot).is_within(ROOT_ID) {
            self.sweep_later(slot);
        }
        spent
    }

    fn drop_version(&mut self, slot: u32, place: usize) {
        self.recounting(slot, |namespace| {
            let versions = &mut namespace.history_mut(slot).versions;
            let version = versions.remove(place);
            if let Some(previous) = versions[..place].last_mut() {
                previous.lost = previous.lost.plus(version.lost);
            }
            namespace.profile_index.release(&mut namespace.stored.profiles, version.record.profile);
            if version.record.kind() == kind::DIRECTORY {
                return;
            }
            namespace.prune_old_blocks(slot);
            let versions = namespace.history(slot).into_iter().flat_map(|history| &history.versions);
            let most =
                versions.map(|it| namespace.stored.profiles[it.record.profile].get().replication).max();
            namespace.replicating(slot, |it| it.history_mut(slot).replication = most.unwrap_or(0));
        });
    }

    /// Settles a deleted inode, or its children after a name. Returns the steps spent.
    fn sweep(&mut self, slot: u32, after: Option<Vec<u8>>, steps: usize) -> usize {
        let Some(after) = after else { return self.settle(slot, self.holders_here(slot)) };
        let (directory, holders) = (self.at(slot), self.holders(slot));
        let slots: Vec<_> = directory.children_after(&after).take(steps).map(|child| child.slot).collect();
        let (id, mut spent) = (directory.id(), 0);
        for child in slots {
            let name = self.at(child).name().to_vec();
            let place = self.stored.snapshots.sweeps.len();
            spent += 1 + self.settle(child, self.holders_in_place(child, &holders));
            if spent >= steps {
                self.stored.snapshots.sweeps.insert(place, (id, Some(name)));
                break;
            }
        }
        spent
    }

    fn settle(&mut self, slot: u32, in_place: Hold) -> usize {
        if in_place.is_empty() && self.at(slot).parent().is_some() {
            self.remove_child(slot);
            self.cut_loose(slot);
            self.forget_arrival(slot);
        }
        let holders = self.holders_given(slot, in_place);
        if holders.is_empty() {
            self.stored.totals.garbage.push(slot);
            return 0;
        }
        if self.record(slot).parent == NO_SLOT {
            self.count_at_last_departure(slot);
        }
        if self.at(slot).is_directory() {
            self.stored.snapshots.sweeps.push((InodeId(self.record(slot).id), Some(Vec::new())));
        } else if self.at(slot).writer().is_some() || self.holders_of_present(slot, &holders).is_empty() {
            return self.empty(slot);
        }
        0
    }

    /// Leaves a deleted file only what its versions have.
    fn empty(&mut self, slot: u32) -> usize {
        self.save(slot);
        let (file, blocks) = (self.at(slot), self.current_blocks(slot).len());
        if file.blocks().next_back().is_some_and(|(_, last)| last.state != BlockState::Complete)
            && file.held_blocks(blocks - 1).any(|is_held| is_held)
        {
            self.stored.snapshots.orphans.insert(slot);
            return 0;
        }
        self.recounting(slot, |namespace| {
            if namespace.at(slot).writer().is_none() {
                namespace.open(slot, Writer::default());
            }
            namespace.drop_blocks(slot, 0);
            namespace.close(slot);
            namespace.replicating(slot, |it| it.history_mut(slot).is_emptied = true);
        });
        blocks
    }

    /// Takes a child off the top piece of garbage, or else frees it. Returns the steps spent.
    fn take_apart(&mut self, slot: u32) -> usize {
        if let Some(child) = self.at(slot).directory().and_then(|directory| directory.children.first()) {
            self.remove_child(child);
            self.record_mut(child).parent = NO_SLOT;
            self.discard(child);
            return 0;
        }
        self.stored.totals.garbage.pop();
        let record = *self.record(slot);
        assert!(!record.has(flag::HISTORY), "a snapshot holds inode {}, which is freed", { record.id });
        let mut spent = 0;
        if record.kind() == kind::DIRECTORY {
            let directory = self.stored.directories.remove(record.content);
            self.stored.totals.quotas -= u32::from(directory.quota.is_some());
        } else {
            let blocks = self.take_blocks(slot);
            spent = blocks.len();
            blocks.into_iter().for_each(|block| self.remove_block(block));
        }
        self.profile_index.release(&mut self.stored.profiles, record.profile);
        self.stored.names.remove(record.name_length, record.name_slot);
        self.stored.inodes_by_id.remove(&id_key(record.id), slot);
        self.stored.inodes.free(slot);
        spent
    }
}
