//! Fixed-width records with no allocation of their own, addressed by slot.

use bytemuck::Pod;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use triomphe::Arc;

use super::NO_SLOT;
use super::scouting::fetch;

/// Small enough that the copy on first write takes microseconds.
const CHUNK_BYTES: u32 = 64 * 1024;
/// The first chunk starts this small and doubles, so that a small namespace has a small image.
const FIRST_CHUNK_BYTES: usize = 256;

/// A free record is all zeros but for its first four bytes, which link it to the next free one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Arena {
    width: u32,
    slots: u32,
    first_free: u32,
    chunks: Vec<Arc<ByteBuf>>,
}

impl Arena {
    pub fn new(width: usize) -> Self {
        assert!(width >= size_of::<u32>(), "a free record must hold a link");
        Self { width: width as u32, slots: 0, first_free: NO_SLOT, chunks: Vec::new() }
    }

    /// One more than the highest slot ever used.
    pub fn slots(&self) -> u32 {
        self.slots
    }

    /// The records in use. It walks the free list.
    pub fn count(&self) -> usize {
        let is_slot = |slot: &u32| *slot != NO_SLOT;
        let next = |&slot: &u32| Some(bytemuck::pod_read_unaligned(&self.bytes(slot)[..4])).filter(is_slot);
        self.slots as usize - std::iter::successors(Some(self.first_free).filter(is_slot), next).count()
    }

    /// Takes a slot, whose content the caller must overwrite.
    pub fn allocate(&mut self) -> u32 {
        if self.first_free != NO_SLOT {
            let slot = self.first_free;
            self.first_free = bytemuck::pod_read_unaligned(&self.bytes(slot)[..4]);
            return slot;
        }
        let slot = self.slots;
        assert!(slot < NO_SLOT, "an arena holds fewer than 2^32 records");
        let (chunk, offset) = locate(slot, self.width);
        let end = offset + self.width as usize;
        if chunk == self.chunks.len() {
            let bytes = if chunk == 0 { FIRST_CHUNK_BYTES } else { CHUNK_BYTES as usize };
            self.chunks.push(Arc::new(ByteBuf::from(vec![0; bytes])));
        }
        if self.chunks[chunk].len() < end {
            Arc::make_mut(&mut self.chunks[chunk]).resize(end.next_power_of_two(), 0);
        }
        self.slots += 1;
        slot
    }

    pub fn free(&mut self, slot: u32) {
        let next = std::mem::replace(&mut self.first_free, slot);
        let record = self.bytes_mut(slot);
        record.fill(0);
        record[..4].copy_from_slice(&next.to_le_bytes());
    }

    #[inline]
    pub fn bytes(&self, slot: u32) -> &[u8] {
        self.span(slot, self.width)
    }

    #[inline]
    pub fn bytes_mut(&mut self, slot: u32) -> &mut [u8] {
        self.span_mut(slot, self.width)
    }

    /// `T` must be as wide as the records. Knowing the width at compile time saves a division.
    #[inline]
    pub fn get<T: Pod>(&self, slot: u32) -> &T {
        bytemuck::from_bytes(self.span(slot, size_of::<T>() as u32))
    }

    #[inline]
    pub fn get_mut<T: Pod>(&mut self, slot: u32) -> &mut T {
        bytemuck::from_bytes_mut(self.span_mut(slot, size_of::<T>() as u32))
    }

    #[inline(always)]
    pub async fn scout(&self, slot: u32) {
        let (chunk, offset) = locate(slot, self.width);
        fetch(&fetch(&*self.chunks[chunk]).await[offset..offset + self.width as usize]).await;
    }

    #[inline(always)]
    fn span(&self, slot: u32, width: u32) -> &[u8] {
        let (chunk, offset) = locate(slot, width);
        &self.chunks[chunk][offset..offset + width as usize]
    }

    #[inline(always)]
    fn span_mut(&mut self, slot: u32, width: u32) -> &mut [u8] {
        let (chunk, offset) = locate(slot, width);
        &mut Arc::make_mut(&mut self.chunks[chunk])[offset..offset + width as usize]
    }
}

#[inline(always)]
fn locate(slot: u32, width: u32) -> (usize, usize) {
    let per_chunk = CHUNK_BYTES / width;
    ((slot / per_chunk) as usize, (slot % per_chunk * width) as usize)
}
