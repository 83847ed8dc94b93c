//! Storage directories, locks, format versions, durable writes and a simulated disk.

mod device;
mod directory;
mod durable;
mod properties;
mod simulated;

pub use device::{Disk, DiskFile, RealDisk, SECTOR_BYTES};
pub use directory::{StorageDirectory, StorageError};
pub use durable::{commit_file, create_file, create_private_directory, replace_file, sync_directory};
pub use simulated::SimulatedDisk;
