//! Making directories, and deleting.

use std::sync::Arc;

use super::access::MODE_BITS;
use super::reserved::check_not_reserved;
use super::snapshots::check_no_snapshots;
use super::{CreateMode, Failure, Fault, Outcome, Writing};
use crate::edits::Edit;
use crate::namespace::{Inode, Walk};

impl Writing<'_> {
    pub fn mkdirs(&mut self, path: &str, mode: impl Into<CreateMode>, create_parent: bool) -> Outcome<()> {
        let (view, owner) = (self.read(), &self.request.user.name);
        let resolved = view.resolve_new(path)?;
        match resolved.target() {
            Some(inode) if inode.is_directory() => {
                self.request.note_effect(|| Some(inode));
                return Ok(());
            }
            Some(_) => return Err(Failure::AlreadyExists.because(format!("Path is not a directory: {path}"))),
            None => view.check_ancestor_writable(resolved)?,
        }
        if !create_parent {
            resolved.check_parent_exists()?;
        }
        view.check_room(resolved.deepest, resolved.missing)?;
        let mode = mode.into();
        let masked = (mode.masked & MODE_BITS) as u16;
        let mut path = view.new_path(resolved.deepest, resolved.missing, owner, masked, masked)?;
        if let Some(unmasked) = view.unmasked_under(resolved.deepest, mode) {
            (path.mode, path.parents_mode) = (unmasked, unmasked);
        }
        view.check_name_quota(resolved.deepest, || path.names.split('/').count())?;
        self.commit(Edit::Mkdirs(path))
    }

    /// False if there is nothing to delete, or it is the root.
    pub fn delete(&mut self, path: &str, recursive: bool) -> Outcome<bool> {
        check_not_reserved(path)?;
        let resolved = self.read().resolve(path)?;
        self.read().check_removable(resolved)?;
        let Some(target) = resolved.target() else { return Ok(false) };
        self.check_tree_deletable(target)?;
        if !recursive && target.child_count() > 0 {
            return Err(Failure::NotEmpty
                .because(format!("`{} is non empty': Directory is not empty", target.path())));
        }
        if target.parent().is_none() {
            return Ok(false);
        }
        check_no_snapshots(target)?;
        self.commit(Edit::Delete { inode: target.id() })?;
        Ok(true)
    }

    pub(super) fn check_tree_deletable(&self, top: Inode<'_>) -> Outcome<()> {
        let user = &self.request.user;
        let is_held =
            |tree: &Arc<_>| self.state.held_trees.iter().any(|held| held.as_ptr() == Arc::as_ptr(tree));
        let is_checked = user.is_unchecked
            || top.child_count() == 0
            || self.checked_tree.is_some_and(|tree| **tree == top.id() && is_held(tree))
            || Walk::new(top.id()).advance(self.state.namespace(), |inode| user.check_deletable(inode))?;
        if is_checked { Ok(()) } else { Err(Fault::UncheckedTree(top.id())) }
    }
}
