//! What a writer does with its file's last block. Apart from `update_pipeline`, each call recognizes
//! a resend by the state that it finds.

use staddle_proto::hadoop::{DatanodeIdProto, DatanodeInfoProto, LocatedBlockProto};
use staddle_proto::{Block, Encoded, InodeId};
use staddle_security::block_token::Modes;

use super::files::same_version;
use super::quotas::space_of;
use super::{Failure, FileRef, Outcome, Reading, Writing};
use crate::blocks::{DiskId, TargetRequest, Wishes, fingerprint};
use crate::edits::Edit;
use crate::namespace::{BlockCatalog, BlockInfo, BlockSlot, BlockState, Inode, MAX_BLOCK_BYTES};

impl Writing<'_> {
    pub fn add_block(
        &mut self,
        file: FileRef<'_>,
        previous: Option<Block>,
        excluded: &[DatanodeInfoProto],
        wishes: Wishes<'_>,
    ) -> Outcome<Encoded<LocatedBlockProto>> {
        let view = self.read();
        let inode = view.held_file(file)?;
        let (id, profile) = (inode.id(), inode.profile());
        let wanted = TargetRequest {
            count: profile.replication.into(),
            block_size: profile.block_size,
            wishes,
            excluded,
            existing: &[],
            existing_types: &[],
            policy: view.policy_in_force(inode),
        };
        if let Some((slot, info)) = granted_before(inode, previous) {
            let disks = self.state.blocks.locate(slot, &info, self.now).disks;
            // After a failover, nobody may know which disks were chosen.
            return if disks.is_empty() {
                self.place_again(id, info.block, &wanted, file.path)
            } else {
                Ok(view.located(info.block, inode.length(), &disks, Modes::WRITE))
            };
        }

        let previous_length = view.finished_length(inode, previous)?;
        let limit = self.state.settings.limits.blocks_per_file;
        if inode.blocks().len() >= limit {
            return Err(Failure::Io.because(format!(
                "File has reached the limit on maximum number of blocks (dfs.namenode.fs-limits.max-blocks-per-file): {limit}"
            )));
        }
        // The block before this one gives back what was set aside for it and not used.
        view.check_space_quota(inode, || {
            let unused = previous_length.map_or(0, |length| profile.block_size.saturating_sub(length));
            (space_of(inode, profile.block_size), space_of(inode, unused))
        })?;
        let (block, stamp) = (view.namespace().next_block_id(), view.namespace().last_stamp().next());
        let disks = self.choose(&wanted, file.path)?;
        let pipeline = self.state.blocks.fingerprints(&disks);
        self.apply(Edit::AddBlock { file: id, previous_length, id: block, stamp, pipeline });
        Ok(self.expect_last_block(id, &disks))
    }

    pub fn abandon_block(&mut self, file: FileRef<'_>, block: Block) -> Outcome<()> {
        let inode = self.read().held_file(file)?;
        match unfinished_block(inode).filter(|(_, last)| last.block.id == block.id) {
            // A reopened block holds bytes of a file that was closed.
            Some((_, last)) if last.block.length > 0 => Err(Failure::Io
                .because(format!("Cannot abandon blk_{}, which holds data of {}", block.id, file.path))),
            Some(_) => {
                self.apply(Edit::AbandonBlock { file: inode.id() });
                Ok(())
            }
            None => Ok(()),
        }
    }

    /// Records how much of the last block the writer has flushed, if it says.
    pub fn fsync(&mut self, file: FileRef<'_>, last_block_length: u64) -> Outcome<()> {
        let inode = self.read().held_file(file)?;
        if unfinished_block(inode).is_some_and(|(_, last)| last_block_length > last.block.length) {
            let length = check_length(last_block_length)?;
            self.apply(Edit::Flush { file: inode.id(), length });
        }
        Ok(())
    }

    /// The pipeline's surviving nodes, and as many new ones as can be had, up to `count`.
    pub fn additional_datanodes(
        &mut self,
        file: FileRef<'_>,
        block: Block,
        (existing, storage_ids): (&[DatanodeInfoProto], &[String]),
        excluded: &[DatanodeInfoProto],
        count: usize,
    ) -> Outcome<Encoded<LocatedBlockProto>> {
        let inode = self.read().held_file(file)?;
        // The answer's token would let the writer of one file copy out any other's block.
        if unfinished_block(inode).is_none_or(|(_, last)| last.block.id != block.id) {
            return Err(Failure::Io
                .because(format!("blk_{} is not the block being written to {}", block.id, file.path)));
        }
        let storage_id = |index: usize| storage_ids.get(index).map_or("", String::as_str);
        let type_of = |(index, node)| self.state.blocks.storage_type_named(node, storage_id(index));
        let existing_types: Vec<_> = existing.iter().enumerate().map(type_of).collect();
        let wanted = TargetRequest {
            count,
            block_size: inode.profile().block_size,
            wishes: Wishes::default(),
            excluded,
            existing,
            existing_types: &existing_types,
            policy: self.read().policy_in_force(inode),
        };
        let added = self.state.blocks.choose_targets(&wanted, self.now).unwrap_or_default();
        // Java adopts this list before it checks it. Were a node that seems dead from here left out, the
        // writer would lose that replica, and send nothing to the new node.
        let members =
            existing.iter().enumerate().map(|(index, node)| (node, storage_id(index), existing_types[index]));
        Ok(self.read().extended(block, members, &added))
    }

    /// Issues a stamp for the block, which keeps its old one until `update_pipeline`.
    pub fn new_stamp(&mut self, block: Block, holder: &str) -> Outcome<Encoded<LocatedBlockProto>> {
        self.read().held_block(block, holder)?;
        let stamp = self.state.namespace().last_stamp().next();
        self.apply(Edit::IssueStamp(stamp));
        Ok(self.read().located(Block { stamp, ..block }, 0, &[], Modes::WRITE))
    }

    pub fn update_pipeline(
        &mut self,
        holder: &str,
        new: Block,
        nodes: &[DatanodeIdProto],
        storage_ids: &[String],
    ) -> Outcome<()> {
        let (file, slot, old) = self.read().held_block(new, holder)?;
        if new.stamp <= old.stamp
            || new.stamp > self.state.namespace().last_stamp()
            || new.length < old.length
        {
            return Err(Failure::Io.because(format!(
                "Cannot update blk_{}_{} (len={}) to stamp {} (len={}): it is older, or was never issued",
                old.id, old.stamp, old.length, new.stamp, new.length
            )));
        }
        let disks = self.state.blocks.disks_of(nodes, storage_ids);
        let pipeline = nodes.iter().map(|node| fingerprint(&node.datanode_uuid)).collect();
        self.commit(Edit::SetPipeline {
            file,
            stamp: new.stamp,
            length: check_length(new.length)?,
            pipeline,
        })?;
        self.state.blocks.expect_replicas(slot, &disks);
        Ok(())
    }

    fn choose(&mut self, wanted: &TargetRequest<'_>, path: &str) -> Outcome<Vec<DiskId>> {
        let chosen = self.state.blocks.choose_targets(wanted, self.now);
        chosen.map_err(|reasons| Failure::Io.for_now(format!("File {path} {reasons}")))
    }

    fn place_again(
        &mut self,
        file: InodeId,
        Block { stamp, length, .. }: Block,
        wanted: &TargetRequest<'_>,
        path: &str,
    ) -> Outcome<Encoded<LocatedBlockProto>> {
        let disks = self.choose(wanted, path)?;
        self.apply(Edit::SetPipeline {
            file,
            stamp,
            length,
            pipeline: self.state.blocks.fingerprints(&disks),
        });
        Ok(self.expect_last_block(file, &disks))
    }

    fn expect_last_block(&mut self, file: InodeId, disks: &[DiskId]) -> Encoded<LocatedBlockProto> {
        let inode = self.read().known(file);
        let (slot, info) = unfinished_block(inode).expect("a block was just added");
        let located = self.read().located(info.block, inode.length(), disks, Modes::WRITE);
        self.state.blocks.expect_replicas(slot, disks);
        located
    }
}

