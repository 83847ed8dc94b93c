//! The tree of files and directories.
//!
//! Inodes and blocks are fixed records in arenas, and refer to each other by slot. Slots are private
//! to one NameNode: edits name things by id. Once built, the tree changes only by [`Namespace::apply`]
//! and [`Namespace::reclaim`]. It knows no user, clock or DataNode.

pub mod acl;
mod apply;
pub mod builder;
mod catalog;
mod charges;
mod children;
mod depth;
mod extras;
mod hints;
mod history;
mod inode;
mod mutation;
mod old_blocks;
mod profiles;
mod reclaim;
mod records;
mod scouts;
mod snapshots;
mod usage;
mod walk;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use staddle_proto::{Block, BlockId, Epoch, GenStamp, InodeId};

pub use acl::{AclEntry, AclKind};
pub use catalog::{BlockCatalog, BlockChange, BlockInfo, BlockSlot, BlockState};
pub use children::{Children, Entries, Entry};
pub use depth::MAX_TREE_DEPTH;
pub use extras::XAttr;
pub use inode::{DOT_SNAPSHOT, Handle, Inode, Likeness};
pub use profiles::Profile;
use profiles::{ProfileIndex, Profiles};
pub use records::MAX_BLOCK_BYTES;
use records::{BlockRecord, Directory, InodeRecord, OpenFile};
pub use scouts::Scouts;
use snapshots::Snapshots;
pub use usage::{QUOTA_TYPES, Quota, Tally, Usage};
pub use walk::Walk;

use crate::edits::{CallKey, Pipeline};
use crate::store::{Arena, NO_SLOT, Names, SlotSet, Table, id_key};

/// Hadoop's first ids, which clients have come to expect.
pub const ROOT_ID: InodeId = InodeId(16_385);
const BLOCK_ID_BEFORE_FIRST: BlockId = BlockId(1 << 30);
const STAMP_BEFORE_FIRST: GenStamp = GenStamp(1_000);
const ROOT_SLOT: u32 = 0;

/// Who may write an open file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Writer {
    pub holder: Box<str>,
    /// The call that opened the file, so that a resend finds it.
    pub opened_by: Option<CallKey>,
    /// The stamp of the block recovery under way, if the NameNode has taken the file over.
    pub recovery: Option<GenStamp>,
    /// How many recoveries have been started.
    pub recoveries: u32,
    /// The recovery is to cut the last block to the length that it has here.
    pub is_truncating: bool,
    /// The block, kept by a snapshot, that the last one is to be cut from.
    pub original: Option<BlockId>,
    /// Where the last block was sent. Only these DataNodes can tell that it was never written.
    pub pipeline: Pipeline,
    /// How much of the last block was on disk when its pipeline was set up. No recovery settles for less.
    pub durable_length: u64,
}

/// Everything that an image holds of the namespace. A clone shares its memory.
#[derive(Clone)]
pub(crate) struct Stored {
    pub inodes: Arena,
    pub blocks: Arena,
    pub names: Names,
    pub inodes_by_id: SlotSet,
    pub blocks_by_id: SlotSet,
    pub directories: Table<Directory>,
    pub block_lists: Table<Arc<[u32]>>,
    pub open_files: Table<OpenFile>,
    pub profiles: Profiles,
    pub snapshots: Snapshots,
    pub totals: Totals,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Totals {
    last_inode_id: InodeId,
    last_block_id: BlockId,
    last_stamp: GenStamp,
    complete_blocks: u64,
    /// Directories with a quota.
    quotas: u32,
    /// Each rebuild from a backup: the last block id and stamp that it knew, and where both went on.
    rebuilds: Vec<(BlockId, GenStamp, u64)>,
    /// Deleted inodes that still hold memory, and that no snapshot holds. The last is freed first.
    garbage: Vec<u32>,
}

pub struct Namespace {
    stored: Stored,
    profile_index: ProfileIndex,
    block_changes: Vec<BlockChange>,
    reclaims_in_edits: bool,
    hints: hints::SlotHints,
}

impl Namespace {
    /// A namespace with only its root.
    pub fn new(owner: &str, group: &str) -> Self {
        let mut namespace = Self::from_stored(Stored {
            inodes: Arena::new(size_of::<InodeRecord>()),
            blocks: Arena::new(size_of::<BlockRecord>()),
            names: Names::default(),
            inodes_by_id: SlotSet::default(),
            blocks_by_id: SlotSet::default(),
            directories: Table::default(),
            block_lists: Table::default(),
            open_files: Table::default(),
            profiles: Table::default(),
            snapshots: Snapshots::default(),
            totals: Totals {
                last_inode_id: InodeId(ROOT_ID.0 - 1),
                last_block_id: BLOCK_ID_BEFORE_FIRST,
                last_stamp: STAMP_BEFORE_FIRST,
                complete_blocks: 0,
                quotas: 0,
                rebuilds: Vec::new(),
                garbage: Vec::new(),
            },
        });
        namespace.add_root(owner, group);
        namespace
    }

