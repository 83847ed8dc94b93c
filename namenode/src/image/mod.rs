//! fsimages: the exact state at one committed txid.

mod checkpoint;
mod format;
mod schedule;
mod store;

use std::fs::File;
use std::path::Path;

pub(crate) use checkpoint::Checkpointer;
pub use format::{ImageError, decode, encode, verify as verify_bytes};
use memmap2::{Advice, Mmap};
pub use schedule::{Schedule, Staleness, Step, Survey};
pub use store::file_in;
pub(crate) use store::{ImageStore, numbered_file, numbered_files};

use crate::ledger::{Frozen, Ledger};

/// Writes and syncs an image.
pub fn save(ledger: &Frozen, path: &Path) -> std::io::Result<()> {
    let mut file = staddle_disk::create_file(path)?;
    encode(ledger, &mut file)?;
    file.sync_all()
}

pub fn load(path: &Path) -> Result<Ledger, ImageError> {
    decode(&map(path)?).map(Ledger::from)
}

pub(crate) fn verify(path: &Path) -> Result<(), ImageError> {
    verify_bytes(&map(path)?)
}

#[allow(unsafe_code)]
pub(crate) fn map(path: &Path) -> std::io::Result<Mmap> {
    // SAFETY: the file is in a locked, private directory, and nothing writes to it while it is mapped.
    let mapping = unsafe { Mmap::map(&File::open(path)?) }?;
    // A bad sector fails this, where touching it would kill the process. Linux before 5.14 refuses it.
    match mapping.advise(Advice::PopulateRead) {
        Err(error) if error.kind() != std::io::ErrorKind::InvalidInput => Err(error),
        _ => Ok(mapping),
    }
}
