//! Values that own memory of their own, addressed by slot.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};
use triomphe::Arc;

use super::NO_SLOT;
use super::scouting::fetch;

const CHUNK_ENTRIES: usize = 128;

#[derive(Clone, Serialize, Deserialize)]
enum Entry<T> {
    Free { next: u32 },
    Used(T),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Table<T> {
    len: u32,
    first_free: u32,
    chunks: Vec<Arc<Vec<Entry<T>>>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { len: 0, first_free: NO_SLOT, chunks: Vec::new() }
    }
}

impl<T: Clone> Table<T> {
    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn insert(&mut self, value: T) -> u32 {
        self.len += 1;
        let slot = self.first_free;
        if slot != NO_SLOT {
            let Entry::Free { next } = std::mem::replace(self.entry_mut(slot), Entry::Used(value)) else {
                unreachable!("slot {slot} is both used and on the free list");
            };
            self.first_free = next;
            return slot;
        }
        match self.chunks.last_mut().filter(|chunk| chunk.len() < CHUNK_ENTRIES) {
            Some(chunk) => Arc::make_mut(chunk).push(Entry::Used(value)),
            None => self.chunks.push(Arc::new(vec![Entry::Used(value)])),
        }
        self.len - 1
    }

    pub fn remove(&mut self, slot: u32) -> T {
        self.len -= 1;
        let next = std::mem::replace(&mut self.first_free, slot);
        match std::mem::replace(self.entry_mut(slot), Entry::Free { next }) {
            Entry::Used(value) => value,
            Entry::Free { .. } => unreachable!("slot {slot} was freed twice"),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(self.chunks.iter().flat_map(|chunk| chunk.iter())).filter_map(|(slot, entry)| match entry {
            Entry::Used(value) => Some((slot, value)),
            Entry::Free { .. } => None,
        })
    }

    #[inline(always)]
    pub async fn scout(&self, slot: u32) {
        fetch(&self.chunks[slot as usize / CHUNK_ENTRIES][slot as usize % CHUNK_ENTRIES]).await;
    }

    fn entry_mut(&mut self, slot: u32) -> &mut Entry<T> {
        &mut Arc::make_mut(&mut self.chunks[slot as usize / CHUNK_ENTRIES])[slot as usize % CHUNK_ENTRIES]
    }
}

impl<T> Index<u32> for Table<T> {
    type Output = T;

    #[inline]
    fn index(&self, slot: u32) -> &T {
        match &self.chunks[slot as usize / CHUNK_ENTRIES][slot as usize % CHUNK_ENTRIES] {
            Entry::Used(value) => value,
            Entry::Free { .. } => unreachable!("slot {slot} is free"),
        }
    }
}

impl<T: Clone> IndexMut<u32> for Table<T> {
    fn index_mut(&mut self, slot: u32) -> &mut T {
        match self.entry_mut(slot) {
            Entry::Used(value) => value,
            Entry::Free { .. } => unreachable!("slot {slot} is free"),
        }
    }
}
