//! An upper bound of each tree's height, so that a rename can be kept from making it too deep without a walk.

use super::{Inode, NO_SLOT, Namespace};

/// Every change costs a step for each directory above it. New paths are far shorter, so only renames come near this.
pub const MAX_TREE_DEPTH: usize = 4_096;

impl Inode<'_> {
    /// No path from here down has more directories, this one included. It may count ones that have left.
    pub fn height(self) -> usize {
        let Some(directory) = self.directory() else { return 0 };
        1 + directory.levels_below.min(directory.tally.total().directories) as usize
    }
}

impl Namespace {
    /// Call it when a directory has been linked.
    pub(super) fn raise_ancestors(&mut self, slot: u32) {
        let (mut levels, mut parent) = (self.at(slot).height() as u32, self.record(slot).parent);
        while parent != NO_SLOT {
            let record = *self.record(parent);
            if self.stored.directories[record.content].levels_below < levels {
                self.stored.directories[record.content].levels_below = levels;
            }
            (levels, parent) = (levels + 1, record.parent);
        }
    }
}
