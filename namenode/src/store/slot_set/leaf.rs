//! The bottom of the tree: one immutable allocation of exactly the size it needs.
//!
//! Its bytes are a base slot, a width, the entries' one-byte key hashes, then each entry's distance
//! from the base in `width` bytes. Neighbours in a set tend to be made together, so their slots are
//! close and most distances take one or two bytes. A search scans the hashes, so it reads about one
//! record where a bisection would read seven.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// With its reference counts a full leaf nearly fills one of the allocator's sizes, at every width.
pub const CAPACITY: usize = 117;
const HEADER_BYTES: usize = 5;
/// A leaf holds one entry over the capacity before it splits.
const MAX_BYTES: usize = HEADER_BYTES + (CAPACITY + 1) * 5;

#[derive(Clone)]
pub struct Leaf(Arc<[u8]>);

/// A key's hash, and its slot.
pub type Entry = (u8, u32);

impl Default for Leaf {
    fn default() -> Self {
        static EMPTY: LazyLock<Leaf> = LazyLock::new(|| Leaf::of(std::iter::empty()));
        EMPTY.clone()
    }
}

impl Leaf {
    pub fn of(entries: impl Iterator<Item = Entry> + Clone) -> Self {
        let (len, least, most) = entries.clone().fold((0, u32::MAX, 0), |(len, least, most), (_, slot)| {
            (len + 1, slot.min(least), slot.max(most))
        });
        let spread = most.saturating_sub(least);
        let width = spread.max(1).ilog2() as usize / 8 + 1;
        // Room is left on both sides, since slots are taken upwards when new and downwards when reused.
        let base = least.saturating_sub((largest_distance(width) - spread) / 2);
        let mut bytes = [0; MAX_BYTES + 3];
        bytes[..4].copy_from_slice(&base.to_le_bytes());
        bytes[4] = width as u8;
        for (index, (tag, slot)) in entries.enumerate() {
            bytes[HEADER_BYTES + index] = tag;
            let at = HEADER_BYTES + len + index * width;
            bytes[at..at + 4].copy_from_slice(&(slot - base).to_le_bytes());
        }
        Self(Arc::from(&bytes[..HEADER_BYTES + len * (1 + width)]))
    }

    #[inline]
    pub fn len(&self) -> usize {
        let body = self.0.len() - HEADER_BYTES;
        // Constant divisors become multiplications.
        match self.width() {
            1 => body / 2,
            2 => body / 3,
            3 => body / 4,
            _ => body / 5,
        }
    }

    #[inline]
    pub fn slots(&self) -> LeafSlots<'_> {
        LeafSlots { base: self.base(), width: self.width(), distances: self.parts().1 }
    }

    pub fn entries(&self, range: Range<usize>) -> impl Iterator<Item = Entry> + Clone {
        self.parts().0[range.clone()].iter().copied().zip(self.slots().from(range.start))
    }

    /// The first entry with this hash whose slot matches: its index and its slot.
    #[inline]
    pub fn find(&self, tag: u8, is_match: impl Fn(u32) -> bool) -> Option<(usize, u32)> {
        self.tagged(tag).find(|it| is_match(it.1))
    }

    /// The index and the slot of each entry with this hash.
    #[inline]
    pub fn tagged(&self, tag: u8) -> impl Iterator<Item = (usize, u32)> {
        let slots = self.slots();
        memchr::memchr_iter(tag, self.parts().0).map(move |index| (index, slots.get(index)))
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn with(&self, index: usize, (tag, slot): Entry) -> Self {
        let width = self.width();
        match slot.checked_sub(self.base()).filter(|&distance| distance <= largest_distance(width)) {
            Some(distance) => self.splice(index..index, &[tag], &distance.to_le_bytes()[..width]),
            None => {
                Self::of(self.entries(0..index).chain([(tag, slot)]).chain(self.entries(index..self.len())))
            }
        }
    }

    pub fn without(&self, index: usize) -> Self {
        self.splice(index..index + 1, &[], &[])
    }

    fn splice(&self, Range { start, end }: Range<usize>, tag: &[u8], distance: &[u8]) -> Self {
        let (width, distances) = (self.width(), HEADER_BYTES + self.len());
        let parts = [
            &self.0[..HEADER_BYTES + start],
            tag,
            &self.0[HEADER_BYTES + end..distances + start * width],
            distance,
            &self.0[distances + end * width..],
        ];
        let (mut bytes, mut length) = ([0; MAX_BYTES], 0);
        for part in parts {
            bytes[length..length + part.len()].copy_from_slice(part);
            length += part.len();
        }
        Self(Arc::from(&bytes[..length]))
    }

    #[inline]
    fn base(&self) -> u32 {
        bytemuck::pod_read_unaligned(&self.0[..4])
    }

    #[inline]
    fn width(&self) -> usize {
        self.0[4].into()
    }

    /// The hashes and the distances.
    #[inline]
    fn parts(&self) -> (&[u8], &[u8]) {
        self.0[HEADER_BYTES..].split_at(self.len())
    }
}

fn largest_distance(width: usize) -> u32 {
    u32::MAX >> (32 - 8 * width)
}

/// A leaf's slots, in order.
#[derive(Clone, Copy, Default)]
pub struct LeafSlots<'a> {
    base: u32,
    width: usize,
    distances: &'a [u8],
}

impl LeafSlots<'_> {
    #[inline]
    pub fn get(self, index: usize) -> u32 {
        let distance = match self.distances[index * self.width..][..self.width] {
            [a] => [a, 0, 0, 0],
            [a, b] => [a, b, 0, 0],
            [a, b, c] => [a, b, c, 0],
            [a, b, c, d] => [a, b, c, d],
            _ => unreachable!("a distance takes one to four bytes"),
        };
        self.base + u32::from_le_bytes(distance)
    }

    #[inline]
    pub fn from(self, index: usize) -> Self {
        Self { distances: &self.distances[index * self.width..], ..self }
    }
}

impl Iterator for LeafSlots<'_> {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        let slot = (!self.distances.is_empty()).then(|| self.get(0))?;
        *self = self.from(1);
        Some(slot)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_every_slot_as_its_distances_widen() {
        let slots = [70_000, 70_001, 69_900, 70_300, 5_000, 0, 1 << 24, u32::MAX - 1];
        let (mut leaf, mut model) = (Leaf::default(), Vec::new());
        for (count, (slot, width)) in slots.into_iter().zip([1, 1, 1, 2, 2, 3, 4, 4]).enumerate() {
            leaf = leaf.with(count / 2, (count as u8, slot));
            model.insert(count / 2, (count as u8, slot));
            assert_eq!(
                (leaf.entries(0..leaf.len()).collect::<Vec<_>>(), leaf.width()),
                (model.clone(), width)
            );
        }
        model.remove(3);
        assert_eq!(leaf.without(3).entries(0..7).collect::<Vec<_>>(), model);
    }
}
