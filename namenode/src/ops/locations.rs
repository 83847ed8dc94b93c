//! Where a file's blocks are: the fields of `LocatedBlocksProto` and `LocatedBlockProto`.

use staddle_proto::hadoop::{GetBlockLocationsResponseProto, LocatedBlockProto};
use staddle_proto::{Block, Encoded, Wire};

use super::{Access, Failure, Outcome, Reading};
use crate::blocks::DiskId;
use crate::namespace::{BlockInfo, BlockSlot, BlockState, Inode};

/// Enough for a block with three replicas.
const LOCATED_BYTES: usize = 512;

impl<'a> Reading<'a> {
    /// The answer, and the file.
    pub fn open(
        self,
        path: &str,
        offset: u64,
        length: u64,
    ) -> Outcome<(Encoded<GetBlockLocationsResponseProto>, Inode<'a>)> {
        if (offset as i64) < 0 || (length as i64) < 0 {
            return Err(Failure::BadArgument
                .because(format!("Negative offset or length is not supported. File: {path}")));
        }
        let file = self.resolve(path)?.file()?;
        self.check_readable_by_superuser(file)?;
        self.user().check(file, Access::READ)?;
        let mut wire = Wire::with_capacity(2 * LOCATED_BYTES);
        if !wire.nested(1, |wire| self.write_blocks(file, offset, length, wire))?
            && let Some(mode) = self.state.blocks.safe_mode().filter(|mode| !mode.manual)
        {
            let message =
                format!("Zero blocklocations for {path}. Name node is in safe mode. {}", mode.reason);
            return Err(Failure::Retriable.for_now(message));
        }
        Ok((wire.finish(), file))
    }

    /// Writes the blocks that overlap a range, and says whether each has a location. The file's length leaves
    /// out an unfinished last block, whose length a reader asks of a DataNode.
    pub(super) fn write_blocks(
        self,
        file: Inode<'_>,
        offset: u64,
        length: u64,
        wire: &mut Wire,
    ) -> Outcome<bool> {
        let (mut file_length, mut is_complete, mut has_begun, mut is_located) = (0, false, false, true);
        let mut blocks = file.extents();
        while let Some((slot, info, bytes)) = blocks.next() {
            let (start, is_last) = (file_length, blocks.len() == 0);
            let is_wanted =
                if has_begun { start < offset.saturating_add(length) } else { start + bytes > offset };
            // A snapshot has the length that the block had then, whatever is being written to it now.
            is_complete = info.state == BlockState::Complete || file.is_in_snapshot();
            file_length += if is_complete { bytes } else { 0 };
            if !is_wanted && !is_last {
                continue;
            }
            let replicas = self.state.blocks.locate_for(self.request.address, slot, &info, self.now);
            // An observer's reports can lag, and it is not told of pipelines.
            if self.is_observer && (replicas.disks.is_empty() || replicas.corrupt) {
                return Err(
                    Failure::RetryOnActive.because(format!("Zero blocklocations for {}", file.path()))
                );
            }
            let (block, position) = (Block { length: bytes, ..info.block }, wire.position());
            wire.nested(if is_wanted { 2 } else { 4 }, |wire| {
                self.write_block(block, start, &replicas.disks, replicas.corrupt, wire)
            });
            if is_wanted && is_last {
                wire.repeat_as(4, position..wire.position());
            }
            has_begun |= is_wanted;
            is_located &= !is_wanted || !replicas.disks.is_empty();
        }
        wire.number(1, file_length);
        wire.number(3, file.writer().is_some());
        wire.number(5, is_complete);
        Ok(is_located)
    }

    pub(super) fn locate(self, slot: BlockSlot, info: &BlockInfo, offset: u64) -> LocatedBlockProto {
        let replicas = self.state.blocks.locate_for(self.request.address, slot, info, self.now);
        LocatedBlockProto { corrupt: replicas.corrupt, ..self.located(info.block, offset, &replicas.disks) }
    }

    pub(super) fn located(self, block: Block, offset: u64, disks: &[DiskId]) -> LocatedBlockProto {
        let mut wire = Wire::with_capacity(LOCATED_BYTES);
        self.write_block(block, offset, disks, false, &mut wire);
        wire.finish().decode()
    }

    fn write_block(self, block: Block, offset: u64, disks: &[DiskId], is_corrupt: bool, wire: &mut Wire) {
        let blocks = &self.state.blocks;
        wire.nested(1, |wire| {
            wire.bytes(1, &self.state.identity.block_pool_id);
            wire.number(2, block.id.0);
            wire.number(3, block.stamp.0);
            wire.number(4, block.length);
        });
        wire.number(2, offset);
        wire.number(4, is_corrupt);
        // The token, whose fields are required, and empty while security is off.
        wire.nested(5, |token| (1..=4).for_each(|field| token.bytes(field, b"")));
        for &disk in disks {
            wire.nested(3, |wire| blocks.write_owner(disk, wire));
            // Not cached. Every protobuf reader takes a packed field unpacked too.
            wire.number(6, false);
            wire.number(7, blocks.storage_type(disk) as u32);
            wire.bytes(8, blocks.storage_id(disk));
        }
    }
}
