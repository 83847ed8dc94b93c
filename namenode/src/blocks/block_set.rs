//! A set of block slots at about two bits each when dense, which frees memory as it empties.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::namespace::BlockSlot;

#[derive(Default)]
pub(super) struct BlockSet {
    /// No word is zero.
    words: BTreeMap<u32, u64>,
    len: usize,
}

fn position(slot: BlockSlot) -> (u32, u64) {
    (slot.0 / 64, 1 << (slot.0 % 64))
}

impl BlockSet {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn contains(&self, slot: BlockSlot) -> bool {
        let (index, bit) = position(slot);
        self.words.get(&index).is_some_and(|word| word & bit != 0)
    }

    pub fn insert(&mut self, slot: BlockSlot) {
        let (index, bit) = position(slot);
        let word = self.words.entry(index).or_default();
        self.len += usize::from(*word & bit == 0);
        *word |= bit;
    }

    pub fn remove(&mut self, slot: BlockSlot) {
        let (index, bit) = position(slot);
        if let Entry::Occupied(mut word) = self.words.entry(index) {
            self.len -= usize::from(word.get() & bit != 0);
            *word.get_mut() &= !bit;
            if *word.get() == 0 {
                word.remove();
            }
        }
    }

    /// The first member at or after `start`, wrapping round.
    pub fn next_from(&self, start: BlockSlot) -> Option<BlockSlot> {
        let (first, bit) = position(start);
        let onward = self.words.range(first..);
        let onward =
            onward.map(|(&index, &word)| (index, if index == first { word & !(bit - 1) } else { word }));
        let wrapped = self.words.iter().map(|(&index, &word)| (index, word));
        let (index, word) = onward.chain(wrapped).find(|&(_, word)| word != 0)?;
        Some(BlockSlot(index * 64 + word.trailing_zeros()))
    }
}
