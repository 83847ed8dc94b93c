//! A daemon's storage directory: private, held by one process, and of a known role and format.
//!
//! Its properties are stored twice, so that damage to one file, or its loss, is mended from the other.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use crate::{
    create_file, create_private_directory,
    properties::{self, Properties},
    replace_file, storage_path,
};

const VERSION_FILE: &str = "VERSION";
/// Written in this order, so the first intact one is the newest.
const COPIES: [&str; 2] = [VERSION_FILE, "VERSION.copy"];
const LOCK_FILE: &str = "in_use.lock";
const KIND: &str = "kind";
const FORMAT_VERSION: &str = "format_version";

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("cannot use storage directory {path:?}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error("storage directory {path:?} is locked by {holder}")]
    Locked { path: PathBuf, holder: String },
    #[error("storage directory {path:?} belongs to a {found}, not a {expected}")]
    OtherKind { path: PathBuf, found: String, expected: String },
    #[error("storage directory {path:?} has format version {found}, and this build reads version {expected}")]
    UnknownVersion { path: PathBuf, found: String, expected: u32 },
    #[error(
        "storage directory {path:?} holds Apache HDFS's data and is left untouched: run `staddle import` on it, \
         or choose an empty one"
    )]
    Apache { path: PathBuf },
    #[error(
        "neither VERSION nor VERSION.copy in storage directory {path:?} is intact: move the directory away"
    )]
    Damaged { path: PathBuf },
    #[error("property {key:?} cannot be stored with the value {value:?}")]
    BadProperty { key: String, value: String },
}

/// Holds the directory's lock until it is dropped or the process dies.
#[derive(Debug)]
pub struct StorageDirectory {
    path: PathBuf,
    properties: Properties,
    /// The directory itself is locked, so that no deleted file lets a second process in.
    _lock: File,
}

impl StorageDirectory {
    /// Opens the directory for a daemon of this `kind`, creating it if need be. If it has been imported,
    /// [`path`](Self::path) is inside it.
    pub fn open(path: impl AsRef<Path>, kind: &str, format_version: u32) -> Result<Self, StorageError> {
        let path = storage_path(path.as_ref());
        create_private_directory(&path).map_err(io_error(&path))?;
        if holds_apache_data(&path).map_err(io_error(&path))? {
            return Err(StorageError::Apache { path });
        }
        let mut directory = Self { _lock: lock(&path, kind)?, properties: Properties::new(), path };
        if COPIES.iter().any(|name| directory.path.join(name).exists()) {
            directory.load(kind, format_version)?;
            close_to_others(&directory.path).map_err(io_error(&directory.path))?;
            directory.mend();
        } else {
            close_to_others(&directory.path).map_err(io_error(&directory.path))?;
            directory.set_all(&[(KIND, kind), (FORMAT_VERSION, &format_version.to_string())])?;
        }
        Ok(directory)
    }

    /// Checks the kind and the version, for a reader that takes no lock and changes nothing.
    pub fn check(path: &Path, kind: &str, format_version: u32) -> Result<(), StorageError> {
        let unlocked = File::open(path).map_err(io_error(path))?;
        Self { path: path.into(), properties: Properties::new(), _lock: unlocked }.load(kind, format_version)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }

    /// Durably stores one property.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), StorageError> {
        self.set_all(&[(key, value)])
    }

    /// Durably stores several properties: all of them or none.
    pub fn set_all(&mut self, pairs: &[(&str, &str)]) -> Result<(), StorageError> {
        let mut changed = self.properties.clone();
        for &(key, value) in pairs {
            if key.contains(['=', '\r', '\n']) || value.contains(['\r', '\n']) {
                return Err(StorageError::BadProperty { key: key.into(), value: value.into() });
            }
            changed.insert(key.into(), value.into());
        }
        let text = properties::encode(&changed);
        for name in COPIES {
            replace_file(&self.path.join(name), text.as_bytes()).map_err(io_error(&self.path))?;
        }
        self.properties = changed;
        Ok(())
    }

    /// Rewrites each copy of the properties that is damaged or missing. A daemon can go on without, as it must
    /// on a full disk, so a failure is only logged.
    pub fn mend(&self) {
        let text = properties::encode(&self.properties);
        for path in COPIES.map(|name| self.path.join(name)) {
            if !fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
                match replace_file(&path, text.as_bytes()) {
                    Ok(()) => tracing::warn!("{path:?} was damaged or missing, and has been rewritten"),
                    Err(cause) => {
                        tracing::warn!("{path:?} is damaged or missing, and cannot be rewritten: {cause}")
                    }
                }
            }
        }
    }

    fn load(&mut self, kind: &str, format_version: u32) -> Result<(), StorageError> {
        let path = self.path.clone();
        let read = |name| fs::read(path.join(name)).map(|bytes| properties::decode(&bytes));
        self.properties = match COPIES.map(read) {
            [Ok(Some(intact)), _] | [_, Ok(Some(intact))] => intact,
            [Err(cause), Err(_)] => return Err(StorageError::Io { path, cause }),
            _ => Properties::new(),
        };
        match (self.get(KIND), self.get(FORMAT_VERSION)) {
            (None, _) | (_, None) => Err(StorageError::Damaged { path }),
            (Some(found), _) if found != kind => {
                Err(StorageError::OtherKind { path, found: found.into(), expected: kind.into() })
            }
            (_, Some(found)) if found != format_version.to_string() => {
                Err(StorageError::UnknownVersion { path, found: found.into(), expected: format_version })
            }
            _ => Ok(()),
        }
    }
}

