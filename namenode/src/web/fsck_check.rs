//! Checks a tree's blocks in slices, or some blocks by id, and writes out what it finds.

use std::collections::{BTreeMap, VecDeque};

use serde_json::json;
use staddle_proto::{BlockId, InodeId};

use super::fsck_findings::{BlockFinding, FileFinding};
use super::fsck_policies::PolicyTally;
use super::fsck_summary::Summary;
use super::fsck_text;
use crate::namespace::{BlockCatalog, DOT_SNAPSHOT, Handle, Inode, Walk};
use crate::ops::{Failure, Outcome, Reading};

/// A slice ends once it has looked at this many files and blocks, or written this much.
const SLICE_STEPS: usize = 1_024;
const SLICE_TEXT_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Flags {
    pub files: bool,
    blocks: bool,
    locations: bool,
    pub racks: bool,
    pub replica_details: bool,
    pub maintenance: bool,
    open_files: bool,
    policies: bool,
    snapshots: bool,
    pub list_corrupt: bool,
    pub moves: bool,
    pub deletes: bool,
    pub json: bool,
}

impl Flags {
    /// Leaves the parameters that it does not know.
    pub fn take_from(query: &mut BTreeMap<String, String>) -> Self {
        let mut take = |name| query.remove(name).is_some();
        // Hadoop ignores the first too. Misplaced blocks are always queued for repair.
        take("showprogress");
        take("replicate");
        Self {
            files: take("files"),
            blocks: take("blocks"),
            locations: take("locations"),
            racks: take("racks"),
            replica_details: take("replicadetails"),
            maintenance: take("maintenance"),
            snapshots: take("includeSnapshots"),
            open_files: take("openforwrite"),
            policies: take("storagepolicies"),
            list_corrupt: take("listcorruptfileblocks"),
            moves: take("move"),
            deletes: take("delete"),
            json: take("json"),
        }
    }

    pub fn lists_blocks(&self) -> bool {
        self.files && self.blocks && !self.list_corrupt
    }

    pub fn changes_data(&self) -> bool {
        self.moves || self.deletes
    }
}

pub struct Check {
    path: String,
    flags: Flags,
    /// For `-blockId`, which checks these instead of the path.
    block_names: Option<VecDeque<String>>,
    /// `None` until the path is found.
    walk: Option<Walk>,
    /// The tops of snapshots that are still to be walked.
    snapshots: VecDeque<Handle>,
    /// What the last slice of the walk found. A file may have thousands of blocks, so they take turns.
    unchecked: VecDeque<Handle>,
    summary: Summary,
    policies: Option<PolicyTally>,
    is_absent: bool,
    has_listed: bool,
    /// Written and not yet sent.
    pub text: String,
    /// Closed files with a lost block, to be moved or deleted before the next slice.
    pub casualties: Vec<(InodeId, String)>,
}

impl Check {
    pub fn new(path: String, block_names: Option<&str>, flags: Flags) -> Self {
        Self {
            path,
            flags,
            block_names: block_names.map(|names| names.split_whitespace().map(str::to_owned).collect()),
            walk: None,
            snapshots: VecDeque::new(),
            unchecked: VecDeque::new(),
            summary: Summary::default(),
            policies: flags.policies.then(PolicyTally::default),
            is_absent: false,
            has_listed: false,
            text: String::new(),
            casualties: Vec::new(),
        }
    }

    /// Does one slice, and says whether that was the last.
    pub fn advance(&mut self, reading: Reading<'_>) -> Outcome<bool> {
        reading.user().check_superuser()?;
        if let Some(names) = &mut self.block_names {
            let Some(name) = names.pop_front() else { return Ok(true) };
            return self.check_named_block(&name, reading).map(|()| false);
        }
        if let Some(mode) = reading.state.blocks.safe_mode().filter(|_| self.flags.changes_data()) {
            let message = format!("Nothing is moved or deleted in safe mode: {}", mode.reason);
            return Err(Failure::SafeMode.because(message));
        }
        let walk = match &mut self.walk {
            Some(walk) => walk,
            None if reading.entry(&self.path)?.is_none() => {
                self.is_absent = true;
                return Ok(true);
            }
            None => {
                let resolved = reading.resolve(&self.path)?;
                if resolved.missing == DOT_SNAPSHOT {
                    self.snapshots.extend(resolved.deepest.snapshots_after(b"").map(Inode::handle));
                }
                self.walk.insert(resolved.target().map(|top| Walk::new(top.handle())).unwrap_or_default())
            }
        };
        if self.unchecked.is_empty() {
            let is_finished = walk.advance(reading.namespace(), |inode| {
                if self.flags.snapshots && inode.allows_snapshots() {
                    self.snapshots.extend(inode.snapshots_after(b"").map(Inode::handle));
                }
                self.unchecked.push_back(inode.handle());
                Outcome::Ok(())
            })?;
            self.summary.note_cluster(reading.state);
            if is_finished && let Some(top) = self.snapshots.pop_front() {
                *walk = Walk::new(top);
                return Ok(false);
            }
            return Ok(is_finished && self.unchecked.is_empty());
        }
        let mut steps = 0;
        while steps < SLICE_STEPS
            && self.text.len() < SLICE_TEXT_BYTES
            && let Some(handle) = self.unchecked.pop_front()
        {
            let Some(inode) = reading.namespace().view(handle) else { continue };
            steps += 1 + inode.blocks().len();
            self.check_inode(inode, reading);
        }
        Ok(false)
    }

