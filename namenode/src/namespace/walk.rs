//! A depth-first walk that can stop, let the tree change, and go on.

use staddle_proto::InodeId;

use super::{Inode, Namespace};

/// About 50 µs of work under the lock. A file counts once for each of its blocks.
const SLICE_INODES: usize = 2_048;

/// Visits a tree in listing order, each directory before its children.
///
/// What stays in place is visited once. What moves during the walk may be missed or seen twice.
pub struct Walk {
    unvisited_top: Option<InodeId>,
    /// The directories being listed, each with the last name visited in it.
    open: Vec<(InodeId, Vec<u8>)>,
}

impl Walk {
    pub fn new(top: InodeId) -> Self {
        Self { unvisited_top: Some(top), open: Vec::new() }
    }

    /// Visits the next slice, and says whether the walk is finished.
    pub fn advance<'a, E>(
        &mut self,
        namespace: &'a Namespace,
        mut visit: impl FnMut(Inode<'a>) -> Result<(), E>,
    ) -> Result<bool, E> {
        if let Some(top) = self.unvisited_top.take().and_then(|id| namespace.find(id)) {
            visit(top)?;
            self.enter(top);
        }
        let mut budget = SLICE_INODES;
        while let Some((id, last_name)) = self.open.last_mut() {
            if budget == 0 {
                return Ok(false);
            }
            let mut stopped_at = None;
            for child in
                namespace.find(*id).into_iter().flat_map(|directory| directory.children_after(last_name))
            {
                visit(child)?;
                budget = budget.saturating_sub(child.blocks().len().max(1));
                if budget == 0 || child.child_count() > 0 {
                    stopped_at = Some(child);
                    break;
                }
            }
            match stopped_at {
                Some(child) => {
                    child.name().clone_into(last_name);
                    self.enter(child);
                }
                None => drop(self.open.pop()),
            }
        }
        Ok(true)
    }

    fn enter(&mut self, inode: Inode<'_>) {
        if inode.child_count() > 0 {
            self.open.push((inode.id(), Vec::new()));
        }
    }
}
