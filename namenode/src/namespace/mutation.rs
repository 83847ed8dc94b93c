//! The small steps that edits are made of.
//!
//! An existing inode, with its children or blocks, changes only after [`Namespace::inode_mut`] was
//! called for it, so that is the one place where a snapshot has to save the old version.

use smallvec::SmallVec;
use staddle_proto::{Block, InodeId};

use super::profiles::Wanted;
use super::records::{BlockRecord, InodeRecord, LowTime, OpenFile, kind};
use super::{
    BlockCatalog, BlockChange, BlockInfo, BlockSlot, BlockState, NO_SLOT, Namespace, Profile, ROOT_ID,
    Stored, Writer, block_id_of, inode_id_of, name_of,
};
use crate::store::{SlotSet, id_key};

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

    fn profile<'a>(&'a self, group: &'a str) -> Profile<'a> {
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
    fn inode_mut(&mut self, slot: u32) -> &mut InodeRecord {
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
        let stored = &mut self.stored;
        assert!(birth.id > stored.totals.last_inode_id, "inode id {} is used again", birth.id);
        stored.totals.last_inode_id = birth.id;
        let (name_length, name_slot) = stored.names.add(name);
        let (kind, content) = match birth.file {
            Some(_) => (kind::EMPTY, NO_SLOT),
            None => (kind::DIRECTORY, stored.directories.insert(SlotSet::default())),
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
            kind,
        };
        stored.inodes_by_id.insert(&id_key(birth.id.0), slot, inode_id_of(&stored.inodes));
        slot
    }

    pub(super) fn link(&mut self, slot: u32, parent: u32, time: i64) {
        self.inode_mut(slot).parent = parent;
        self.set_times(parent, Some(time), None);
        let directory = self.at(parent).record.content;
        let Stored { directories, inodes, names, .. } = &mut self.stored;
        let name_of = name_of(inodes, names);
        directories[directory].insert(name_of(slot), slot, name_of);
    }

    pub(super) fn unlink(&mut self, slot: u32, time: i64) {
        let parent = self.at(slot).record.parent;
        self.inode_mut(slot).parent = NO_SLOT;
        self.set_times(parent, Some(time), None);
        self.remove_child(parent, slot);
    }

    fn remove_child(&mut self, parent: u32, slot: u32) {
        let directory = self.inode_mut(parent).content;
        let Stored { directories, inodes, names, .. } = &mut self.stored;
        directories[directory].remove(name_of(inodes, names)(slot), slot);
    }

    /// The inode must be unlinked, since its directory is ordered by name.
    pub(super) fn set_name(&mut self, slot: u32, name: &[u8]) {
        let (name_length, name_slot) = self.stored.names.add(name);
        let record = self.inode_mut(slot);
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

    pub(super) fn set_replication(&mut self, slot: u32, replication: u16) {
        let file = self.at(slot);
        let wanted = self.want(Profile { replication, ..file.profile() });
        let changes: Vec<_> = file
            .blocks()
            .map(|(slot, info)| BlockChange {
                slot,
                before: Some(info),
                after: Some(BlockInfo { replication, ..info }),
            })
            .collect();
        self.block_changes.extend(changes);
        self.set_profile(slot, wanted);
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
        let InodeRecord { kind, content, .. } = *self.inode_mut(slot);
        assert!(kind == kind::OPEN, "an edit for an open file names one that is not");
        &mut self.stored.open_files[content]
    }

    /// Leaves the file closed and empty.
    fn take_blocks(&mut self, slot: u32) -> SmallVec<[u32; 4]> {
        let InodeRecord { kind, content, .. } = *self.inode_mut(slot);
        self.set_content(slot, kind::EMPTY, NO_SLOT);
        match kind {
            kind::EMPTY => SmallVec::new(),
            kind::ONE_BLOCK => SmallVec::from_slice(&[content]),
            kind::MANY_BLOCKS => SmallVec::from_slice(&self.stored.block_lists.remove(content)),
            kind::OPEN => self.stored.open_files.remove(content).blocks,
            _ => unreachable!("an edit for a file names a directory"),
        }
    }

    fn set_content(&mut self, slot: u32, kind: u8, content: u32) {
        let record = self.inode_mut(slot);
        (record.kind, record.content) = (kind, content);
    }

    pub(super) fn add_block(&mut self, file: u32, block: Block) {
        assert!(block.id > self.last_block_id(), "block id {} is used again", block.id);
        self.stored.totals.last_block_id = block.id;
        let slot = self.stored.blocks.allocate();
        self.open_file_mut(file).blocks.push(slot);
        self.write_block(slot, Some(BlockRecord::new(block, BlockState::UnderConstruction, file)));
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

    /// Frees deleted inodes, the latest first, in about `steps` small steps.
    pub fn reclaim(&mut self, mut steps: usize) {
        while steps > 0
            && let Some(&slot) = self.stored.totals.garbage.last()
        {
            steps -= 1;
            if let Some(child) = self.at(slot).children().and_then(SlotSet::first) {
                self.remove_child(slot, child);
                self.stored.totals.garbage.push(child);
            } else {
                steps = steps.saturating_sub(self.at(slot).blocks().len());
                self.stored.totals.garbage.pop();
                self.free_inode(slot);
            }
        }
    }

    fn free_inode(&mut self, slot: u32) {
        let record = *self.inode_mut(slot);
        if record.kind == kind::DIRECTORY {
            self.stored.directories.remove(record.content);
        } else {
            self.take_blocks(slot).into_iter().for_each(|block| self.remove_block(block));
        }
        self.profile_index.release(&mut self.stored.profiles, record.profile);
        self.stored.names.remove(record.name_length, record.name_slot);
        self.stored.inodes_by_id.remove(&id_key(record.id), slot);
        self.stored.inodes.free(slot);
    }
}
