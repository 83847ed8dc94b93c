//! A read-only view of one file or directory, as it is now or as a snapshot holds it.

use staddle_proto::InodeId;

use super::history::{Departure, Version};
use super::records::{BlockRecord, Directory, InodeRecord, flag, kind};
use super::snapshots::Snapshot;
use super::{BlockInfo, BlockSlot, NO_SLOT, Namespace, Profile, Writer};

/// The name under which a directory's snapshots are.
pub const DOT_SNAPSHOT: &str = ".snapshot";

#[derive(Clone, Copy)]
pub struct Inode<'a> {
    pub(super) namespace: &'a Namespace,
    /// The inode's own, or the one saved for the snapshot.
    pub(super) record: &'a InodeRecord,
    pub(super) slot: u32,
    pub(super) snapshot: Option<&'a Snapshot>,
}

/// Finds the same view again after the lock has been released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle {
    id: InodeId,
    snapshot: Option<(u32, u32)>,
}

/// Equal for inodes that differ at most in name, id, times and content.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Likeness {
    profile: u32,
    is_directory: bool,
    is_snapshottable: bool,
}

impl From<InodeId> for Handle {
    fn from(id: InodeId) -> Self {
        Self { id, snapshot: None }
    }
}

/// The slots of a file's blocks as it is now.
#[derive(Clone, Copy)]
pub(super) enum BlockList<'a> {
    One(u32),
    Many(&'a [u32]),
}

impl BlockList<'_> {
    #[inline]
    pub fn len(self) -> usize {
        if let Self::Many(slots) = self { slots.len() } else { 1 }
    }

    #[inline]
    pub fn get(self, index: usize) -> u32 {
        match self {
            Self::One(slot) => slot,
            Self::Many(slots) => slots[index],
        }
    }

    pub fn has(self, index: usize, block: u32) -> bool {
        index < self.len() && self.get(index) == block
    }

    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = u32> {
        (0..self.len()).map(move |index| self.get(index))
    }
}

impl Namespace {
    /// `None` once the inode or its snapshot is deleted.
    pub fn view(&self, Handle { id, snapshot }: Handle) -> Option<Inode<'_>> {
        match snapshot {
            Some(snapshot) => Some(self.seen_in(self.slot_of(id)?, self.stored.snapshots.get(snapshot)?)),
            None => self.find(id),
        }
    }

    /// The file that has this block, which must exist: in the tree, or else in a snapshot.
    pub fn visible_file_of(&self, block: BlockSlot) -> Option<Inode<'_>> {
        let slot = self.stored.blocks.get::<BlockRecord>(block.0).inode;
        let present = Some(self.holders(slot)).filter(|hold| !hold.is_empty()).map(|hold| hold.keeper());
        let versions = self.history(slot).into_iter().flat_map(|history| &history.versions);
        let keepers = present.into_iter().chain(versions.map(|version| version.hold.keeper()));
        let old = keepers.filter_map(|keeper| Some(self.seen_in(slot, self.stored.snapshots.get(keeper)?)));
        let current = Some(self.at(slot)).filter(|file| self.is_linked(*file));
        current.into_iter().chain(old).find(|file| file.blocks().any(|(slot, _)| slot == block))
    }

    #[inline]
    pub(super) fn at(&self, slot: u32) -> Inode<'_> {
        Inode { namespace: self, record: self.record(slot), slot, snapshot: None }
    }

    /// The snapshot must hold the inode.
    pub(super) fn seen_in<'a>(&'a self, slot: u32, snapshot: &'a Snapshot) -> Inode<'a> {
        let inode = Inode { snapshot: Some(snapshot), ..self.at(slot) };
        Inode { record: inode.version().map_or(inode.record, |version| &version.record), ..inode }
    }

    #[inline]
    pub(super) fn current_blocks(&self, slot: u32) -> BlockList<'_> {
        let record = self.record(slot);
        match record.kind() {
            kind::ONE_BLOCK => BlockList::One(record.content),
            kind::MANY_BLOCKS => BlockList::Many(&self.stored.block_lists[record.content]),
            kind::OPEN => BlockList::Many(&self.stored.open_files[record.content].blocks),
            _ => BlockList::Many(&[]),
        }
    }
}

impl<'a> Inode<'a> {
    /// The same in every snapshot, so an edit must never take it from a view of one.
    pub fn id(self) -> InodeId {
        InodeId(self.record.id)
    }

    pub fn handle(self) -> Handle {
        self.expect_search();
        Handle { id: self.id(), snapshot: self.snapshot.map(|snapshot| (snapshot.root, snapshot.id)) }
    }

    /// Whether it was reached through `.snapshot`.
    #[inline]
    pub fn is_in_snapshot(self) -> bool {
        self.snapshot.is_some()
    }

