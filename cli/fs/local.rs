//! The operations of a [`Place`](super::place::Place) on the local disk. Symbolic links are followed,
//! as Hadoop follows them, except by a delete.

use std::{
    cell::RefCell,
    collections::HashMap,
    ffi::OsString,
    fs::{self, DirBuilder, Metadata, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown},
    thread::LocalKey,
};

use anyhow::{Context, Result, anyhow};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT, utimensat};
use staddle_client::{FileStatus, path};
use staddle_proto::hadoop::ContentSummaryProto;

use super::{
    shell::{NOT_FOUND, path_error},
    sidecar,
};

/// What Hadoop reports for a local file.
const BLOCK_BYTES: u64 = 32 << 20;

type Names = RefCell<HashMap<u32, String>>;

thread_local! {
    // A look-up may go over the network, and a tree has few owners.
    static USERS: Names = Names::default();
    static GROUPS: Names = Names::default();
}

/// Names `path` in an error of the operating system's.
pub fn at<T>(path: &str, outcome: io::Result<T>) -> Result<T> {
    outcome.map_err(|error| match error.kind() {
        ErrorKind::NotFound if path.contains(char::REPLACEMENT_CHARACTER) => {
            path_error(path, "The name is not UTF-8")
        }
        _ => path_error(path, error),
    })
}

pub fn status(path: &str) -> Result<Option<FileStatus>> {
    match fs::metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => Ok(Some(describe(&at(path, other)?))),
    }
}

fn describe(metadata: &Metadata) -> FileStatus {
    let milliseconds = |seconds: i64, nanos: i64| {
        seconds.saturating_mul(1000).saturating_add(nanos / 1_000_000).max(0) as u64
    };
    FileStatus {
        is_directory: metadata.is_dir(),
        length: metadata.len(),
        mode: (metadata.mode() & 0o1777) as u16,
        owner: name_of(&USERS, metadata.uid(), |id| Some(uzers::get_user_by_uid(id)?.name().into())),
        group: name_of(&GROUPS, metadata.gid(), |id| Some(uzers::get_group_by_gid(id)?.name().into())),
        modified_ms: milliseconds(metadata.mtime(), metadata.mtime_nsec()),
        accessed_ms: milliseconds(metadata.atime(), metadata.atime_nsec()),
        replication: 1,
        block_bytes: BLOCK_BYTES,
        identity: (metadata.dev(), metadata.ino()),
        ..FileStatus::default()
    }
}

fn name_of(known: &'static LocalKey<Names>, id: u32, look_up: fn(u32) -> Option<OsString>) -> String {
    let name = || look_up(id).map_or(id.to_string(), |name| name.to_string_lossy().into());
    known.with_borrow_mut(|known| known.entry(id).or_insert_with(name).clone())
}

pub fn list(directory: &str) -> Result<Vec<(String, Option<FileStatus>)>> {
    let mut entries = Vec::new();
    for entry in at(directory, fs::read_dir(directory))? {
        let entry = at(directory, entry)?;
        let name: String = entry.file_name().to_string_lossy().into();
        if !sidecar::is_one(directory, &name) {
            entries.push((name, fs::metadata(entry.path()).ok().as_ref().map(describe)));
        }
    }
    entries.sort_by(|left, right| left.0.cmp(&right.0));
    Ok(entries)
}

pub fn summary(top: &str) -> Result<ContentSummaryProto> {
    let mut total = ContentSummaryProto { quota: u64::MAX, space_quota: u64::MAX, ..Default::default() };
    let mut open = vec![(top.to_owned(), status(top)?.ok_or_else(|| path_error(top, NOT_FOUND))?)];
    while let Some((next, found)) = open.pop() {
        if found.is_directory {
            total.directory_count += 1;
            open.extend(
                list(&next)?.into_iter().filter_map(|(name, found)| Some((path::join(&next, &name), found?))),
            );
        } else {
            total.file_count += 1;
            total.length += found.length;
        }
    }
    Ok(ContentSummaryProto { space_consumed: total.length, ..total })
}

pub fn make_directory(path: &str, mode: u16) -> Result<()> {
    at(path, DirBuilder::new().recursive(true).mode(mode.into()).create(path))
}

pub fn sync_directory(path: &str) -> Result<()> {
    at(path, fs::File::open(path).and_then(|directory| directory.sync_all()))
}

pub fn rename(from: &str, to: &str) -> Result<()> {
    at(to, fs::rename(from, to))?;
    sidecar::follow(from, to)
}

pub fn delete(path: &str, recursive: bool) -> Result<bool> {
    match fs::symlink_metadata(path) {
        _ if path::resolve("/", path).split('/').all(|name| name.is_empty() || name == "..") => {
            return Ok(false);
        }
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        Ok(found) if found.is_dir() && recursive => at(path, fs::remove_dir_all(path))?,
        Ok(found) if found.is_dir() => at(path, fs::remove_dir(path))?,
        _ => at(path, fs::remove_file(path)).and_then(|()| sidecar::remove(path))?,
    }
    Ok(true)
}

pub fn set_mode(path: &str, mode: u16) -> Result<()> {
    at(path, fs::set_permissions(path, Permissions::from_mode(mode.into())))
}

pub fn user_id(name: &str) -> Option<u32> {
    uzers::get_user_by_name(name).map(|user| user.uid()).or(name.parse().ok())
}

pub fn group_id(name: &str) -> Option<u32> {
    uzers::get_group_by_name(name).map(|group| group.gid()).or(name.parse().ok())
}

pub fn set_owner(path: &str, owner: &str, group: &str) -> Result<()> {
    let id = |name: &str, look_up: fn(&str) -> Option<u32>| {
        (!name.is_empty())
            .then(|| look_up(name).with_context(|| anyhow!("this machine does not know {name}")))
            .transpose()
    };
    at(path, chown(path, id(owner, user_id)?, id(group, group_id)?))
}

pub fn set_times(path: &str, modified_ms: Option<u64>, accessed_ms: Option<u64>) -> Result<()> {
    let time = |milliseconds: Option<u64>| match milliseconds.map(u64::cast_signed) {
        Some(ms) => Timespec { tv_sec: ms.div_euclid(1000), tv_nsec: ms.rem_euclid(1000) * 1_000_000 },
        None => Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
    };
    let times = Timestamps { last_modification: time(modified_ms), last_access: time(accessed_ms) };
    at(path, utimensat(CWD, path, &times, AtFlags::empty()).map_err(Into::into))
}
