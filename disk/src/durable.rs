//! File operations that survive the loss of power once they return.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
};

/// Makes the creations, renames and removals in a directory durable.
pub fn sync_directory(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

/// Durably creates a directory and its missing parents, private to their owner.
pub fn create_private_directory(path: &Path) -> io::Result<()> {
    let missing = path.ancestors().take_while(|step| !step.as_os_str().is_empty() && !step.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    path.ancestors().take(missing).try_for_each(|created| sync_directory(parent(created)))
}

/// Creates or empties a file that only its owner can read. Nothing is synced yet.
pub fn create_file(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Creates a file that only its owner can read, and fails if the name is taken.
pub fn create_new_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// Gives the finished `file`, written at `temporary`, its final name. A crash leaves the old file or the new.
pub fn commit_file(file: &File, temporary: &Path, path: &Path) -> io::Result<()> {
    file.sync_all()?;
    fs::rename(temporary, path)?;
    sync_directory(parent(path))
}

/// Replaces a small file's contents, by way of `<path>.tmp`. A crash leaves the old contents or the new.
pub fn replace_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let temporary = path.with_added_extension("tmp");
    let mut file = create_file(&temporary)?;
    file.write_all(contents)?;
    commit_file(&file, &temporary, path)
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
