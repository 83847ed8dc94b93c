//! Makes a namespace whose ids, times and snapshots are given: another file system's.
//!
//! The caller shapes a directory as its oldest snapshot shows it, takes that snapshot, and so on up to the present.
//! These are the steps that edits are made of, so the histories are what such edits would have left. Between steps
//! an inode may be in no directory. What is still in none at the end has been deleted.

use std::sync::Arc;

use ahash::HashMap;
use staddle_proto::{Block, BlockId, GenStamp, InodeId};

use super::mutation::Birth;
use super::records::{BlockRecord, kind};
use super::{
    AclEntry, BlockCatalog, BlockState, Inode, NO_SLOT, Namespace, Profile, Quota, ROOT_SLOT, Writer, XAttr,
};

/// What many inodes have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Traits {
    pub owner: Arc<str>,
    pub group: Arc<str>,
    pub mode: u16,
    /// Zero for a directory, like the block size.
    pub replication: u16,
    pub block_size: u64,
    pub policy: u8,
    /// The entries that the mode does not stand for.
    pub acl: Vec<AclEntry>,
    pub xattrs: Vec<XAttr>,
    pub quota: Quota,
}

/// How much of a file's blocks is the file's.
#[derive(Clone, Copy)]
pub enum Extent<'a> {
    /// So many bytes, since a snapshot does not see what was appended later.
    Start(u64),
    Whole,
    /// All of them, and this client is writing the last. The file's content cannot be set again.
    Open(&'a str),
}

/// The highest of each that the other file system has issued.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    pub inode: InodeId,
    pub block: BlockId,
    pub stamp: GenStamp,
    pub next_snapshot: u32,
}

pub struct Builder {
    namespace: Namespace,
    /// The true lengths of the last blocks that files have only a part of so far.
    shortened: HashMap<u32, u64>,
}

impl Default for Builder {
    fn default() -> Self {
        Self { namespace: Namespace::new("", ""), shortened: HashMap::default() }
    }
}

