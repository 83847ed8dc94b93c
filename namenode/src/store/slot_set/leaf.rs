//! The bottom of the tree: one immutable allocation of exactly the size it needs.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// With its reference counts a full leaf takes 636 bytes, just under one of the allocator's sizes.
pub const CAPACITY: usize = 124;
const ENTRY_BYTES: usize = 5;

/// The entries' one-byte key hashes, then their slots. A search scans the hashes, so it reads about
/// one record where a bisection would read seven.
#[derive(Clone, Default)]
pub struct Leaf(Arc<[u8]>);

/// Consecutive entries, borrowed.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub tags: &'a [u8],
    pub slots: &'a [[u8; 4]],
}

impl Run<'_> {
    pub fn split_at(self, at: usize) -> (Self, Self) {
        let (tags, slots) = (self.tags.split_at(at), self.slots.split_at(at));
        (Self { tags: tags.0, slots: slots.0 }, Self { tags: tags.1, slots: slots.1 })
    }
}

impl Leaf {
    /// Holds one entry over the capacity, so that a leaf can overflow before it splits.
    pub fn join(runs: &[Run<'_>]) -> Self {
        let mut bytes = [0; (CAPACITY + 1) * ENTRY_BYTES];
        let mut end = 0;
        let tags = runs.iter().map(|run| run.tags);
        for part in tags.chain(runs.iter().map(|run| run.slots.as_flattened())) {
            bytes[end..end + part.len()].copy_from_slice(part);
            end += part.len();
        }
        Self(Arc::from(&bytes[..end]))
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len() / ENTRY_BYTES
    }

    #[inline]
    pub fn run(&self) -> Run<'_> {
        let (tags, slots) = self.0.split_at(self.len());
        Run { tags, slots: slots.as_chunks().0 }
    }

    #[inline]
    pub fn slot(&self, index: usize) -> u32 {
        u32::from_le_bytes(self.run().slots[index])
    }

    #[inline]
    pub fn position(&self, tag: u8, is_match: impl Fn(u32) -> bool) -> Option<usize> {
        memchr::memchr_iter(tag, self.run().tags).find(|&index| is_match(self.slot(index)))
    }

    pub fn with(&self, index: usize, tag: u8, slot: u32) -> Self {
        let (before, after) = self.run().split_at(index);
        Self::join(&[before, Run { tags: &[tag], slots: &[slot.to_le_bytes()] }, after])
    }

    pub fn without(&self, index: usize) -> Self {
        let (before, after) = self.run().split_at(index);
        Self::join(&[before, after.split_at(1).1])
    }
}

impl Serialize for Leaf {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Leaf {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| Self(Arc::from(bytes)))
    }
}
