//! How far the scanner's pass over one volume has come. It is saved at every step and never synced: losing it
//! costs only a pass that starts early.

use std::{
    io,
    time::{Duration, SystemTime},
};

use bytes::{Buf, BufMut};
use staddle_disk::Disk;
use staddle_proto::{BlockId, checksum::Checksum, digest::BUCKETS};

const FILE: &str = "scanner.cursor";
const VERSION: u32 = 1;
const BYTES: usize = 36;

/// A pass goes through the digest buckets in order, and through each by block id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    pub began: SystemTime,
    pub bucket: usize,
    /// The next byte to verify is at `offset` in this block, or at the start of a later one.
    pub id: BlockId,
    pub offset: u64,
}

impl Cursor {
    pub fn start(began: SystemTime) -> Self {
        Self { began, bucket: 0, id: BlockId(0), offset: 0 }
    }

    pub fn is_at_end(&self) -> bool {
        self.bucket >= BUCKETS
    }

    /// `None` if there is none, or it is damaged or of another version.
    pub fn load(disk: &dyn Disk) -> Option<Self> {
        let mut bytes = [0; BYTES];
        disk.open(FILE).ok()?.read(0, &mut bytes).ok()?;
        let (mut fields, sum) = bytes.split_at(BYTES - 4);
        Checksum::DEFAULT.verify(fields, sum).ok()?;
        (fields.get_u32() == VERSION).then(|| Self {
            began: SystemTime::UNIX_EPOCH + Duration::from_millis(fields.get_u64()),
            bucket: fields.get_u32() as usize,
            id: BlockId(fields.get_u64()),
            offset: fields.get_u64(),
        })
    }

    pub fn save(&self, disk: &dyn Disk) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(BYTES);
        bytes.put_u32(VERSION);
        bytes.put_u64(self.began.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64);
        bytes.put_u32(self.bucket as u32);
        bytes.put_u64(self.id.0);
        bytes.put_u64(self.offset);
        bytes.put_u32(Checksum::DEFAULT.crc(&bytes));
        // In place, so that it needs no space on a full disk.
        disk.open(FILE).or_else(|_| disk.create(FILE))?.write(0, &bytes)
    }
}

#[cfg(test)]
mod tests {
    use staddle_disk::SimulatedDisk;

    use super::*;

    #[test]
    fn a_cursor_is_read_back_unless_it_is_damaged() {
        let disk = SimulatedDisk::default();
        assert_eq!(Cursor::load(&disk), None);
        let began = SystemTime::UNIX_EPOCH + Duration::from_millis(1234);
        let cursor = Cursor { began, bucket: 5, id: BlockId(6), offset: 7 };
        cursor.save(&disk).unwrap();
        assert_eq!(Cursor::load(&disk), Some(cursor));
        disk.damage(FILE, 20);
        assert_eq!(Cursor::load(&disk), None);
    }
}