impl Builder {
    /// Any inode that has been added, or the root.
    pub fn get(&self, id: InodeId) -> Inode<'_> {
        self.namespace.at(self.namespace.edited(id))
    }

    /// The id must be new. The inode is in no directory yet.
    pub fn add(&mut self, id: InodeId, is_directory: bool) {
        let file = (!is_directory).then_some((1, 0));
        let birth = Birth { id, time: 0, owner: "", mode: 0, policy: 0, file };
        let profile = self.namespace.want(birth.profile(""));
        self.namespace.insert_inode(b"", &birth, profile);
    }

    /// Changes only what differs, so that no snapshot keeps a version in vain.
    pub fn describe(&mut self, id: InodeId, traits: &Traits, modified: i64, accessed: i64) {
        let namespace = &mut self.namespace;
        let slot = namespace.edited(id);
        let old = namespace.at(slot).profile();
        if old != traits.profile(old) {
            let is_rereplicated = old.replication != traits.replication;
            namespace.recounting(slot, |namespace| {
                if is_rereplicated {
                    namespace.set_replication(slot, traits.replication);
                }
                let profile = traits.profile(namespace.at(slot).profile());
                namespace.set_profile(slot, namespace.want(profile));
            });
        }
        let inode = namespace.at(slot);
        let has_quota = inode.quota().unwrap_or_default() == traits.quota;
        if (inode.modified(), inode.accessed()) != (modified, accessed) {
            namespace.set_times(slot, Some(modified), Some(accessed));
        }
        if !has_quota {
            namespace.set_quota(slot, traits.quota);
        }
        namespace.block_changes.clear();
    }

    /// The blocks have the stamps and lengths of their replicas. Fails with one that is in use elsewhere.
    pub fn set_content(&mut self, id: InodeId, blocks: &[Block], extent: Extent<'_>) -> Result<(), BlockId> {
        let (blocks, cut) = match extent {
            Extent::Start(length) => start_of(blocks, length),
            Extent::Whole | Extent::Open(_) => (blocks, None),
        };
        let (slot, file) = (self.namespace.edited(id), self.get(id));
        let kept = file.blocks().zip(blocks).take_while(|((_, old), new)| old.block.id == new.id).count();
        let last_length = cut.or(blocks.last().map(|last| last.length));
        if (kept, kept) == (blocks.len(), file.blocks().len())
            && file.blocks().next_back().map(|(_, last)| last.block.length) == last_length
            && !matches!(extent, Extent::Open(_))
        {
            return Ok(());
        }
        self.restore_length(slot);
        let mut outcome = Ok(());
        self.namespace.recounting(slot, |namespace| {
            if kept < namespace.current_blocks(slot).len() {
                namespace.note_lost_replicas(slot, kept, namespace.at(slot).profile().replication);
            }
            namespace.open(slot, Writer::default());
            namespace.drop_blocks(slot, kept);
            for &block in &blocks[kept..] {
                if namespace.find_block(block.id).is_some() {
                    outcome = Err(block.id);
                    return;
                }
                namespace.push_block(slot, block, BlockState::Complete);
            }
            if let Some(length) = cut {
                namespace.update_last_block(slot, BlockState::Complete, |block| block.length = length);
            }
            let Extent::Open(holder) = extent else { return namespace.close(slot) };
            if last_length.is_some() {
                namespace.update_last_block(slot, BlockState::UnderConstruction, |_| {});
            }
            let durable_length = last_length.unwrap_or(0);
            namespace.open_file_mut(slot).writer =
                Writer { holder: holder.into(), durable_length, ..Writer::default() };
        });
        self.namespace.block_changes.clear();
        outcome.map(|()| self.shortened.extend(cut.and(blocks.last()).map(|last| (slot, last.length))))
    }

    /// The inode must be in no directory, and not above `parent`. The name must be valid and free.
    pub fn attach(&mut self, id: InodeId, parent: InodeId, name: &[u8]) {
        let namespace = &mut self.namespace;
        let (slot, parent) = (namespace.edited(id), namespace.edited(parent));
        namespace.set_name(slot, name);
        namespace.link(slot, parent, namespace.at(parent).modified());
        namespace.arrive(slot);
    }

    pub fn detach(&mut self, id: InodeId) {
        let inode = self.get(id);
        let (slot, parent) = (inode.slot, inode.parent().expect("only what is attached is detached"));
        self.namespace.unlink(slot, parent.modified(), false);
    }

    pub fn allow_snapshots(&mut self, id: InodeId) {
        self.namespace.set_snapshottable(self.namespace.edited(id), true);
    }

    /// Ids must rise, and the name must be free. The snapshot gets the directory's modification time.
    pub fn take_snapshot(&mut self, directory: InodeId, id: u32, name: &str) {
        let (slot, time) = (self.namespace.edited(directory), self.get(directory).modified());
        self.namespace.create_snapshot(slot, id, name, time, None);
    }

    /// Every directory that allows snapshots must be in the tree.
    pub fn finish(mut self, counters: Counters) -> Namespace {
        for slot in (0..self.namespace.stored.inodes.slots()).filter(|&slot| slot != ROOT_SLOT) {
            self.restore_length(slot);
            let record = self.namespace.record(slot);
            if record.parent == NO_SLOT && record.kind() != kind::FREE {
                self.namespace.discard(slot);
            }
        }
        let mut namespace = self.namespace;
        namespace.reclaim(usize::MAX);
        namespace.block_changes.clear();
        let blocks = &namespace.stored.blocks;
        let records = (0..blocks.slots()).map(|slot| blocks.get::<BlockRecord>(slot));
        let stamps = records.filter(|record| record.state().is_some()).map(|record| record.block().stamp);
        let last_stamp = stamps.fold(counters.stamp, GenStamp::max);
        let (totals, clock) = (&mut namespace.stored.totals, &mut namespace.stored.snapshots.clock);
        totals.last_inode_id = totals.last_inode_id.max(counters.inode);
        totals.last_block_id = totals.last_block_id.max(counters.block);
        totals.last_stamp = totals.last_stamp.max(last_stamp);
        *clock = counters.next_snapshot.max(*clock);
        namespace
    }

    fn restore_length(&mut self, slot: u32) {
        let Some(length) = self.shortened.remove(&slot) else { return };
        self.namespace.recounting(slot, |namespace| {
            namespace.open(slot, Writer::default());
            namespace.update_last_block(slot, BlockState::Complete, |block| block.length = length);
            namespace.close(slot);
        });
    }
}

impl Traits {
    /// With the times of `old`.
    fn profile(&self, old: Profile<'_>) -> Profile<'_> {
        Profile {
            owner: &self.owner,
            group: &self.group,
            mode: self.mode,
            replication: self.replication,
            block_size: self.block_size,
            policy: self.policy,
            acl: &self.acl,
            xattrs: &self.xattrs,
            modified_era: old.modified_era,
            accessed_era: old.accessed_era,
        }
    }
}

/// The blocks that hold the first `length` bytes, and how much of the last one if that is not all.
fn start_of(blocks: &[Block], mut length: u64) -> (&[Block], Option<u64>) {
    for (index, block) in blocks.iter().enumerate() {
        match length {
            0 => return (&blocks[..index], None),
            _ if length < block.length => return (&blocks[..=index], Some(length)),
            _ => length -= block.length,
        }
    }
    (blocks, None)
}
