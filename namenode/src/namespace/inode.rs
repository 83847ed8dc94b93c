//! A read-only view of one file or directory.

use staddle_proto::InodeId;

use super::records::{BlockRecord, InodeRecord, kind};
use super::{BlockInfo, BlockSlot, NO_SLOT, Namespace, Profile, Writer, name_of};
use crate::store::SlotSet;

#[derive(Clone, Copy)]
pub struct Inode<'a> {
    namespace: &'a Namespace,
    pub(super) record: &'a InodeRecord,
}

impl<'a> Inode<'a> {
    #[inline]
    pub(super) fn new(namespace: &'a Namespace, slot: u32) -> Self {
        Self { namespace, record: namespace.stored.inodes.get(slot) }
    }

    pub fn id(self) -> InodeId {
        InodeId(self.record.id)
    }

    /// UTF-8, and empty for the root.
    pub fn name(self) -> &'a [u8] {
        self.namespace.stored.names.get(self.record.name_length, self.record.name_slot)
    }

    pub fn parent(self) -> Option<Self> {
        (self.record.parent != NO_SLOT).then(|| self.namespace.at(self.record.parent))
    }

    pub fn path(self) -> String {
        let names: Vec<_> = self.ancestry().map(|inode| String::from_utf8_lossy(inode.name())).collect();
        if names.len() == 1 { "/".into() } else { names.into_iter().rev().collect::<Vec<_>>().join("/") }
    }

    /// Whether this is `top`, or lies under it.
    pub fn is_within(self, top: InodeId) -> bool {
        self.ancestry().any(|inode| inode.id() == top)
    }

    pub fn is_directory(self) -> bool {
        self.record.kind == kind::DIRECTORY
    }

    #[inline]
    pub fn profile(self) -> Profile<'a> {
        self.namespace.stored.profiles[self.record.profile].get()
    }

    pub fn modified(self) -> i64 {
        self.record.modified.join(self.profile().modified_era)
    }

    pub fn accessed(self) -> i64 {
        self.record.accessed.join(self.profile().accessed_era)
    }

    /// Zero for a file.
    pub fn child_count(self) -> usize {
        self.children().map_or(0, SlotSet::len)
    }

    #[inline]
    pub fn child(self, name: &[u8]) -> Option<Self> {
        let stored = &self.namespace.stored;
        let slot = self.children()?.find(name, name_of(&stored.inodes, &stored.names))?;
        Some(self.namespace.at(slot))
    }

    /// A directory's children whose names come after this one, in listing order.
    pub fn children_after(self, name: &[u8]) -> impl ExactSizeIterator<Item = Self> + use<'a> {
        let (namespace, stored) = (self.namespace, &self.namespace.stored);
        let children = self.children().expect("only a directory is listed");
        children.after(name, name_of(&stored.inodes, &stored.names)).map(|slot| namespace.at(slot))
    }

    /// `None` unless this is an open file.
    pub fn writer(self) -> Option<&'a Writer> {
        (self.record.kind == kind::OPEN)
            .then(|| &self.namespace.stored.open_files[self.record.content].writer)
    }

    /// A file's blocks, in order. A directory has none.
    pub fn blocks(self) -> impl DoubleEndedIterator<Item = (BlockSlot, BlockInfo)> + ExactSizeIterator + 'a {
        let stored = &self.namespace.stored;
        let (kind, content) = (self.record.kind, self.record.content);
        let list: &[u32] = match kind {
            kind::MANY_BLOCKS => &stored.block_lists[content],
            kind::OPEN => &stored.open_files[content].blocks,
            _ => &[],
        };
        let replication = self.profile().replication;
        (0..if kind == kind::ONE_BLOCK { 1 } else { list.len() }).map(move |index| {
            let slot = list.get(index).copied().unwrap_or(content);
            let record: &BlockRecord = stored.blocks.get(slot);
            let state = record.state().expect("a file's blocks are not free");
            (BlockSlot(slot), BlockInfo { block: record.block(), state, replication })
        })
    }

    /// Counts as much of an unfinished block as its writer has reported.
    pub fn length(self) -> u64 {
        self.blocks().map(|(_, info)| info.block.length).sum()
    }

    fn ancestry(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |inode| inode.parent())
    }

    #[inline]
    pub(super) fn children(self) -> Option<&'a SlotSet> {
        self.is_directory().then(|| &self.namespace.stored.directories[self.record.content])
    }
}
