//! A depth-first walk that can stop, let the tree change, and go on.

use staddle_proto::InodeId;

use super::{Handle, Inode, Namespace};

/// About 50 µs of work under the lock. A file counts once for each of its blocks.
const SLICE_INODES: usize = 2_048;

/// Visits a tree in listing order, each directory before its children.
///
/// What stays in place is visited once. What moves during the walk may be missed or seen twice.
#[derive(Default)]
pub struct Walk {
    unvisited_top: Option<Handle>,
    /// The directories being listed, each with the last name visited in it.
    open: Vec<(Handle, Vec<u8>)>,
    only_directories: bool,
}

impl From<InodeId> for Walk {
    fn from(top: InodeId) -> Self {
        Self::new(top)
    }
}

impl Walk {
    pub fn new(top: impl Into<Handle>) -> Self {
        Self { unvisited_top: Some(top.into()), open: Vec::new(), only_directories: false }
    }

    /// Visits no file below the top, and does not list a directory that has only files.
    pub fn of_directories(top: Handle) -> Self {
        Self { only_directories: true, ..Self::new(top) }
    }

    /// Visits the next slice, and says whether the walk is finished.
    pub fn advance<'a, E>(
        &mut self,
        namespace: &'a Namespace,
        mut visit: impl FnMut(Inode<'a>) -> Result<(), E>,
    ) -> Result<bool, E> {
        let only_directories = self.only_directories;
        let is_to_list = |inode: Inode<'_>| {
            inode.child_count() > 0 && (!only_directories || inode.tally().current.directories > 1)
        };
        if let Some(top) = self.unvisited_top.take().and_then(|top| namespace.view(top)) {
            visit(top)?;
            self.open.extend(is_to_list(top).then(|| (top.handle(), Vec::new())));
        }
        let mut budget = SLICE_INODES;
        'directories: while let Some((handle, last_name)) = self.open.last_mut() {
            if let Some(directory) = namespace.view(*handle) {
                let mut entries = directory.entries_after(last_name).peekable();
                while let Some(entry) = entries.next() {
                    let child =
                        entry.seen_from(directory).filter(|it| !only_directories || it.is_directory());
                    child.map_or(Ok(()), &mut visit)?;
                    budget = budget.saturating_sub(child.map_or(0, |it| it.blocks().len()).max(1));
                    let below = child.filter(|&child| is_to_list(child));
                    // It goes on after a name, so it cannot stop between two entries of one.
                    let is_spent =
                        budget == 0 && entries.peek().is_none_or(|next| next.name() != entry.name());
                    if below.is_some() || is_spent {
                        entry.name().clone_into(last_name);
                        self.open.extend(below.map(|child| (child.handle(), Vec::new())));
                        if budget == 0 {
                            return Ok(false);
                        }
                        continue 'directories;
                    }
                }
            }
            self.open.pop();
        }
        Ok(true)
    }
}
