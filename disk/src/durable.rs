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

/// Creates a file that only its owner can read, in place of any with that name. Nothing is synced yet.
///
/// The old one is not reused: in a shared directory it may be a link, or another user's.
pub fn create_file(path: &Path) -> io::Result<File> {
    match create_new_file(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            fs::remove_file(path).and_then(|()| create_new_file(path))
        }
        created => created,
    }
}

/// The same, but it fails if the name is taken.
pub fn create_new_file(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create_new(true).mode(0o600).open(path)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_planted_link_is_replaced_and_not_followed() {
        let directory = tempfile::tempdir().unwrap();
        let (path, theirs) = (directory.path().join("image"), directory.path().join("theirs"));
        fs::write(&theirs, "").unwrap();
        std::os::unix::fs::symlink(&theirs, path.with_added_extension("tmp")).unwrap();
        replace_file(&path, b"keys").unwrap();
        assert_eq!([path, theirs].map(|file| fs::read_to_string(file).unwrap()), ["keys", ""]);
    }
}
