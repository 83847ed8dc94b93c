//! A JournalNode's log: an unbroken run of batches after a base, in the segments that the manifest lists.
//!
//! A frame is never overwritten. Cutting, purging and rebasing each take effect in one save of the manifest.
//! After an error other than `Full` and `Damaged`, the log must not be used again.

mod recovery;

use std::{io, sync::Arc};

use bytes::Bytes;
use staddle_disk::Disk;
use staddle_proto::{
    TxId,
    peer::{JournalBase, JournalManifest, JournalMember, JournalSegment},
};

use super::{
    frame, intent,
    manifest::ManifestFiles,
    segment::{self, Segment, Tail},
    space,
};
use crate::{
    batch::{Kind, MESSAGE_BYTES, SealedBatch},
    history::{History, Position},
};

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("the disk has no room for another segment")]
    Full,
    /// The log has been cut before the damage, and can be used.
    #[error("the log was damaged, and is being refilled")]
    Damaged,
    #[error(transparent)]
    Disk(#[from] io::Error),
}

pub(super) struct Log {
    /// Its base and segments are brought up to date by `save`.
    pub manifest: JournalManifest,
    pub history: History,
    pub committed: TxId,
    /// Whether the last record is a release.
    pub released: bool,
    /// The disk had no room for a segment, and there is no spare.
    pub out_of_room: bool,
    disk: Arc<dyn Disk>,
    manifest_files: ManifestFiles,
    segment_bytes: u64,
    segments: Vec<Segment>,
    tail: Option<Tail>,
    /// The members at the base, then each change.
    memberships: Vec<(TxId, Vec<JournalMember>)>,
}

impl Log {
    pub fn open(
        disk: Arc<dyn Disk>,
        manifest_files: ManifestFiles,
        manifest: JournalManifest,
        segment_bytes: u64,
    ) -> io::Result<Self> {
        let mut log = Self {
            manifest,
            history: History::new(Position::default()),
            committed: TxId(0),
            released: false,
            out_of_room: false,
            disk,
            manifest_files,
            segment_bytes,
            segments: Vec::new(),
            tail: None,
            memberships: Vec::new(),
        };
        log.recover(None)?;
        Ok(log)
    }

    pub fn last(&self) -> Position {
        self.history.last()
    }

    pub fn members(&self) -> &[JournalMember] {
        &self.memberships[self.memberships.len() - 1].1
    }

    pub fn base(&self) -> JournalBase {
        JournalBase { position: Some(self.history.base().into()), members: self.memberships[0].1.clone() }
    }

    /// Makes the manifest durable, and then removes the segments that it no longer lists.
    pub fn save(&mut self) -> io::Result<()> {
        self.sync()?;
        self.manifest.base = Some(self.base());
        self.manifest.segments = self.segments.iter().map(|segment| segment.entry).collect();
        self.manifest_files.save(&mut self.manifest)?;
        // What damage cut off may be the only copy, until the log is refilled.
        if self.manifest.lost_through.or(self.manifest.doubt_through).is_some() {
            return Ok(());
        }
        let listed: Vec<_> = self.segments.iter().map(Segment::name).collect();
        let unlisted = |name: &String| name.starts_with(segment::PREFIX) && !listed.contains(name);
        self.disk.list()?.into_iter().filter(unlisted).try_for_each(|name| self.disk.remove(&name))
    }

    /// The batch is durable after the next `sync`.
    pub fn append(&mut self, batch: &SealedBatch) -> Result<(), LogError> {
        assert_eq!(batch.header.first, self.last().txid.next(), "a gap in the log");
        let needed = frame::length(&batch.header);
        let fits =
            self.segments.last().is_some_and(|segment| segment.length + needed <= segment.entry.capacity);
        if !fits || self.tail.is_none() || batch.header.kind == Kind::Roll {
            self.start_segment(needed.max(self.segment_bytes))?;
        }
        let (tail, segment) = self.tail.as_mut().zip(self.segments.last_mut()).expect("a segment is open");
        tail.push(segment, batch, self.committed);
        self.note(batch);
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        let last = self.last();
        self.tail
            .as_mut()
            .zip(self.segments.last())
            .map_or(Ok(()), |(tail, segment)| tail.sync(segment, last))
    }

    pub fn keep_spare(&mut self) -> io::Result<()> {
        self.out_of_room = !space::keep_spare(&*self.disk, intent::file_bytes(self.segment_bytes))?;
        Ok(())
    }