pub(crate) fn io_error(path: &Path) -> impl FnOnce(io::Error) -> StorageError {
    move |cause| StorageError::Io { path: path.to_owned(), cause }
}

/// A directory that was made or restored by hand may be open. One that is another user's cannot be closed, and fails.
fn close_to_others(path: &Path) -> io::Result<()> {
    match path.metadata()?.permissions().mode() & 0o077 {
        0 => Ok(()),
        _ => fs::set_permissions(path, Permissions::from_mode(0o700)),
    }
}

/// Apache's daemons keep `current/VERSION`; its JournalNodes keep it one level down, for each journal.
fn holds_apache_data(path: &Path) -> io::Result<bool> {
    let marked = |directory: &Path| directory.join("current").join(VERSION_FILE).exists();
    Ok(marked(path) || fs::read_dir(path)?.flatten().any(|entry| marked(&entry.path())))
}

/// The kernel frees the lock when its holder dies. The file's text only names the holder.
fn lock(path: &Path, kind: &str) -> Result<File, StorageError> {
    let lock_path = path.join(LOCK_FILE);
    let directory = File::open(path).map_err(io_error(path))?;
    match directory.try_lock() {
        Ok(()) => {}
        Err(TryLockError::Error(cause)) => return Err(io_error(path)(cause)),
        Err(TryLockError::WouldBlock) => {
            let text = fs::read_to_string(&lock_path).unwrap_or_default();
            let holder = text.lines().next().unwrap_or("another process").escape_debug().to_string();
            return Err(StorageError::Locked { path: path.to_owned(), holder });
        }
    }
    // The name is a courtesy, which a full disk must not make a condition of starting.
    let _ =
        create_file(&lock_path).and_then(|mut file| writeln!(file, "{kind} process {}", std::process::id()));
    Ok(directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn properties_survive_reopening_and_the_directory_is_private() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("a/b");
        StorageDirectory::open(&path, "datanode", 1).unwrap().set("id", "checksum=x").unwrap();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o700);
        fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
        let mut directory = StorageDirectory::open(&path, "datanode", 1).unwrap();
        assert_eq!(directory.get("id"), Some("checksum=x"));
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o700);
        assert!(matches!(directory.set("id", "a\nb"), Err(StorageError::BadProperty { .. })));
    }

    #[test]
    fn a_second_opener_learns_who_holds_the_lock() {
        let root = tempfile::tempdir().unwrap();
        let _held = StorageDirectory::open(root.path(), "namenode", 1).unwrap();
        let error = StorageDirectory::open(root.path(), "namenode", 1).unwrap_err().to_string();
        assert!(error.ends_with(&format!("is locked by namenode process {}", std::process::id())), "{error}");
    }

    #[test]
    fn another_role_another_version_and_damage_are_refused() {
        let root = tempfile::tempdir().unwrap();
        let open = |kind, version| StorageDirectory::open(root.path(), kind, version);
        open("namenode", 1).unwrap();
        assert!(matches!(open("datanode", 1), Err(StorageError::OtherKind { .. })));
        assert!(matches!(open("namenode", 2), Err(StorageError::UnknownVersion { .. })));
        for copy in COPIES.map(|name| root.path().join(name)) {
            fs::write(&copy, fs::read_to_string(&copy).unwrap().replace("=1", "=2")).unwrap();
        }
        assert!(matches!(open("namenode", 2), Err(StorageError::Damaged { .. })));
    }

    #[test]
    fn either_copy_is_mended_from_the_other() {
        let root = tempfile::tempdir().unwrap();
        let open = || StorageDirectory::open(root.path(), "datanode", 1).unwrap();
        open().set("id", "seven").unwrap();
        let harms: [fn(&Path) -> io::Result<()>; 3] = [
            |path| fs::write(path, fs::read_to_string(path)?.replace("seven", "eight")),
            |path| fs::write(path, ""),
            |path| fs::remove_file(path),
        ];
        for harm in harms {
            for name in COPIES {
                harm(&root.path().join(name)).unwrap();
                assert_eq!(open().get("id"), Some("seven"));
            }
        }
    }

    #[test]
    fn deleting_the_lock_file_lets_nobody_in() {
        let root = tempfile::tempdir().unwrap();
        let _held = StorageDirectory::open(root.path(), "namenode", 1).unwrap();
        fs::remove_file(root.path().join(LOCK_FILE)).unwrap();
        assert!(matches!(
            StorageDirectory::open(root.path(), "namenode", 1),
            Err(StorageError::Locked { .. })
        ));
    }

    #[test]
    fn apache_data_is_left_untouched() {
        for current in ["current", "mycluster/current"] {
            let root = tempfile::tempdir().unwrap();
            fs::create_dir_all(root.path().join(current)).unwrap();
            fs::write(root.path().join(current).join("VERSION"), "layoutVersion=-67\n").unwrap();
            let opened = StorageDirectory::open(root.path(), "journalnode", 1);
            assert!(matches!(opened, Err(StorageError::Apache { .. })));
            assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
        }
    }
}
