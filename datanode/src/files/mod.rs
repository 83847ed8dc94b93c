//! One replica's files, on a real or a simulated disk.
//!
//! A replica stays in one directory for life. Its stamp and state are in its checksum file's name, so every
//! change of either is one atomic rename.

mod names;
mod reader;
mod scan;
mod sync_log;
mod sync_record;
#[cfg(test)]
mod tests;
mod writer;

use std::io;

pub use names::MetaName;
pub use reader::ReplicaReader;
use rustix::io::Errno;
pub use scan::{list, scan};
use staddle_disk::Disk;
use staddle_proto::BlockId;
pub use writer::{Piece, ReplicaWriter};

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("the disk failed: {0}")]
    Io(#[from] io::Error),
    /// What is on the disk cannot be trusted.
    #[error("the replica is damaged: {0}")]
    Damaged(String),
    #[error("a packet starts at byte {offset}, but the replica has only {length}")]
    Gap { offset: u64, length: u64 },
}

/// Removes a replica's files. The data goes first: a checksum file left alone is cleared by the next scan.
pub fn remove(disk: &dyn Disk, name: MetaName) -> io::Result<()> {
    for file in
        [names::data(name.id), names::sync_record(name.id), names::corrupt_mark(name.id), name.to_string()]
    {
        unless_missing(disk.remove(&file))?;
    }
    Ok(())
}

/// The names of a replica's data file and checksum file.
pub fn pair(name: MetaName) -> [String; 2] {
    [names::data(name.id), name.to_string()]
}

/// Durably records that the block's replica is damaged.
pub fn mark_corrupt(disk: &dyn Disk, id: BlockId) -> io::Result<()> {
    disk.create(&names::corrupt_mark(id))?;
    disk.sync()
}

/// Whether space, descriptors or memory ran out, which says nothing against a file or its disk.
pub fn is_shortage(error: &io::Error) -> bool {
    let errno = Errno::from_io_error(error);
    matches!(errno, Some(Errno::NOSPC | Errno::DQUOT | Errno::MFILE | Errno::NFILE | Errno::NOMEM))
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
