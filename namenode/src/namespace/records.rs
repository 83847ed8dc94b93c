//! The fixed records of the arenas, and the side tables' entries. Images hold them as they are.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use staddle_proto::{Block, BlockId, GenStamp};

use super::{BlockState, Writer};

/// What an inode's `content` means. Zero marks a free record.
pub mod kind {
    /// A slot in the directory table.
    pub const DIRECTORY: u8 = 1;
    /// A closed file without blocks.
    pub const EMPTY: u8 = 2;
    /// A closed file, and the slot of its one block.
    pub const ONE_BLOCK: u8 = 3;
    /// A closed file, and a slot in the table of block lists.
    pub const MANY_BLOCKS: u8 = 4;
    /// A slot in the table of open files.
    pub const OPEN: u8 = 5;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct InodeRecord {
    pub id: u64,
    /// `NO_SLOT` for the root, and for the top of a deleted tree.
    pub parent: u32,
    pub name_slot: u32,
    pub profile: u32,
    pub content: u32,
    pub modified: LowTime,
    pub accessed: LowTime,
    pub name_length: u8,
    pub kind: u8,
}

/// The low 40 bits of a time in milliseconds. The rest changes every 35 years, and is in the profile.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub struct LowTime([u8; 5]);

impl LowTime {
    pub fn split(millis: i64) -> (i32, Self) {
        let [a, b, c, d, e, ..] = millis.to_le_bytes();
        ((millis >> 40) as i32, Self([a, b, c, d, e]))
    }

    pub fn join(self, era: i32) -> i64 {
        let [a, b, c, d, e] = self.0;
        i64::from(era) << 40 | i64::from_le_bytes([a, b, c, d, e, 0, 0, 0])
    }
}

/// The longest block that a record can describe: a byte short of 1 TiB.
pub const MAX_BLOCK_BYTES: u64 = (1 << 40) - 1;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct BlockRecord {
    pub id: u64,
    stamp: u64,
    pub inode: u32,
    length: [u8; 5],
    /// Zero marks a free record.
    state: u8,
}

impl BlockRecord {
    pub fn new(block: Block, state: BlockState, inode: u32) -> Self {
        assert!(block.length <= MAX_BLOCK_BYTES, "lengths are checked before they are stored");
        let [a, b, c, d, e, ..] = block.length.to_le_bytes();
        let state = if state == BlockState::Complete { 2 } else { 1 };
        Self { id: block.id.0, stamp: block.stamp.0, inode, length: [a, b, c, d, e], state }
    }

    pub fn block(&self) -> Block {
        let [a, b, c, d, e] = self.length;
        let length = u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]);
        Block { id: BlockId(self.id), stamp: GenStamp(self.stamp), length }
    }

    pub fn state(&self) -> Option<BlockState> {
        match self.state {
            0 => None,
            1 => Some(BlockState::UnderConstruction),
            _ => Some(BlockState::Complete),
        }
    }
}

/// Only the last of its blocks can be under construction.
#[derive(Clone, Serialize, Deserialize)]
pub struct OpenFile {
    pub inode: u32,
    pub writer: Writer,
    pub blocks: SmallVec<[u32; 4]>,
}

const _: () = assert!(size_of::<InodeRecord>() == 36 && size_of::<BlockRecord>() == 26);
