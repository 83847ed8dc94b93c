//! One pass over every block, in slices. It stands in for a list of blocks on each disk, which
//! would cost more memory than all the rest: it forgets the replicas of lost disks and those that
//! a report left out, and finds the blocks that need repair after a takeover.

use super::manager::BlockManager;
use super::registry::{DiskId, Registry};
use super::replica_map::Holding;
use crate::namespace::{BlockCatalog, BlockInfo, BlockSlot};

const SLICE_SLOTS: u32 = 1024;

/// Passes are numbered from 1.
#[derive(Default)]
pub(super) struct Scan {
    finished: u64,
    requested: u64,
    /// The next slot of the running pass, or 0.
    cursor: u32,
    /// Each with the pass after which nothing refers to it.
    lost_disks: Vec<(DiskId, u64)>,
}

impl Scan {
    pub fn is_due(&self) -> bool {
        self.finished < self.requested
    }

    /// The number of a pass that has not begun yet, and will run.
    pub fn request(&mut self) -> u64 {
        self.requested = self.finished + if self.cursor == 0 { 1 } else { 2 };
        self.requested
    }

    pub fn sweep_disk(&mut self, disk: DiskId) {
        let pass = self.request();
        self.lost_disks.push((disk, pass));
    }
}

fn is_gone(registry: &Registry, slot: BlockSlot, holding: &Holding) -> bool {
    let link = registry.owner(holding.disk).link.as_ref();
    registry[holding.disk].lost || link.is_some_and(|link| link.comparison.disowns(slot, holding))
}

impl BlockManager {
    pub(super) fn scan_slice(&mut self, catalog: &impl BlockCatalog) {
        if !self.scan.is_due() {
            return;
        }
        let end = catalog.block_slots().min(self.scan.cursor.saturating_add(SLICE_SLOTS));
        for slot in (self.scan.cursor..end).map(BlockSlot) {
            if let Some(info) = catalog.block_info(slot) {
                self.scan_block(slot, &info);
            }
        }
        self.scan.cursor = end;
        if end == catalog.block_slots() {
            self.scan.cursor = 0;
            self.scan.finished += 1;
            let finished = self.scan.finished;
            for (disk, _) in self.scan.lost_disks.extract_if(.., |(_, pass)| *pass <= finished) {
                self.registry.free_disk(disk);
            }
            self.finish_sweeps(finished);
        }
    }

    fn scan_block(&mut self, slot: BlockSlot, info: &BlockInfo) {
        let holdings = self.replicas.load(slot, info);
        self.sweep_pipeline(slot, info, &holdings);
        if !holdings.iter().any(|holding| is_gone(&self.registry, slot, holding)) {
            return self.review(slot, info, &holdings);
        }
        self.alter(slot, info, |holdings, registry| {
            holdings.retain(|holding| {
                let gone = is_gone(registry, slot, holding);
                if gone {
                    registry.forget(slot, holding);
                }
                !gone
            });
        });
    }
}
