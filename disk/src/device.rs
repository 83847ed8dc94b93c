//! The few operations that a simulation must be able to fail, and their real implementation.

use std::{
    fs::{self, File},
    io::{self, IoSlice, IoSliceMut},
    net::TcpStream,
    num::NonZeroU64,
    ops::Range,
    os::{
        fd::AsRawFd,
        unix::fs::{FileExt, MetadataExt},
    },
    path::PathBuf,
    sync::Arc,
};

use rustix::{
    fs::{Advice, fadvise},
    io::{Errno, ReadWriteFlags, preadv2, pwritev, retry_on_intr},
};

use crate::{commit_file, create_file, create_new_file, sync_directory};

/// The unit that a disk writes whole or not at all.
pub const SECTOR_BYTES: u64 = 512;

/// Ends the name of what a crash has left of [`Disk::unshare`].
pub const UNFINISHED_COPY: &str = ".unsharing";

/// One flat directory. A creation, rename or removal is durable only after `sync`.
pub trait Disk: Send + Sync {
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    /// Creates the file, or empties it. A hard link to it keeps the old bytes.
    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    /// Durably replaces the file with a copy if it has a hard link elsewhere, which a change must not reach.
    fn unshare(&self, _name: &str) -> io::Result<()> {
        Ok(())
    }
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn available_bytes(&self) -> io::Result<u64>;
}

/// An open file. A write is durable only after `sync`; until then a crash may keep any part of it.
pub trait DiskFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// Fills the whole buffer.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    /// As `read`, but what the medium cannot give comes back as ones, which fail the caller's checksum.
    fn salvage(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        salvage(offset, buffer, |offset, buffer| self.read(offset, buffer))
    }
    /// As `read`, but leaves the page cache as it found it.
    fn read_sparing_cache(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read(offset, buffer)
    }
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Writes `pieces` one after the other.
    fn write_vectored(&self, mut offset: u64, pieces: &mut [IoSlice]) -> io::Result<()> {
        for piece in pieces {
            self.write(offset, piece)?;
            offset += piece.len() as u64;
        }
        Ok(())
    }
    /// Shortens the file to `size`.
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Starts writing `range` out without waiting, so that a later `sync` has less to do.
    fn start_writeback(&self, range: Range<u64>) -> io::Result<()>;
    /// Sends the whole of `range` to a blocking socket.
    fn send(&self, range: Range<u64>, socket: &TcpStream) -> io::Result<()>;
    /// Gives an empty file this many zeros, and reserves their space.
    fn allocate(&self, length: u64) -> io::Result<()>;
    /// Makes the next reads of synced bytes come from the medium, where the file has a cache. A cache hides
    /// decay, and after a failed sync it shows bytes that were never stored.
    fn drop_cache(&self) -> io::Result<()> {
        Ok(())
    }
    fn sync(&self) -> io::Result<()>;
}

fn salvage(
    offset: u64,
    buffer: &mut [u8],
    read: impl Fn(u64, &mut [u8]) -> io::Result<()>,
) -> io::Result<()> {
    const PAGE_BYTES: u64 = 4096;
    match read(offset, buffer) {
        Err(error) if error.raw_os_error() == Some(libc::EIO) => {}
        outcome => return outcome,
    }
    let (mut offset, mut rest) = (offset, buffer);
    while !rest.is_empty() {
        let page;
        (page, rest) = rest.split_at_mut(rest.len().min((PAGE_BYTES - offset % PAGE_BYTES) as usize));
        if read(offset, page).is_err() {
            page.fill(0xff);
        }
        offset += page.len() as u64;
    }
    Ok(())
}

pub struct RealDisk {
    directory: PathBuf,
}

impl RealDisk {
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into() }
    }
}

