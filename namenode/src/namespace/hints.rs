//! Where some recently seen inodes were. A change names its inode by id several times, and each search of the
//! index costs as much as the rest of the change. A hint may be wrong, so its user checks it.

use std::sync::atomic::{AtomicU32, Ordering};

use staddle_proto::InodeId;

/// More than a slice of a walk, and small enough for the processor's first cache.
const HINTS: usize = 4_096;

pub struct SlotHints(Box<[AtomicU32; HINTS]>);

impl Default for SlotHints {
    fn default() -> Self {
        Self(Box::new([const { AtomicU32::new(super::ROOT_SLOT) }; HINTS]))
    }
}

impl SlotHints {
    #[inline]
    pub fn guess(&self, id: InodeId) -> u32 {
        self.0[id.0 as usize % HINTS].load(Ordering::Relaxed)
    }

    #[inline]
    pub fn note(&self, id: InodeId, slot: u32) {
        self.0[id.0 as usize % HINTS].store(slot, Ordering::Relaxed);
    }
}
