//! HDFS's two renames: the old one that answers false, and the one that says why.

use super::path::{Resolved, check_length};
use super::reserved::check_not_reserved;
use super::snapshots::{check_no_nesting, check_no_snapshots};
use super::{Failure, Outcome, Reading, Writing};
use crate::edits::Edit;
use crate::namespace::{Inode, MAX_TREE_DEPTH};

#[derive(Clone, Copy, Default)]
pub struct RenameOptions {
    pub overwrite: bool,
    /// The trash is emptied by the superuser, so this needs the right to delete.
    pub to_trash: bool,
}

impl Writing<'_> {
    /// A directory as the destination means a move into it.
    pub fn rename(&mut self, source: &str, destination: &str) -> Outcome<bool> {
        check_length(destination)?;
        let view = self.read();
        let from = view.resolve(source)?;
        let (mut to, name) = (view.resolve_new(destination)?, from.name());
        if let Some(directory) = to.target().filter(|inode| inode.is_directory()) {
            to = match directory.child(name.as_bytes()) {
                Some(child) => Resolved { deepest: child, ..to },
                None => Resolved { missing: &name, ..to },
            };
            view.user().check(directory, super::Access::EXECUTE)?;
        }
        view.check_removable(from)?;
        view.check_ancestor_writable(to)?;

        let Some(inode) = from.target().filter(|inode| inode.parent().is_some()) else { return Ok(false) };
        check_no_snapshots(inode)?;
        check_not_reserved(destination)?;
        if let Some(existing) = to.target() {
            return Ok(existing.id() == inode.id());
        }
        let Some(parent) = to.parent().filter(|parent| !parent.is_within(inode.id())) else {
            return Ok(false);
        };
        self.commit(view.plan_move(inode, parent, to.missing, None)?)?;
        Ok(true)
    }

    pub fn rename2(&mut self, source: &str, destination: &str, options: RenameOptions) -> Outcome<()> {
        check_length(destination)?;
        let view = self.read();
        let (from, to) = (view.resolve(source)?, view.resolve_new(destination)?);
        view.check_removable(from)?;
        if let Some(inode) = from.target().filter(|_| options.to_trash) {
            self.check_tree_deletable(inode)?;
        }
        view.check_ancestor_writable(to)?;

        let refuse = |failure: Failure, message: String| Err(failure.because(message));
        let Some(inode) = from.target() else {
            return refuse(Failure::NotFound, format!("rename source {source} is not found."));
        };
        let replaced = to.target();
        if inode.parent().is_none() {
            return refuse(Failure::Io, "rename source cannot be the root".into());
        }
        check_no_snapshots(inode)?;
        check_not_reserved(destination)?;
        if replaced.is_some_and(|old| old.id() == inode.id()) {
            return refuse(
                Failure::AlreadyExists,
                format!("The source {source} and destination {destination} are the same"),
            );
        } else if to.deepest.is_within(inode.id()) {
            let message =
                format!("Rename destination {destination} is a directory or file under source {source}");
            return refuse(Failure::Io, message);
        }
        if let Some(old) = replaced {
            view.check_replaceable(inode, old, options.overwrite)?;
            check_no_snapshots(old)?;
        }
        let Some(parent) = to.parent() else {
            return refuse(Failure::NotFound, format!("rename destination parent {destination} not found."));
        };
        let name = to.name();
        self.commit(view.plan_move(inode, parent, &name, replaced)?)
    }
}

impl Reading<'_> {
    fn check_replaceable(self, new: Inode<'_>, old: Inode<'_>, overwrite: bool) -> Outcome<()> {
        let Some(parent) = old.parent() else {
            return Err(Failure::Io.because("rename destination cannot be the root"));
        };
        if old.is_directory() != new.is_directory() {
            let message =
                format!("Source {} and destination {} must both be directories", new.path(), old.path());
            Err(Failure::Io.because(message))
        } else if !overwrite {
            Err(Failure::AlreadyExists.because(format!("rename destination {} already exists", old.path())))
        } else if old.child_count() > 0 {
            Err(Failure::Io.because(format!("rename destination directory is not empty: {}", old.path())))
        } else {
            // HDFS leaves this out, which lets anybody replace another's file in /tmp.
            self.user().check_sticky(parent, old)
        }
    }

    fn plan_move<'p>(
        self,
        inode: Inode<'_>,
        parent: Inode<'_>,
        name: &'p str,
        replaced: Option<Inode<'_>>,
    ) -> Outcome<Edit<'p>> {
        check_no_nesting(inode, parent)?;
        check_depth(inode, parent)?;
        if inode.parent().map(Inode::id) != Some(parent.id()) {
            self.check_room(parent, name)?;
        }
        self.check_name(parent, 0, name)?;
        self.check_move_quota(inode, parent, replaced)?;
        Ok(Edit::Rename { inode: inode.id(), parent: parent.id(), name, replaced: replaced.map(Inode::id) })
    }
}

fn check_depth(inode: Inode<'_>, parent: Inode<'_>) -> Outcome<()> {
    let (height, depth_below) = (inode.height(), |directory: Inode<'_>| directory.ancestry().count());
    // The height is only a bound, and a move that goes no deeper is safe whatever it says.
    if height <= 1
        || depth_below(parent) + height - 1 <= MAX_TREE_DEPTH
        || inode.parent().is_some_and(|old| depth_below(parent) <= depth_below(old))
    {
        return Ok(());
    }
    Err(Failure::Io.because(format!(
        "Cannot move {} into {}: it has had {height} levels of directories, and the limit of depth is {MAX_TREE_DEPTH}",
        inode.path(),
        parent.path()
    )))
}
