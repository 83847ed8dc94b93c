//! A segment's last sector says how far its latest write was meant to reach, and is synced with that write.
//!
//! Frames that have turned to zeros look as if they had never been written. This record lies apart from them,
//! so it still tells how much may have been acknowledged.

use std::io;

use bytes::Buf;
use staddle_disk::{DiskFile, SECTOR_BYTES};
use staddle_proto::{Epoch, TxId};

use crate::history::Position;

/// The intent shares no physical sector with a frame.
const ALIGNMENT_BYTES: u64 = 4096;
const FIELDS_BYTES: usize = 3 * 8;

/// The size of a segment that has room for `capacity` bytes of frames.
pub(super) fn file_bytes(capacity: u64) -> u64 {
    offset(capacity) + SECTOR_BYTES
}

fn offset(capacity: u64) -> u64 {
    capacity.next_multiple_of(ALIGNMENT_BYTES)
}

fn checksum(salt: u64, fields: &[u8]) -> [u8; 4] {
    crc32fast::hash(&[&salt.to_le_bytes(), fields].concat()).to_le_bytes()
}

#[derive(Clone, Copy)]
pub(super) struct Intent {
    /// The segment was durable up to here before the write.
    pub synced: u64,
    /// Nothing later has been acknowledged.
    pub last: Position,
}

impl Intent {
    pub fn write(self, file: &dyn DiskFile, capacity: u64, salt: u64) -> io::Result<()> {
        let fields = [self.synced, self.last.epoch.0, self.last.txid.0].map(u64::to_le_bytes);
        let fields = fields.as_flattened();
        file.write(offset(capacity), &[fields, &checksum(salt, fields)].concat())
    }

    /// `None` when it is damaged, or cut off.
    pub fn read(file: &dyn DiskFile, capacity: u64, salt: u64) -> io::Result<Option<Self>> {
        if file.size()? < file_bytes(capacity) {
            return Ok(None);
        }
        let mut bytes = [0; FIELDS_BYTES + 4];
        file.salvage(offset(capacity), &mut bytes)?;
        let (mut fields, stored) = bytes.split_at(FIELDS_BYTES);
        Ok((stored == checksum(salt, fields)).then(|| Self {
            synced: fields.get_u64_le(),
            last: Position { epoch: Epoch(fields.get_u64_le()), txid: TxId(fields.get_u64_le()) },
        }))
    }
}
