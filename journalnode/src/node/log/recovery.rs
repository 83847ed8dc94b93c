//! Rebuilding the log from its files, and judging how much is missing from them.

use std::io;

use staddle_proto::{Epoch, TxId, peer::JournalSegment};

use super::{Log, LogError};
use crate::{
    history::Position,
    node::{
        frame::{self, Remainder},
        manifest::ManifestFiles,
        segment::{Segment, Tail},
    },
};

/// How far the log may have reached, beyond what its files still hold.
enum Shortfall {
    /// Synced frames are gone.
    Lost(Position),
    /// The last write is incomplete. Only the other nodes can tell whether it was committed.
    InDoubt(Position),
}

impl Log {
    /// Rewrites a damaged manifest, and notices a short or missing segment, without reading the log.
    pub fn check_files(&mut self) -> Result<(), LogError> {
        if !self.manifest_files.are_intact(&*self.disk) {
            tracing::warn!("a copy of the manifest is damaged or missing; it is being rewritten");
            self.manifest_files = ManifestFiles::open(&*self.disk)?.0;
            self.save()?;
        }
        for segment in &self.segments {
            if !segment.is_complete(&*self.disk)? {
                return self.damaged();
            }
        }
        Ok(())
    }

    pub(super) fn damaged<T>(&mut self) -> Result<T, LogError> {
        self.recover(Some(self.last()))?;
        Err(LogError::Damaged)
    }

    /// Rebuilds everything from the segments, up to the first damage. A running node knows where its log `ended`.
    pub(super) fn recover(&mut self, ended: Option<Position>) -> io::Result<()> {
        self.reset(self.manifest.base.clone().unwrap_or_default());
        let entries = self.manifest.segments.clone();
        let mut remainder = Remainder::Nothing;
        for &entry in &entries {
            remainder = self.scan(entry)?;
            if remainder == Remainder::Damaged {
                break;
            }
        }
        let shortfall = match (ended, entries.last()) {
            (None, Some(&newest)) => self.judge(&remainder, newest)?,
            _ => Shortfall::Lost(ended.unwrap_or_default()),
        };
        let last = self.last();
        let (through, noted, trouble) = match shortfall {
            Shortfall::Lost(through) => (through, &mut self.manifest.lost_through, "is damaged"),
            Shortfall::InDoubt(through) => (through, &mut self.manifest.doubt_through, "may lack a write"),
        };
        if through > last {
            tracing::warn!("the log {trouble} after txid {}; it will be refilled from peers", last.txid);
            *noted = Some(through.max((*noted).into()).into());
        }
        if remainder != Remainder::Nothing || through > last {
            self.seal()?;
        }
        self.save()?;
        if let Some(segment) = self.segments.last().filter(|segment| segment.entry.sealed_length.is_none()) {
            self.tail = Some(Tail::open(self.disk.open(&segment.name())?, segment, last)?);
        }
        Ok(())
    }

    /// `remainder` is what follows the log's last good frame, and `newest` the last segment that is listed.
    fn judge(&self, remainder: &Remainder, newest: JournalSegment) -> io::Result<Shortfall> {
        let unknown = Position { epoch: Epoch(self.manifest.promised), txid: TxId(u64::MAX) };
        if newest.sealed_length.is_some() {
            return Ok(Shortfall::Lost(match remainder {
                Remainder::Damaged => self.end_of(newest)?.unwrap_or(unknown),
                Remainder::Nothing | Remainder::Torn => self.last(),
            }));
        }
        let intent = Segment::new(newest, self.manifest.member_id).intent(&*self.disk)?;
        let through = intent.map_or(unknown, |intent| intent.last);
        let intact = self.segments.last().map_or(0, |segment| segment.length);
        Ok(match remainder {
            Remainder::Damaged => Shortfall::Lost(through),
            _ if intent.is_some_and(|intent| intent.synced > intact) => Shortfall::Lost(through),
            Remainder::Nothing | Remainder::Torn => Shortfall::InDoubt(through),
        })
    }

    /// Adds the segment's good frames to the log, and judges what follows them.
    fn scan(&mut self, entry: JournalSegment) -> io::Result<Remainder> {
        let mut segment = Segment::new(entry, self.manifest.member_id);
        let end = entry.sealed_length.unwrap_or(entry.capacity);
        let Some(mut reader) = segment.reader(&*self.disk, end)? else { return Ok(Remainder::Damaged) };
        if entry.sealed_length.is_none() {
            // An earlier process may have died before its sync, or of one that failed.
            let file = self.disk.open(&segment.name())?;
            file.sync()?;
            file.drop_cache()?;
        }
        while let Some((stamp, header)) = reader.head(segment.length)?
            && header.first == self.last().txid.next()
            && let Some(batch) = reader.batch(segment.length, &header)?
        {
            self.committed = self.committed.max(stamp.committed);
            segment.note(&batch);
            self.note(&batch);
        }
        let remainder = match entry.sealed_length {
            Some(sealed) if sealed == segment.length => Remainder::Nothing,
            None if segment.is_complete(&*self.disk)? => reader.remainder(segment.length)?,
            _ => Remainder::Damaged,
        };
        self.segments.push(segment);
        Ok(remainder)
    }

    /// Where a sealed segment ends, if that can be told without the ones before it.
    fn end_of(&self, entry: JournalSegment) -> io::Result<Option<Position>> {
        let Some(end) = entry.sealed_length else { return Ok(None) };
        let segment = Segment::new(entry, self.manifest.member_id);
        let Some(mut reader) = segment.reader(&*self.disk, end)? else { return Ok(None) };
        let (mut offset, mut last) = (0, None);
        while let Some((_, header)) = reader.head(offset)? {
            offset += frame::length(&header);
            last = Some(header.last);
        }
        Ok(last.filter(|_| offset == end))
    }
}
