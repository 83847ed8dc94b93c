//! The fixed records of the arenas, and the side tables' entries. Images hold them as they are.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use staddle_proto::{Block, BlockId, GenStamp};

use super::{BlockState, Quota, Tally, Writer};
use crate::store::SlotSet;

/// What an inode's `content` means.
pub mod kind {
    /// The record is no inode.
    pub const FREE: u8 = 0;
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

/// The bits that share a byte with an inode's kind.
pub mod flag {
    /// It has a history.
    pub const HISTORY: u8 = 0x10;
    pub const SNAPSHOTTABLE: u8 = 0x20;
    /// It is the top of a deleted tree that a snapshot holds, and its parent does not list it.
    pub const DELETED: u8 = 0x40;
    pub const ALL: u8 = 0xf0;
}

#[derive(Clone, Copy, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C, packed)]
pub struct InodeRecord {
    pub id: u64,
    /// `NO_SLOT` for the root, and for the top of a deleted tree that counts in no directory.
    pub parent: u32,
    pub name_slot: u32,
    pub profile: u32,
    pub content: u32,
    pub modified: LowTime,
    pub accessed: LowTime,
    pub name_length: u8,
    pub kind_and_flags: u8,
}

impl InodeRecord {
    #[inline]
    pub fn kind(&self) -> u8 {
        self.kind_and_flags & !flag::ALL
    }

    /// Whether it has any of these.
    #[inline]
    pub fn has(&self, flags: u8) -> bool {
        self.kind_and_flags & flags != 0
    }

    pub fn set(&mut self, flag: u8, is_set: bool) {
        self.kind_and_flags = self.kind_and_flags & !flag | if is_set { flag } else { 0 };
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Directory {
    pub children: SlotSet,
    /// The sum of the children's shares, and of what snapshots hold here.
    pub tally: Tally,
    pub quota: Option<Arc<Quota>>,
    /// The most levels of directories that it has ever had below it.
    pub levels_below: u32,
}

/// The low 40 bits of a time in milliseconds. The rest changes every 35 years, and is in the profile.
#[derive(Clone, Copy, Pod, Zeroable, Serialize, Deserialize)]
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
