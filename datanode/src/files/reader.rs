//! Reads a replica as it was when it was opened, whatever is appended meanwhile.

use std::{io, net::TcpStream, ops::Range, sync::Arc};

use staddle_disk::{Disk, DiskFile};
use staddle_proto::checksum::{Checksum, SUM_BYTES, VerifyError};

use super::{FileError, MetaName, names, unless_missing};
use crate::replica::{Extent, State};

/// A checksum file opens with its version (u16), the checksum type (u8) and the chunk size (u32).
pub(super) const HEADER_BYTES: usize = 7;
pub(super) const META_VERSION: u16 = 1;

#[derive(Clone)]
pub struct ReplicaReader {
    pub(super) data: Arc<dyn DiskFile>,
    pub(super) meta: Arc<dyn DiskFile>,
    pub(super) checksum: Checksum,
    pub(super) extent: Extent,
    pub(super) spares_cache: bool,
}

impl ReplicaReader {
    /// Opens the first `extent.length` bytes. No writer may be at work until this returns.
    pub fn open(disk: &dyn Disk, name: MetaName, extent: Extent) -> Result<Self, FileError> {
        let open = |name: String| {
            unless_missing(disk.open(&name))?.ok_or_else(|| FileError::Damaged(format!("{name} is missing")))
        };
        let (data, meta) = (open(names::data(name.id))?, open(name.to_string())?);
        let mut reader = Self { checksum: read_header(&*meta)?, data, meta, extent, spares_cache: false };
        if reader.data.size()? < extent.length || reader.meta.size()? < reader.sums_end(extent.length) {
            return Err(FileError::Damaged(format!("its files are too short for {} bytes", extent.length)));
        }
        if name.state == State::Finalized && reader.ends_in_short_sum() {
            let mut sum = [0; SUM_BYTES];
            reader.meta.read(reader.sums_end(extent.length) - SUM_BYTES as u64, &mut sum)?;
            reader.extent.last_sum = u32::from_be_bytes(sum);
        }
        Ok(reader)
    }

    /// From now on, reads data without pushing what others use out of the page cache.
    pub fn spare_cache(&mut self) {
        self.spares_cache = true;
    }

    pub fn checksum(&self) -> Checksum {
        self.checksum
    }

    pub fn length(&self) -> u64 {
        self.extent.length
    }

    /// Where in the checksum file the checksums of the first `length` bytes end.
    pub(super) fn sums_end(&self, length: u64) -> u64 {
        HEADER_BYTES as u64 + self.checksum.sums_bytes(length)
    }

    pub(super) fn ends_in_short_sum(&self) -> bool {
        self.checksum.sums_bytes(self.length() - self.checksum.chunk_start(self.length())) > 0
    }

    /// From the start of a chunk, as many whole chunks as fit in `bytes` (at least one), but not past `end`.
    pub fn window(&self, start: u64, bytes: usize, end: u64) -> Range<u64> {
        let chunk_bytes = self.checksum.chunk_bytes();
        start..end.min(start + ((bytes / chunk_bytes).max(1) * chunk_bytes) as u64)
    }

    /// The whole replica as one [`window`](Self::window) after another.
    pub fn windows(&self, bytes: usize) -> impl Iterator<Item = Range<u64>> {
        let from =
            move |start| Some(self.window(start, bytes, self.length())).filter(|window| !window.is_empty());
        std::iter::successors(from(0), move |window| from(window.end))
    }

    /// Appends the checksums of a [`window`](Self::window).
    pub fn read_sums(&self, range: Range<u64>, out: &mut Vec<u8>) -> io::Result<()> {
        let sums = extend(out, self.checksum.sums_bytes(range.end - range.start));
        self.meta.read(self.sums_end(range.start), sums)?;
        if range.end == self.length()
            && self.ends_in_short_sum()
            && let Some(last) = sums.last_chunk_mut()
        {
            *last = self.extent.last_sum.to_be_bytes();
        }
        Ok(())
    }

    /// Appends the data of `range`, unverified.
    pub fn read_data(&self, range: Range<u64>, out: &mut Vec<u8>) -> io::Result<()> {
        let read = if self.spares_cache { DiskFile::read_sparing_cache } else { DiskFile::read };
        read(&*self.data, range.start, extend(out, range.end - range.start))
    }

    /// Sends the data of `range`, unverified, straight from the page cache.
    pub fn send_data(&self, range: Range<u64>, socket: &TcpStream) -> io::Result<()> {
        self.data.send(range, socket)
    }

    /// Appends the checksums and then the data of a [`window`](Self::window), if they match.
    pub fn read_verified(&self, range: Range<u64>, out: &mut Vec<u8>) -> Result<(), FileError> {
        let sums_start = out.len();
        self.read_sums(range.clone(), out)?;
        let data_start = out.len();
        self.read_data(range.clone(), out)?;
        match self.checksum.verify(&out[data_start..], &out[sums_start..data_start]) {
            Err(VerifyError::Mismatch { offset }) => {
                let offset = range.start + offset as u64;
                Err(FileError::Damaged(format!("the chunk at byte {offset} does not match its checksum")))
            }
            verified => verified.map_err(|error| FileError::Damaged(error.to_string())),
        }
    }

    /// Reads only the first `length` bytes from now on. A chunk that this cuts is verified before it gets its
    /// new checksum.
    pub fn shorten(&mut self, length: u64) -> Result<(), FileError> {
        if length < self.length() && self.checksum.chunk_start(length) == length {
            self.extent = Extent { length, last_sum: 0 };
        } else if length < self.length() {
            let chunk = self.window(self.checksum.chunk_start(length), 0, self.length());
            let mut bytes = Vec::new();
            self.read_verified(chunk.clone(), &mut bytes)?;
            let data = &bytes[bytes.len() - (chunk.end - chunk.start) as usize..];
            self.extent =
                Extent { length, last_sum: self.checksum.crc(&data[..(length - chunk.start) as usize]) };
        }
        Ok(())
    }
}

/// Makes room for `bytes` more at the end of `out`.
pub(super) fn extend(out: &mut Vec<u8>, bytes: u64) -> &mut [u8] {
    let start = out.len();
    out.resize(start + bytes as usize, 0);
    &mut out[start..]
}

fn read_header(meta: &dyn DiskFile) -> Result<Checksum, FileError> {
    let mut header = [0; HEADER_BYTES];
    meta.read(0, &mut header).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => FileError::Damaged("its checksum file has no header".into()),
        _ => error.into(),
    })?;
    let [high, low, algorithm, chunk_bytes @ ..] = header;
    match u16::from_be_bytes([high, low]) {
        META_VERSION => Checksum::new(algorithm.into(), u32::from_be_bytes(chunk_bytes))
            .map_err(|error| FileError::Damaged(error.to_string())),
        version => Err(FileError::Damaged(format!("its checksum file has the unknown version {version}"))),
    }
}
