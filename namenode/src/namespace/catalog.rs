//! What the block manager sees of the namespace: blocks, and no paths.

use staddle_proto::{Block, BlockId, GenStamp};

/// A block's place in its arena. Slots are dense, differ between NameNodes, and are reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockSlot(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockState {
    /// Its length is a lower bound.
    UnderConstruction,
    Complete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockInfo {
    pub block: Block,
    pub state: BlockState,
    pub replication: u16,
}

/// One block added (no `before`), removed (no `after`) or altered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockChange {
    pub slot: BlockSlot,
    pub before: Option<BlockInfo>,
    pub after: Option<BlockInfo>,
}

pub trait BlockCatalog {
    fn find_block(&self, id: BlockId) -> Option<BlockSlot>;
    /// `None` for a free slot.
    fn block_info(&self, slot: BlockSlot) -> Option<BlockInfo>;
    /// One more than the highest slot ever used.
    fn block_slots(&self) -> u32;
    fn complete_blocks(&self) -> u64;
    /// The highest id issued so far.
    fn last_block_id(&self) -> BlockId;
    /// The highest stamp issued so far.
    fn last_stamp(&self) -> GenStamp;

    /// Finds the blocks of a report's replicas.
    fn find_blocks(&self, ids: impl Iterator<Item = BlockId>) -> Vec<Option<(BlockSlot, BlockInfo)>> {
        let slots: Vec<_> = self.find_slots(ids).collect();
        // In a loop of its own, where the cache misses of many blocks overlap.
        slots.into_iter().map(|slot| Some((slot?, self.block_info(slot?)?))).collect()
    }

    /// As `find_block`, for ids that tend to come in order.
    fn find_slots(&self, ids: impl Iterator<Item = BlockId>) -> impl Iterator<Item = Option<BlockSlot>> {
        ids.map(|id| self.find_block(id))
    }

    /// The id of the storage policy that is set for a block's file, or 0.
    fn storage_policy(&self, _slot: BlockSlot) -> u8 {
        0
    }

    /// Whether a rebuild from a backup jumped over its id or stamp.
    fn was_skipped(&self, _block: Block) -> bool {
        false
    }

    /// A replica that is not of an issued version is never deleted.
    fn was_issued(&self, block: Block) -> bool {
        block.id <= self.last_block_id() && block.stamp <= self.last_stamp() && !self.was_skipped(block)
    }
}
