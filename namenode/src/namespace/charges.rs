//! Keeps what snapshots hold of a renamed tree counted in the place that it left.
//!
//! While the tree is elsewhere, that place is charged for it: what the last snapshot there shows, as in HDFS, and what
//! the tree lost between the earlier ones. A rename cannot walk the tree, so the second part is an upper bound. Once
//! the tree is in no directory, its own share takes the place of the last charge.

use staddle_proto::InodeId;

use super::history::Departure;
use super::records::flag;
use super::snapshots::Hold;
use super::{NO_SLOT, Namespace, Usage};

impl Namespace {
    /// Notes what a held inode and its ancestors have just lost. They must have been saved.
    pub(super) fn note_loss(&mut self, slot: u32, lost: Usage) {
        for slot in self.lineage(slot) {
            if self.history(slot).is_some()
                && let Some(version) = self.history_mut(slot).versions.last_mut()
            {
                version.lost = version.lost.plus(lost);
            }
        }
    }

    /// The same for so many replicas of a file's blocks from `first` on, which it is about to lose.
    pub(super) fn note_lost_replicas(&mut self, slot: u32, first: usize, replicas: u16) {
        let file = self.at(slot);
        if replicas > 0 && file.is_held() {
            let bytes = file.extents().skip(first).map(|(.., length)| length).sum();
            self.save(slot);
            self.note_loss(slot, Usage::of_space(bytes, replicas));
        }
    }

    /// Brings a departure's charge, if it has one, in line with the snapshots that are left.
    pub(super) fn update_charge(&mut self, departure: u32) {
        let snapshots = &self.stored.snapshots;
        let Departure { inode, directory, charge, ref hold, .. } = snapshots.departures[departure];
        let hold = snapshots.narrow(hold, 0, InodeId(0));
        let Some(old) = charge.filter(|_| !hold.is_empty()) else { return };
        let new = self.held_usage(inode, &hold);
        self.stored.snapshots.departures[departure].charge = Some(new);
        self.recharge(directory, old, new);
    }

    /// At least what these snapshots hold of the inode together.
    fn held_usage(&self, slot: u32, hold: &Hold) -> Usage {
        let keeper = self.stored.snapshots.get(hold.keeper()).expect("the hold was just narrowed");
        let earlier = self.history(slot).map_or(&[][..], |history| {
            &history.versions[history.version_place(hold.oldest())..history.version_place(keeper.id)]
        });
        let last = self.seen_in(slot, keeper).tally().current;
        earlier.iter().fold(last, |sum, version| sum.plus(version.lost.at_most(version.usage)))
    }

    /// Counts a held inode that is in no directory in the last one that it left, as if it had been deleted there.
    pub(super) fn count_at_last_departure(&mut self, slot: u32) {
        let last = self.history(slot).and_then(|history| history.departures.last().copied());
        let last = last.expect("only a departure holds what is in no directory");
        let directory = self.stored.snapshots.departures[last].directory;
        let above = |&slot: &u32| Some(self.record(slot).parent).filter(|&parent| parent != NO_SLOT);
        if std::iter::successors(Some(directory), above).any(|it| it == slot) {
            // That directory was moved into this tree later. The sweeps under way take it out.
            let id = self.at(slot).id();
            return self.stored.snapshots.sweeps.insert(0, (id, None));
        }
        let charge = self.stored.snapshots.departures[last].charge.take();
        self.recharge(directory, charge.expect("a deleted inode is counted already"), Usage::default());
        self.count_as_deleted(slot, directory);
    }

    /// The inode gets this parent only to be counted there.
    pub(super) fn count_as_deleted(&mut self, slot: u32, directory: u32) {
        let record = self.record_mut(slot);
        record.parent = directory;
        record.set(flag::DELETED, true);
        self.count_in(slot);
    }
}
