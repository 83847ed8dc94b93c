//! What each tree holds, and its quotas.
//!
//! Every directory has the tally of all below it, so no question about a tree walks it. A change of one inode's
//! share is rolled up through its ancestors. Sums wrap, which lets a difference be a tally too.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use staddle_proto::StoragePolicy;
use staddle_proto::hadoop::StorageTypeProto;

use super::records::{BlockRecord, InodeRecord, flag, kind};
use super::{BlockState, Inode, NO_SLOT, Namespace, ROOT_ID};

/// The storage types that can have a quota, in HDFS's order.
pub const QUOTA_TYPES: [StorageTypeProto; 5] = {
    use StorageTypeProto::*;
    [Ssd, Disk, Archive, Provided, Nvdimm]
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Quota {
    pub names: Option<u64>,
    pub space: Option<u64>,
    pub by_type: [Option<u64>; QUOTA_TYPES.len()],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub files: u32,
    pub directories: u32,
    pub length: u64,
    /// Of all replicas. A block being written has its full size set aside.
    pub space: u64,
    /// Of each block's first replica, which a storage policy may put on another type than the rest.
    pub first_space: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// What can be reached without `.snapshot`.
    pub current: Usage,
    rare: Option<Box<Rare>>,
}

/// The part of a tally that is zero without snapshots and storage policies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Rare {
    /// What was deleted or moved away, and snapshots hold.
    retained: Usage,
    /// The space that current files take for their old versions.
    surplus: Usage,
    /// The space that a policy has spread over `by_type`.
    typed: Usage,
    by_type: [u64; QUOTA_TYPES.len()],
    snapshottable: u32,
}

/// The sign that subtracts, in wrapping arithmetic.
const MINUS: u64 = u64::MAX;

impl Usage {
    /// The space of `bytes` in each of `replication` replicas.
    pub fn of_space(bytes: u64, replication: u16) -> Self {
        Self { space: bytes.wrapping_mul(replication.into()), first_space: bytes, ..Self::default() }
    }

    #[inline]
    fn add(&mut self, other: &Self, sign: u64) {
        self.files = self.files.wrapping_add(other.files.wrapping_mul(sign as u32));
        self.directories = self.directories.wrapping_add(other.directories.wrapping_mul(sign as u32));
        self.length = self.length.wrapping_add(other.length.wrapping_mul(sign));
        self.space = self.space.wrapping_add(other.space.wrapping_mul(sign));
        self.first_space = self.first_space.wrapping_add(other.first_space.wrapping_mul(sign));
    }

    pub(super) fn plus(mut self, other: Self) -> Self {
        self.add(&other, 1);
        self
    }

    pub(super) fn at_most(self, most: Self) -> Self {
        Self {
            files: self.files.min(most.files),
            directories: self.directories.min(most.directories),
            length: self.length.min(most.length),
            space: self.space.min(most.space),
            first_space: self.first_space.min(most.first_space),
        }
    }

    fn only_space(self) -> Self {
        Self { space: self.space, first_space: self.first_space, ..Self::default() }
    }
}

impl From<Usage> for Tally {
    fn from(current: Usage) -> Self {
        Self { current, rare: None }
    }
}

impl Tally {
    /// What quotas count.
    pub fn total(&self) -> Usage {
        let mut total = self.current;
        if let Some(rare) = &self.rare {
            total.add(&rare.retained, 1);
            total.add(&rare.surplus, 1);
        }
        total
    }

    /// The part of the total that was deleted or moved away, and that snapshots hold.
    pub fn retained(&self) -> Usage {
        self.rare.as_ref().map(|rare| rare.retained).unwrap_or_default()
    }

    /// In the order of [`QUOTA_TYPES`]. Space under no storage policy counts for no type.
    pub fn by_type(&self) -> [u64; QUOTA_TYPES.len()] {
        self.rare.as_ref().map(|rare| rare.by_type).unwrap_or_default()
    }

    pub(super) fn snapshottable(&self) -> u32 {
        self.rare.as_ref().map_or(0, |rare| rare.snapshottable)
    }

    #[must_use]
    pub fn minus(mut self, other: &Self) -> Self {
        self.add(other, MINUS);
        self
    }

    /// Spreads the space that no nearer policy governs over the types of this one, unless it is 0.
    #[must_use]
    pub fn under_policy(mut self, policy: u8) -> Self {
        let Some(policy) = Some(policy).filter(|&id| id != 0).and_then(StoragePolicy::with_id) else {
            return self;
        };
        let place = |kind| QUOTA_TYPES.iter().position(|&known| known == kind);
        let mut places = policy.replica_types().filter_map(place);
        let total = self.total().only_space();
        self.alter(|rare| {
            let mut loose = total;
            loose.add(&std::mem::replace(&mut rare.typed, total), MINUS);
            for bytes in [loose.first_space, loose.space.wrapping_sub(loose.first_space)] {
                let space = &mut rare.by_type[places.next().expect("a policy has a type for every replica")];
                *space = space.wrapping_add(bytes);
            }
        });
        self
    }

    /// The same, once only snapshots hold it.
    pub(super) fn retired(mut self) -> Self {
        let total = self.total();
        self.current = Usage::default();
        self.alter(|rare| (rare.retained, rare.surplus) = (total, Usage::default()));
        self
    }

