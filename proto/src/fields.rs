//! Reads protobuf without building a struct, for the headers that every call and reply carries.

use crate::wire::{DELIMITED, VARINT};

const FIXED_64: u32 = 1;
const FIXED_32: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a message is cut short, or is not protobuf")]
pub struct Malformed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Number(u64),
    /// Also a string, a message, or a number of fixed width.
    Bytes(&'a [u8]),
}

/// What is left of a message.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    /// Takes a message that starts with its length off the front of `bytes`.
    #[inline]
    pub fn delimited(bytes: &mut &'a [u8]) -> Result<Self, Malformed> {
        let length = varint(bytes)?;
        take(bytes, length).map(Self)
    }

    /// The next field's number and value.
    #[inline]
    pub fn read(&mut self) -> Result<Option<(u32, Value<'a>)>, Malformed> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let key = u32::try_from(varint(&mut self.0)?).map_err(|_| Malformed)?;
        let value = match key & 7 {
            VARINT => Value::Number(varint(&mut self.0)?),
            DELIMITED => Value::Bytes(Self::delimited(&mut self.0)?.0),
            FIXED_64 => Value::Bytes(take(&mut self.0, 8)?),
            FIXED_32 => Value::Bytes(take(&mut self.0, 4)?),
            _ => return Err(Malformed),
        };
        Ok(Some((key >> 3, value)))
    }
}

/// The value of a `sint32` field.
pub fn sint32(number: u64) -> i32 {
    (number as u32 >> 1).cast_signed() ^ -((number & 1) as i32)
}

#[inline]
fn take<'a>(bytes: &mut &'a [u8], length: u64) -> Result<&'a [u8], Malformed> {
    usize::try_from(length).ok().and_then(|length| bytes.split_off(..length)).ok_or(Malformed)
}

#[inline]
fn varint(bytes: &mut &[u8]) -> Result<u64, Malformed> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first().ok_or(Malformed)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Malformed)
}

#[cfg(test)]
mod tests {
    use prost::encoding::{bytes, fixed32, fixed64, int64, sint32 as zigzag};

    use super::*;

    fn read_all(mut fields: Fields<'_>) -> Result<Vec<(u32, Value<'_>)>, Malformed> {
        std::iter::from_fn(|| fields.read().transpose()).collect()
    }

    #[test]
    fn reads_what_prost_writes_and_refuses_it_cut_inside_a_field() {
        let (mut message, mut ends) = (Vec::new(), vec![0]);
        let mut add = |encode: &dyn Fn(&mut Vec<u8>)| {
            encode(&mut message);
            ends.push(message.len());
        };
        add(&|out| int64::encode(1, &-1, out));
        add(&|out| bytes::encode(300, &vec![7; 200], out));
        add(&|out| fixed32::encode(2, &1, out));
        add(&|out| fixed64::encode(3, &1, out));
        add(&|out| zigzag::encode(4, &i32::MIN, out));
        let expected = [
            (1, Value::Number(u64::MAX)),
            (300, Value::Bytes(&[7; 200])),
            (2, Value::Bytes(&[1, 0, 0, 0])),
            (3, Value::Bytes(&[1, 0, 0, 0, 0, 0, 0, 0])),
            (4, Value::Number(u32::MAX.into())),
        ];
        for end in 0..=message.len() {
            let whole = ends.iter().position(|&it| it == end).map(|count| expected[..count].to_vec());
            assert_eq!(read_all(Fields(&message[..end])), whole.ok_or(Malformed), "{end}");
        }
        assert_eq!([0, 1, 2, 65, u32::MAX.into()].map(sint32), [0, -1, 1, -33, i32::MIN]);
        assert_eq!(read_all(Fields(&[0x80; 11])), Err(Malformed));
    }
}
