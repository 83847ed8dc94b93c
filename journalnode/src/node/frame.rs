//! How a batch lies in a segment, and what a frame that fails its check means.
//!
//! A segment starts as zeros and each byte is written once. So a write that a crash interrupted leaves whole
//! sectors of zeros, which decay does not. Every frame starts and ends with a nonzero byte to keep the two apart.

use std::{io, sync::Arc};

use bytes::{Buf, BufMut, Bytes};
use staddle_disk::{DiskFile, SECTOR_BYTES};
use staddle_proto::TxId;

use crate::batch::{self, Header, SealedBatch};

const MARK: u8 = 0xED;
/// The mark, the synced offset, the commit and the checksum.
const PREFIX_BYTES: usize = 1 + 4 + 8 + 4;
const HEAD_BYTES: usize = PREFIX_BYTES + batch::HEADER_BYTES;
/// The window doubles with each read, since a follower wants a few frames and recovery wants them all.
const FIRST_WINDOW_BYTES: usize = 16 << 10;
const MAX_WINDOW_BYTES: usize = 256 << 10;

pub(super) fn length(batch: &Header) -> u64 {
    (PREFIX_BYTES + batch.length + 1) as u64
}

/// What the node knew when it wrote a frame.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    /// The segment was durable up to here.
    pub synced: u64,
    pub committed: TxId,
}

/// The checksum takes in a secret `salt` and the offset, so that no edit's bytes can pass for a frame.
fn checksum(salt: u64, offset: u64, stamp: Stamp, batch: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update([salt, offset, stamp.synced, stamp.committed.0].map(u64::to_le_bytes).as_flattened());
    hasher.update(&batch[..batch::HEADER_BYTES]);
    hasher.finalize()
}

pub(super) fn encode(out: &mut Vec<u8>, salt: u64, offset: u64, stamp: Stamp, batch: &SealedBatch) {
    out.put_u8(MARK);
    out.put_u32_le(stamp.synced as u32);
    out.put_u64_le(stamp.committed.0);
    out.put_u32_le(checksum(salt, offset, stamp, &batch.bytes));
    out.put_slice(&batch.bytes);
    out.put_u8(MARK);
}

/// What follows the last good frame of the segment that was being written.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Remainder {
    Nothing,
    /// What a write that was never synced leaves. So does one that was synced and then lost a sector.
    Torn,
    /// Frames that were written whole, and may have been acknowledged.
    Damaged,
}

/// Reads the first `end` bytes of a segment through a window.
pub(super) struct FrameReader {
    file: Arc<dyn DiskFile>,
    /// Without it, only a frame's batch is checked.
    salt: Option<u64>,
    end: u64,
    window: Bytes,
    window_start: u64,
}

impl FrameReader {
    pub fn new(file: Arc<dyn DiskFile>, salt: u64, end: u64) -> Self {
        Self::salted_if_known(file, Some(salt), end)
    }

    pub fn salted_if_known(file: Arc<dyn DiskFile>, salt: Option<u64>, end: u64) -> Self {
        Self { file, salt, end, window: Bytes::new(), window_start: 0 }
    }

    /// `None` when no frame starts here.
    pub fn head(&mut self, offset: u64) -> io::Result<Option<(Stamp, Header)>> {
        let bytes = self.bytes(offset, HEAD_BYTES)?;
        if bytes.len() < HEAD_BYTES || bytes[0] != MARK {
            return Ok(None);
        }
        let mut fields = &bytes[1..];
        let stamp = Stamp { synced: fields.get_u32_le().into(), committed: TxId(fields.get_u64_le()) };
        let stored = fields.get_u32_le();
        let intact = self.salt.is_none_or(|salt| stored == checksum(salt, offset, stamp, fields));
        Ok(Header::parse(fields).filter(|_| intact).map(|header| (stamp, header)))
    }

    /// `None` when the frame whose head this is fails its check.
    pub fn batch(&mut self, offset: u64, header: &Header) -> io::Result<Option<SealedBatch>> {
        let bytes = self.bytes(offset + PREFIX_BYTES as u64, header.length + 1)?;
        let whole = bytes.get(header.length) == Some(&MARK);
        Ok(whole.then(|| SealedBatch::verify(bytes.slice(..header.length))).flatten())
    }

    /// `None` unless a good frame starts here.
    pub fn frame(&mut self, offset: u64) -> io::Result<Option<SealedBatch>> {
        self.head(offset)?.map_or(Ok(None), |(_, header)| self.batch(offset, &header))
    }

    /// Where the first good frame from `start` on is.
    pub fn next_frame(&mut self, mut start: u64) -> io::Result<Option<u64>> {
        while let Some(found) = self.next_nonzero(start)? {
            if self.frame(found)?.is_some() {
                return Ok(Some(found));
            }
            start = found + 1;
        }
        Ok(None)
    }

    /// Judges what lies from `start`, where no good frame is, to the end.
    pub fn remainder(&mut self, start: u64) -> io::Result<Remainder> {
        let (mut offset, mut was_synced, mut anything) = (start, false, false);
        while let Some(found) = self.next_nonzero(offset)? {
            anything = true;
            offset = match self.head(found)? {
                Some((stamp, header)) => {
                    was_synced |= stamp.synced > start;
                    found + length(&header)
                }
                None => found + 1,
            };
        }
        Ok(if !anything {
            Remainder::Nothing
        } else if !was_synced && self.has_unwritten_sector(start)? {
            Remainder::Torn
        } else {
            Remainder::Damaged
        })
    }

    fn has_unwritten_sector(&mut self, mut offset: u64) -> io::Result<bool> {
        let end = offset + self.head(offset)?.map_or(HEAD_BYTES as u64, |(_, header)| length(&header));
        while offset < end {
            let rest_of_sector = SECTOR_BYTES - offset % SECTOR_BYTES;
            if is_zero(&self.bytes(offset, rest_of_sector as usize)?) {
                return Ok(true);
            }
            offset += rest_of_sector;
        }
        Ok(false)
    }

    fn next_nonzero(&mut self, start: u64) -> io::Result<Option<u64>> {
        for offset in (start..self.end).step_by(ZEROS.len()) {
            let bytes = self.bytes(offset, ZEROS.len())?;
            if !is_zero(&bytes) {
                return Ok(bytes.iter().position(|&byte| byte != 0).map(|index| offset + index as u64));
            }
        }
        Ok(None)
    }

    /// Fewer than `length` only at the end.
    fn bytes(&mut self, offset: u64, length: usize) -> io::Result<Bytes> {
        let left = self.end.saturating_sub(offset) as usize;
        let length = length.min(left);
        let window_end = self.window_start + self.window.len() as u64;
        if offset < self.window_start || offset + length as u64 > window_end {
            let wanted = (2 * self.window.len()).clamp(FIRST_WINDOW_BYTES, MAX_WINDOW_BYTES);
            let mut window = vec![0; length.max(wanted).min(left)];
            self.file.salvage(offset.min(self.end), &mut window)?;
            (self.window, self.window_start) = (window.into(), offset);
        }
        let start = (offset - self.window_start) as usize;
        Ok(self.window.slice(start..start + length))
    }
}

static ZEROS: [u8; 4096] = [0; 4096];

fn is_zero(bytes: &[u8]) -> bool {
    *bytes == ZEROS[..bytes.len()]
}