impl Disk for RealDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.directory)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(File::options().read(true).write(true).open(self.directory.join(name))?))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let path = self.directory.join(name);
        match create_new_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            created => return Ok(Arc::new(created?)),
        }
        if fs::metadata(&path)?.nlink() > 1 {
            return Ok(Arc::new(create_file(&path)?));
        }
        Ok(Arc::new(File::options().read(true).write(true).truncate(true).open(&path)?))
    }

    fn unshare(&self, name: &str) -> io::Result<()> {
        let path = self.directory.join(name);
        if fs::metadata(&path)?.nlink() == 1 {
            return Ok(());
        }
        let temporary = self.directory.join(format!("{name}{UNFINISHED_COPY}"));
        let mut copy = create_file(&temporary)?;
        io::copy(&mut File::open(&path)?, &mut copy)
            .and_then(|_| commit_file(&copy, &temporary, &path))
            .inspect_err(|_| drop(fs::remove_file(&temporary)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.directory.join(from), self.directory.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.directory.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        sync_directory(&self.directory)
    }

    fn available_bytes(&self) -> io::Result<u64> {
        let space = rustix::fs::statvfs(&self.directory)?;
        Ok(space.f_bavail * space.f_frsize)
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn read_sparing_cache(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        // Without read-ahead, a page that is cached was wanted by someone else.
        fadvise(self, 0, None, Advice::Random)?;
        let probe = preadv2(self, &mut [IoSliceMut::new(&mut [0])], offset, ReadWriteFlags::NOWAIT);
        self.read_exact_at(buffer, offset)?;
        if probe == Err(Errno::AGAIN) {
            fadvise(self, offset, NonZeroU64::new(buffer.len() as u64), Advice::DontNeed)?;
        }
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn write_vectored(&self, mut offset: u64, mut pieces: &mut [IoSlice]) -> io::Result<()> {
        while !pieces.is_empty() {
            let written = retry_on_intr(|| pwritev(self, pieces, offset))?;
            IoSlice::advance_slices(&mut pieces, written);
            offset += written as u64;
        }
        Ok(())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    #[allow(unsafe_code)]
    fn start_writeback(&self, range: Range<u64>) -> io::Result<()> {
        let (offset, length) = (range.start as i64, (range.end - range.start) as i64);
        // SAFETY: the call takes no pointer, and `self` keeps the descriptor open.
        match unsafe { libc::sync_file_range(self.as_raw_fd(), offset, length, libc::SYNC_FILE_RANGE_WRITE) }
        {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn send(&self, Range { mut start, end }: Range<u64>, socket: &TcpStream) -> io::Result<()> {
        while start < end {
            let left = (end - start) as usize;
            if retry_on_intr(|| rustix::fs::sendfile(socket, self, Some(&mut start), left))? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }

    fn allocate(&self, length: u64) -> io::Result<()> {
        Ok(rustix::fs::fallocate(self, rustix::fs::FallocateFlags::empty(), 0, length)?)
    }

    fn drop_cache(&self) -> io::Result<()> {
        Ok(fadvise(self, 0, None, Advice::DontNeed)?)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_change_reaches_a_hard_link() {
        let root = tempfile::tempdir().unwrap();
        let (disk, original) = (RealDisk::new(root.path()), root.path().join("original"));
        fs::write(&original, "bytes").unwrap();
        for name in ["changed", "emptied"] {
            fs::hard_link(&original, root.path().join(name)).unwrap();
        }
        disk.unshare("changed").unwrap();
        disk.open("changed").unwrap().write(0, b"m").unwrap();
        disk.create("emptied").unwrap();
        let texts = ["original", "changed", "emptied"].map(|name| fs::read(root.path().join(name)).unwrap());
        assert_eq!(texts, [&b"bytes"[..], b"mytes", b""]);
        assert_eq!(disk.list().unwrap().len(), 3);
    }

    #[test]
    fn an_unreadable_page_spoils_only_itself() {
        let read = |offset: u64, buffer: &mut [u8]| {
            buffer.fill(7);
            let is_bad = (offset..offset + buffer.len() as u64).contains(&5_000);
            if is_bad { Err(io::Error::from_raw_os_error(libc::EIO)) } else { Ok(()) }
        };
        let mut buffer = vec![0; 9_000];
        salvage(96, &mut buffer, read).unwrap();
        assert_eq!(buffer, [vec![7; 4_000], vec![0xff; 4_096], vec![7; 904]].concat());
    }
}
