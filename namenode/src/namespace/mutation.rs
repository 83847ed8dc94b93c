//! The small steps that edits are made of.
//!
//! An existing inode, with its children or blocks, changes only after [`Namespace::inode_mut`] was
//! called for it, which is the one place where the old version is saved for snapshots.

use smallvec::SmallVec;
use staddle_proto::{Block, InodeId};

use super::profiles::Wanted;
use super::records::{BlockRecord, Directory, InodeRecord, LowTime, OpenFile, flag, kind};
use super::{
    BlockCatalog, BlockChange, BlockInfo, BlockSlot, BlockState, NO_SLOT, Namespace, Profile, ROOT_ID,
    Stored, Writer, block_id_of, inode_id_of, name_of,
};
use crate::store::id_key;

/// What a new inode starts with, besides its name and place.
pub(super) struct Birth<'a> {
    pub id: InodeId,
    pub time: i64,
    pub owner: &'a str,
    pub mode: u16,
    pub policy: u8,
    /// The replication and the block size. `None` makes a directory.
    pub file: Option<(u16, u64)>,
}

impl Birth<'_> {
    /// HDFS leaves a directory's access time at zero.
    fn accessed(&self) -> i64 {
        if self.file.is_some() { self.time } else { 0 }
    }

    pub fn profile<'a>(&'a self, group: &'a str) -> Profile<'a> {
        let (replication, block_size) = self.file.unwrap_or_default();
        let (modified_era, accessed_era) = (LowTime::split(self.time).0, LowTime::split(self.accessed()).0);
        Profile {
            owner: self.owner,
            group,
            mode: self.mode,
            replication,
            block_size,
            policy: self.policy,
            acl: &[],
            xattrs: &[],
            modified_era,
            accessed_era,
        }
    }
}

impl Namespace {
    #[inline]
    pub(super) fn inode_mut(&mut self, slot: u32) -> &mut InodeRecord {
        self.save(slot);
        self.record_mut(slot)
    }

    /// For a change that no snapshot can see.
    #[inline]
    pub(super) fn record_mut(&mut self, slot: u32) -> &mut InodeRecord {
        self.stored.inodes.get_mut(slot)
    }

    pub(super) fn add_root(&mut self, owner: &str, group: &str) {
        let birth = Birth { id: ROOT_ID, time: 0, owner, mode: 0o755, policy: 0, file: None };
        let profile = self.want(birth.profile(group));
        self.add_inode(b"", &birth, profile);
    }

    /// The child takes its parent's group.
    pub(super) fn add_child(&mut self, parent: u32, name: &[u8], birth: &Birth<'_>) -> u32 {
        let Profile { group, acl, .. } = self.at(parent).profile();
        let profile = self.want_heir(acl, birth.profile(group));
        let slot = self.add_inode(name, birth, profile);
        self.link(slot, parent, birth.time);
        slot
    }

    fn add_inode(&mut self, name: &[u8], birth: &Birth<'_>, profile: Wanted) -> u32 {
        assert!(birth.id > self.last_inode_id(), "inode id {} is used again", birth.id);
        self.insert_inode(name, birth, profile)
    }

    /// For any id that no inode has.
    pub(super) fn insert_inode(&mut self, name: &[u8], birth: &Birth<'_>, profile: Wanted) -> u32 {
        let stored = &mut self.stored;
        stored.totals.last_inode_id = stored.totals.last_inode_id.max(birth.id);
        let (name_length, name_slot) = stored.names.add(name);
        let (kind, content) = match birth.file {
            Some(_) => (kind::EMPTY, NO_SLOT),
            None => (kind::DIRECTORY, stored.directories.insert(Directory::default())),
        };
        let slot = stored.inodes.allocate();
        *stored.inodes.get_mut(slot) = InodeRecord {
            id: birth.id.0,
            parent: NO_SLOT,
            name_slot,
            profile: self.profile_index.acquire(&mut stored.profiles, profile),
            content,
            modified: LowTime::split(birth.time).1,
            accessed: LowTime::split(birth.accessed()).1,
            name_length,
            kind_and_flags: kind,
        };
        stored.inodes_by_id.insert(&id_key(birth.id.0), slot, inode_id_of(&stored.inodes));
        self.hints.note(birth.id, slot);
        slot
    }

