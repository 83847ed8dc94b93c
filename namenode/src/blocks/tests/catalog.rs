//! A namespace of nothing but blocks.

use std::collections::BTreeMap;

use staddle_proto::{BlockId, GenStamp};

use crate::namespace::{BlockCatalog, BlockChange, BlockInfo, BlockSlot, BlockState};

/// Sets a block, or removes it.
pub type Edit = (BlockId, Option<BlockInfo>);

#[derive(Clone, Default)]
pub struct Catalog {
    slots: Vec<Option<BlockInfo>>,
    free: Vec<BlockSlot>,
    by_id: BTreeMap<BlockId, BlockSlot>,
    last_id: BlockId,
    last_stamp: GenStamp,
    /// Every block's.
    pub policy: u8,
}

impl Catalog {
    pub fn apply(&mut self, (id, after): Edit) -> BlockChange {
        let slot = *self.by_id.entry(id).or_insert_with(|| {
            self.free.pop().unwrap_or_else(|| {
                self.slots.push(None);
                BlockSlot(self.slots.len() as u32 - 1)
            })
        });
        if let Some(info) = after {
            self.last_id = self.last_id.max(id);
            self.last_stamp = self.last_stamp.max(info.block.stamp);
        } else {
            self.by_id.remove(&id);
            self.free.push(slot);
        }
        BlockChange { slot, before: std::mem::replace(&mut self.slots[slot.0 as usize], after), after }
    }

    pub fn blocks(&self) -> impl Iterator<Item = BlockInfo> {
        self.slots.iter().flatten().copied()
    }

    pub fn get(&self, id: BlockId) -> (BlockSlot, BlockInfo) {
        let slot = self.by_id[&id];
        (slot, self.block_info(slot).unwrap())
    }
}

impl BlockCatalog for Catalog {
    fn find_block(&self, id: BlockId) -> Option<BlockSlot> {
        self.by_id.get(&id).copied()
    }

    fn block_info(&self, slot: BlockSlot) -> Option<BlockInfo> {
        self.slots[slot.0 as usize]
    }

    fn storage_policy(&self, _: BlockSlot) -> u8 {
        self.policy
    }

    fn block_slots(&self) -> u32 {
        self.slots.len() as u32
    }

    fn complete_blocks(&self) -> u64 {
        self.blocks().filter(|info| info.state == BlockState::Complete).count() as u64
    }

    fn last_block_id(&self) -> BlockId {
        self.last_id
    }

    fn last_stamp(&self) -> GenStamp {
        self.last_stamp
    }
}
