//! fsck's `-storagepolicies`: how many blocks are on the types of disk that their policy asks for.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use staddle_proto::StoragePolicy;
use staddle_proto::hadoop::StorageTypeProto::{self, Archive, Disk, Nvdimm, Provided, RamDisk, Ssd};

use crate::namespace::Inode;
use crate::ops::Reading;

/// The order in which Hadoop prints them.
const TYPES: [StorageTypeProto; 6] = [RamDisk, Ssd, Disk, Archive, Provided, Nvdimm];

/// How many replicas are on each of [`TYPES`].
type Spread = [usize; TYPES.len()];

/// Blocks, by their policy's id and their spread.
#[derive(Default)]
pub struct PolicyTally(BTreeMap<(u8, Spread), u64>);

#[derive(Serialize)]
pub struct Row {
    /// As in `SSD:1,DISK:2(ONE_SSD)`, with the policy that would ask for that.
    replicas: String,
    policy: &'static str,
    is_satisfied: bool,
    blocks: u64,
}

impl PolicyTally {
    pub fn add(&mut self, file: Inode<'_>, reading: Reading<'_>) {
        let (blocks, policy) = (&reading.state.blocks, reading.policy_in_force(file));
        for (slot, info) in file.blocks() {
            let disks = blocks.locate(slot, &info, reading.now).disks;
            *self
                .0
                .entry((policy.id, spread(disks.into_iter().map(|disk| blocks.storage_type(disk)))))
                .or_default() += 1;
        }
    }

    /// The most common first.
    pub fn rows(&self) -> Vec<Row> {
        let row = |(&(id, held), &blocks): (&(u8, Spread), &u64)| {
            let (policy, count) =
                (StoragePolicy::with_id(id).expect("it is a policy's id"), held.iter().sum());
            let fits =
                |policy: &&StoragePolicy| count > 0 && spread(policy.replica_types().take(count)) == held;
            let counts = TYPES.iter().zip(held).filter(|(_, count)| *count > 0);
            let counts: Vec<_> =
                counts.map(|(kind, count)| format!("{}:{count}", kind.as_str_name())).collect();
            let fitting = [policy, &StoragePolicy::HOT].into_iter().chain(StoragePolicy::ALL).find(fits);
            let replicas = counts.join(",") + &fitting.map(|it| format!("({})", it.name)).unwrap_or_default();
            Row { replicas, policy: policy.name, is_satisfied: fits(&policy), blocks }
        };
        let mut rows: Vec<_> = self.0.iter().map(row).collect();
        rows.sort_by_key(|row| Reverse(row.blocks));
        rows
    }

    /// With Hadoop's labels and layout.
    pub fn render(&self) -> String {
        let (total, mut good, mut bad) = (self.0.values().sum::<u64>(), String::new(), String::new());
        for Row { replicas, policy, is_satisfied, blocks } in self.rows() {
            let figures = format!("{blocks:>10}  {:>19.4}%\n", 100.0 * blocks as f64 / total as f64);
            match is_satisfied {
                true => good += &format!("{replicas:<25} {figures}"),
                false => bad += &format!("{replicas:<35} {policy:<20} {figures}"),
            }
        }
        let verdict = match bad.is_empty() {
            true => "All blocks satisfy specified storage policy.",
            false => {
                "Blocks NOT satisfying the specified storage policy:\n\
                Storage Policy                  Specified Storage Policy      # of blocks       % of blocks"
            }
        };
        format!(
            "\nBlocks satisfying the specified storage policy:\n\
             Storage Policy                  # of blocks       % of blocks\n{good}\n{verdict}\n{bad}"
        )
    }
}

fn spread(types: impl Iterator<Item = StorageTypeProto>) -> Spread {
    let types: Vec<_> = types.collect();
    TYPES.map(|kind| types.iter().filter(|&&other| other == kind).count())
}
