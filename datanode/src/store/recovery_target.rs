//! A recovery's two steps on the block that it names.
//!
//! To truncate a block that a snapshot keeps, the NameNode names a new block and its original. A DataNode without the
//! new one answers for the original, which it leaves alone, and finishes by copying the start of it.

use staddle_proto::{
    Block, BlockId, GenStamp,
    peer::{FreezeAnswer, Original, RecoveryTarget},
};

use super::{Durability, Store, StoreError};
use crate::{
    files::Piece,
    replica::{
        Refusal,
        admission::{Stage, WriteRequest},
    },
};

const COPY_STEP_BYTES: usize = 1 << 20;

impl Store {
    pub fn freeze_target(&self, target: &RecoveryTarget) -> Result<FreezeAnswer, StoreError> {
        let (id, recovery) = (BlockId(target.block_id), GenStamp(target.recovery_stamp));
        let answer = self.freeze(id, GenStamp(target.stamp), recovery)?;
        let original = target.original.filter(|_| answer.replica.is_none());
        match original.and_then(|it| self.find(BlockId(it.block_id), GenStamp(it.stamp)).ok()) {
            Some(replica) => Ok(FreezeAnswer { replica: Some(replica.into()), may_be_on_failed_disk: false }),
            None => Ok(answer),
        }
    }

    /// Returns the storage id of the finalized replica.
    pub fn finish_target(
        &self,
        target: &RecoveryTarget,
        length: u64,
        truncating: bool,
    ) -> Result<String, StoreError> {
        let (id, recovery) = (BlockId(target.block_id), GenStamp(target.recovery_stamp));
        match target.original.filter(|_| self.find(id, GenStamp(target.stamp)).is_err()) {
            Some(original) => self.copy_start(original, Block { id, stamp: recovery, length }),
            None => self.finish_recovery(id, recovery, length, truncating),
        }
    }

    fn copy_start(&self, original: Original, block: Block) -> Result<String, StoreError> {
        let from = BlockId(original.block_id);
        let (replica, mut reader) = self.read(from, GenStamp(original.stamp))?;
        if reader.length() < block.length {
            return Err(Refusal::TooShort { length: reader.length(), needed: block.length }.into());
        }
        self.note_damage(from, &replica, reader.shorten(block.length))?;
        let checksum = reader.checksum();
        let mut writer = self.write(&WriteRequest {
            stage: Stage::CopyFinalized,
            block,
            new_stamp: block.stamp,
            expected: 0..=0,
            checksum,
            is_alone: true,
            storage_type: Some(self.volume(replica.volume).storage_type),
        })?;
        let mut bytes = Vec::new();
        for window in reader.windows(COPY_STEP_BYTES) {
            bytes.clear();
            self.note_damage(from, &replica, reader.read_verified(window.clone(), &mut bytes))?;
            let (sums, data) = bytes.split_at(checksum.sums_bytes(window.end - window.start) as usize);
            writer.append(&[Piece { offset: window.start, data, sums, checksum }], Durability::Written)?;
        }
        writer.append(&[], Durability::Closed(block.length))?;
        Ok(self.volume(self.find(block.id, block.stamp)?.volume).storage_id.clone())
    }
}
