//! What each edit does. The active, its followers and replay all come through here.
//!
//! An edit was validated when it was made, so one that does not fit means that this NameNode's state
//! differs from the writer's. That stops the process.

use staddle_proto::{Block, GenStamp, InodeId};

use super::mutation::Birth;
use super::{BlockState, Namespace, Profile, Writer};
use crate::edits::{Edit, NewPath, Record};

/// Enough to free a file or a small directory within the edit that deletes it.
const INLINE_RECLAIM_STEPS: usize = 16;

impl Namespace {
    pub fn apply(&mut self, record: &Record<'_>) {
        let time = record.time;
        let writer =
            |holder: &str| Writer { holder: holder.into(), opened_by: record.call, ..Writer::default() };
        match record.edit {
            Edit::Mkdirs(ref path) => {
                self.add_path(path, time, None);
            }
            Edit::Create { ref path, replaced, replication, block_size, holder } => {
                replaced.into_iter().for_each(|old| self.delete(old, time));
                let file = self.add_path(path, time, Some((replication, block_size)));
                self.open(file, writer(holder));
            }
            Edit::Append { file, holder, ref reopened_on } => {
                let file = self.edited(file);
                self.open(file, writer(holder));
                if let Some(pipeline) = reopened_on {
                    let mut length = 0;
                    self.update_last_block(file, BlockState::UnderConstruction, |block| {
                        length = block.length
                    });
                    let writer = &mut self.open_file_mut(file).writer;
                    (writer.pipeline, writer.durable_length) = (pipeline.clone(), length);
                }
            }
            Edit::AddBlock { file, previous_length, id, stamp, ref pipeline } => {
                let file = self.edited(file);
                if let Some(length) = previous_length {
                    self.update_last_block(file, BlockState::Complete, |block| block.length = length);
                }
                self.issue_stamp(stamp);
                self.add_block(file, Block { id, stamp, length: 0 });
                let writer = &mut self.open_file_mut(file).writer;
                (writer.pipeline, writer.durable_length) = (pipeline.clone(), 0);
            }
            Edit::AbandonBlock { file } => {
                let block = self.open_file_mut(self.edited(file)).blocks.pop();
                self.remove_block(block.expect("an edit abandons the last block of an empty file"));
            }
            Edit::NoEffect { .. } => {}
            Edit::IssueStamp(stamp) => self.issue_stamp(stamp),
            Edit::Flush { file, length } => {
                self.update_last_block(self.edited(file), BlockState::UnderConstruction, |block| {
                    block.length = length
                });
            }
            Edit::SetPipeline { file, stamp, length, ref pipeline } => {
                let file = self.edited(file);
                self.update_last_block(file, BlockState::UnderConstruction, |block| {
                    (block.stamp, block.length) = (stamp, length);
                });
                let writer = &mut self.open_file_mut(file).writer;
                (writer.pipeline, writer.durable_length) = (pipeline.clone(), length);
            }
            Edit::BeginRecovery { file, holder, stamp } => {
                self.issue_stamp(stamp);
                let writer = &mut self.open_file_mut(self.edited(file)).writer;
                (writer.holder, writer.opened_by, writer.recovery) = (holder.into(), None, Some(stamp));
                writer.recoveries += 1;
            }
            Edit::Truncate { file, kept_blocks, cut } => {
                let file = self.edited(file);
                self.open(file, Writer::default());
                let dropped: Vec<_> = self.open_file_mut(file).blocks.drain(kept_blocks..).collect();
                dropped.into_iter().for_each(|block| self.remove_block(block));
                self.set_times(file, Some(time), None);
                let Some((bytes, stamp, holder)) = cut else { return self.close(file) };
                self.issue_stamp(stamp);
                self.update_last_block(file, BlockState::UnderConstruction, |block| block.length -= bytes);
                self.open_file_mut(file).writer =
                    Writer { recovery: Some(stamp), recoveries: 1, is_truncating: true, ..writer(holder) };
            }
            Edit::Concat { file, ref sources } => {
                let file = self.edited(file);
                self.open(file, Writer::default());
                for &source in sources {
                    self.move_blocks(self.edited(source), file);
                    self.delete(source, time);
                }
                self.close(file);
                self.set_times(file, Some(time), None);
            }
            Edit::Close { file, last_block } => {
                let file = self.edited(file);
                if let Some(last) = last_block {
                    self.update_last_block(file, BlockState::Complete, |block| {
                        (block.stamp, block.length) = last
                    });
                }
                self.close(file);
                self.set_times(file, Some(time), None);
            }
            Edit::Rename { inode, parent, name, replaced } => {
                replaced.into_iter().for_each(|old| self.delete(old, time));
                let slot = self.edited(inode);
                self.unlink(slot, time);
                self.set_name(slot, name.as_bytes());
                self.link(slot, self.edited(parent), time);
            }
            Edit::Delete { inode } => self.delete(inode, time),
            Edit::SetPermission { inode, mode } => {
                let slot = self.edited(inode);
                self.set_profile(slot, self.want(Profile { mode, ..self.at(slot).profile() }));
            }
            Edit::SetOwner { inode, owner, group } => {
                let slot = self.edited(inode);
                let mut profile = self.at(slot).profile();
                (profile.owner, profile.group) =
                    (owner.unwrap_or(profile.owner), group.unwrap_or(profile.group));
                self.set_profile(slot, self.want(profile));
            }
            Edit::SetAcl { inode, ref entries } => self.set_acl(self.edited(inode), entries),
            Edit::SetXAttr { inode, ref xattr } => {
                self.replace_xattr(self.edited(inode), xattr.namespace, &xattr.name, Some(xattr))
            }
            Edit::RemoveXAttr { inode, namespace, name } => {
                self.replace_xattr(self.edited(inode), namespace, name, None)
            }
            Edit::SetStoragePolicy { inode, policy } => self.set_policy(self.edited(inode), policy),
            Edit::SetTimes { inode, modified, accessed } => {
                self.set_times(self.edited(inode), modified, accessed)
            }
            Edit::SetReplication { file, replication } => {
                self.set_replication(self.edited(file), replication)
            }
        }
    }

    fn edited(&self, id: InodeId) -> u32 {
        self.slot_of(id).unwrap_or_else(|| panic!("an edit names inode {id}, which does not exist"))
    }

    fn add_path(&mut self, path: &NewPath<'_>, time: i64, file: Option<(u16, u64)>) -> u32 {
        let mut parent = self.edited(path.ancestor);
        let mut birth = Birth {
            id: path.first_id,
            time,
            owner: path.owner,
            mode: path.parents_mode,
            policy: 0,
            file: None,
        };
        let mut names = path.names.split('/');
        let last_name = names.next_back().unwrap_or_default();
        for name in names {
            parent = self.add_child(parent, name.as_bytes(), &birth);
            birth.id = birth.id.next();
        }
        self.add_child(
            parent,
            last_name.as_bytes(),
            &Birth { mode: path.mode, policy: path.policy, file, ..birth },
        )
    }

    fn delete(&mut self, id: InodeId, time: i64) {
        let slot = self.edited(id);
        self.unlink(slot, time);
        self.stored.totals.garbage.push(slot);
        self.reclaim(INLINE_RECLAIM_STEPS);
    }

    fn issue_stamp(&mut self, stamp: GenStamp) {
        assert!(stamp > self.stored.totals.last_stamp, "stamp {stamp} is issued again");
        self.stored.totals.last_stamp = stamp;
    }
}