    pub(super) fn link(&mut self, slot: u32, parent: u32, time: i64) {
        self.set_times(parent, Some(time), None);
        self.record_mut(slot).parent = parent;
        let directory = self.record(parent).content;
        let Stored { directories, inodes, names, .. } = &mut self.stored;
        let name_of = name_of(inodes, names);
        directories[directory].children.insert(name_of(slot), slot, name_of);
        self.count_in(slot);
        if self.record(slot).kind() == kind::DIRECTORY {
            self.raise_ancestors(slot);
        }
    }

    /// Says whether a snapshot holds the inode in the place that it leaves.
    pub(super) fn unlink(&mut self, slot: u32, time: i64, is_deleted: bool) -> bool {
        self.set_times(self.record(slot).parent, Some(time), None);
        let is_held = self.depart(slot, is_deleted);
        self.remove_child(slot);
        self.cut_loose(slot);
        is_held
    }

    /// Takes the inode out of its parent's children, and does nothing else.
    pub(super) fn remove_child(&mut self, slot: u32) {
        let directory = self.record(self.record(slot).parent).content;
        let Stored { directories, inodes, names, .. } = &mut self.stored;
        directories[directory].children.remove(name_of(inodes, names)(slot), slot);
    }

    /// The inode must be unlinked, since its directory is ordered by name.
    pub(super) fn set_name(&mut self, slot: u32, name: &[u8]) {
        let (name_length, name_slot) = self.stored.names.add(name);
        let record = self.record_mut(slot);
        let old = *record;
        (record.name_length, record.name_slot) = (name_length, name_slot);
        self.stored.names.remove(old.name_length, old.name_slot);
    }

    pub(super) fn set_times(&mut self, slot: u32, modified: Option<i64>, accessed: Option<i64>) {
        let profile = self.at(slot).profile();
        let old_eras = (profile.modified_era, profile.accessed_era);
        let (mut modified_era, mut accessed_era) = old_eras;
        let record = self.inode_mut(slot);
        if let Some(time) = modified {
            (modified_era, record.modified) = LowTime::split(time);
        }
        if let Some(time) = accessed {
            (accessed_era, record.accessed) = LowTime::split(time);
        }
        if (modified_era, accessed_era) != old_eras {
            let profile = Profile { modified_era, accessed_era, ..self.at(slot).profile() };
            self.set_profile(slot, self.want(profile));
        }
    }

    pub(super) fn want(&self, profile: Profile<'_>) -> Wanted {
        self.profile_index.find(&self.stored.profiles, profile)
    }

    pub(super) fn set_profile(&mut self, slot: u32, wanted: Wanted) {
        let new = self.profile_index.acquire(&mut self.stored.profiles, wanted);
        let record = self.inode_mut(slot);
        let old = record.profile;
        record.profile = new;
        self.profile_index.release(&mut self.stored.profiles, old);
    }

    /// Counts one more user of a profile.
    pub(super) fn retain_profile(&mut self, profile: u32) {
        self.profile_index.acquire(&mut self.stored.profiles, Wanted::Known(profile));
    }

    pub(super) fn set_replication(&mut self, slot: u32, replication: u16) {
        self.note_lost_replicas(slot, 0, self.at(slot).profile().replication.saturating_sub(replication));
        let wanted = self.want(Profile { replication, ..self.at(slot).profile() });
        self.replicating(slot, |namespace| namespace.set_profile(slot, wanted));
    }

    pub(super) fn open(&mut self, slot: u32, writer: Writer) {
        let blocks = self.take_blocks(slot);
        let content = self.stored.open_files.insert(OpenFile { inode: slot, writer, blocks });
        self.set_content(slot, kind::OPEN, content);
    }

    pub(super) fn close(&mut self, slot: u32) {
        match *self.take_blocks(slot) {
            [] => {}
            [block] => self.set_content(slot, kind::ONE_BLOCK, block),
            ref blocks => {
                let list = self.stored.block_lists.insert(blocks.into());
                self.set_content(slot, kind::MANY_BLOCKS, list);
            }
        }
    }

