//! From a path to as much of it as exists, and the rules for new names.

use std::borrow::Cow;

use super::access::check_principal;
use super::reserved::{DOT_RESERVED, is_by_inode, is_reserved, split_name};
use super::{Access, Failure, Fault, Outcome, Reading};
use crate::edits::NewPath;
use crate::namespace::{DOT_SNAPSHOT, Inode, ROOT_ID};

const MAX_PATH_CHARACTERS: usize = 8_000;
const MAX_PATH_DEPTH: usize = 1_000;

#[derive(Clone, Copy)]
pub struct Resolved<'a, 'p> {
    pub path: &'p str,
    /// The last inode on the path that exists.
    pub deepest: Inode<'a>,
    /// The rest of the path, without a slash at either end.
    pub missing: &'p str,
}

impl<'a, 'p> Resolved<'a, 'p> {
    pub fn target(self) -> Option<Inode<'a>> {
        self.missing.is_empty().then_some(self.deepest)
    }

    pub fn parent(self) -> Option<Inode<'a>> {
        match self.target() {
            Some(target) => target.parent(),
            None => (!self.missing.contains('/')).then_some(self.deepest),
        }
    }

    /// The last directory above the target that exists.
    pub fn ancestor(self) -> Option<Inode<'a>> {
        self.target().map_or(Some(self.deepest), Inode::parent)
    }

    pub fn existing(self) -> Outcome<Inode<'a>> {
        self.target()
            .ok_or_else(|| Failure::NotFound.because(format!("Directory/File does not exist {}", self.path)))
    }

    pub fn file(self) -> Outcome<Inode<'a>> {
        match self.target() {
            Some(inode) if !inode.is_directory() => Ok(inode),
            Some(_) => Err(Failure::NotFound.because(format!("Path is not a file: {}", self.path))),
            None => Err(Failure::NotFound.because(format!("File does not exist: {}", self.path))),
        }
    }

    pub fn directory(self) -> Outcome<Inode<'a>> {
        match self.target() {
            Some(inode) if inode.is_directory() => Ok(inode),
            Some(_) => Err(Failure::NotDirectory.because(format!("`{}': Is not a directory", self.path))),
            None => Err(Failure::NotFound.because(format!("Directory does not exist: {}", self.path))),
        }
    }

    /// The target's own name, which a path through `/.reserved` may not end in.
    pub fn name(self) -> Cow<'p, str> {
        match self.target().filter(|_| is_reserved(self.path)) {
            Some(target) => String::from_utf8_lossy(target.name()).into_owned().into(),
            None => self.path.trim_end_matches('/').rsplit('/').next().unwrap_or_default().into(),
        }
    }

    pub fn check_parent_exists(self) -> Outcome<()> {
        if self.target().is_some() || self.parent().is_some() {
            return Ok(());
        }
        let parent = self.path.trim_end_matches('/').rsplit_once('/').unwrap_or_default().0;
        Err(Failure::NotFound.because(format!("Parent directory doesn't exist: {parent}")))
    }
}

