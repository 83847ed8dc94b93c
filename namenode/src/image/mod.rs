//! fsimages: the exact state at one committed txid.

mod checkpoint;
mod format;
mod store;

use std::fs::File;
use std::path::Path;

pub use checkpoint::Checkpointer;
pub use format::{ImageError, decode, encode};
use memmap2::Mmap;
pub use store::ImageStore;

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

fn verify(path: &Path) -> Result<(), ImageError> {
    format::verify(&map(path)?)
}

#[allow(unsafe_code)]
fn map(path: &Path) -> std::io::Result<Mmap> {
    // SAFETY: images are in a locked, private directory, and none is changed once it is written.
    unsafe { Mmap::map(&File::open(path)?) }
}