    /// The end of the page. Clients go by how its last line ends.
    pub fn conclusion(&self, ended: &str) -> String {
        let (path, is_corrupt) = (&self.path, self.summary.corrupt_files > 0);
        if self.flags.json {
            let status = if is_corrupt {
                "CORRUPT"
            } else if self.is_absent {
                "NONEXISTENT"
            } else {
                "HEALTHY"
            };
            let mut summary = json!(self.walk.as_ref().map(|_| &self.summary));
            if let Some(tally) = self.policies.as_ref().filter(|_| self.walk.is_some()) {
                summary["storage_policies"] = json!(tally.rows());
            }
            return format!("\n],\n\"summary\":{summary},\n\"status\":\"{status}\"}}\n");
        }
        let totals =
            || self.summary.render() + &self.policies.as_ref().map(PolicyTally::render).unwrap_or_default();
        let (summary, verdict) = match (self.flags.list_corrupt, is_corrupt) {
            _ if self.block_names.is_some() => return String::new(),
            _ if self.is_absent => return format!("{ended}\n\nPath '{path}' does not exist\n"),
            (false, false) => (totals(), "is HEALTHY"),
            (false, true) => (totals(), "is CORRUPT"),
            (true, false) => (String::new(), "has no CORRUPT files"),
            (true, true) => (String::new(), "has no more CORRUPT files"),
        };
        format!("{summary}{ended}\n\nThe filesystem under path '{path}' {verdict}\n")
    }

    fn check_inode(&mut self, inode: Inode<'_>, reading: Reading<'_>) {
        let (flags, is_open) = (self.flags, inode.writer().is_some());
        if inode.is_directory() {
            self.summary.directories += 1;
        } else if is_open && !flags.open_files && !flags.list_corrupt {
            return self.summary.open.add(inode.length(), inode.blocks().len());
        } else {
            self.summary.checked.add(inode.length(), inode.blocks().len());
            if let Some(tally) = &mut self.policies {
                tally.add(inode, reading);
            }
        }
        let with_replicas = flags.lists_blocks() && (flags.locations || flags.racks || flags.replica_details);
        let blocks = inode
            .blocks()
            .enumerate()
            .map(|(at, block)| BlockFinding::new(at, block, with_replicas, reading));
        let blocks: Vec<_> = (blocks.inspect(|block| self.summary.add_block(block)))
            .filter(|block| {
                if flags.list_corrupt { block.is_lost() } else { block.has_fault() || flags.lists_blocks() }
            })
            .collect();
        if blocks.iter().any(BlockFinding::is_lost) {
            self.summary.corrupt_files += 1;
            self.casualties.extend(
                (flags.changes_data() && !is_open && !inode.is_in_snapshot())
                    .then(|| (inode.id(), inode.path())),
            );
        }
        if !blocks.is_empty() || (flags.files || is_open) && !flags.list_corrupt {
            let file = FileFinding::new(inode, blocks);
            self.list(&file, || fsck_text::file(&file, &flags, &reading.state.identity.block_pool_id));
        }
    }

    fn check_named_block(&mut self, name: &str, reading: Reading<'_>) -> Outcome<()> {
        // It may be the name of a replica's file, which ends in a stamp.
        let id = name.strip_prefix("blk_").and_then(|rest| rest.split(['_', '.']).next()?.parse().ok());
        let id =
            id.ok_or_else(|| Failure::IllegalArgument.because(format!("Incorrect blockId format: {name}")))?;
        let namespace = reading.namespace();
        let found = namespace.find_block(BlockId(id)).and_then(|slot| {
            let file = namespace.visible_file_of(slot)?;
            Some((file, file.blocks().enumerate().find(|(_, block)| block.0 == slot)?))
        });
        let Some((file, (index, block))) = found else {
            self.is_absent = true;
            self.text.extend((!self.flags.json).then(|| format!("\nBlock {name} does not exist\n")));
            return Ok(());
        };
        let (file, flags) =
            (FileFinding::new(file, vec![BlockFinding::new(index, block, true, reading)]), self.flags);
        self.summary.corrupt_files += u64::from(file.blocks[0].is_lost());
        self.list(&file, || fsck_text::one_block(name, &file.path, &file.blocks[0], &flags));
        Ok(())
    }

    fn list(&mut self, file: &FileFinding, as_text: impl FnOnce() -> String) {
        let comma = if std::mem::replace(&mut self.has_listed, true) { "," } else { "" };
        self.text += &if self.flags.json { format!("{comma}\n{}", json!(file)) } else { as_text() };
    }
}