    pub(crate) fn from_stored(stored: Stored) -> Self {
        Self {
            profile_index: ProfileIndex::of(&stored.profiles),
            stored,
            block_changes: Vec::new(),
            reclaims_in_edits: true,
            hints: Default::default(),
        }
    }

    pub(crate) fn stored(&self) -> &Stored {
        &self.stored
    }

    pub fn root(&self) -> Inode<'_> {
        self.at(ROOT_SLOT)
    }

    /// `None` once the inode is deleted, even if its memory is not yet freed.
    pub fn find(&self, id: InodeId) -> Option<Inode<'_>> {
        self.slot_of(id).map(|slot| self.at(slot)).filter(|inode| self.is_linked(*inode))
    }

    /// The file that a block belongs to, unless that is deleted and needs no recovery.
    pub fn file_of(&self, block: BlockSlot) -> Option<Inode<'_>> {
        let record: &BlockRecord = self.stored.blocks.get(block.0);
        record
            .state()
            .map(|_| self.at(record.inode))
            .filter(|it| self.is_linked(*it) || self.is_orphan(it.slot))
    }

    pub fn open_files(&self) -> impl Iterator<Item = (Inode<'_>, &Writer)> {
        let files = self.stored.open_files.iter().map(|(_, file)| (self.at(file.inode), &file.writer));
        files.filter(|(inode, _)| self.is_linked(*inode))
    }

    pub fn open_file_count(&self) -> usize {
        self.stored.open_files.len()
    }

    /// Files and directories, with deleted ones that snapshots hold or that are not yet freed.
    pub fn inode_count(&self) -> usize {
        self.stored.inodes_by_id.len()
    }

    /// Blocks, with deleted ones that are not yet freed.
    pub fn block_count(&self) -> usize {
        self.stored.blocks_by_id.len()
    }

    /// What else takes memory: distinct profiles, names, and histories with their departures.
    pub fn side_counts(&self) -> [usize; 3] {
        let Stored { profiles, names, snapshots, .. } = &self.stored;
        [profiles.len(), names.count(), snapshots.histories.len() + snapshots.departures.len()]
    }

    pub fn last_inode_id(&self) -> InodeId {
        self.stored.totals.last_inode_id
    }

    /// An imported namespace may have blocks from before Hadoop 2.1, whose ids are random.
    pub fn next_block_id(&self) -> BlockId {
        let mut id = self.last_block_id().next();
        while self.find_block(id).is_some() {
            id = id.next();
        }
        id
    }

    /// Jumps past every id and stamp that the cluster can have issued after this state was backed up.
    pub fn skip_ids(&mut self, time: i64) {
        let totals = &mut self.stored.totals;
        let highest = totals.last_inode_id.0.max(totals.last_block_id.0).max(totals.last_stamp.0);
        // By the clock, so that a second rebuild from the same backup passes the first one's ids too.
        let resume = (highest + (1 << 32)).max((time as u64 / 1_000) << 21);
        totals.rebuilds.push((totals.last_block_id, totals.last_stamp, resume));
        (totals.last_inode_id, totals.last_block_id, totals.last_stamp) =
            (InodeId(resume), BlockId(resume), GenStamp(resume));
    }

    /// What DataNodes are told the epoch is. A rebuilt journal counts from 1 again, and they would not obey that.
    pub fn epoch_for_datanodes(&self, epoch: Epoch) -> Epoch {
        Epoch(epoch.0 + self.stored.totals.rebuilds.last().map_or(0, |&(.., resume)| resume))
    }

    /// Hands over, in order, what has happened to blocks since the last call.
    pub fn drain_block_changes(&mut self, mut observe: impl FnMut(&BlockChange, &Self)) {
        self.block_changes.iter().for_each(|change| observe(change, self));
        self.block_changes.clear();
    }

    #[inline]
    fn record(&self, slot: u32) -> &InodeRecord {
        self.stored.inodes.get(slot)
    }

    fn slot_of(&self, id: InodeId) -> Option<u32> {
        let guess = self.hints.guess(id);
        let record = self.record(guess);
        if { record.id } == id.0 && record.kind() != records::kind::FREE {
            return Some(guess);
        }
        let found = self.stored.inodes_by_id.find(&id_key(id.0), inode_id_of(&self.stored.inodes));
        found.inspect(|&slot| self.hints.note(id, slot))
    }

    fn is_linked(&self, inode: Inode<'_>) -> bool {
        (!self.has_garbage() && self.stored.snapshots.departures.len() == 0) || inode.is_within(ROOT_ID)
    }
}

