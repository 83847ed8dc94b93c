//! Checks a tree's blocks in slices, and words what it finds as Hadoop does.

use std::collections::{BTreeMap, VecDeque};

use staddle_proto::hadoop::DatanodeInfoProto;
use staddle_proto::{Block, InodeId};

use super::fsck_summary::{Loss, Summary};
use crate::namespace::{BlockInfo, BlockSlot, BlockState, Inode, Walk};
use crate::ops::{Access, Outcome, Reading};

/// A slice ends once it has looked at this many files and blocks, or written this much.
const SLICE_STEPS: usize = 2_048;
const SLICE_TEXT_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Flags {
    files: bool,
    blocks: bool,
    locations: bool,
    racks: bool,
    open_files: bool,
    pub list_corrupt: bool,
}

impl Flags {
    /// Leaves the parameters that it does not know.
    pub fn take_from(query: &mut BTreeMap<String, String>) -> Self {
        let mut take = |name| query.remove(name).is_some();
        // Hadoop ignores it too.
        take("showprogress");
        Self {
            files: take("files"),
            blocks: take("blocks"),
            locations: take("locations"),
            racks: take("racks"),
            open_files: take("openforwrite"),
            list_corrupt: take("listcorruptfileblocks"),
        }
    }
}

pub struct Check {
    path: String,
    flags: Flags,
    /// `None` until the path is found.
    walk: Option<Walk>,
    /// What the last slice of the walk found. A file may have thousands of blocks, so they take turns.
    unchecked: VecDeque<InodeId>,
    summary: Summary,
    /// Written and not yet sent.
    pub text: String,
}

impl Check {
    pub fn new(path: String, flags: Flags) -> Self {
        Self {
            path,
            flags,
            walk: None,
            unchecked: VecDeque::new(),
            summary: Summary::default(),
            text: String::new(),
        }
    }

    /// Does one slice, and says whether that was the last.
    pub fn advance(&mut self, reading: Reading<'_>) -> Outcome<bool> {
        let walk = match &mut self.walk {
            Some(walk) => walk,
            None => match reading.file_info(&self.path, false)?.and_then(|status| status.file_id) {
                Some(top) => self.walk.insert(Walk::new(InodeId(top))),
                None => return Ok(true),
            },
        };
        if self.unchecked.is_empty() {
            walk.advance(reading.namespace(), |inode| {
                let access = if inode.is_directory() { Access::LIST } else { Access::READ };
                reading.user().check(inode, access).map(|()| self.unchecked.push_back(inode.id()))
            })?;
            if self.unchecked.is_empty() && !self.flags.list_corrupt {
                self.text += &self.summary.render(reading.state);
            }
            return Ok(self.unchecked.is_empty());
        }
        let mut steps = 0;
        while steps < SLICE_STEPS
            && self.text.len() < SLICE_TEXT_BYTES
            && let Some(id) = self.unchecked.pop_front()
        {
            let Some(inode) = reading.namespace().find(id) else { continue };
            steps += 1 + inode.blocks().len();
            if self.flags.list_corrupt {
                self.list_lost_blocks(inode, reading);
            } else if inode.is_directory() {
                self.check_directory(inode);
            } else {
                self.check_file(inode, reading);
            }
        }
        Ok(false)
    }

    /// The page's last line.
    pub fn verdict(&self) -> String {
        let verdict = match (self.flags.list_corrupt, self.summary.corrupt_files > 0) {
            _ if self.walk.is_none() => return format!("Path '{}' does not exist", self.path),
            (false, false) => "is HEALTHY",
            (false, true) => "is CORRUPT",
            (true, false) => "has no CORRUPT files",
            (true, true) => "has no more CORRUPT files",
        };
        format!("The filesystem under path '{}' {verdict}", self.path)
    }

    fn list_lost_blocks(&mut self, inode: Inode<'_>, reading: Reading<'_>) {
        for (slot, info) in inode.blocks().filter(|(_, info)| info.state == BlockState::Complete) {
            if reading.state.blocks.census(slot, &info).good == 0 {
                self.summary.corrupt_files += 1;
                self.text += &format!("blk_{}\t{}\n", info.block.id, inode.path());
            }
        }
    }

    fn check_directory(&mut self, directory: Inode<'_>) {
        self.summary.directories += 1;
        if self.flags.files {
            self.text += &format!("{} <dir>\n", directory.path());
        }
    }

