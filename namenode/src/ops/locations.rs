//! Where a file's blocks are.

use staddle_proto::Block;
use staddle_proto::hadoop::{ExtendedBlockProto, LocatedBlockProto, LocatedBlocksProto};

use super::{Access, Failure, Outcome, Reading};
use crate::blocks::DiskId;
use crate::namespace::{BlockInfo, BlockSlot, BlockState, Inode};

impl<'a> Reading<'a> {
    pub fn block_locations(self, path: &str, offset: u64, length: u64) -> Outcome<LocatedBlocksProto> {
        self.open(path, offset, length).map(|(located, _)| located)
    }

    /// The same, with the file.
    pub fn open(self, path: &str, offset: u64, length: u64) -> Outcome<(LocatedBlocksProto, Inode<'a>)> {
        if (offset as i64) < 0 || (length as i64) < 0 {
            return Err(Failure::IllegalArgument
                .because(format!("Negative offset or length is not supported. File: {path}")));
        }
        let file = self.resolve(path)?.file()?;
        self.check_readable_by_superuser(file)?;
        self.user().check(file, Access::READ)?;
        let located = self.located_blocks(file, offset, length)?;
        if located.blocks.iter().any(|block| block.locs.is_empty())
            && let Some(mode) = self.state.blocks.safe_mode().filter(|mode| !mode.manual)
        {
            let message =
                format!("Zero blocklocations for {path}. Name node is in safe mode. {}", mode.reason);
            return Err(Failure::Retriable.for_now(message));
        }
        Ok((located, file))
    }

    /// The blocks that overlap a range. The file's length leaves out an unfinished last block, whose
    /// length a reader asks of a DataNode.
    pub(super) fn located_blocks(
        self,
        file: Inode<'_>,
        offset: u64,
        length: u64,
    ) -> Outcome<LocatedBlocksProto> {
        let mut located =
            LocatedBlocksProto { under_construction: file.writer().is_some(), ..Default::default() };
        let mut blocks = file.extents();
        while let Some((slot, info, bytes)) = blocks.next() {
            let (start, is_last) = (located.file_length, blocks.len() == 0);
            let is_wanted = match located.blocks.is_empty() {
                true => start + bytes > offset,
                false => start < offset.saturating_add(length),
            };
            // A snapshot has the length that the block had then, whatever is being written to it now.
            let is_complete = info.state == BlockState::Complete || file.is_in_snapshot();
            let locate = || {
                let mut block = self.locate(slot, &info, start);
                block.b.num_bytes = Some(bytes);
                block
            };
            located.file_length += if is_complete { bytes } else { 0 };
            if is_last {
                let block = locate();
                located.blocks.extend(is_wanted.then(|| block.clone()));
                (located.last_block, located.is_last_block_complete) = (Some(block), is_complete);
            } else if is_wanted {
                located.blocks.push(locate());
            }
        }
        // An observer's reports can lag, and it is not told of pipelines.
        let is_unsure = |block: &LocatedBlockProto| block.locs.is_empty() || block.corrupt;
        if self.is_observer && located.blocks.iter().chain(&located.last_block).any(is_unsure) {
            return Err(Failure::RetryOnActive.because(format!("Zero blocklocations for {}", file.path())));
        }
        Ok(located)
    }

    pub(super) fn locate(self, slot: BlockSlot, info: &BlockInfo, offset: u64) -> LocatedBlockProto {
        let replicas = self.state.blocks.locate_for(self.request.address, slot, info, self.now);
        LocatedBlockProto { corrupt: replicas.corrupt, ..self.located(info.block, offset, &replicas.disks) }
    }

    pub(super) fn located(self, block: Block, offset: u64, disks: &[DiskId]) -> LocatedBlockProto {
        let (locs, storage_i_ds) = disks.iter().map(|&disk| self.state.blocks.describe(disk)).unzip();
        LocatedBlockProto {
            b: ExtendedBlockProto::new(&self.state.identity.block_pool_id, block),
            offset,
            locs,
            is_cached: vec![false; disks.len()],
            storage_types: disks.iter().map(|&disk| self.state.blocks.storage_type(disk).into()).collect(),
            storage_i_ds,
            ..Default::default()
        }
    }
}