    /// Ends the segment being written, so that it can be purged. It takes effect at the next `save`.
    pub fn seal(&mut self) -> io::Result<()> {
        self.sync()?;
        self.tail = None;
        self.segments.pop_if(|segment| segment.length == 0);
        if let Some(segment) = self.segments.last_mut() {
            segment.seal(segment.length);
        }
        Ok(())
    }

    /// Drops the batch that starts at `first`, and all after it.
    pub fn cut(&mut self, first: TxId) -> Result<(), LogError> {
        assert!(first > self.committed, "cutting txid {first} from a log committed to {}", self.committed);
        self.sync()?;
        let index = self.segment_of(first);
        let segment = &self.segments[index];
        let Some(mut reader) = segment.reader(&*self.disk, segment.length)? else { return self.damaged() };
        let Some(offset) = segment.find(&mut reader, first)? else { return self.damaged() };
        self.segments.truncate(index + 1);
        self.segments[index].length = offset;
        self.seal()?;
        self.history.cut_after(TxId(first.0 - 1));
        self.memberships.retain(|(txid, _)| *txid < first);
        self.released = false;
        Ok(self.save()?)
    }

    /// Drops every record, and continues from `base`.
    pub fn rebase(&mut self, base: JournalBase) -> io::Result<()> {
        self.reset(base);
        self.save()
    }

    /// Drops the sealed segments that hold nothing after `through`.
    pub fn purge(&mut self, through: TxId) -> io::Result<()> {
        let end_of = |index: usize| {
            self.segments.get(index + 1).map_or(self.last().txid, |next| TxId(next.first().0 - 1))
        };
        let covered = |&index: &usize| {
            self.segments[index].entry.sealed_length.is_some() && end_of(index) <= through.min(self.committed)
        };
        let Some(index) = (0..self.segments.len()).take_while(covered).last() else { return Ok(()) };
        let base = end_of(index);
        self.segments.drain(..=index);
        self.history.purge_through(base);
        self.memberships.drain(..self.memberships.partition_point(|(txid, _)| *txid <= base) - 1);
        self.save()
    }

    /// A message's worth of verified batches, from the one that holds the txid next to `after`, which is not
    /// below the base.
    pub fn read(&mut self, after: TxId, through: TxId) -> Result<Vec<Bytes>, LogError> {
        let (mut batches, through) = (Vec::new(), through.min(self.last().txid));
        if after >= through {
            return Ok(batches);
        }
        self.sync()?;
        let segment = &self.segments[self.segment_of(after.next())];
        let Some(mut reader) = segment.reader(&*self.disk, segment.length)? else { return self.damaged() };
        let Some(start) = segment.find(&mut reader, after.next())? else { return self.damaged() };
        let mut offset = start;
        while offset < segment.length.min(start + MESSAGE_BYTES as u64) {
            let Some((_, header)) = reader.head(offset)? else { return self.damaged() };
            if header.last.txid > through {
                break;
            }
            let Some(batch) = reader.batch(offset, &header)? else { return self.damaged() };
            batches.push(batch.bytes);
            offset += frame::length(&header);
        }
        Ok(batches)
    }

    fn segment_of(&self, txid: TxId) -> usize {
        self.segments.partition_point(|segment| segment.first() <= txid) - 1
    }

    fn start_segment(&mut self, capacity: u64) -> Result<(), LogError> {
        let (first, serial) = (self.last().txid.next().0, self.manifest.revision);
        let entry = JournalSegment { first, serial, capacity, sealed_length: None };
        let segment = Segment::new(entry, self.manifest.member_id);
        let (name, bytes) = (segment.name(), intent::file_bytes(capacity));
        let file = match space::allocate(&*self.disk, &name, bytes)? {
            Some(file) => file,
            None => {
                self.out_of_room = true;
                space::take_spare(&*self.disk, &name, bytes)?.ok_or(LogError::Full)?
            }
        };
        let tail = Tail::open(file, &segment, self.last())?;
        self.disk.sync()?;
        self.seal()?;
        self.segments.push(segment);
        self.tail = Some(tail);
        Ok(self.save()?)
    }

    fn note(&mut self, batch: &SealedBatch) {
        self.history.extend(batch.last());
        self.memberships.extend(batch.members().map(|members| (batch.last().txid, members)));
        self.released = batch.header.kind == Kind::Release;
    }

    fn reset(&mut self, base: JournalBase) {
        let position = Position::from(base.position);
        self.history = History::new(position);
        self.memberships = vec![(position.txid, base.members)];
        self.committed = position.txid;
        self.released = false;
        self.segments.clear();
        self.tail = None;
    }
}
