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
/// Enough that a small tree's tally is right by the end of the edit, whatever snapshots hold of it.
const INLINE_RECOUNT_STEPS: usize = 256;

impl Writer {
    fn new(holder: &str, opening: &Record<'_>) -> Self {
        Self { holder: holder.into(), opened_by: opening.call, ..Self::default() }
    }
}

impl Namespace {
    pub fn apply(&mut self, record: &Record<'_>) {
        match record.edit {
            Edit::AbandonBlock { file } | Edit::Close { file, .. } | Edit::BeginRecovery { file, .. } => {
                self.apply_to_maybe_deleted(file, record)
            }
            Edit::Append { file, .. }
            | Edit::AddBlock { file, .. }
            | Edit::Flush { file, .. }
            | Edit::SetPipeline { file, .. }
            | Edit::Truncate { file, .. }
            | Edit::Concat { file, .. }
            | Edit::SetReplication { file, .. } => {
                let slot = self.edited(file);
                self.recounting(slot, |namespace| namespace.apply_to_file(slot, record));
            }
            _ => self.apply_to_tree(record),
        }
        if let Edit::Create { replaced: Some(_), .. }
        | Edit::Rename { replaced: Some(_), .. }
        | Edit::Concat { .. }
        | Edit::Delete { .. }
        | Edit::DeleteSnapshot { .. } = record.edit
            && self.reclaims_in_edits
        {
            self.reclaim(if self.is_recounting() { INLINE_RECOUNT_STEPS } else { INLINE_RECLAIM_STEPS });
        }
    }

    /// A deleted file is recovered for a snapshot's sake. If that has gone too, this NameNode may have closed or
    /// freed the file before the active did.
    fn apply_to_maybe_deleted(&mut self, file: InodeId, record: &Record<'_>) {
        if let Edit::BeginRecovery { stamp, .. } = record.edit {
            self.issue_stamp(stamp);
        }
        let Some(slot) = self.slot_of(file) else { return };
        let is_deleted = !self.is_linked(self.at(slot));
        if is_deleted && self.at(slot).writer().is_none() {
            return;
        }
        self.recounting(slot, |namespace| namespace.apply_to_file(slot, record));
        if is_deleted {
            self.sweep_later(slot);
        }
    }

    fn apply_to_file(&mut self, file: u32, record: &Record<'_>) {
        let time = record.time;
        match record.edit {
            Edit::Append { holder, ref reopened_on, .. } => {
                self.open(file, Writer::new(holder, record));
                if let Some(pipeline) = reopened_on {
                    let mut length = 0;
                    self.update_last_block(file, BlockState::UnderConstruction, |block| {
                        length = block.length
                    });
                    let writer = &mut self.open_file_mut(file).writer;
                    (writer.pipeline, writer.durable_length) = (pipeline.clone(), length);
                }
            }
            Edit::AddBlock { previous_length, id, stamp, ref pipeline, .. } => {
                if let Some(length) = previous_length {
                    self.update_last_block(file, BlockState::Complete, |block| block.length = length);
                }
                self.issue_stamp(stamp);
                self.add_block(file, Block { id, stamp, length: 0 });
                let writer = &mut self.open_file_mut(file).writer;
                (writer.pipeline, writer.durable_length) = (pipeline.clone(), 0);
            }
            Edit::AbandonBlock { .. } => self.abandon_block(file),
            Edit::Flush { length, .. } => {
                self.update_last_block(file, BlockState::UnderConstruction, |block| block.length = length);
            }
            Edit::SetPipeline { stamp, length, ref pipeline, .. } => {
                self.update_last_block(file, BlockState::UnderConstruction, |block| {
                    (block.stamp, block.length) = (stamp, length);
                });
                let writer = &mut self.open_file_mut(file).writer;
                (writer.pipeline, writer.durable_length) = (pipeline.clone(), length);
            }
            Edit::BeginRecovery { holder, stamp, .. } => {
                let writer = &mut self.open_file_mut(file).writer;
                (writer.holder, writer.opened_by, writer.recovery) = (holder.into(), None, Some(stamp));
                writer.recoveries += 1;
            }
            Edit::Truncate { kept_blocks, cut, copy, .. } => {
                let first_lost = kept_blocks - usize::from(copy.is_some());
                self.note_lost_replicas(file, first_lost, self.at(file).profile().replication);
                self.open(file, Writer::default());
                self.drop_blocks(file, kept_blocks);
                self.set_times(file, Some(time), None);
                let Some((bytes, stamp, holder)) = cut else { return self.close(file) };
                self.issue_stamp(stamp);
                let original = copy.map(|id| self.copy_last_block(file, id));
                self.update_last_block(file, BlockState::UnderConstruction, |block| block.length -= bytes);
                self.open_file_mut(file).writer = Writer {
                    recovery: Some(stamp),
                    recoveries: 1,
                    is_truncating: true,
                    original,
                    ..Writer::new(holder, record)
                };
            }
            Edit::Concat { ref sources, .. } => {
                self.open(file, Writer::default());
                for &source in sources {
                    let source = self.edited(source);
                    self.forget_versions(source);
                    self.recounting(source, |namespace| namespace.move_blocks(source, file));
                    self.delete(source, time);
                }
                self.close(file);
                self.set_times(file, Some(time), None);
            }
            Edit::Close { last_block, .. } => {
                if let Some(last) = last_block {
                    self.update_last_block(file, BlockState::Complete, |block| {
                        (block.stamp, block.length) = last
                    });
                }
                self.close(file);
                self.set_times(file, Some(time), None);
            }
            Edit::SetReplication { replication, .. } => self.set_replication(file, replication),
            _ => unreachable!("it is not an edit of a file's blocks"),
        }
    }

