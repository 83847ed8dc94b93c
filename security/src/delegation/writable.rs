//! Byte strings and text in Hadoop's `Writable` encoding, where each follows its length.

use staddle_proto::writable::{put_number, read_number};

use super::Malformed;

pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

/// What is left to read.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        Ok(self.take(1)?[0])
    }

    pub fn number<T: TryFrom<i64>>(&mut self) -> Result<T, Malformed> {
        T::try_from(read_number(|| self.byte())?).map_err(|_| Malformed("a number is out of range"))
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.number()?;
        self.take(length)
    }

    pub fn text(&mut self) -> Result<String, Malformed> {
        str::from_utf8(self.bytes()?).map(str::to_owned).map_err(|_| Malformed("a name is not UTF-8"))
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(Malformed("it is cut short"))
    }
}