impl Reading<'_> {
    /// The length at which the writer ends its last block, once enough replicas have it. `None` if
    /// the file has no unfinished block.
    pub(super) fn finished_length(self, file: Inode<'_>, last: Option<Block>) -> Outcome<Option<u64>> {
        let stored = file.blocks().next_back().map(|(_, info)| info.block);
        let unfinished = unfinished_block(file);
        if !same_version(stored, last) && (last.is_some() || unfinished.is_some()) {
            let name = |block: Option<Block>| {
                block.map_or("none".into(), |it| format!("blk_{}_{}", it.id, it.stamp))
            };
            let (path, given, actual) = (file.path(), name(last), name(stored));
            return Err(Failure::Io
                .because(format!("The last block of {path} is {actual}, and the writer gave {given}")));
        }
        let Some(((slot, info), block)) = unfinished.zip(last) else { return Ok(None) };
        check_length(block.length)?;
        if self.state.blocks.has_minimum_replicas(slot, &BlockInfo { block, ..info }) {
            return Ok(Some(block.length));
        }
        Err(Failure::NotReplicatedYet.for_now(format!("Not replicated yet: {}", file.path())))
    }

    fn held_block(self, block: Block, holder: &str) -> Outcome<(InodeId, BlockSlot, Block)> {
        let namespace = self.namespace();
        let file =
            namespace.find_block(block.id).and_then(|slot| namespace.find(namespace.file_of(slot)?.id()));
        let last = file.and_then(unfinished_block).filter(|(_, last)| last.block.id == block.id);
        let Some((file, (slot, last))) = file.zip(last) else {
            return Err(
                Failure::Io.because(format!("blk_{} does not exist, or is not under construction", block.id))
            );
        };
        self.check_holder(file, holder)?;
        Ok((file.id(), slot, last.block))
    }
}

pub(super) fn unfinished_block(file: Inode<'_>) -> Option<(BlockSlot, BlockInfo)> {
    file.blocks().next_back().filter(|(_, info)| info.state != BlockState::Complete)
}

/// The block that an earlier send of this `add_block` was given.
fn granted_before(file: Inode<'_>, previous: Option<Block>) -> Option<(BlockSlot, BlockInfo)> {
    let penultimate = file.blocks().nth_back(1).map(|(_, info)| info.block);
    // After an append to a full block, the writer names no previous one.
    let follows_previous = previous.is_none() || same_version(penultimate, previous);
    unfinished_block(file).filter(|(_, last)| last.block.length == 0 && follows_previous)
}

fn check_length(length: u64) -> Outcome<u64> {
    if length <= MAX_BLOCK_BYTES {
        return Ok(length);
    }
    Err(Failure::Io.because(format!("A block of {length} bytes is over the limit of {MAX_BLOCK_BYTES}")))
}
