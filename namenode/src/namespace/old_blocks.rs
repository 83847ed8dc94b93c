//! The blocks of a file's old versions.
//!
//! A version only counts its blocks. Before the block at some index grows or goes, it is noted here with its
//! length, if a version has it. A block lasts while the file has it, it is noted, or a copy is being made of it.

use serde::{Deserialize, Serialize};
use staddle_proto::{Block, BlockId};

use super::history::{History, Version};
use super::records::BlockRecord;
use super::{BlockCatalog, BlockChange, BlockInfo, BlockSlot, BlockState, Inode, Namespace};

/// What was at `index` for the versions saved up to `until`, and after the entry before it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct OldBlock {
    index: u32,
    until: u32,
    pub block: u32,
    pub length: u64,
}

impl History {
    /// `None` if the version has the file's current block there.
    pub fn old_block(&self, version: &Version, index: u32) -> Option<&OldBlock> {
        let place = self.old_blocks.partition_point(|old| (old.index, old.until) < (index, version.until));
        self.old_blocks.get(place).filter(|old| old.index == index)
    }

    /// The newest entry for this index, and the place after it.
    fn last_old_block(&self, index: u32) -> (Option<&OldBlock>, usize) {
        let end = self.old_blocks.partition_point(|old| old.index <= index);
        (self.old_blocks[..end].last().filter(|old| old.index == index), end)
    }

    /// Whether a version that was saved after `previous`, and up to `until`, has a block at this index.
    fn needs(&self, index: u32, previous: Option<&OldBlock>, until: u32) -> bool {
        let start = previous.map_or(0, |old| self.version_place(old.until));
        self.versions[start..self.version_place(until)].iter().rev().any(|version| version.count > index)
    }

    fn is_noted(&self, index: u32, block: u32) -> bool {
        self.last_old_block(index).0.is_some_and(|old| old.block == block)
    }

    /// Whether a version has `block`, which is the file's current one at this index.
    fn holds(&self, index: u32, block: u32) -> bool {
        self.is_noted(index, block) || self.needs(index, self.last_old_block(index).0, u32::MAX)
    }
}

impl Inode<'_> {
    /// How many replicas the file's blocks need.
    pub fn block_replication(self) -> u16 {
        self.namespace.replication_of(self.slot)
    }

    /// For each of a current file's blocks from `first` on, whether a snapshot holds any of it.
    pub fn held_blocks(self, first: usize) -> impl Iterator<Item = bool> {
        let (namespace, slot) = (self.namespace, self.slot);
        let is_seen =
            self.is_held() && !namespace.holders_of_present(slot, &namespace.holders(slot)).is_empty();
        let (history, blocks) = (namespace.history(slot), namespace.current_blocks(slot));
        (first..blocks.len())
            .map(move |index| is_seen || history.is_some_and(|it| it.holds(index as u32, blocks.get(index))))
    }
}

impl Namespace {
    /// How many replicas a file's blocks need: the most that the file or any of its versions asks for.
    #[inline]
    pub(super) fn replication_of(&self, slot: u32) -> u16 {
        let own = self.stored.profiles[self.record(slot).profile].get().replication;
        match self.history(slot) {
            Some(history) if history.is_emptied => history.replication,
            Some(history) => history.replication.max(own),
            None => own,
        }
    }

    /// Runs a change that may alter that number, and touches no block.
    pub(super) fn replicating(&mut self, slot: u32, change: impl FnOnce(&mut Self)) {
        let before = self.replication_of(slot);
        change(self);
        if self.replication_of(slot) == before {
            return;
        }
        let original = self.original_of(slot).filter(|&it| self.old_blocks(slot).all(|old| old != it));
        let blocks = self.current_blocks(slot).iter().chain(self.old_blocks(slot)).chain(original);
        let changes: Vec<_> = (blocks.map(BlockSlot).map(|slot| (slot, self.block_info(slot))))
            .map(|(slot, after)| BlockChange {
                slot,
                before: after.map(|it| BlockInfo { replication: before, ..it }),
                after,
            })
            .collect();
        self.block_changes.extend(changes);
    }

    /// How many blocks a snapshot sees of the file as it is: not a last one that has no byte yet.
    pub(super) fn written_blocks(&self, slot: u32) -> usize {
        let blocks = self.current_blocks(slot);
        let is_unwritten = |block| {
            let record: &BlockRecord = self.stored.blocks.get(block);
            record.block().length == 0 && record.state() != Some(BlockState::Complete)
        };
        blocks.len() - usize::from(blocks.iter().next_back().is_some_and(is_unwritten))
    }

