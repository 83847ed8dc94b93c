//! The snapshots of each snapshottable directory, and which of them hold an inode.
//!
//! A snapshot is only a name, an id and the last inode id of its moment. Snapshot ids rise, and serve as a clock:
//! what is saved with `until` is how things were for snapshots with lower ids.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use staddle_proto::InodeId;

use super::history::{Departure, History};
use super::records::flag;
use super::{Inode, NO_SLOT, Namespace, ROOT_SLOT};
use crate::edits::CallKey;
use crate::store::{SlotSet, Table, id_key};

/// The image's section. A clone shares most of its memory.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Snapshots {
    /// The id of the next snapshot.
    pub(super) clock: u32,
    count: usize,
    /// No snapshot holds an inode with a higher id.
    pub(super) last_inode: InodeId,
    /// By the directory's slot.
    roots: BTreeMap<u32, Arc<Snapshottable>>,
    pub(super) histories: Table<Arc<History>>,
    pub(super) histories_by_inode: SlotSet,
    pub(super) departures: Table<Departure>,
    /// Deleted snapshots' ids, each with the inodes that it kept something of, and that are not yet reviewed.
    pub(super) reviews: Vec<(u32, SlotSet)>,
    /// Deleted inodes to look through for what no snapshot holds: from the top, or from after a child's name.
    pub(super) sweeps: Vec<(InodeId, Option<Vec<u8>>)>,
    /// Deleted files that stay open until their last block, which a snapshot holds, is recovered.
    pub(super) orphans: BTreeSet<u32>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Snapshottable {
    /// Oldest first.
    snapshots: Vec<Snapshot>,
    /// Their ids.
    by_name: SlotSet,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub id: u32,
    pub root: u32,
    pub name: Box<str>,
    pub last_inode: InodeId,
    /// When it got its name.
    pub modified: i64,
    /// So that a resend finds it.
    taken_by: Option<CallKey>,
    /// The inodes with something in their history of which this is the keeper.
    kept: SlotSet,
}

/// The snapshots of one directory with ids from `first` to `last`.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Span {
    root: u32,
    first: u32,
    last: u32,
}

/// The snapshots that hold something, oldest first. The newest is its keeper: nothing is reviewed before that goes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Hold(SmallVec<[Span; 1]>);

impl Hold {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The root's slot and the id.
    pub fn keeper(&self) -> (u32, u32) {
        self.0.last().map(|span| (span.root, span.last)).expect("only what is held has a keeper")
    }

    /// The id.
    pub fn oldest(&self) -> u32 {
        self.0.iter().map(|span| span.first).min().expect("only what is held has an oldest holder")
    }

    pub fn contains(&self, snapshot: &Snapshot) -> bool {
        self.0
            .iter()
            .any(|span| span.root == snapshot.root && (span.first..=span.last).contains(&snapshot.id))
    }
}

fn place_of(snapshots: &[Snapshot], id: u32) -> Option<usize> {
    snapshots.binary_search_by_key(&id, |snapshot| snapshot.id).ok()
}

fn name_by_id<'a>(snapshots: &'a [Snapshot]) -> impl Fn(u32) -> &'a [u8] {
    |id| snapshots[place_of(snapshots, id).expect("a named snapshot exists")].name.as_bytes()
}

pub(super) fn slot_key(slot: u32) -> [u8; 8] {
    id_key(slot.into())
}

impl Snapshots {
    pub(super) fn get(&self, (root, id): (u32, u32)) -> Option<&Snapshot> {
        let snapshots = self.of(root);
        place_of(snapshots, id).map(|place| &snapshots[place])
    }

    /// Those of `hold` that still exist, have an id from `since` on, and were taken after `inode` was made.
    pub(super) fn narrow(&self, hold: &Hold, since: u32, inode: InodeId) -> Hold {
        let mut narrowed = Hold::default();
        for span in hold.0.iter().filter(|span| span.last >= since) {
            let snapshots = self.of(span.root);
            let start =
                snapshots.partition_point(|it| it.id < span.first.max(since) || it.last_inode < inode);
            let end = snapshots.partition_point(|it| it.id <= span.last);
            Self::extend(&mut narrowed, snapshots, start..end);
        }
        narrowed
    }

    /// Has the keeper of `hold` review the inode when it is deleted.
    pub(super) fn entrust(&mut self, slot: u32, hold: &Hold) {
        let (root, id) = hold.keeper();
        let snapshots = &mut self.root_mut(root).snapshots;
        let place = place_of(snapshots, id).expect("a new hold is of snapshots that exist");
        let kept = &mut snapshots[place].kept;
        if kept.find(&slot_key(slot), slot_key).is_none() {
            kept.insert(&slot_key(slot), slot, slot_key);
        }
    }