fn inode_id_of(inodes: &Arena) -> impl Fn(u32) -> [u8; 8] {
    |slot| id_key(inodes.get::<InodeRecord>(slot).id)
}

fn block_id_of(blocks: &Arena) -> impl Fn(u32) -> [u8; 8] {
    |slot| id_key(blocks.get::<BlockRecord>(slot).id)
}

fn name_of<'a>(inodes: &'a Arena, names: &'a Names) -> impl Fn(u32) -> &'a [u8] {
    |slot| {
        let record: &InodeRecord = inodes.get(slot);
        names.get(record.name_length, record.name_slot)
    }
}

impl BlockCatalog for Namespace {
    fn find_block(&self, id: BlockId) -> Option<BlockSlot> {
        self.stored.blocks_by_id.find(&id_key(id.0), block_id_of(&self.stored.blocks)).map(BlockSlot)
    }

    /// Until a block is deleted, its successors get ids and slots in step. Where two blocks show that, the next
    /// one's slot is guessed, and the index is searched only if the guess is wrong.
    fn find_slots(&self, ids: impl Iterator<Item = BlockId>) -> impl Iterator<Item = Option<BlockSlot>> {
        let (mut distance, mut is_steady) = (0, false);
        ids.map(move |id| {
            let guess = u32::try_from(id.0.wrapping_sub(distance)).ok();
            let is_right = |&slot: &u32| {
                let record = || self.stored.blocks.get::<BlockRecord>(slot);
                is_steady && slot < self.block_slots() && record().id == id.0 && record().state().is_some()
            };
            let slot = guess.filter(is_right).map(BlockSlot).or_else(|| self.find_block(id))?;
            (distance, is_steady) = (id.0.wrapping_sub(slot.0.into()), guess == Some(slot.0));
            Some(slot)
        })
    }

    fn block_info(&self, slot: BlockSlot) -> Option<BlockInfo> {
        if slot.0 >= self.block_slots() {
            return None;
        }
        let record: &BlockRecord = self.stored.blocks.get(slot.0);
        let state = record.state()?;
        Some(BlockInfo { block: record.block(), state, replication: self.replication_of(record.inode) })
    }

    fn block_slots(&self) -> u32 {
        self.stored.blocks.slots()
    }

    fn complete_blocks(&self) -> u64 {
        self.stored.totals.complete_blocks
    }

    fn last_block_id(&self) -> BlockId {
        self.stored.totals.last_block_id
    }

    fn last_stamp(&self) -> GenStamp {
        self.stored.totals.last_stamp
    }

    fn storage_policy(&self, slot: BlockSlot) -> u8 {
        self.policy_of(self.at(self.stored.blocks.get::<BlockRecord>(slot.0).inode))
    }

    fn was_skipped(&self, block: Block) -> bool {
        self.stored.totals.rebuilds.iter().any(|&(last_id, last_stamp, resume)| {
            (last_id.0 + 1..=resume).contains(&block.id.0)
                || (last_stamp.0 + 1..=resume).contains(&block.stamp.0)
        })
    }
}
