//! Allocating segments. A spare one is kept, so that a disk that fills without warning still takes the edits
//! that are under way, and a new writer's first record.

use std::{io, sync::Arc};

use staddle_disk::{Disk, DiskFile};

const SPARE: &str = "spare";

/// A new file of zeros, or `None` if the disk has no room.
pub(super) fn allocate(disk: &dyn Disk, name: &str, bytes: u64) -> io::Result<Option<Arc<dyn DiskFile>>> {
    let file = unless_full(disk.create(name).and_then(|file| file.allocate(bytes).map(|()| file)))?;
    if file.is_none() {
        // A failed allocation can keep part of the space. If no file was made, there is none to remove.
        let _ = disk.remove(name);
    }
    Ok(file)
}

/// Gives the spare this name, if there is one of this size.
pub(super) fn take_spare(disk: &dyn Disk, name: &str, bytes: u64) -> io::Result<Option<Arc<dyn DiskFile>>> {
    if size(disk, SPARE)? != Some(bytes) {
        return Ok(None);
    }
    unless_full(disk.rename(SPARE, name).and_then(|()| disk.open(name)))
}

/// Makes a spare if there is none, and says whether there was room.
pub(super) fn keep_spare(disk: &dyn Disk, bytes: u64) -> io::Result<bool> {
    // An allocation that fails would take the last free bytes for a moment.
    Ok(size(disk, SPARE)? == Some(bytes)
        || (disk.available_bytes()? >= bytes && allocate(disk, SPARE, bytes)?.is_some()))
}

/// `None` if the file is missing.
pub(super) fn open(disk: &dyn Disk, name: &str) -> io::Result<Option<Arc<dyn DiskFile>>> {
    match disk.open(name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

pub(super) fn size(disk: &dyn Disk, name: &str) -> io::Result<Option<u64>> {
    open(disk, name)?.map(|file| file.size()).transpose()
}

fn unless_full<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}
