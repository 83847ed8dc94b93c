//! The blocks that need a copy or a deletion, most endangered first.
//!
//! A block stays queued until something is done about it, and millions may be stuck for want of a
//! DataNode. So each look at one spends credit, and only events that may unblock repairs grant it.

use super::block_set::BlockSet;
use crate::namespace::BlockSlot;

/// Looks granted at each level by a tick, and by the end of a copy.
pub(super) const TICK_CREDIT: usize = 1024;
pub(super) const COPY_CREDIT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    LastReplica,
    FewReplicas,
    /// It has enough good replicas, all on one rack.
    SecondRack,
    /// It has enough good replicas, and others besides.
    Surplus,
}

const NEEDS: [Need; 4] = [Need::LastReplica, Need::FewReplicas, Need::SecondRack, Need::Surplus];

#[derive(Default)]
struct Level {
    slots: BlockSet,
    /// Goes round, so that stuck blocks do not hide the others.
    cursor: u32,
    /// At most the number of slots.
    credit: usize,
}

impl Level {
    fn grant(&mut self, credit: usize) {
        self.credit = self.credit.saturating_add(credit).min(self.slots.len());
    }
}

#[derive(Default)]
pub(super) struct RepairQueue([Level; NEEDS.len()]);

impl RepairQueue {
    pub fn set(&mut self, slot: BlockSlot, need: Option<Need>) {
        for (index, level) in self.0.iter_mut().enumerate() {
            let belongs = need.is_some_and(|need| need as usize == index);
            if belongs {
                level.slots.insert(slot);
            } else {
                level.slots.remove(slot);
            }
            level.grant(belongs.into());
        }
    }

    pub fn need_of(&self, slot: BlockSlot) -> Option<Need> {
        NEEDS.into_iter().find(|&need| self.0[need as usize].slots.contains(slot))
    }

    pub fn count(&self, need: Need) -> u64 {
        self.0[need as usize].slots.len() as u64
    }

    pub fn retry(&mut self, credit: usize) {
        self.0.iter_mut().for_each(|level| level.grant(credit));
    }

    pub fn has_credit(&self) -> bool {
        self.0.iter().any(|level| level.credit > 0)
    }

    /// The next block to look at. It stays queued.
    pub fn next(&mut self) -> Option<BlockSlot> {
        let level = self.0.iter_mut().find(|level| level.credit > 0)?;
        let slot = level.slots.next_from(BlockSlot(level.cursor))?;
        level.credit -= 1;
        level.cursor = slot.0.wrapping_add(1);
        Some(slot)
    }
}
