//! Allowing, taking, renaming, deleting and listing snapshots, and what they forbid elsewhere.

use staddle_config::MAX_SNAPSHOTS_PER_DIRECTORY;
use staddle_proto::hadoop::{HdfsFileStatusProto, SnapshotStatusProto, SnapshottableDirectoryStatusProto};

use super::path::check_length;
use super::{Access, Failure, Outcome, Reading, Writing};
use crate::edits::Edit;
use crate::namespace::{DOT_SNAPSHOT, Inode};
use crate::store::order;

/// Clients keep an id in a signed 32-bit integer.
const MAX_SNAPSHOT_ID: u32 = i32::MAX as u32;

impl Writing<'_> {
    pub fn allow_snapshot(&mut self, path: &str) -> Outcome<()> {
        self.request.user.check_superuser_for("allowSnapshot")?;
        let directory = self.read().resolve_directory(path)?.directory()?;
        let below = directory.snapshottable_within().find(|other| other.id() != directory.id());
        let above = directory.ancestry().skip(1).find(|other| other.allows_snapshots());
        if let Some((relation, other)) =
            below.map(|it| ("subdirectory", it)).or(above.map(|it| ("ancestor", it)))
        {
            return refuse(format!(
                "Nested snapshottable directories not allowed: path={path}, the {relation} {} is already a snapshottable directory.",
                other.path()
            ));
        }
        self.commit(Edit::SetSnapshottable { directory: directory.id(), is_allowed: true })
    }

    pub fn disallow_snapshot(&mut self, path: &str) -> Outcome<()> {
        self.request.user.check_superuser_for("disallowSnapshot")?;
        let directory = self.read().resolve_directory(path)?.directory()?;
        if directory.snapshot_count() > 0 {
            return refuse(format!(
                "The directory {path} has snapshot(s). Please redo the operation after removing all the snapshots."
            ));
        }
        self.commit(Edit::SetSnapshottable { directory: directory.id(), is_allowed: false })
    }

    /// Returns the snapshot's path. An empty name asks for one that is made from the time.
    pub fn create_snapshot(&mut self, path: &str, name: &str) -> Outcome<String> {
        check_length(path)?;
        let view = self.read();
        let directory = view.own_snapshottable(path, |inode| {
            if !is_valid(name) || name.contains('/') || name == DOT_SNAPSHOT {
                return Err(
                    Failure::InvalidPath.because(format!("Invalid path name Invalid snapshot name: {name}"))
                );
            }
            view.check_name(inode, 1, name)
        })?;
        let (limits, count) = (&view.state.settings.snapshots, directory.snapshot_count());
        let check_limit = |count: usize, limit: usize, scope: &str| match count < limit {
            true => Ok(()),
            false => refuse(format!(
                "Failed to create snapshot: there are already {count} snapshot(s) and the {scope} snapshot limit is {limit}"
            )),
        };
        let id = view.namespace().next_snapshot_id();
        if id == MAX_SNAPSHOT_ID {
            return refuse(
                "Failed to create the snapshot. The FileSystem has run out of snapshot IDs".into(),
            );
        }
        check_limit(view.namespace().snapshot_count(), limits.in_all, "file system")?;
        let quota = if directory.allows_snapshots() { MAX_SNAPSHOTS_PER_DIRECTORY } else { 0 };
        if count >= quota {
            return refuse(format!(
                "Failed to add snapshot: there are already {count} snapshot(s) and the snapshot quota is {quota}"
            ));
        }
        check_limit(count, limits.per_directory, "per directory")?;
        let is_free = |name: &String| directory.snapshot(name.as_bytes()).is_none();
        let free = match name {
            "" => (self.time..).map(name_for_time).find(is_free),
            _ => Some(name.into()).filter(is_free),
        };
        let Some(name) = &free else {
            return refuse(format!(
                "Failed to add snapshot: there is already a snapshot with the same name \"{name}\"."
            ));
        };
        self.commit(Edit::CreateSnapshot { directory: directory.id(), id, name })?;
        Ok(snapshot_path(path, name))
    }

    pub fn rename_snapshot(&mut self, path: &str, old: &str, new: &str) -> Outcome<()> {
        let view = self.read();
        let directory = view.own_snapshottable(path, |inode| {
            if new.contains('/') {
                return Err(Failure::IllegalArgument.because("Snapshot name cannot contain \"/\""));
            }
            view.check_name(inode, 1, new)
        })?;
        if directory.snapshot(old.as_bytes()).is_none() {
            return refuse(format!("The snapshot {old} does not exist for directory {path}"));
        } else if old == new {
            return Ok(());
        } else if directory.snapshot(new.as_bytes()).is_some() {
            return refuse(format!("The snapshot {new} already exists for directory {path}"));
        } else if new.is_empty() || !is_valid(new) {
            // HDFS takes these, and then no path leads to the snapshot.
            return Err(
                Failure::InvalidPath.because(format!("Invalid path name Invalid snapshot name: {new}"))
            );
        }
        self.commit(Edit::RenameSnapshot { directory: directory.id(), old, new })
    }

    pub fn delete_snapshot(&mut self, path: &str, name: &str) -> Outcome<()> {
        let directory = self.read().own_snapshottable(path, |_| Ok(()))?;
        if directory.snapshot(name.as_bytes()).is_none() {
            let path = directory.path();
            return refuse(format!(
                "Cannot delete snapshot {name} from path {path}: the snapshot does not exist."
            ));
        }
        self.commit(Edit::DeleteSnapshot { directory: directory.id(), name })
    }
}

