//! One storage directory of Apache HDFS: its kind and ids, and that no daemon is using it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;

const CURRENT: &str = "current";
const VERSION: &str = "VERSION";
const LOCK: &str = "in_use.lock";
const MAX_SMALL_FILE_BYTES: u64 = 64 << 10;
/// What Apache leaves when it dies in the middle of an upgrade, a rollback or a checkpoint.
const UNFINISHED: [&str; 3] = ["previous.tmp", "removed.tmp", "lastcheckpoint.tmp"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Name,
    Journal,
    Data,
}

pub struct Directory {
    /// What `current/` is in.
    pub path: PathBuf,
    pub kind: Kind,
    properties: HashMap<String, String>,
    _lock: Option<File>,
}

impl Directory {
    /// Takes a directory as the site files name it, or its `current/`, or one journal's folder.
    pub fn open(given: &Path) -> Result<Self> {
        let path = locate(&fs::canonicalize(given)?)?;
        let lock = lock(&path.join(LOCK))?;
        check_settled(&path)?;
        let properties = properties(&path.join(CURRENT).join(VERSION))?;
        let kind = match properties.get("storageType").map(String::as_str) {
            Some("NAME_NODE") => Kind::Name,
            Some("JOURNAL_NODE") => Kind::Journal,
            Some("DATA_NODE") => Kind::Data,
            _ => bail!("{CURRENT}/{VERSION} is damaged: it names no kind of daemon"),
        };
        Ok(Self { path, kind, properties, _lock: lock })
    }

    pub fn current(&self) -> PathBuf {
        self.path.join(CURRENT)
    }

    pub fn property(&self, key: &str) -> Result<&str> {
        let value = self.properties.get(key).filter(|value| !value.is_empty());
        value.map(String::as_str).with_context(|| format!("{:?} has no {key}", self.current().join(VERSION)))
    }

    pub fn has_unfinalized_upgrade(&self) -> bool {
        let pools =
            list(&self.current()).unwrap_or_default().into_iter().map(|name| self.current().join(name));
        pools.chain([self.path.clone()]).any(|place| place.join("previous").exists())
    }
}

/// The value that all of them have.
pub fn shared<'a>(
    directories: impl IntoIterator<Item = &'a Directory>,
    key: &str,
) -> Result<Option<&'a str>> {
    let mut directories = directories.into_iter();
    let Some(first) = directories.next() else { return Ok(None) };
    let ours = first.property(key)?;
    for other in directories {
        let theirs = other.property(key)?;
        ensure!(ours == theirs, "{:?} has {key} {ours:?}, but {:?} has {theirs:?}", first.path, other.path);
    }
    Ok(Some(ours))
}

/// A block pool's folder is a storage directory too.
pub fn check_settled(path: &Path) -> Result<()> {
    match UNFINISHED.iter().map(|name| path.join(name)).find(|left| left.exists()) {
        Some(left) => {
            bail!("{left:?} is from an interrupted change: start Apache HDFS once, and stop it again")
        }
        None => Ok(()),
    }
}

/// The names in a directory, in order. Apache's are all UTF-8.
pub fn list(directory: &Path) -> Result<Vec<String>> {
    let read =
        || fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>();
    let names = read().with_context(|| format!("cannot list {directory:?}"))?;
    let mut names: Vec<_> = names.into_iter().filter_map(|name| name.into_string().ok()).collect();
    names.sort();
    Ok(names)
}

pub fn small_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_SMALL_FILE_BYTES).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {path:?}"))?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

fn locate(given: &Path) -> Result<PathBuf> {
    let is_storage = |path: &Path| path.join(CURRENT).join(VERSION).exists();
    let parent = given.parent().filter(|_| given.ends_with(CURRENT));
    if let Some(path) = [given].into_iter().chain(parent).find(|path| is_storage(path)) {
        return Ok(path.into());
    }
    let folders = list(given)?.into_iter().map(|name| given.join(name));
    match &folders.filter(|folder| is_storage(folder)).collect::<Vec<_>>()[..] {
        [] => bail!("it has no {CURRENT}/{VERSION}, so it is no directory of Apache HDFS"),
        [journal] => Ok(journal.clone()),
        several => bail!("it holds several directories of Apache HDFS; name those to import: {several:?}"),
    }
}

/// Java's lock is a POSIX one, and a daemon that stops cleanly removes the file.
fn lock(path: &Path) -> Result<Option<File>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file.with_context(|| format!("cannot open {path:?}"))?,
    };
    match fcntl_lock(&file, FlockOperation::NonBlockingLockShared) {
        Ok(()) => Ok(Some(file)),
        Err(Errno::AGAIN | Errno::ACCESS) => {
            bail!("Apache HDFS is running on it, as process {:?}: stop it first", small_text(path)?.trim())
        }
        Err(cause) => Err(cause).with_context(|| format!("cannot lock {path:?}")),
    }
}

/// Java's format, as far as ids need it.
fn properties(path: &Path) -> Result<HashMap<String, String>> {
    let text = small_text(path)?;
    let pairs = text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split_once('='));
    Ok(pairs.map(|(key, value)| (key.trim().into(), value.trim().replace('\\', ""))).collect())
}
