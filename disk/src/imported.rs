//! Storage directories that an import makes. One is filled under another name, so it exists whole or not at all.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use crate::{StorageDirectory, StorageError, directory::io_error, replace_file, sync_directory};

/// What stands beside Apache's `current/`.
pub const IMPORTED_DIRECTORY: &str = "staddle";
/// Says what the directory was made from. It can be read while a daemon holds the lock.
const MARK: &str = "IMPORTED";
const MARK_VERSION: u32 = 1;

/// Where a daemon that is given this directory keeps its files. Apache's JournalNodes have a folder for each journal.
pub fn storage_path(configured: &Path) -> PathBuf {
    let folders = fs::read_dir(configured).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut places = std::iter::once(configured.to_owned()).chain(folders);
    let imported = |place: PathBuf| Some(place.join(IMPORTED_DIRECTORY)).filter(|it| it.join(MARK).exists());
    places.find_map(imported).unwrap_or_else(|| configured.to_owned())
}

/// Whether an import made this directory from what `source` describes.
pub fn is_imported_from(path: &Path, source: &str) -> bool {
    fs::read(path.join(MARK)).is_ok_and(|found| found == mark(source).as_bytes())
}

fn mark(source: &str) -> String {
    format!("format_version={MARK_VERSION}\nsource={source}\n")
}

/// A locked directory that is being filled.
pub struct Staging {
    pub directory: StorageDirectory,
    target: PathBuf,
}

impl Staging {
    /// Keeps what an interrupted import of the same source has left.
    pub fn begin(target: &Path, kind: &str, format_version: u32, source: &str) -> Result<Self, StorageError> {
        let path = target.with_added_extension("importing");
        let mut directory = StorageDirectory::open(&path, kind, format_version)?;
        if !is_imported_from(&path, source) {
            fs::remove_dir_all(&path).map_err(io_error(&path))?;
            directory = StorageDirectory::open(&path, kind, format_version)?;
        }
        replace_file(&path.join(MARK), mark(source).as_bytes()).map_err(io_error(&path))?;
        Ok(Self { directory, target: target.to_owned() })
    }

    /// Makes all that was put in it durable, and gives it its name.
    pub fn finish(self) -> Result<(), StorageError> {
        let path = self.directory.path();
        let commit = || -> io::Result<()> {
            rustix::fs::syncfs(File::open(path)?)?;
            fs::rename(path, &self.target)?;
            sync_directory(&self.target.join(".."))
        };
        commit().map_err(io_error(&self.target))
    }
}
