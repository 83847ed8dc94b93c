//! The tree of files and directories.

mod catalog;

pub use catalog::{BlockCatalog, BlockChange, BlockInfo, BlockSlot, BlockState};
