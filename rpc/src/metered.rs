//! Decodes a message that may hold only so many fields. An empty element of a list takes two bytes to send and hundreds
//! to hold, so a limit on a frame's size is none on its memory.

use bytes::Buf;
use prost::{DecodeError, Message};

/// A field takes two or three. That is room for a list of 100,000 paths.
const MAX_READS: usize = 300_000;
/// Near the end prost reads byte by byte, and counts on what it was told is left.
const TAIL_BYTES: usize = 16;

#[derive(Debug, thiserror::Error)]
pub(crate) enum MeteredError {
    #[error("it has too many fields")]
    TooManyFields,
    #[error(transparent)]
    Malformed(#[from] DecodeError),
}

#[inline]
pub(crate) fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M, MeteredError> {
    if bytes.len() <= MAX_READS { Ok(M::decode(bytes)?) } else { decode_long(bytes) }
}

#[cold]
fn decode_long<M: Message + Default>(bytes: &[u8]) -> Result<M, MeteredError> {
    let mut meter = Meter { bytes, reads: 0, is_cut: false };
    let decoded = M::decode(&mut meter);
    if meter.is_cut { Err(MeteredError::TooManyFields) } else { Ok(decoded?) }
}

/// Bytes that end once they have been read from too often.
struct Meter<'a> {
    bytes: &'a [u8],
    reads: usize,
    is_cut: bool,
}

impl Buf for Meter<'_> {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        self.reads += 1;
        if self.reads > MAX_READS && self.bytes.len() > TAIL_BYTES {
            (self.bytes, self.is_cut) = (&[], true);
        }
    }
}

#[cfg(test)]
mod tests {
    use staddle_proto::hadoop::RpcSaslProto;

    use super::*;

    #[test]
    fn a_long_field_passes_and_a_flood_of_empty_ones_does_not() {
        let long = RpcSaslProto { token: Some(vec![7; 1 << 20].into()), ..Default::default() };
        assert_eq!(decode::<RpcSaslProto>(&long.encode_to_vec()).unwrap(), long);
        // Each is cut at another point of a field.
        for start in [&b""[..], b"\x1a\x01x", b"\x1a\x01x\x1a\x01x"] {
            for element in [&b"\x22\0"[..], b"\x22\x03\x0a\x01x", b"\x4d\0\0\0\0"] {
                let flood = [start, &element.repeat(200_000)].concat();
                assert!(matches!(decode::<RpcSaslProto>(&flood), Err(MeteredError::TooManyFields)));
            }
        }
    }
}