    pub(super) fn open_file_mut(&mut self, slot: u32) -> &mut OpenFile {
        let record = *self.inode_mut(slot);
        assert!(record.kind() == kind::OPEN, "an edit for an open file names one that is not");
        &mut self.stored.open_files[record.content]
    }

    /// Leaves the file closed and empty.
    pub(super) fn take_blocks(&mut self, slot: u32) -> SmallVec<[u32; 4]> {
        let record = self.inode_mut(slot);
        let (kind, content) = (record.kind(), record.content);
        if let Some(original) = self.original_of(slot) {
            self.release_original(slot, original);
        }
        self.set_content(slot, kind::EMPTY, NO_SLOT);
        match kind {
            kind::EMPTY => SmallVec::new(),
            kind::ONE_BLOCK => SmallVec::from_slice(&[content]),
            kind::MANY_BLOCKS => SmallVec::from_slice(&self.stored.block_lists.remove(content)),
            kind::OPEN => {
                self.stored.snapshots.orphans.remove(&slot);
                self.stored.open_files.remove(content).blocks
            }
            _ => unreachable!("an edit for a file names a directory"),
        }
    }

    fn set_content(&mut self, slot: u32, kind: u8, content: u32) {
        let record = self.record_mut(slot);
        (record.kind_and_flags, record.content) = (record.kind_and_flags & flag::ALL | kind, content);
    }

    pub(super) fn add_block(&mut self, file: u32, block: Block) {
        assert!(block.id > self.last_block_id(), "block id {} is used again", block.id);
        self.stored.totals.last_block_id = block.id;
        self.push_block(file, block, BlockState::UnderConstruction);
    }

    /// For any id that no block has.
    pub(super) fn push_block(&mut self, file: u32, block: Block, state: BlockState) {
        let slot = self.stored.blocks.allocate();
        self.open_file_mut(file).blocks.push(slot);
        self.write_block(slot, Some(BlockRecord::new(block, state, file)));
        self.stored.blocks_by_id.insert(&id_key(block.id.0), slot, block_id_of(&self.stored.blocks));
    }

    pub(super) fn update_last_block(
        &mut self,
        file: u32,
        state: BlockState,
        update: impl FnOnce(&mut Block),
    ) {
        let slot =
            *self.open_file_mut(file).blocks.last().expect("an edit names the last block of an empty file");
        self.note_last_block(file);
        let mut block = self.stored.blocks.get::<BlockRecord>(slot).block();
        update(&mut block);
        self.write_block(slot, Some(BlockRecord::new(block, state, file)));
    }

    /// Leaves `from` empty, and its blocks at the end of the open file `to`.
    pub(super) fn move_blocks(&mut self, from: u32, to: u32) {
        for slot in self.take_blocks(from) {
            self.open_file_mut(to).blocks.push(slot);
            let record = BlockRecord::new(
                self.stored.blocks.get::<BlockRecord>(slot).block(),
                BlockState::Complete,
                to,
            );
            self.write_block(slot, Some(record));
        }
    }

    pub(super) fn remove_block(&mut self, slot: u32) {
        let id = self.stored.blocks.get::<BlockRecord>(slot).id;
        self.stored.blocks_by_id.remove(&id_key(id), slot);
        self.write_block(slot, None);
    }

    fn write_block(&mut self, slot: u32, record: Option<BlockRecord>) {
        let before = self.block_info(BlockSlot(slot));
        match record {
            Some(record) => *self.stored.blocks.get_mut(slot) = record,
            None => self.stored.blocks.free(slot),
        }
        let after = self.block_info(BlockSlot(slot));
        let complete =
            |info: Option<BlockInfo>| u64::from(info.is_some_and(|it| it.state == BlockState::Complete));
        self.stored.totals.complete_blocks = self.complete_blocks() + complete(after) - complete(before);
        if before != after {
            self.block_changes.push(BlockChange { slot: BlockSlot(slot), before, after });
        }
    }
}
