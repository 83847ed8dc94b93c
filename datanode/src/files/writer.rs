//! Changes a replica's files, in an order that keeps synced bytes through the loss of power at any step.

use std::{
    io::{self, IoSlice},
    sync::Arc,
};

use staddle_disk::Disk;
use staddle_proto::{
    GenStamp,
    checksum::{Checksum, SUM_BYTES},
};

use super::{
    FileError, MetaName, ReplicaReader, names, pair,
    reader::{HEADER_BYTES, META_VERSION, extend},
    sync_record::SyncRecord,
    unless_missing,
};
use crate::replica::{Extent, State};

/// Data is handed to the disk in steps of this size, so that closing a large block waits for little.
const WRITEBACK_BYTES: u64 = 4 << 20;

/// The verified contents of one packet.
pub struct Piece<'a> {
    pub offset: u64,
    pub data: &'a [u8],
    /// One for each chunk, counting from the start of `data`.
    pub sums: &'a [u8],
    pub checksum: Checksum,
}

/// After an error the files may be ahead of the writer, which must then be dropped.
pub struct ReplicaWriter {
    disk: Arc<dyn Disk>,
    name: MetaName,
    files: ReplicaReader,
    record: Option<SyncRecord>,
    /// The checksums of the pieces being appended.
    new_sums: Vec<u8>,
    written_back: u64,
    contents_synced: bool,
    directory_synced: bool,
    drops_cache: bool,
}

impl ReplicaWriter {
    pub fn create(disk: Arc<dyn Disk>, name: MetaName, checksum: Checksum) -> Result<Self, FileError> {
        let meta = disk.create(&name.to_string())?;
        let mut header = [0; HEADER_BYTES];
        header[..2].copy_from_slice(&META_VERSION.to_be_bytes());
        header[2] = checksum.algorithm() as u8;
        header[3..].copy_from_slice(&(checksum.chunk_bytes() as u32).to_be_bytes());
        meta.write(0, &header)?;
        let data = disk.create(&names::data(name.id))?;
        let files = ReplicaReader { data, meta, checksum, extent: Extent::default(), spares_cache: false };
        Ok(Self::new(disk, name, files, None))
    }

    /// Opens a replica that holds `stored`, to go on from `length`. Only an open replica can be cut.
    pub fn open(disk: Arc<dyn Disk>, name: MetaName, stored: Extent, length: u64) -> Result<Self, FileError> {
        // An imported replica's files are Apache's too. A missing one is for the reader to report.
        for file in pair(name) {
            unless_missing(disk.unshare(&file))?;
        }
        let mut files = ReplicaReader::open(&*disk, name, stored)?;
        if name.state == State::Finalized {
            assert_eq!(length, stored.length);
            return Ok(Self::new(disk, name, files, None));
        }
        // A crash or a failed write may have left more in the files, or another last checksum.
        files.shorten(length)?;
        let sums_end = files.sums_end(length);
        if files.ends_in_short_sum() {
            files.meta.write(sums_end - SUM_BYTES as u64, &files.extent.last_sum.to_be_bytes())?;
        }
        files.meta.truncate(sums_end)?;
        files.data.truncate(length)?;
        // What its log holds is in the files: it was written there first, or replayed at the start.
        let record = SyncRecord::open(&*disk, name.id, |_| Ok(()))?;
        Ok(Self::new(disk, name, files, record))
    }

    fn new(disk: Arc<dyn Disk>, name: MetaName, files: ReplicaReader, record: Option<SyncRecord>) -> Self {
        let (written_back, contents_synced) = (files.length(), name.state == State::Finalized);
        let new_sums = Vec::new();
        Self {
            disk,
            name,
            files,
            record,
            new_sums,
            written_back,
            contents_synced,
            directory_synced: false,
            drops_cache: false,
        }
    }

    /// From now on, a long replica's data leaves the page cache once it is on the disk.
    pub fn drop_cache_behind(&mut self) {
        self.drops_cache = true;
    }

    pub fn extent(&self) -> Extent {
        self.files.extent
    }

    /// Withdraws the promise of the bytes past `length`, and leaves an open replica that can be cut there.
    /// Nothing is cut yet, so the loss of power at any step leaves at least `length` intact bytes.
    pub fn disown_after(&mut self, length: u64) -> Result<(), FileError> {
        self.files.shorten(length)?;
        self.sync(self.name.stamp)
    }

