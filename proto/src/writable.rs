//! The numbers of Hadoop's `Writable` encoding. One from -112 to 127 takes a byte. A lower first byte gives the sign,
//! and how many bytes follow.

const LEAST_SMALL: i8 = -112;
const LEAST_POSITIVE_MARK: i8 = -120;

pub fn put_number(out: &mut Vec<u8>, number: i64) {
    if let Ok(small @ LEAST_SMALL..) = i8::try_from(number) {
        return out.push(small.cast_unsigned());
    }
    let (magnitude, base) = if number < 0 { (!number, LEAST_POSITIVE_MARK) } else { (number, LEAST_SMALL) };
    let bytes = &magnitude.to_be_bytes()[magnitude.leading_zeros() as usize / 8..];
    out.push((base - bytes.len() as i8).cast_unsigned());
    out.extend_from_slice(bytes);
}

pub fn read_number<E>(mut next_byte: impl FnMut() -> Result<u8, E>) -> Result<i64, E> {
    let (length, sign) = match next_byte()?.cast_signed() {
        small @ LEAST_SMALL.. => return Ok(small.into()),
        mark @ LEAST_POSITIVE_MARK.. => (LEAST_SMALL - mark, 0),
        mark => (LEAST_POSITIVE_MARK - mark, -1),
    };
    let magnitude =
        (0..length).try_fold(0_i64, |sum, _| next_byte().map(|byte| sum << 8 | i64::from(byte)))?;
    Ok(magnitude ^ sign)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_encoded_as_hadoop_does() {
        for (number, expected) in [
            (0, &[0][..]),
            (127, &[0x7f]),
            (-112, &[0x90]),
            (128, &[0x8f, 0x80]),
            (-113, &[0x87, 0x70]),
            (65_536, &[0x8d, 1, 0, 0]),
            (i64::MAX, &[0x88, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff]),
            (i64::MIN, &[0x80, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff]),
        ] {
            let mut bytes = Vec::new();
            put_number(&mut bytes, number);
            assert_eq!(bytes, expected);
            let mut bytes = bytes.into_iter();
            assert_eq!(read_number(|| bytes.next().ok_or(())), Ok(number));
        }
    }
}