    fn extend(hold: &mut Hold, snapshots: &[Snapshot], places: Range<usize>) {
        if places.is_empty() {
            return;
        }
        let (first, last) = (&snapshots[places.start], snapshots[places.end - 1].id);
        let previous = places.start.checked_sub(1).map(|place| snapshots[place].id);
        match hold.0.last_mut() {
            Some(span) if span.root == first.root && Some(span.last) == previous => span.last = last,
            _ => hold.0.push(Span { root: first.root, first: first.id, last }),
        }
    }

    fn of(&self, root: u32) -> &[Snapshot] {
        self.roots.get(&root).map_or(&[], |root| &root.snapshots)
    }

    fn root_mut(&mut self, root: u32) -> &mut Snapshottable {
        Arc::make_mut(self.roots.get_mut(&root).expect("an edit names a directory that is not snapshottable"))
    }
}

impl Namespace {
    pub fn snapshot_count(&self) -> usize {
        self.stored.snapshots.count
    }

    pub fn next_snapshot_id(&self) -> u32 {
        self.stored.snapshots.clock
    }

    /// The directories that snapshots have been allowed for, in no order.
    pub fn snapshottable_directories(&self) -> impl Iterator<Item = Inode<'_>> {
        self.stored.snapshots.roots.keys().map(|&slot| self.at(slot))
    }

    /// The snapshots that hold the inode, in any place.
    pub(super) fn holders(&self, slot: u32) -> Hold {
        let descend = |above, &slot: &u32| self.holders_given(slot, self.holders_in_place(slot, &above));
        self.lineage(slot).iter().fold(Hold::default(), descend)
    }

    /// The snapshots that hold the inode where it is now.
    pub(super) fn holders_here(&self, slot: u32) -> Hold {
        let record = self.record(slot);
        match self.at(slot).parent().filter(|_| InodeId(record.id) <= self.stored.snapshots.last_inode) {
            Some(parent) => self.holders_in_place(slot, &self.holders(parent.slot)),
            None => Hold::default(),
        }
    }

    /// The same, given the holders of its directory.
    pub(super) fn holders_in_place(&self, slot: u32, of_directory: &Hold) -> Hold {
        if of_directory.is_empty() {
            return Hold::default();
        }
        self.stored.snapshots.narrow(of_directory, self.arrival(slot), InodeId(self.record(slot).id))
    }

    /// Adds to those that hold the inode where it is now: its former places come before, its own snapshots too.
    pub(super) fn holders_given(&self, slot: u32, in_place: Hold) -> Hold {
        let (record, snapshots) = (self.record(slot), &self.stored.snapshots);
        if !record.has(flag::HISTORY | flag::SNAPSHOTTABLE) {
            return in_place;
        }
        let mut all = Hold(self.departures_of(slot).flat_map(|it| it.hold.0.iter().copied()).collect());
        all.0.extend(in_place.0);
        all.0.extend(record.has(flag::SNAPSHOTTABLE).then_some(Span {
            root: slot,
            first: 0,
            last: u32::MAX,
        }));
        snapshots.narrow(&all, 0, InodeId(0))
    }

    /// From the highest ancestor that can bring in a snapshot, down to the inode. Empty if there is none.
    pub(super) fn lineage(&self, mut slot: u32) -> SmallVec<[u32; 32]> {
        let (mut slots, mut relevant) = (SmallVec::new(), 0);
        while slot != NO_SLOT {
            let record = self.record(slot);
            slots.push(slot);
            if record.has(flag::HISTORY | flag::SNAPSHOTTABLE) {
                relevant = slots.len();
            }
            slot = if record.has(flag::DELETED) { NO_SLOT } else { record.parent };
        }
        slots.truncate(relevant);
        slots.reverse();
        slots
    }

    pub(super) fn set_snapshottable(&mut self, slot: u32, is_allowed: bool) {
        self.recounting(slot, |namespace| namespace.record_mut(slot).set(flag::SNAPSHOTTABLE, is_allowed));
        let roots = &mut self.stored.snapshots.roots;
        if is_allowed {
            roots.entry(slot).or_default();
        } else {
            assert!(roots.remove(&slot).is_none_or(|it| it.snapshots.is_empty()), "an edit drops snapshots");
        }
    }

    pub(super) fn create_snapshot(
        &mut self,
        root: u32,
        id: u32,
        name: &str,
        time: i64,
        taken_by: Option<CallKey>,
    ) {
        self.set_times(root, Some(time), None);
        let (last_inode, all) = (self.last_inode_id(), &mut self.stored.snapshots);
        assert!(id >= all.clock, "snapshot id {id} is used again");
        (all.clock, all.count, all.last_inode) = (id + 1, all.count + 1, last_inode);
        let Snapshottable { snapshots, by_name } = all.root_mut(root);
        let kept = SlotSet::default();
        snapshots.push(Snapshot { id, root, name: name.into(), last_inode, modified: time, taken_by, kept });
        by_name.insert(name.as_bytes(), id, name_by_id(snapshots));
    }

    pub(super) fn rename_snapshot(&mut self, root: u32, old: &str, new: &str, time: i64) {
        let Snapshottable { snapshots, by_name } = self.stored.snapshots.root_mut(root);
        let place = take_name(snapshots, by_name, old);
        (snapshots[place].name, snapshots[place].modified) = (new.into(), time);
        by_name.insert(new.as_bytes(), snapshots[place].id, name_by_id(snapshots));
    }

    pub(super) fn delete_snapshot(&mut self, root: u32, name: &str, time: i64) {
        let all = &mut self.stored.snapshots;
        let Snapshottable { snapshots, by_name } = all.root_mut(root);
        let Snapshot { id, kept, .. } = snapshots.remove(take_name(snapshots, by_name, name));
        all.reviews.push((id, kept));
        all.count -= 1;
        if all.count == 0 {
            all.last_inode = InodeId(0);
        }
        self.set_times(root, Some(time), None);
    }
}