impl<'a> Reading<'a> {
    /// Checks that the user may pass through each directory on the way.
    pub fn resolve<'p>(self, path: &'p str) -> Outcome<Resolved<'a, 'p>> {
        self.descend(path, Failure::AccessDenied)
    }

    /// For the few calls in which HDFS names a file in the way as such, though nothing is created.
    pub(super) fn resolve_directory<'p>(self, path: &'p str) -> Outcome<Resolved<'a, 'p>> {
        self.descend(path, Failure::ParentNotDirectory)
    }

    /// Resolves a path that is about to be created.
    pub(super) fn resolve_new<'p>(self, path: &'p str) -> Outcome<Resolved<'a, 'p>> {
        check_length(path)?;
        let names = path.strip_prefix('/').map(|names| names.strip_suffix('/').unwrap_or(names));
        let is_name = |name: &[u8]| !matches!(name, b"" | b".") && (name != b".." || is_by_inode(path));
        if path.contains(':')
            || !names.is_some_and(|names| {
                names.is_empty() || names.as_bytes().split(|&byte| byte == b'/').all(is_name)
            })
        {
            return Err(Failure::InvalidPath.because(format!("Invalid path name Invalid file name: {path}")));
        }
        let resolved = self.descend(path, Failure::ParentNotDirectory)?;
        // A short path by inode can stand for a real one of any length.
        if is_by_inode(path) && !resolved.missing.is_empty() {
            check_length(&format!("{}/{}", resolved.deepest.path().trim_end_matches('/'), resolved.missing))?;
        }
        Ok(resolved)
    }

    fn descend<'p>(self, path: &'p str, through_file: Failure) -> Outcome<Resolved<'a, 'p>> {
        if !path.starts_with('/') {
            return Err(Failure::InvalidPath.because(format!("Absolute path required, but got '{path}'")));
        }
        let mut deepest = self.namespace().root();
        let mut missing = path.trim_matches('/');
        if let Some(names) = missing.strip_prefix(".reserved/") {
            let start = self.follow_reserved(path, names.trim_start_matches('/'))?;
            (deepest, missing) = start.unwrap_or((deepest, missing));
        }
        let mut enters_snapshot = false;
        while !missing.is_empty() {
            if !deepest.is_directory() {
                return Err(through_file.because(format!("{} (is not a directory)", deepest.path())));
            }
            let (gate, next) = match split_name(missing) {
                (DOT_SNAPSHOT, rest) if deepest.is_snapshottable() => {
                    enters_snapshot = true;
                    let (name, rest) = split_name(rest);
                    let top = deepest.snapshot(name.as_bytes());
                    // As in HDFS, the way into a snapshot is guarded by the directory as it was then.
                    (top.or_else(|| deepest.newest_snapshot()).unwrap_or(deepest), top.zip(Some(rest)))
                }
                (name, rest) => (deepest, deepest.child(name.as_bytes()).zip(Some(rest))),
            };
            self.user().check(gate, Access::EXECUTE)?;
            let Some(next) = next else { break };
            (deepest, missing) = next;
        }
        if self.is_changing {
            if enters_snapshot {
                let message = "Modification on a read-only snapshot is disallowed";
                return Err(Failure::SnapshotReadOnly.because(message));
            }
            deepest.expect_search();
        }
        Ok(Resolved { path, deepest, missing })
    }

    pub(super) fn check_ancestor_writable(self, resolved: Resolved<'_, '_>) -> Outcome<()> {
        resolved.ancestor().map_or(Ok(()), |ancestor| self.user().check(ancestor, Access::WRITE))
    }

    /// Checks that the target may be taken out of its directory.
    pub(super) fn check_removable(self, resolved: Resolved<'_, '_>) -> Outcome<()> {
        let Some(parent) = resolved.parent() else { return Ok(()) };
        if let Some(target) = resolved.target() {
            self.user().check_sticky(parent, target)?;
        }
        self.user().check(parent, Access::WRITE)
    }

    /// Plans the directories `names` under `ancestor`, the last of which may be a file.
    pub(super) fn new_path<'p>(
        self,
        ancestor: Inode<'_>,
        names: &'p str,
        owner: &'p str,
        mode: u16,
        parents_like: u16,
    ) -> Outcome<NewPath<'p>> {
        check_principal("user", owner)?;
        for (depth, name) in names.split('/').enumerate() {
            self.check_name(ancestor, depth, name)?;
        }
        let first_id = self.namespace().last_inode_id().next();
        // The owner must be able to create the next name in each new directory.
        let parents_mode = parents_like & 0o777 | 0o300;
        Ok(NewPath { ancestor: ancestor.id(), names, first_id, owner, mode, parents_mode, policy: 0 })
    }

    /// Checks a name that will be `depth` directories below `ancestor`.
    pub(super) fn check_name(self, ancestor: Inode<'_>, depth: usize, name: &str) -> Outcome<()> {
        let limit = self.state.settings.limits.name_bytes;
        if name == DOT_SNAPSHOT || (name == DOT_RESERVED && depth == 0 && ancestor.id() == ROOT_ID) {
            Err(Failure::IllegalArgument.because(format!("\"{name}\" is a reserved name.")))
        } else if name == ".." {
            // A path by inode may hold one, and HDFS would make a directory of that name.
            Err(Failure::InvalidPath.because("Invalid path name Invalid file name: .."))
        } else if name.len() > limit {
            Err(Failure::NameTooLong.because(format!(
                "The maximum path component name limit of {name} in directory {} is exceeded: limit={limit} length={}",
                ancestor.path(),
                name.len()
            )))
        } else {
            Ok(())
        }
    }

    /// Checks that a directory can take the first of `names`.
    pub(super) fn check_room(self, directory: Inode<'_>, names: &str) -> Outcome<()> {
        let (limit, items) = (self.state.settings.limits.directory_items, directory.child_count());
        if items < limit {
            return Ok(());
        }
        // HDFS finds every other fault of the name first.
        let (name, path) = (split_name(names).0, directory.path());
        if name != DOT_SNAPSHOT {
            self.check_name(directory, 0, name)?;
        }
        let message = format!("The directory item limit of {path} is exceeded: limit={limit} items={items}");
        Err(Failure::DirectoryFull.because(message))
    }
}

/// HDFS's first check of a path that is to be made.
pub(super) fn check_length(path: &str) -> Result<(), Fault> {
    if path.is_empty() {
        return Err(Failure::BadArgument.because("Can not create a Path from an empty string"));
    }
    // No shorter path can pass either limit.
    if path.len() <= MAX_PATH_DEPTH
        || (path.encode_utf16().nth(MAX_PATH_CHARACTERS).is_none()
            && path.matches('/').count() <= MAX_PATH_DEPTH)
    {
        return Ok(());
    }
    let message =
        format!("Pathname too long.  Limit {MAX_PATH_CHARACTERS} characters, {MAX_PATH_DEPTH} levels.");
    Err(Failure::Io.because(message))
}