    /// The blocks that only the file's versions have, each once.
    pub(super) fn old_blocks(&self, slot: u32) -> impl Iterator<Item = u32> {
        let current = self.current_blocks(slot);
        let all = self.history(slot).map_or(&[][..], |history| &history.old_blocks);
        let distinct = all.chunk_by(|one, next| one.block == next.block).map(|same| same[0]);
        distinct.filter(move |old| !current.has(old.index as usize, old.block)).map(|old| old.block)
    }

    /// Call it before the open file's last block changes or goes. Says whether a version has that block.
    #[inline]
    pub(super) fn note_last_block(&mut self, slot: u32) -> bool {
        self.note_block(slot, self.current_blocks(slot).len() - 1)
    }

    #[inline]
    fn note_block(&mut self, slot: u32, index: usize) -> bool {
        let Some(history) = self.history(slot) else { return false };
        let (index, block) = (index as u32, self.current_blocks(slot).get(index));
        let (previous, place) = history.last_old_block(index);
        if !history.needs(index, previous, u32::MAX) {
            return history.is_noted(index, block);
        }
        let length = self.stored.blocks.get::<BlockRecord>(block).block().length;
        let old = OldBlock { index, until: self.stored.snapshots.clock, block, length };
        self.history_mut(slot).old_blocks.insert(place, old);
        true
    }

    /// Takes the blocks from `kept` on out of the open file. Those that a version has stay.
    pub(super) fn drop_blocks(&mut self, slot: u32, kept: usize) {
        // First to last, so that each note goes at the end of the list.
        let count = self.open_file_mut(slot).blocks.len();
        let unheld: Vec<_> = (kept..count).map(|index| !self.note_block(slot, index)).collect();
        let dropped: Vec<_> = self.open_file_mut(slot).blocks.drain(kept..).zip(unheld).collect();
        dropped.into_iter().filter(|it| it.1).for_each(|(block, _)| self.remove_block(block));
    }

    /// Drops the open file's last block, of which no DataNode has a byte, from its versions too.
    pub(super) fn abandon_block(&mut self, slot: u32) {
        let index = self.open_file_mut(slot).blocks.len().checked_sub(1);
        let index = index.expect("an edit abandons the last block of an empty file");
        if self.note_last_block(slot) {
            let (block, history) = (self.current_blocks(slot).get(index), self.history_mut(slot));
            for place in 0..history.versions.len() {
                if history
                    .old_block(&history.versions[place], index as u32)
                    .is_some_and(|it| it.block == block)
                {
                    history.versions[place].count = history.versions[place].count.min(index as u32);
                }
            }
            history.old_blocks.retain(|old| old.block != block);
        }
        self.drop_blocks(slot, index);
    }

    /// Puts a new block in place of the open file's last one, which DataNodes are to make it from.
    pub(super) fn copy_last_block(&mut self, slot: u32, id: BlockId) -> BlockId {
        self.note_last_block(slot);
        let original = self.open_file_mut(slot).blocks.pop().expect("an edit cuts an empty file");
        let original = self.stored.blocks.get::<BlockRecord>(original).block();
        self.add_block(slot, Block { id, ..original });
        original.id
    }

    /// The block that the file's last one is being copied from.
    pub(super) fn original_of(&self, slot: u32) -> Option<u32> {
        self.at(slot).writer()?.original.and_then(|id| self.find_block(id)).map(|block| block.0)
    }

    /// Frees the block that a copy was made from, unless a version has it.
    pub(super) fn release_original(&mut self, slot: u32, original: u32) {
        if self.history(slot).is_none_or(|history| history.old_blocks.iter().all(|old| old.block != original))
        {
            self.remove_block(original);
        }
    }

    /// Frees the blocks that were there only for versions that have gone.
    pub(super) fn prune_old_blocks(&mut self, slot: u32) {
        let before: Vec<_> = self.old_blocks(slot).collect();
        let history = self.history_mut(slot);
        let mut needed: Vec<OldBlock> = Vec::new();
        for old in &history.old_blocks {
            if history.needs(old.index, needed.last().filter(|last| last.index == old.index), old.until) {
                needed.push(*old);
            }
        }
        history.old_blocks = needed;
        let after: ahash::HashSet<_> = self.old_blocks(slot).chain(self.original_of(slot)).collect();
        before.into_iter().filter(|block| !after.contains(block)).for_each(|block| self.remove_block(block));
    }
}