impl<'a> Reading<'a> {
    /// The answer to a `create_snapshot` that took effect when it was first sent.
    pub fn snapshot_created_before(self, path: &str, name: &str) -> Outcome<String> {
        if !name.is_empty() {
            return Ok(snapshot_path(path, name));
        }
        let directory = self.resolve(path).ok().and_then(|resolved| resolved.target());
        match directory.zip(self.request.call).and_then(|(directory, call)| directory.snapshot_taken_by(call))
        {
            Some(top) => Ok(snapshot_path(path, &String::from_utf8_lossy(top.name()))),
            None => refuse(format!("This call took a snapshot of {path}, which has since been deleted")),
        }
    }

    /// Those that the user owns, or all for the superuser. `None` if there are none at all.
    pub fn snapshottable_directories(self) -> Option<Vec<SnapshottableDirectoryStatusProto>> {
        let mut all = self.namespace().snapshottable_directories().peekable();
        all.peek()?;
        let user = self.user();
        let describe = |directory: Inode<'_>| SnapshottableDirectoryStatusProto {
            dir_status: self.plain_status(directory),
            snapshot_quota: MAX_SNAPSHOTS_PER_DIRECTORY as u32,
            snapshot_number: directory.snapshot_count() as u32,
            parent_fullpath: directory.parent().map(Inode::path).unwrap_or_default().into(),
        };
        let mut shown: Vec<_> =
            all.filter(|directory| user.is_superuser || user.owns(*directory)).map(describe).collect();
        shown.sort_by(|a, b| {
            order(&a.parent_fullpath, &b.parent_fullpath)
                .then_with(|| order(&a.dir_status.path, &b.dir_status.path))
        });
        Some(shown)
    }

    /// A page of a directory's snapshots, by name. An empty page is the end.
    pub fn snapshots_of(self, path: &str, after: &[u8]) -> Outcome<Vec<SnapshotStatusProto>> {
        let resolved = self.resolve_directory(path)?;
        resolved.target().map_or(Ok(()), |inode| self.user().check(inode, Access::READ))?;
        let directory = snapshottable(resolved.directory()?)?;
        let parent_fullpath = bytes::Bytes::from(directory.path());
        let describe = |top: Inode<'_>| SnapshotStatusProto {
            dir_status: self.plain_status(top),
            snapshot_id: top.snapshot_id().expect("it is the top of a snapshot"),
            parent_fullpath: parent_fullpath.clone(),
            is_deleted: false,
        };
        Ok(directory
            .snapshots_after(after)
            .take(self.state.settings.limits.listing_page)
            .map(describe)
            .collect())
    }

    fn plain_status(self, directory: Inode<'_>) -> HdfsFileStatusProto {
        let mut status = self.status(directory).decode();
        status.path = directory.name().to_vec().into();
        (status.permission.perm, status.flags) = (directory.profile().mode.into(), Some(0));
        status
    }

    /// HDFS checks the owner, then a new name, and then the directory.
    fn own_snapshottable(
        self,
        path: &str,
        check_name: impl FnOnce(Inode<'a>) -> Outcome<()>,
    ) -> Outcome<Inode<'a>> {
        let resolved = self.resolve(path)?;
        let inode = resolved.existing()?;
        if !self.user().is_unchecked {
            self.user().check_owner(inode)?;
        }
        check_name(inode)?;
        snapshottable(resolved.directory()?)
    }
}

pub(super) fn snapshottable(directory: Inode<'_>) -> Outcome<Inode<'_>> {
    match directory.is_snapshottable() {
        true => Ok(directory),
        false => refuse(format!("Directory is not a snapshottable directory: {}", directory.path())),
    }
}

/// A tree with snapshots can be neither deleted nor moved.
#[inline]
pub(super) fn check_no_snapshots(top: Inode<'_>) -> Outcome<()> {
    let Some(directory) = top.snapshottable_within().find(|it| it.snapshot_count() > 0) else {
        return Ok(());
    };
    let path = directory.path();
    refuse(format!(
        "The directory {path} cannot be deleted since {path} is snapshottable and already has snapshots"
    ))
}

pub(super) fn check_no_nesting(moved: Inode<'_>, parent: Inode<'_>) -> Outcome<()> {
    if moved.snapshottable_within().next().is_none() || !parent.ancestry().any(Inode::allows_snapshots) {
        return Ok(());
    }
    refuse(format!(
        "Unable to rename because {} has snapshottable descendant directories and {} is a descent of a snapshottable \
         directory, and HDFS does not support nested snapshottable directory.",
        moved.path(),
        parent.path()
    ))
}

pub(super) fn refuse<T>(message: String) -> Outcome<T> {
    Err(Failure::Snapshot.because(message))
}

fn is_valid(name: &str) -> bool {
    !matches!(name, "." | "..") && !name.contains(':')
}

fn name_for_time(millis: i64) -> String {
    jiff::Timestamp::from_millisecond(millis).unwrap_or_default().strftime("s%Y%m%d-%H%M%S%.3f").to_string()
}

fn snapshot_path(directory: &str, name: &str) -> String {
    format!("{}/{DOT_SNAPSHOT}/{name}", directory.strip_suffix('/').unwrap_or(directory))
}