    #[inline]
    fn add(&mut self, other: &Self, sign: u64) {
        self.current.add(&other.current, sign);
        let Some(other) = &other.rare else { return };
        self.alter(|rare| {
            rare.retained.add(&other.retained, sign);
            rare.surplus.add(&other.surplus, sign);
            rare.typed.add(&other.typed, sign);
            for (space, other) in rare.by_type.iter_mut().zip(other.by_type) {
                *space = space.wrapping_add(other.wrapping_mul(sign));
            }
            rare.snapshottable =
                rare.snapshottable.wrapping_add(other.snapshottable.wrapping_mul(sign as u32));
        });
    }

    fn alter(&mut self, change: impl FnOnce(&mut Rare)) {
        change(self.rare.get_or_insert_default());
        self.rare.take_if(|rare| **rare == Rare::default());
    }
}

impl Inode<'_> {
    /// The inode and all below it, under the storage policies that are set there.
    pub fn tally(self) -> Tally {
        if !self.is_in_snapshot() {
            return self.namespace.share(self.slot);
        }
        let usage = self.version().map_or_else(|| self.namespace.own_tally(self.slot).current, |it| it.usage);
        Tally::from(usage).under_policy(self.profile().policy)
    }

    #[inline]
    pub fn quota(self) -> Option<Quota> {
        match self.version() {
            Some(version) => version.quota.as_deref().copied(),
            None => self.directory()?.quota.as_deref().copied(),
        }
    }

    /// The quota of names as HDFS shows it: a root without one has one that cannot be reached.
    pub fn shown_name_quota(self) -> Option<u64> {
        self.quota().and_then(|quota| quota.names).or((self.id() == ROOT_ID).then_some(i64::MAX as u64))
    }
}

impl Namespace {
    pub fn has_quotas(&self) -> bool {
        self.stored.totals.quotas > 0
    }

    pub(super) fn set_quota(&mut self, slot: u32, quota: Quota) {
        let directory = self.inode_mut(slot).content;
        let new = (quota != Quota::default()).then(|| Arc::new(quota));
        self.stored.totals.quotas += u32::from(new.is_some());
        let old = std::mem::replace(&mut self.stored.directories[directory].quota, new);
        self.stored.totals.quotas -= u32::from(old.is_some());
    }

    /// Runs a change that may alter the inode's share, and leaves it in its place. It must not recount the same
    /// inode.
    #[inline]
    pub(super) fn recounting(&mut self, slot: u32, change: impl FnOnce(&mut Self)) {
        let before = self.share(slot);
        change(self);
        self.roll_up(self.record(slot).parent, self.share(slot).minus(&before));
    }

    pub(super) fn count_in(&mut self, slot: u32) {
        self.roll_up(self.record(slot).parent, self.share(slot));
    }

    pub(super) fn count_out(&mut self, slot: u32) {
        self.roll_up(self.record(slot).parent, Tally::default().minus(&self.share(slot)));
    }

    /// Changes what a directory is charged for something that snapshots hold there.
    pub(super) fn recharge(&mut self, directory: u32, old: Usage, new: Usage) {
        self.roll_up(directory, Tally::from(new).minus(&old.into()).retired());
    }

    fn roll_up(&mut self, mut directory: u32, mut change: Tally) {
        if change == Tally::default() {
            return;
        }
        while directory != NO_SLOT {
            let record = *self.record(directory);
            self.stored.directories[record.content].tally.add(&change, 1);
            (directory, change) = (record.parent, self.as_share(&record, change));
        }
    }

    /// What the inode adds to its parent's tally.
    fn share(&self, slot: u32) -> Tally {
        self.as_share(self.record(slot), self.own_tally(slot))
    }

    #[inline]
    fn as_share(&self, record: &InodeRecord, mut tally: Tally) -> Tally {
        if self.profile_index.has_policies() {
            tally = tally.under_policy(self.stored.profiles[record.profile].get().policy);
        }
        if record.has(flag::DELETED) { tally.retired() } else { tally }
    }

    pub(super) fn own_tally(&self, slot: u32) -> Tally {
        let record = self.record(slot);
        if record.kind() == kind::DIRECTORY {
            let mut tally = self.stored.directories[record.content].tally.clone();
            tally.current.directories += 1;
            if record.has(flag::SNAPSHOTTABLE) {
                tally.alter(|rare| rare.snapshottable += 1);
            }
            return tally;
        }
        let profile = self.stored.profiles[record.profile].get();
        let measure = |(length, reserved): (u64, u64), block: u32| {
            let record: &BlockRecord = self.stored.blocks.get(block);
            let (bytes, is_complete) = (record.block().length, record.state() == Some(BlockState::Complete));
            (length + bytes, reserved + if is_complete { bytes } else { profile.block_size })
        };
        let (length, reserved) = self.current_blocks(slot).iter().fold((0, 0), measure);
        let mut tally =
            Tally::from(Usage { files: 1, length, ..Usage::of_space(reserved, profile.replication) });
        if let Some(history) = self.history(slot) {
            let (_, with_old) = self.old_blocks(slot).fold((0, reserved), measure);
            let mut surplus = Usage::of_space(with_old, self.replication_of(slot));
            surplus.add(&tally.current.only_space(), MINUS);
            tally.alter(|rare| rare.surplus = surplus);
            if let Some(last) = history.versions.last().filter(|_| history.is_emptied) {
                tally.current.length = last.usage.length;
            }
        }
        tally
    }
}
