//! File names, packed in one arena for each length rounded up to four bytes.

use serde::{Deserialize, Serialize};

use super::Arena;

const STEP: usize = 4;

/// A name is found by its length and its slot, which the owner keeps.
#[derive(Clone, Serialize, Deserialize)]
pub struct Names {
    by_length: Vec<Arena>,
}

impl Default for Names {
    fn default() -> Self {
        Self { by_length: (0..=class(u8::MAX)).map(|class| Arena::new((class + 1) * STEP)).collect() }
    }
}

impl Names {
    pub fn add(&mut self, name: &[u8]) -> (u8, u32) {
        let length = u8::try_from(name.len()).expect("names are checked before they are stored");
        let arena = &mut self.by_length[class(length)];
        let slot = arena.allocate();
        arena.bytes_mut(slot)[..name.len()].copy_from_slice(name);
        (length, slot)
    }

    #[inline]
    pub fn get(&self, length: u8, slot: u32) -> &[u8] {
        &self.by_length[class(length)].bytes(slot)[..usize::from(length)]
    }

    #[inline(always)]
    pub async fn scout(&self, length: u8, slot: u32) {
        self.by_length[class(length)].scout(slot).await;
    }

    /// Walks the free lists, so it is slow.
    pub fn count(&self) -> usize {
        self.by_length.iter().map(Arena::count).sum()
    }

    pub fn remove(&mut self, length: u8, slot: u32) {
        self.by_length[class(length)].free(slot);
    }
}

fn class(length: u8) -> usize {
    usize::from(length.saturating_sub(1)) / STEP
}