/// Returns the place of the snapshot that had it.
fn take_name(snapshots: &[Snapshot], by_name: &mut SlotSet, name: &str) -> usize {
    let id = by_name.find(name.as_bytes(), name_by_id(snapshots));
    let id = id.expect("an edit names a snapshot that does not exist");
    by_name.remove(name.as_bytes(), id);
    place_of(snapshots, id).expect("a named snapshot exists")
}

impl<'a> Inode<'a> {
    /// Whether snapshots have been allowed for this directory. Never inside a snapshot.
    #[inline]
    pub fn allows_snapshots(self) -> bool {
        self.record.has(flag::SNAPSHOTTABLE) && !self.is_in_snapshot()
    }

    /// Whether it has a `.snapshot`. As in HDFS the root always has, though it may take no snapshot until allowed.
    #[inline]
    pub fn is_snapshottable(self) -> bool {
        self.allows_snapshots() || self.slot == ROOT_SLOT && !self.is_in_snapshot()
    }

    /// The directories that allow snapshots, from this one down.
    pub fn snapshottable_within(self) -> impl Iterator<Item = Self> {
        let below = self.directory().map_or(0, |directory| directory.tally.snapshottable());
        let all = (below > 0).then(|| self.namespace.snapshottable_directories());
        let below = all.into_iter().flatten().filter(move |it| it.is_within(self.id())).take(below as usize);
        self.allows_snapshots().then_some(self).into_iter().chain(below)
    }

    pub fn snapshot_count(self) -> usize {
        self.namespace.stored.snapshots.of(self.slot).len()
    }

    /// This directory as its snapshot of that name shows it.
    pub fn snapshot(self, name: &[u8]) -> Option<Self> {
        let root = self.namespace.stored.snapshots.roots.get(&self.slot)?;
        root.by_name.find(name, name_by_id(&root.snapshots)).map(|id| self.snapshot_with_id(id))
    }

    /// This directory's snapshots whose names come after this one, in listing order.
    pub fn snapshots_after(self, name: &[u8]) -> impl ExactSizeIterator<Item = Self> + use<'a> {
        let root = self.namespace.stored.snapshots.roots.get(&self.slot);
        let ids = root.map(|root| root.by_name.after(name, name_by_id(&root.snapshots)));
        ids.unwrap_or_default().map(move |id| self.snapshot_with_id(id))
    }

    pub fn newest_snapshot(self) -> Option<Self> {
        let snapshot = self.namespace.stored.snapshots.of(self.slot).last();
        snapshot.map(|snapshot| self.namespace.seen_in(self.slot, snapshot))
    }

    pub fn snapshot_taken_by(self, call: CallKey) -> Option<Self> {
        let snapshot =
            self.namespace.stored.snapshots.of(self.slot).iter().rfind(|it| it.taken_by == Some(call));
        snapshot.map(|snapshot| self.namespace.seen_in(self.slot, snapshot))
    }

    /// The id of the snapshot that this is seen through.
    pub fn snapshot_id(self) -> Option<u32> {
        self.snapshot.map(|snapshot| snapshot.id)
    }

    /// The same inode at the moment of `other`: in its snapshot, or now. `None` if it is not there.
    pub fn seen_like(self, other: Self) -> Option<Self> {
        let namespace = self.namespace;
        match other.snapshot {
            Some(snapshot) => namespace
                .holders(self.slot)
                .contains(snapshot)
                .then(|| namespace.seen_in(self.slot, snapshot)),
            None => Some(namespace.at(self.slot)).filter(|inode| namespace.is_linked(*inode)),
        }
    }

    /// Whether a snapshot holds this inode, in any place.
    pub fn is_held(self) -> bool {
        self.id() <= self.namespace.stored.snapshots.last_inode
            && !self.namespace.holders(self.slot).is_empty()
    }

    /// Whether a snapshot holds it where it is now, so that it goes on counting there if it leaves.
    pub fn is_held_here(self) -> bool {
        !self.namespace.holders_here(self.slot).is_empty()
    }

    fn snapshot_with_id(self, id: u32) -> Self {
        let snapshot = self.namespace.stored.snapshots.get((self.slot, id));
        self.namespace.seen_in(self.slot, snapshot.expect("a named snapshot exists"))
    }
}
