//! Reads one segment for a viewer: without a lock or a write, and so also while its node runs.
//!
//! The manifest beside a segment says where it ends, and gives its salt. A segment that was copied away is read
//! by its batches' checksums alone.

use std::{fs::File, io, path::Path, sync::Arc};

use staddle_disk::{DiskFile, SECTOR_BYTES, StorageDirectory, StorageError};
use staddle_proto::{Epoch, TxId};

use super::{
    FORMAT_VERSION, KIND,
    frame::{self, FrameReader, Remainder},
    intent::{self, Intent},
    manifest,
    segment::Segment,
};
use crate::batch::{Batch, Kind, SealedBatch};

#[derive(Debug, thiserror::Error)]
pub enum SegmentError {
    #[error("it is not a segment of Staddle's journal")]
    NotASegment,
    #[error("it is damaged at byte {0}")]
    Damaged(u64),
    #[error("it is cut short, and can be read up to byte {0}")]
    Cut(u64),
    /// What a crash leaves, so the segment is whole without it.
    #[error("the write at byte {0} was never finished")]
    Torn(u64),
    #[error(transparent)]
    Directory(StorageError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// One batch of a segment.
pub struct SegmentEntry {
    pub epoch: Epoch,
    pub first: TxId,
    pub content: SegmentContent,
}

pub enum SegmentContent {
    Edits(Batch),
    /// A writer's first record.
    Start,
    /// The JournalNodes' addresses from here on.
    Members(Vec<String>),
    /// A writer's last record.
    Release,
    Roll,
}

/// After damage it goes on with the next good batch.
pub struct SegmentFile {
    file: Arc<dyn DiskFile>,
    salt: Option<u64>,
    reader: FrameReader,
    /// `None` at the end.
    offset: Option<u64>,
    end: u64,
    /// Frames are known to reach this far.
    promised: u64,
    is_cut: bool,
}

impl SegmentFile {
    pub fn open(path: &Path) -> Result<Self, SegmentError> {
        let file: Arc<dyn DiskFile> = Arc::new(File::open(path)?);
        let (size, directory) = (file.size()?, std::path::absolute(path)?.with_file_name(""));
        if let Err(error @ StorageError::UnknownVersion { .. }) =
            StorageDirectory::check(&directory, KIND, FORMAT_VERSION)
        {
            return Err(SegmentError::Directory(error));
        }
        let listed = manifest::read(&directory).and_then(|manifest| {
            let mut segments = manifest.segments.iter().map(|&entry| Segment::new(entry, manifest.member_id));
            segments.find(|segment| path.ends_with(segment.name()))
        });
        let (end, promised, is_cut) = match &listed {
            Some(Segment { entry, salt, .. }) => match entry.sealed_length {
                Some(sealed) => (sealed, sealed, size < sealed),
                None => {
                    let synced = Intent::read(&*file, entry.capacity, *salt)?.map_or(0, |it| it.synced);
                    (entry.capacity, synced, size < intent::file_bytes(entry.capacity))
                }
            },
            None => match size.checked_sub(SECTOR_BYTES).filter(|&end| intent::file_bytes(end) == size) {
                Some(end) => (end, 0, false),
                None => (size, 0, true),
            },
        };
        let (salt, end) = (listed.map(|segment| segment.salt), end.min(size));
        let mut reader = FrameReader::salted_if_known(file.clone(), salt, end);
        // Only a file of a segment's size is worth searching, or can be an empty one.
        let is_segment = salt.is_some()
            || reader.head(0)?.is_some()
            || !is_cut && (reader.next_frame(0)?.is_some() || reader.remainder(0)? == Remainder::Nothing);
        if !is_segment {
            return Err(SegmentError::NotASegment);
        }
        Ok(Self { file, salt, reader, offset: Some(0), end, promised, is_cut })
    }

    fn read(&mut self, offset: u64) -> Result<Option<SealedBatch>, SegmentError> {
        let mut remainder = Remainder::Nothing;
        let mut batch = self.reader.frame(offset)?;
        if batch.is_none() {
            remainder = self.reader.remainder(offset)?;
            // A running node may have written here since, and what follows would then look like damage.
            self.reader = FrameReader::salted_if_known(self.file.clone(), self.salt, self.end);
            batch = self.reader.frame(offset)?;
        }
        if let Some(batch) = batch {
            self.offset = Some(offset + frame::length(&batch.header));
            return Ok(Some(batch));
        }
        match remainder {
            Remainder::Nothing if offset >= self.promised && !self.is_cut => return Ok(None),
            Remainder::Torn if offset >= self.promised && !self.is_cut && self.salt.is_some() => {
                return Err(SegmentError::Torn(offset));
            }
            _ => self.offset = self.reader.next_frame(offset + 1)?,
        }
        let is_the_cut = self.is_cut && self.offset.is_none();
        Err(if is_the_cut { SegmentError::Cut(offset) } else { SegmentError::Damaged(offset) })
    }
}

impl Iterator for SegmentFile {
    type Item = Result<SegmentEntry, SegmentError>;

    fn next(&mut self) -> Option<Self::Item> {
        let offset = self.offset.take()?;
        self.read(offset).map(|batch| batch.map(SegmentEntry::from)).transpose()
    }
}

impl From<SealedBatch> for SegmentEntry {
    fn from(batch: SealedBatch) -> Self {
        let (epoch, first) = (batch.last().epoch, batch.header.first);
        let content = match batch.header.kind {
            Kind::Edits => SegmentContent::Edits(batch.into()),
            Kind::Start => SegmentContent::Start,
            Kind::Members => {
                SegmentContent::Members(batch.members().into_iter().flatten().map(|it| it.name).collect())
            }
            Kind::Release => SegmentContent::Release,
            Kind::Roll => SegmentContent::Roll,
        };
        Self { epoch, first, content }
    }
}