    /// UTF-8, and empty for the root. The top of a snapshot has the snapshot's name.
    #[inline(always)]
    pub fn name(self) -> &'a [u8] {
        match self.snapshot {
            None => self.namespace.stored.names.get(self.record.name_length, self.record.name_slot),
            Some(snapshot) => self.name_in(snapshot),
        }
    }

    fn name_in(self, snapshot: &'a Snapshot) -> &'a [u8] {
        if snapshot.root == self.slot {
            return snapshot.name.as_bytes();
        }
        self.departure().map_or_else(|| self.namespace.at(self.slot).name(), Departure::name)
    }

    /// Above the top of a snapshot is its directory as it is now.
    #[inline]
    pub fn parent(self) -> Option<Self> {
        let Self { namespace, record, slot, .. } = self;
        match self.snapshot {
            None => {
                (record.parent != NO_SLOT && !record.has(flag::DELETED)).then(|| namespace.at(record.parent))
            }
            Some(snapshot) if snapshot.root == slot => Some(namespace.at(slot)),
            Some(snapshot) => {
                let parent = self.departure().map_or(namespace.record(slot).parent, |it| it.directory);
                Some(namespace.seen_in(parent, snapshot))
            }
        }
    }

    pub fn path(self) -> String {
        let mut names = Vec::new();
        for inode in self.ancestry() {
            names.push(String::from_utf8_lossy(inode.name()));
            names.extend(inode.top_of().map(|_| DOT_SNAPSHOT.into()));
        }
        names.reverse();
        if names.len() == 1 { "/".into() } else { names.join("/") }
    }

    /// Makes it quick to find this inode by its id soon.
    #[inline]
    pub fn expect_search(self) {
        self.namespace.hints.note(self.id(), self.slot);
    }

    /// This inode, its parent, and so on.
    pub fn ancestry(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |inode| inode.parent())
    }

    /// Whether this is `top`, or lies under it.
    pub fn is_within(self, top: InodeId) -> bool {
        self.ancestry().any(|inode| inode.id() == top)
    }

    pub fn is_directory(self) -> bool {
        self.record.kind() == kind::DIRECTORY
    }

    #[inline]
    pub fn profile(self) -> Profile<'a> {
        self.namespace.stored.profiles[self.record.profile].get()
    }

    #[inline(always)]
    pub fn likeness(self) -> Likeness {
        let is_directory = self.is_directory();
        let is_snapshottable = is_directory && self.is_snapshottable();
        Likeness { profile: self.record.profile, is_directory, is_snapshottable }
    }

    #[inline(always)]
    pub fn modified(self) -> i64 {
        let own = || self.record.modified.join(self.profile().modified_era);
        self.top_of().map_or_else(own, |snapshot| snapshot.modified)
    }

    #[inline(always)]
    pub fn accessed(self) -> i64 {
        self.record.accessed.join(self.profile().accessed_era)
    }

    /// `None` unless this is an open file. No file in a snapshot is.
    pub fn writer(self) -> Option<&'a Writer> {
        (self.record.kind() == kind::OPEN && !self.is_in_snapshot())
            .then(|| &self.namespace.stored.open_files[self.record.content].writer)
    }

    /// A file's blocks in order, as they are stored. A directory has none.
    #[inline]
    pub fn blocks(self) -> impl DoubleEndedIterator<Item = (BlockSlot, BlockInfo)> + ExactSizeIterator + 'a {
        self.extents().map(|(slot, info, _)| (slot, info))
    }

    /// The same, each with how much of it is the file's. A snapshot does not see what was appended later.
    #[inline]
    pub fn extents(
        self,
    ) -> impl DoubleEndedIterator<Item = (BlockSlot, BlockInfo, u64)> + ExactSizeIterator + 'a {
        let Self { namespace, slot, .. } = self;
        let (current, replication) = (namespace.current_blocks(slot), namespace.replication_of(slot));
        let past = self
            .version()
            .filter(|_| !self.is_directory())
            .and_then(|it| Some((namespace.history(slot)?, it)));
        let count = match past {
            Some((_, version)) => version.count as usize,
            None if self.is_in_snapshot() => namespace.written_blocks(slot),
            None => current.len(),
        };
        (0..count).map(move |index| {
            let old = past.and_then(|(history, version)| history.old_block(version, index as u32));
            let (slot, most) =
                old.map_or_else(|| (current.get(index), u64::MAX), |old| (old.block, old.length));
            let record: &BlockRecord = namespace.stored.blocks.get(slot);
            let (block, state) = (record.block(), record.state().expect("a file's blocks are not free"));
            (BlockSlot(slot), BlockInfo { block, state, replication }, block.length.min(most))
        })
    }

    /// Counts as much of an unfinished block as its writer has reported.
    #[inline(always)]
    pub fn length(self) -> u64 {
        match self.record.kind() {
            _ if self.is_in_snapshot() => self.length_of_extents(),
            kind::EMPTY | kind::DIRECTORY => 0,
            kind::ONE_BLOCK => {
                self.namespace.stored.blocks.get::<BlockRecord>(self.record.content).block().length
            }
            _ => self.length_of_extents(),
        }
    }

    fn length_of_extents(self) -> u64 {
        self.extents().map(|(.., length)| length).sum()
    }

    /// Whether nothing from here down has changed between this view and another of the same inode.
    pub fn shares_version_with(self, other: Self) -> bool {
        std::ptr::eq(self.record, other.record)
    }

    /// Whether two views agree in all of their profiles but the times, and in their quotas.
    pub fn has_attributes_of(self, other: Self) -> bool {
        let timeless = |inode: Self| Profile { modified_era: 0, accessed_era: 0, ..inode.profile() };
        timeless(self) == timeless(other) && self.quota() == other.quota()
    }

    /// As it is now, whatever the view.
    #[inline]
    pub(super) fn directory(self) -> Option<&'a Directory> {
        self.is_directory().then(|| &self.namespace.stored.directories[self.record.content])
    }

    /// `None` if the view is of the inode as it is now.
    #[inline]
    pub(super) fn version(self) -> Option<&'a Version> {
        let (snapshot, history) = (self.snapshot?, self.namespace.history(self.slot)?);
        history.versions.get(history.version_place(snapshot.id))
    }

    fn departure(self) -> Option<&'a Departure> {
        let (_, departure) = self.namespace.departure_seen(self.slot, self.snapshot?.id)?;
        Some(&self.namespace.stored.snapshots.departures[departure])
    }

    #[inline]
    fn top_of(self) -> Option<&'a Snapshot> {
        self.snapshot.filter(|snapshot| snapshot.root == self.slot)
    }
}
