//! Where a file's blocks are: the fields of `LocatedBlocksProto` and `LocatedBlockProto`. Whoever asks for a token
//! here has checked that the user may do what it allows.

use prost::Message;
use staddle_proto::hadoop::{
    DatanodeInfoProto, GetBlockLocationsResponseProto, LocatedBlockProto, StorageTypeProto,
};
use staddle_proto::{Block, Encoded, Wire};
use staddle_security::block_token::Modes;

use super::{Access, Failure, Outcome, Reading};
use crate::blocks::{DiskId, Located};
use crate::namespace::{BlockInfo, BlockSlot, BlockState, Inode};

/// Enough for a block with three replicas and a token.
const LOCATED_BYTES: usize = 640;

/// A member of a pipeline as its writer names it, with the id and the type of its disk.
pub(super) type Member<'a> = (&'a DatanodeInfoProto, &'a str, StorageTypeProto);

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
        self.check_may_read(file)?;
        let mut wire = Wire::with_capacity(2 * LOCATED_BYTES);
        if !wire.nested(1, |wire| self.write_blocks(file, offset, length, Modes::READ, wire))?
            && let Some(mode) = self.state.blocks.safe_mode().filter(|mode| !mode.manual)
        {
            let message =
                format!("Zero blocklocations for {path}. Name node is in safe mode. {}", mode.reason);
            return Err(Failure::Retriable.for_now(message));
        }
        Ok((wire.finish(), file))
    }

    /// What it takes to be given tokens for reading a file's blocks.
    pub(super) fn check_may_read(self, file: Inode<'_>) -> Outcome<()> {
        self.check_readable_by_superuser(file)?;
        self.user().check(file, Access::READ)
    }

    /// Writes the blocks that overlap a range, and says whether each has a location. The file's length leaves
    /// out an unfinished last block, whose length a reader asks of a DataNode.
    pub(super) fn write_blocks(
        self,
        file: Inode<'_>,
        offset: u64,
        length: u64,
        modes: Modes,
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
                self.write_block(block, start, replicas.corrupt, modes, wire);
                self.write_disks(&replicas.disks, wire);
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

    /// An unfinished block, for its writer.
    pub(super) fn locate(self, slot: BlockSlot, info: &BlockInfo, offset: u64) -> Encoded<LocatedBlockProto> {
        let Located { disks, .. } = self.state.blocks.locate(slot, info, self.now);
        self.located(info.block, offset, &disks, Modes::WRITE)
    }

    pub(super) fn located(
        self,
        block: Block,
        offset: u64,
        disks: &[DiskId],
        modes: Modes,
    ) -> Encoded<LocatedBlockProto> {
        let mut wire = Wire::with_capacity(LOCATED_BYTES);
        self.write_block(block, offset, false, modes, &mut wire);
        self.write_disks(disks, &mut wire);
        wire.finish()
    }

    /// A pipeline with new members. The DataNode that copies the block to one passes the token on, to write with.
    pub(super) fn extended<'m>(
        self,
        block: Block,
        members: impl Iterator<Item = Member<'m>>,
        added: &[DiskId],
    ) -> Encoded<LocatedBlockProto> {
        let mut wire = Wire::with_capacity(LOCATED_BYTES);
        self.write_block(block, u64::MAX, false, Modes::COPY | Modes::WRITE, &mut wire);
        for (node, storage_id, storage_type) in members {
            wire.bytes(3, node.encode_to_vec());
            write_storage(storage_id, storage_type, &mut wire);
        }
        self.write_disks(added, &mut wire);
        wire.finish()
    }

    fn write_block(self, block: Block, offset: u64, is_corrupt: bool, modes: Modes, wire: &mut Wire) {
        wire.nested(1, |wire| {
            wire.bytes(1, &self.state.identity.block_pool_id);
            wire.number(2, block.id.0);
            wire.number(3, block.stamp.0);
            wire.number(4, block.length);
        });
        wire.number(2, offset);
        wire.number(4, is_corrupt);
        wire.nested(5, |token| match self.state.blocks.issuer().filter(|_| modes != Modes::NONE) {
            Some(issuer) => issuer.write_token(&self.user().name, block.id, modes, token),
            // Its fields are required.
            None => (1..=4).for_each(|field| token.bytes(field, b"")),
        });
    }

    fn write_disks(self, disks: &[DiskId], wire: &mut Wire) {
        let blocks = &self.state.blocks;
        for &disk in disks {
            wire.nested(3, |wire| blocks.write_owner(disk, wire));
            write_storage(blocks.storage_id(disk), blocks.storage_type(disk), wire);
        }
    }
}

fn write_storage(id: &str, storage_type: StorageTypeProto, wire: &mut Wire) {
    // Not cached. Every protobuf reader takes a packed field unpacked too.
    wire.number(6, false);
    wire.number(7, storage_type as u32);
    wire.bytes(8, id);
}
