//! One preallocated file of frames: finding a batch in it, and writing at its end.

use std::{io, sync::Arc};

use staddle_disk::{Disk, DiskFile};
use staddle_proto::{TxId, peer::JournalSegment};

use super::{
    frame::{self, FrameReader, Stamp},
    intent::{self, Intent},
    space,
};
use crate::{batch::SealedBatch, history::Position};

pub(super) const PREFIX: &str = "edits_";
const INDEX_STRIDE_BYTES: u64 = 16 << 10;
/// A sync into space that was allocated but never written also commits the file system's own journal, and takes
/// several times as long. So a small write is followed by this many zeros, and the next ones overwrite them.
const ZERO_AHEAD_BYTES: u64 = 256 << 10;
const SMALL_WRITE_BYTES: usize = 32 << 10;
const KEPT_BUFFER_BYTES: usize = 1 << 20;

pub(super) struct Segment {
    pub entry: JournalSegment,
    /// Where the last frame ends.
    pub length: u64,
    pub salt: u64,
    /// The first txid and the offset of a frame in each stride.
    index: Vec<(TxId, u64)>,
}

impl Segment {
    pub fn new(entry: JournalSegment, member_id: u64) -> Self {
        Self { entry, length: 0, salt: member_id ^ entry.serial, index: vec![(TxId(entry.first), 0)] }
    }

    pub fn name(&self) -> String {
        format!("{PREFIX}{:019}-{}", self.entry.first, self.entry.serial)
    }

    pub fn first(&self) -> TxId {
        TxId(self.entry.first)
    }

    /// Reads the first `end` bytes, or as many as the file still has: none if it is missing.
    pub fn reader(&self, disk: &dyn Disk, end: u64) -> io::Result<Option<FrameReader>> {
        let Some(file) = space::open(disk, &self.name())? else { return Ok(None) };
        Ok(Some(FrameReader::new(file.clone(), self.salt, end.min(file.size()?))))
    }

    /// Whether its file is there, and long enough.
    pub fn is_complete(&self, disk: &dyn Disk) -> io::Result<bool> {
        let needed = self.entry.sealed_length.unwrap_or(intent::file_bytes(self.entry.capacity));
        Ok(space::size(disk, &self.name())? >= Some(needed))
    }

    /// `None` if it is damaged or missing.
    pub fn intent(&self, disk: &dyn Disk) -> io::Result<Option<Intent>> {
        space::open(disk, &self.name())?
            .map_or(Ok(None), |file| Intent::read(&*file, self.entry.capacity, self.salt))
    }

    /// Counts a frame that lies at the end.
    pub fn note(&mut self, batch: &SealedBatch) {
        if self.index.last().is_some_and(|(_, offset)| self.length >= offset + INDEX_STRIDE_BYTES) {
            self.index.push((batch.header.first, self.length));
        }
        self.length += frame::length(&batch.header);
    }

    /// The offset of the frame that holds `txid`, or `None` if damage is in the way.
    pub fn find(&self, reader: &mut FrameReader, txid: TxId) -> io::Result<Option<u64>> {
        let (_, mut offset) = self.index[self.index.partition_point(|(first, _)| *first <= txid) - 1];
        while let Some((_, header)) = reader.head(offset)? {
            if header.last.txid >= txid {
                return Ok(Some(offset));
            }
            offset += frame::length(&header);
        }
        Ok(None)
    }

    /// Ends the segment at `length`. The bytes beyond stay as they are, and are never read again.
    pub fn seal(&mut self, length: u64) {
        self.index.retain(|&(_, offset)| offset < length);
        self.length = length;
        self.entry.sealed_length = Some(length);
    }
}

/// The end of the segment being written.
pub(super) struct Tail {
    file: Arc<dyn DiskFile>,
    synced: u64,
    /// Frames or zeros have been written up to here.
    written: u64,
    unwritten: Vec<u8>,
}

impl Tail {
    /// Goes on after the segment's frames, which are durable and end the log at `last`.
    pub fn open(file: Arc<dyn DiskFile>, segment: &Segment, last: Position) -> io::Result<Self> {
        let tail = Self { file, synced: segment.length, written: segment.length, unwritten: Vec::new() };
        tail.sync_with_intent(segment, last).map(|()| tail)
    }

    pub fn push(&mut self, segment: &mut Segment, batch: &SealedBatch, committed: TxId) {
        let stamp = Stamp { synced: self.synced, committed };
        frame::encode(&mut self.unwritten, segment.salt, segment.length, stamp, batch);
        segment.note(batch);
    }

    pub fn sync(&mut self, segment: &Segment, last: Position) -> io::Result<()> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        if segment.length > self.written && self.unwritten.len() < SMALL_WRITE_BYTES {
            self.written = segment.entry.capacity.min(segment.length + ZERO_AHEAD_BYTES);
            self.unwritten.resize((self.written - self.synced) as usize, 0);
        }
        self.file.write(self.synced, &self.unwritten)?;
        self.sync_with_intent(segment, last)?;
        self.synced = segment.length;
        self.unwritten.clear();
        self.unwritten.shrink_to(KEPT_BUFFER_BYTES);
        Ok(())
    }

    fn sync_with_intent(&self, segment: &Segment, last: Position) -> io::Result<()> {
        Intent { synced: self.synced, last }.write(&*self.file, segment.entry.capacity, segment.salt)?;
        self.file.sync()
    }
}