    /// Stores what is new in `pieces`. Bytes that are here already, as after an hflush or a pipeline
    /// recovery, are skipped.
    pub fn append(&mut self, pieces: &[Piece]) -> Result<(), FileError> {
        let before = self.files.length();
        self.new_sums.clear();
        let mut new_data = Vec::with_capacity(pieces.len());
        for piece in pieces {
            let length = self.files.length();
            let known =
                length.checked_sub(piece.offset).ok_or(FileError::Gap { offset: piece.offset, length })?;
            if let Some(new) = piece.data.get(known as usize..).filter(|new| !new.is_empty()) {
                new_data.push(IoSlice::new(new));
                self.add_sums(piece, new);
                self.files.extent.length += new.len() as u64;
                self.contents_synced = false;
            }
        }
        self.files.data.write_vectored(before, &mut new_data)?;
        self.files
            .meta
            .write(self.files.sums_end(self.files.checksum.chunk_start(before)), &self.new_sums)?;
        // Whole steps only, so that no page is written while it is still being filled.
        let whole = self.files.length() - self.files.length() % WRITEBACK_BYTES;
        if whole > self.written_back {
            self.files.data.start_writeback(self.written_back..whole)?;
            self.written_back = whole;
            self.drop_cache()?;
        }
        Ok(())
    }

    /// Pages that are still on their way to the disk stay, until the next time.
    fn drop_cache(&self) -> io::Result<()> {
        if self.drops_cache && self.files.length() >= WRITEBACK_BYTES {
            self.files.data.drop_cache()?;
        }
        Ok(())
    }

    /// Adds the checksums of `new`, which is the end of `piece` and follows the stored bytes.
    fn add_sums(&mut self, piece: &Piece, mut new: &[u8]) {
        let (checksum, extent) = (self.files.checksum, self.files.extent);
        if self.files.ends_in_short_sum() {
            // Extending the old checksum, unlike reading the chunk back, keeps any damage in it detectable.
            let room =
                checksum.chunk_bytes() - (extent.length - checksum.chunk_start(extent.length)) as usize;
            let (filling, rest) = new.split_at(room.min(new.len()));
            let sum = checksum.joiner(filling.len() as u64).join(extent.last_sum, checksum.crc(filling));
            self.new_sums.truncate(self.new_sums.len().saturating_sub(SUM_BYTES));
            self.new_sums.extend(sum.to_be_bytes());
            new = rest;
        }
        let sums = extend(&mut self.new_sums, checksum.sums_bytes(new.len() as u64));
        if piece.checksum == checksum && checksum.chunk_start(piece.offset) == piece.offset {
            sums.copy_from_slice(&piece.sums[piece.sums.len() - sums.len()..]);
        } else {
            checksum.compute(new, sums);
        }
        self.files.extent.last_sum = self.new_sums.last_chunk().map_or(0, |sum| u32::from_be_bytes(*sum));
    }

    /// Makes everything durable, as an open replica with `stamp`.
    pub fn sync(&mut self, stamp: GenStamp) -> Result<(), FileError> {
        let logged = self.record.as_mut().map_or(Ok(false), |record| record.log(&self.files));
        if !logged.map_err(sync_failed)? {
            self.sync_in_place()?;
        }
        self.rename(stamp, State::Writing)?;
        self.sync_directory()
    }

    fn sync_in_place(&mut self) -> Result<(), FileError> {
        self.sync_contents()?;
        let record = match &mut self.record {
            Some(record) => record,
            empty => empty.insert(SyncRecord::create(&*self.disk, self.name.id)?),
        };
        if record.extent() != self.files.extent {
            record.write(self.files.extent).map_err(sync_failed)?;
        }
        Ok(())
    }

    /// Makes everything durable, as a finalized replica with `stamp`.
    pub fn finalize(&mut self, stamp: GenStamp) -> Result<(), FileError> {
        self.sync_contents()?;
        self.drop_cache()?;
        self.rename(stamp, State::Finalized)?;
        if self.record.take().is_some() {
            self.disk.remove(&names::sync_record(self.name.id))?;
        }
        self.sync_directory()
    }

    /// What the checksum file is called now, even if the last change failed halfway.
    pub fn name(&self) -> MetaName {
        self.name
    }

    fn sync_contents(&mut self) -> Result<(), FileError> {
        if !self.contents_synced {
            // With both files on their way, one commit of the file system's journal can cover the two.
            self.files.meta.start_writeback(0..self.files.sums_end(self.files.length()))?;
            self.files.data.sync().and_then(|()| self.files.meta.sync()).map_err(sync_failed)?;
            self.contents_synced = true;
        }
        Ok(())
    }

    fn rename(&mut self, stamp: GenStamp, state: State) -> io::Result<()> {
        let name = MetaName { stamp, state, ..self.name };
        if name != self.name {
            self.disk.rename(&self.name.to_string(), &name.to_string())?;
            (self.name, self.directory_synced) = (name, false);
        }
        Ok(())
    }

    fn sync_directory(&mut self) -> Result<(), FileError> {
        if !self.directory_synced {
            self.disk.sync().map_err(sync_failed)?;
            self.directory_synced = true;
        }
        Ok(())
    }
}

/// The kernel drops the pages that it could not write, so a later sync would succeed and prove nothing.
fn sync_failed(error: io::Error) -> FileError {
    match error.kind() {
        io::ErrorKind::StorageFull => error.into(),
        _ => FileError::Damaged(format!("it could not be synced: {error}")),
    }
}
