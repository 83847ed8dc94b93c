//! Writes protobuf straight from borrowed values, for the answers that are too frequent to build as structs first.

use std::marker::PhantomData;
use std::ops::Range;

use bytes::Bytes;
use prost::Message;

pub(crate) const VARINT: u32 = 0;
pub(crate) const DELIMITED: u32 = 2;

/// The fields of a message. Each method takes a field's number, as the `.proto` file gives it.
#[derive(Default)]
pub struct Wire(Vec<u8>);

/// A message that is already in its wire form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encoded<M>(Bytes, PhantomData<M>);

impl Wire {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.0.reserve(bytes);
    }

    /// For unsigned and signed integers, booleans and enumerations, but not `sint` fields.
    #[inline(always)]
    pub fn number(&mut self, field: u32, value: impl Into<u64>) {
        self.key_and_varint(field << 3 | VARINT, value.into());
    }

    #[inline(always)]
    pub fn sint32(&mut self, field: u32, value: i32) {
        self.number(field, (value << 1 ^ value >> 31).cast_unsigned());
    }

    #[inline(always)]
    pub fn bytes(&mut self, field: u32, value: impl AsRef<[u8]>) {
        let value = value.as_ref();
        self.key_and_varint(field << 3 | DELIMITED, value.len() as u64);
        self.0.extend_from_slice(value);
    }

    /// A message, whose fields `fill` writes.
    #[inline(always)]
    pub fn nested<T>(&mut self, field: u32, fill: impl FnOnce(&mut Self) -> T) -> T {
        self.key_and_varint(field << 3 | DELIMITED, 0);
        self.fill_in_length(fill)
    }

    /// Adds to `out` a message that starts with its length, and whose fields `fill` writes.
    #[inline(always)]
    pub fn delimited(out: &mut Vec<u8>, fill: impl FnOnce(&mut Self)) {
        out.push(0);
        let mut wire = Self(std::mem::take(out));
        wire.fill_in_length(fill);
        *out = wire.0;
    }

    /// Adds all the fields of another.
    #[inline(always)]
    pub fn append(&mut self, fields: &Self) {
        self.0.extend_from_slice(&fields.0);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Where the next field will start.
    pub fn position(&self) -> usize {
        self.0.len()
    }

    /// What has been written from `position` on.
    pub fn since(&self, position: usize) -> &[u8] {
        &self.0[position..]
    }

    /// Writes again, under another number, the field that lies at `range`. Both numbers must be below 16.
    pub fn repeat_as(&mut self, field: u32, range: Range<usize>) {
        self.0.push((field << 3) as u8 | self.0[range.start] & 7);
        self.0.extend_from_within(range.start + 1..range.end);
    }

    pub fn finish<M>(self) -> Encoded<M> {
        Encoded(self.0.into(), PhantomData)
    }

    /// The last byte so far stands for the length of what `fill` writes.
    #[inline(always)]
    fn fill_in_length<T>(&mut self, fill: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.0.len();
        let result = fill(self);
        match self.0.len() - start {
            length @ ..0x80 => self.0[start - 1] = length as u8,
            length => self.widen_length(start, length),
        }
        result
    }

    /// Nearly every key and value fit in one word together, which is written with one store.
    #[inline(always)]
    fn key_and_varint(&mut self, key: u32, value: u64) {
        if key < 0x80 && value < 0x80 {
            self.0.extend_from_slice(&[key as u8, value as u8]);
        } else if key < 0x80 && value < 1 << 49 {
            let (end, more_bytes) = (self.0.len(), value.ilog2() / 7);
            let continuations = 0x8080_8080_8080_8080 & ((1 << (8 * more_bytes)) - 1);
            let word = u64::from(key) | (seven_bits_a_byte(value) | continuations) << 8;
            self.0.extend_from_slice(&word.to_le_bytes());
            self.0.truncate(end + 2 + more_bytes as usize);
        } else {
            self.varint(key.into());
            self.varint(value);
        }
    }

    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    /// Moves a message that starts at `start`, to make room for a length of several bytes.
    fn widen_length(&mut self, start: usize, length: usize) {
        let (end, width) = (self.0.len(), prost::length_delimiter_len(length));
        self.0.resize(end + width - 1, 0);
        self.0.copy_within(start..end, start + width - 1);
        prost::encode_length_delimiter(length, &mut &mut self.0[start - 1..]).expect("room was made");
    }
}

/// Spreads the low 56 bits over eight bytes.
#[inline(always)]
fn seven_bits_a_byte(value: u64) -> u64 {
    let halves = value & 0x0fff_ffff | (value & 0x00ff_ffff_f000_0000) << 4;
    let quarters = halves & 0x0000_3fff_0000_3fff | (halves & 0x0fff_c000_0fff_c000) << 2;
    quarters & 0x007f_007f_007f_007f | (quarters & 0x3f80_3f80_3f80_3f80) << 1
}

impl<M: Message + Default> Encoded<M> {
    pub fn decode(&self) -> M {
        M::decode(self.0.clone()).expect("this process wrote the message")
    }
}

impl<M> AsRef<[u8]> for Encoded<M> {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl<M> From<Encoded<M>> for Bytes {
    fn from(encoded: Encoded<M>) -> Self {
        encoded.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hadoop::{ExtendedBlockProto, LocatedBlockProto, LocatedBlocksProto};

    #[test]
    fn numbers_of_every_width_are_written_as_prost_writes_them() {
        let edges = (0..64).flat_map(|bits| [1 << bits, (1 << bits) - 1, 0xb6db_6db6_db6d_b6db >> bits]);
        for (field, value) in edges.chain([u64::MAX]).flat_map(|value| [(1, value), (16, value)]) {
            let (mut wire, mut expected) = (Wire::default(), Vec::new());
            wire.number(field, value);
            prost::encoding::uint64::encode(field, &value, &mut expected);
            wire.sint32(field, value as i32);
            prost::encoding::sint32::encode(field, &(value as i32), &mut expected);
            assert_eq!(wire.0, expected, "{value}");
        }
    }

    #[test]
    fn nested_messages_of_every_width_of_length_decode() {
        for length in [0, 100, 120, 121, 122, 128, 16_370, 16_384, 3_000_000] {
            let (pool_id, mut wire) = ("p".repeat(length), Wire::with_capacity(0));
            wire.number(1, u64::MAX);
            let start = wire.position();
            wire.nested(2, |wire| {
                wire.nested(1, |wire| wire.bytes(1, &pool_id));
                wire.number(4, true);
            });
            wire.repeat_as(4, start..wire.position());
            let b = ExtendedBlockProto { pool_id, ..Default::default() };
            let block = LocatedBlockProto { b, corrupt: true, ..Default::default() };
            let (blocks, last_block) = (vec![block.clone()], Some(block));
            let expected =
                LocatedBlocksProto { file_length: u64::MAX, blocks, last_block, ..Default::default() };
            assert!(wire.finish::<LocatedBlocksProto>().decode() == expected, "{length}");
        }
    }
}