    fn apply_to_tree(&mut self, record: &Record<'_>) {
        let time = record.time;
        match record.edit {
            Edit::Mkdirs(ref path) => {
                self.add_path(path, time, None);
            }
            Edit::Create { ref path, replaced, replication, block_size, holder } => {
                replaced.into_iter().for_each(|old| self.delete(self.edited(old), time));
                let file = self.add_path(path, time, Some((replication, block_size)));
                self.open(file, Writer::new(holder, record));
            }
            Edit::NoEffect { .. }
            | Edit::RollTokenKey { .. }
            | Edit::IssueToken { .. }
            | Edit::RenewToken { .. }
            | Edit::CancelToken { .. }
            | Edit::ExpireTokens { .. } => {}
            Edit::IssueStamp(stamp) => self.issue_stamp(stamp),
            Edit::Rename { inode, parent, name, replaced } => {
                replaced.into_iter().for_each(|old| self.delete(self.edited(old), time));
                let slot = self.edited(inode);
                self.unlink(slot, time, false);
                self.set_name(slot, name.as_bytes());
                self.link(slot, self.edited(parent), time);
                self.arrive(slot);
            }
            Edit::Delete { inode } => self.delete(self.edited(inode), time),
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
            Edit::SetQuota { directory, ref quota } => self.set_quota(self.edited(directory), **quota),
            Edit::SetSnapshottable { directory, is_allowed } => {
                self.set_snapshottable(self.edited(directory), is_allowed)
            }
            Edit::CreateSnapshot { directory, id, name } => {
                self.create_snapshot(self.edited(directory), id, name, time, record.call)
            }
            Edit::RenameSnapshot { directory, old, new } => {
                self.rename_snapshot(self.edited(directory), old, new, time)
            }
            Edit::DeleteSnapshot { directory, name } => {
                self.delete_snapshot(self.edited(directory), name, time)
            }
            _ => unreachable!("it is an edit of a file's blocks"),
        }
    }

    pub(super) fn edited(&self, id: InodeId) -> u32 {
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

    fn issue_stamp(&mut self, stamp: GenStamp) {
        assert!(stamp > self.stored.totals.last_stamp, "stamp {stamp} is issued again");
        self.stored.totals.last_stamp = stamp;
    }
}
