//! The durable record of how much of an open replica is synced, and of its last checksum at that length.
//!
//! It has two slots that are written in turn, so a torn write leaves the record before it. A slot vouches
//! for the replica's own files. Small syncs after it go to a log in this file, which takes one sync instead of
//! three, and the next slot ends that log.

use std::{io, sync::Arc};

use bytes::{Buf, BufMut};
use staddle_disk::{Disk, DiskFile};
use staddle_proto::{BlockId, checksum::Checksum};

use super::{FileError, ReplicaReader, names, sync_log::Entry, unless_missing};
use crate::replica::Extent;

const VERSION: u32 = 1;
const SLOT_BYTES: usize = 28;
/// The slots lie in different sectors.
const SLOT_SPACING: u64 = 4096;
/// A slot is stored twice. Otherwise one decayed byte would look like a torn write, and withdraw a promise.
const COPY_SPACING: u64 = 512;
const LOG_START: u64 = 2 * SLOT_SPACING;
/// Each log overwrites the one before, which changes nothing else in the file system.
const LOG_BYTES: u64 = 512 << 10;
/// More than this is cheaper to sync where it lies than to write again.
const MAX_LOGGED_BYTES: u64 = 32 << 10;

pub struct SyncRecord {
    id: BlockId,
    file: Arc<dyn DiskFile>,
    sequence: u64,
    extent: Extent,
    /// The length of the log. `None` until a slot is written, since only then can no old entry pass for new.
    logged: Option<u64>,
}

impl SyncRecord {
    pub fn create(disk: &dyn Disk, id: BlockId) -> io::Result<Self> {
        disk.create(&names::sync_record(id)).map(|file| Self::blank(id, file))
    }

    fn blank(id: BlockId, file: Arc<dyn DiskFile>) -> Self {
        Self { id, file, sequence: 0, extent: Extent::default(), logged: None }
    }

    /// Shows `replay` each entry of the log, in order.
    pub fn open(
        disk: &dyn Disk,
        id: BlockId,
        mut replay: impl FnMut(&Entry) -> Result<(), FileError>,
    ) -> Result<Option<Self>, FileError> {
        let Some(file) = unless_missing(disk.open(&names::sync_record(id)))? else { return Ok(None) };
        // A killed process may have left the newer slot unsynced, and the older is about to be reused.
        file.sync()?;
        let size = file.size()?;
        let mut record = Self::blank(id, file);
        let copies = [0, COPY_SPACING, SLOT_SPACING, SLOT_SPACING + COPY_SPACING];
        for offset in copies.into_iter().filter(|offset| offset + SLOT_BYTES as u64 <= size) {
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
        let mut log = vec![0; size.saturating_sub(LOG_START).min(LOG_BYTES) as usize];
        if !log.is_empty() {
            record.file.read(LOG_START, &mut log)?;
        }
        let mut rest = &log[..];
        // An entry of a later sequence shows that its slot was written, and has decayed since.
        while let Some(entry) = Entry::take(&mut rest, id).filter(|entry| {
            entry.sequence > record.sequence
                || (entry.sequence, entry.start()) == (record.sequence, record.extent.length)
        }) {
            replay(&entry)?;
            (record.sequence, record.extent) = (entry.sequence, entry.extent);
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
        slot.resize(COPY_SPACING as usize, 0);
        slot.extend_from_within(..SLOT_BYTES);
        self.file.write(self.sequence % 2 * SLOT_SPACING, &slot)?;
        self.file.sync()?;
        (self.sequence, self.extent, self.logged) = (self.sequence + 1, extent, Some(0));
        Ok(())
    }

    /// Makes what `files` have gained durable in the log, if it is little and fits. Returns whether it did.
    pub fn log(&mut self, files: &ReplicaReader) -> io::Result<bool> {
        let gained = self.extent.length..files.length();
        let is_small = gained.end.checked_sub(gained.start).is_some_and(|bytes| bytes <= MAX_LOGGED_BYTES);
        let Some(logged) = self.logged.filter(|_| is_small) else { return Ok(false) };
        if gained.is_empty() {
            return Ok(true);
        }
        let (mut data, mut sums) = (Vec::new(), Vec::new());
        let checksum = files.checksum;
        files.read_sums(checksum.chunk_start(gained.start)..checksum.chunk_start(gained.end), &mut sums)?;
        files.read_data(gained, &mut data)?;
        let entry =
            Entry { sequence: self.sequence, extent: files.extent, data: &data, sums: &sums }.encode(self.id);
        let end = logged + entry.len() as u64;
        if end > LOG_BYTES {
            return Ok(false);
        }
        self.file.write(LOG_START + logged, &entry)?;
        self.file.sync()?;
        (self.extent, self.logged) = (files.extent, Some(end));
        Ok(true)
    }
}
