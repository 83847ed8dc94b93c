//! The durable record of how much of an open replica is synced, and of its last checksum at that length.
//!
//! It has two slots that are written in turn, so a torn write leaves the record before it.

use std::{io, sync::Arc};

use bytes::{Buf, BufMut};
use staddle_disk::{Disk, DiskFile};
use staddle_proto::{BlockId, checksum::Checksum};

use super::{FileError, names, unless_missing};
use crate::replica::Extent;

const VERSION: u32 = 1;
const SLOT_BYTES: usize = 28;
/// The slots lie in different sectors.
const SLOT_SPACING: u64 = 4096;

pub struct SyncRecord {
    file: Arc<dyn DiskFile>,
    sequence: u64,
    extent: Extent,
}

impl SyncRecord {
    pub fn create(disk: &dyn Disk, id: BlockId) -> io::Result<Self> {
        Ok(Self { file: disk.create(&names::sync_record(id))?, sequence: 0, extent: Extent::default() })
    }

    pub fn open(disk: &dyn Disk, id: BlockId) -> Result<Option<Self>, FileError> {
        let Some(file) = unless_missing(disk.open(&names::sync_record(id)))? else { return Ok(None) };
        // A killed process may have left the newer slot unsynced, and the older is about to be reused.
        file.sync()?;
        let size = file.size()?;
        let mut record = Self { file, sequence: 0, extent: Extent::default() };
        for offset in [0, SLOT_SPACING].into_iter().filter(|offset| offset + SLOT_BYTES as u64 <= size) {
            let mut slot = [0; SLOT_BYTES];
            record.file.read(offset, &mut slot)?;
            let (mut fields, sum) = slot.split_at(SLOT_BYTES - 4);
            if Checksum::DEFAULT.verify(fields, sum).is_err() {
                continue;
            }
            let (version, sequence) = (fields.get_u32(), fields.get_u64());
            if version != VERSION {
                return Err(FileError::Damaged(format!("its sync record has the unknown version {version}")));
            }
            if sequence > record.sequence {
                record.sequence = sequence;
                record.extent = Extent { length: fields.get_u64(), last_sum: fields.get_u32() };
            }
        }
        Ok(Some(record))
    }

    pub fn extent(&self) -> Extent {
        self.extent
    }

    /// Durably records `extent`, whose data and checksums must be synced already.
    pub fn write(&mut self, extent: Extent) -> io::Result<()> {
        let mut slot = Vec::with_capacity(SLOT_BYTES);
        slot.put_u32(VERSION);
        slot.put_u64(self.sequence + 1);
        slot.put_u64(extent.length);
        slot.put_u32(extent.last_sum);
        slot.put_u32(Checksum::DEFAULT.crc(&slot));
        self.file.write(self.sequence % 2 * SLOT_SPACING, &slot)?;
        self.file.sync()?;
        (self.sequence, self.extent) = (self.sequence + 1, extent);
        Ok(())
    }
}