    fn check_file(&mut self, file: Inode<'_>, reading: Reading<'_>) {
        let (length, count, is_open) = (file.length(), file.blocks().len(), file.writer().is_some());
        if is_open && !self.flags.open_files {
            return self.summary.unchecked.add(length, count);
        }
        self.summary.checked.add(length, count);
        let is_listed = is_open || self.flags.files;
        if is_listed {
            let (path, replication) = (file.path(), file.profile().replication);
            let open = if is_open { ", OPENFORWRITE" } else { "" };
            self.text += &format!(
                "{path} {length} bytes, replicated: replication={replication}, {count} block(s){open}: "
            );
        }
        let findings = self.check_blocks(file, reading);
        if is_listed && findings.is_empty() {
            self.text += " OK\n";
        }
        for finding in findings {
            self.text +=
                &if is_listed { format!("{finding}\n") } else { format!("{}:{finding}\n", file.path()) };
        }
        if self.flags.files && self.flags.blocks {
            for (number, (slot, info)) in file.blocks().enumerate() {
                self.list_block(number, slot, &info, reading);
            }
            self.text += "\n";
        }
    }

    /// Counts a file's complete blocks, and says what is wrong with them.
    fn check_blocks(&mut self, file: Inode<'_>, reading: Reading<'_>) -> Vec<String> {
        let (blocks, pool) = (&reading.state.blocks, &reading.state.identity.block_pool_id);
        let (mut findings, mut missing, mut corrupt) = (Vec::new(), Loss::default(), Loss::default());
        for (slot, info) in file.blocks().filter(|(_, info)| info.state == BlockState::Complete) {
            let (census, wanted) = (blocks.census(slot, &info), info.replication);
            self.summary.add_block(census.good as u64, wanted.into(), blocks.minimum_replicas().into());
            if census.good == 0 && census.corrupt + census.stale > 0 {
                corrupt.add(info.block);
                self.summary.corrupt.add(info.block);
                findings.push(format!(" CORRUPT blockpool {pool} block blk_{}", info.block.id));
            } else if census.good == 0 {
                missing.add(info.block);
                self.summary.missing.add(info.block);
            } else if census.good < wanted.into() {
                findings.push(format!(
                    "  Under replicated {}. Target Replicas is {wanted} but found {} live replica(s), \
                     0 decommissioned replica(s), 0 decommissioning replica(s).",
                    block_name(info.block, reading),
                    census.good
                ));
            }
        }
        for (word, Loss { blocks, bytes }) in [("MISSING", missing), ("CORRUPT", corrupt)] {
            findings
                .extend((blocks > 0).then(|| format!(" {word} {blocks} blocks of total size {bytes} B.")));
        }
        self.summary.corrupt_files += u64::from(missing.blocks + corrupt.blocks > 0);
        findings
    }

    fn list_block(&mut self, number: usize, slot: BlockSlot, info: &BlockInfo, reading: Reading<'_>) {
        let blocks = &reading.state.blocks;
        let disks = blocks.locate(slot, info, reading.now).disks;
        let line = format!("{number}. {} len={}", block_name(info.block, reading), info.block.length);
        self.text += &match info.state {
            BlockState::Complete if disks.is_empty() => format!("{line} MISSING!"),
            BlockState::Complete => format!("{line} Live_repl={}", blocks.census(slot, info).good),
            _ => format!("\nUnder Construction Block:\n{line} Expected_repl={}", disks.len()),
        };
        if (self.flags.locations || self.flags.racks) && !disks.is_empty() {
            let place = |(node, storage): (DatanodeInfoProto, String)| {
                let address = format!("{}:{}", node.id.ip_addr, node.id.xfer_port);
                match self.flags.racks {
                    true => format!("{}/{address}", node.location()),
                    false => format!("DatanodeInfoWithStorage[{address},{storage},DISK]"),
                }
            };
            let places: Vec<_> = disks.into_iter().map(|disk| blocks.describe(disk)).map(place).collect();
            self.text += &format!("  [{}]", places.join(", "));
        }
        self.text += "\n";
    }
}

fn block_name(block: Block, reading: Reading<'_>) -> String {
    format!("{}:blk_{}_{}", reading.state.identity.block_pool_id, block.id, block.stamp)
}
