//! Storage directories, locks, format versions, durable writes and a simulated disk.

mod device;
mod directory;
mod durable;
mod imported;
mod properties;
mod simulated;

pub use device::{Disk, DiskFile, RealDisk, SECTOR_BYTES, UNFINISHED_COPY};
pub use directory::{StorageDirectory, StorageError};
pub use durable::{
    commit_file, create_file, create_new_file, create_private_directory, replace_file, sync_directory,
};
pub use imported::{IMPORTED_DIRECTORY, Staging, is_imported_from, storage_path};
pub use simulated::SimulatedDisk;
