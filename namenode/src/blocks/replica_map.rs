//! Which disks hold each block, in eight bytes a block.
//!
//! Nearly every replica is a finalized copy of exactly its block, so its disk says all there is to
//! say. Three such disks are packed in one word. Any other replica is spelled out in a side table.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use staddle_proto::digest::Replica;
use staddle_proto::peer::ReplicaStatus;

use super::registry::DiskId;
use crate::namespace::{BlockInfo, BlockSlot, BlockState};

const DISK_BITS: u32 = 21;
const DISK_MASK: u64 = (1 << DISK_BITS) - 1;
const PACKED_DISKS: u32 = 3;
const HAS_SIDE_ENTRY: u64 = 1 << 63;
const CHUNK_SLOTS: usize = 1 << 16;

/// A packed field holds a disk's number plus one, so that zero is "none".
pub(super) const MAX_DISKS: usize = DISK_MASK as usize;

/// One replica, as its DataNode last described it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Holding {
    pub disk: DiskId,
    pub replica: Replica,
    /// A reader calls it damaged, and its DataNode has yet to confirm or deny that.
    pub rejected: bool,
    /// Its deletion has been ordered, so nothing may count on it.
    pub doomed: bool,
}

pub(super) type Holdings = SmallVec<[Holding; 4]>;

impl Holding {
    pub fn new(disk: DiskId, replica: Replica) -> Self {
        Self { disk, replica, rejected: false, doomed: false }
    }

    fn plain(disk: DiskId, info: &BlockInfo) -> Self {
        Self::new(disk, Replica::new(info.block, ReplicaStatus::Finalized))
    }
}

#[derive(Default)]
pub(super) struct ReplicaMap {
    /// Chunks are allocated when first written, and never moved.
    chunks: Vec<Option<Box<[u64]>>>,
    side: BTreeMap<BlockSlot, Box<[Holding]>>,
}

impl ReplicaMap {
    /// `info` must be what the holdings were stored under, unless that was under construction.
    pub fn load(&self, slot: BlockSlot, info: &BlockInfo) -> Holdings {
        let word = *self.word(slot);
        let mut holdings = Holdings::new();
        for field in 0..PACKED_DISKS {
            if let Some(disk) = ((word >> (field * DISK_BITS)) & DISK_MASK).checked_sub(1) {
                holdings.push(Holding::plain(DiskId(disk as u32), info));
            }
        }
        if word & HAS_SIDE_ENTRY != 0 {
            holdings.extend_from_slice(&self.side[&slot]);
        }
        holdings
    }

    pub fn store(&mut self, slot: BlockSlot, info: &BlockInfo, holdings: &[Holding]) {
        // The length of a block under construction is not settled, so it cannot stand for a replica's.
        let fields = if info.state == BlockState::UnderConstruction { 0 } else { PACKED_DISKS };
        let (mut word, mut field, mut rest) = (0, 0, Holdings::new());
        for holding in holdings {
            if field < fields && *holding == Holding::plain(holding.disk, info) {
                word |= (u64::from(holding.disk.0) + 1) << (field * DISK_BITS);
                field += 1;
            } else {
                rest.push(*holding);
            }
        }
        let old = *self.word(slot);
        if !rest.is_empty() {
            self.side.insert(slot, rest.as_slice().into());
            word |= HAS_SIDE_ENTRY;
        } else if old & HAS_SIDE_ENTRY != 0 {
            self.side.remove(&slot);
        }
        if word != old {
            *self.word_mut(slot) = word;
        }
    }

    pub fn prefetch(&self, slot: BlockSlot) {
        crate::store::prefetch(self.word(slot));
    }

    fn word(&self, slot: BlockSlot) -> &u64 {
        let chunk = self.chunks.get(slot.0 as usize / CHUNK_SLOTS).and_then(Option::as_ref);
        chunk.map_or(&0, |chunk| &chunk[slot.0 as usize % CHUNK_SLOTS])
    }

    fn word_mut(&mut self, slot: BlockSlot) -> &mut u64 {
        let index = slot.0 as usize / CHUNK_SLOTS;
        if self.chunks.len() <= index {
            self.chunks.resize(index + 1, None);
        }
        let chunk = self.chunks[index].get_or_insert_with(|| vec![0; CHUNK_SLOTS].into());
        &mut chunk[slot.0 as usize % CHUNK_SLOTS]
    }
}
