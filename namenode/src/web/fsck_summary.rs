//! The totals at the end of fsck's page, with Hadoop's labels and layout, which scripts rely on.

use serde::Serialize;

use super::fsck_findings::{BlockFinding, GoodReplicas, Health};
use crate::state::State;

const STARS: &str = "  ********************************\n";

/// There is no erasure coding, so this part never varies.
const ERASURE_CODED: &str = "
Erasure Coded Block Groups:
 Total size:\t0 B
 Total files:\t0
 Total block groups (validated):\t0
 Minimally erasure-coded block groups:\t0
 Over-erasure-coded block groups:\t0
 Under-erasure-coded block groups:\t0
 Unsatisfactory placement block groups:\t0
 Average block group size:\t0.0
 Missing block groups:\t\t0
 Corrupt block groups:\t\t0
 Missing internal blocks:\t0
 Blocks queued for replication:\t0
";

#[derive(Clone, Copy, Default, Serialize)]
pub struct Files {
    files: u64,
    blocks: u64,
    bytes: u64,
}

impl Files {
    pub fn add(&mut self, length: u64, blocks: usize) {
        self.files += 1;
        self.blocks += blocks as u64;
        self.bytes += length;
    }
}

/// Blocks that have no good replica.
#[derive(Clone, Copy, Default, Serialize)]
struct Loss {
    blocks: u64,
    bytes: u64,
}

impl Loss {
    fn add(&mut self, block: &BlockFinding) {
        self.blocks += 1;
        self.bytes += block.length;
    }
}

#[derive(Default, Serialize)]
pub struct Summary {
    datanodes: usize,
    racks: usize,
    default_replication: u16,
    minimum_replication: u16,
    pub directories: u64,
    pub checked: Files,
    /// Open for writing, and not checked.
    pub open: Files,
    pub corrupt_files: u64,
    missing: Loss,
    corrupt: Loss,
    at_minimum: u64,
    below_minimum: u64,
    over_replicated: u64,
    under_replicated: u64,
    mis_replicated: u64,
    good_replicas: GoodReplicas,
    wanted_replicas: u64,
    missing_replicas: u64,
}

/// Zero of zero is zero. Java prints a float as `{:?}` does.
fn ratio(part: u64, whole: u64) -> String {
    format!("{:?}", part as f32 / whole.max(1) as f32)
}

fn share(part: u64, whole: u64) -> String {
    note(part, whole > 0, format!("{} %", ratio(part * 100, whole)))
}

fn note(figure: impl ToString, applies: bool, remark: String) -> String {
    if applies { format!("{} ({remark})", figure.to_string()) } else { figure.to_string() }
}

impl Summary {
    pub fn note_cluster(&mut self, state: &State) {
        (self.datanodes, self.racks) = (state.blocks.live_datanodes(), state.blocks.racks());
        self.default_replication = state.settings.defaults.replication;
        self.minimum_replication = state.blocks.min_replication();
    }

    pub fn add_block(&mut self, block: &BlockFinding) {
        let (good, wanted) = (block.good_replicas, block.expected_replicas);
        match block.health {
            Health::UnderConstruction => return,
            Health::Healthy => {}
            Health::Corrupt => self.corrupt.add(block),
            Health::Missing => self.missing.add(block),
            Health::UnderReplicated => {
                self.under_replicated += 1;
                self.missing_replicas += wanted - good.total();
            }
        }
        let sums = &mut self.good_replicas;
        sums.live += good.live;
        sums.decommissioned += good.decommissioned;
        sums.decommissioning += good.decommissioning;
        sums.entering_maintenance += good.entering_maintenance;
        sums.in_maintenance += good.in_maintenance;
        self.wanted_replicas += wanted;
        let has_minimum = good.total() >= self.minimum_replication.into();
        *if has_minimum { &mut self.at_minimum } else { &mut self.below_minimum } += 1;
        self.over_replicated += u64::from(good.live > wanted);
        self.mis_replicated += u64::from(block.racks_lacking > 0);
    }

    pub fn render(&self) -> String {
        let (Files { files, blocks, bytes }, open) = (self.checked, self.open);
        let good = self.good_replicas;
        let out_of_service = [
            ("DecommissionedReplicas", good.decommissioned),
            ("DecommissioningReplicas", good.decommissioning),
            ("EnteringMaintenanceReplicas", good.entering_maintenance),
            ("InMaintenanceReplicas", good.in_maintenance),
        ];
        let out_of_service = out_of_service.iter().filter(|(_, count)| *count > 0);
        let out_of_service: String =
            out_of_service.map(|(label, count)| format!(" {label}:\t{count}\n")).collect();
        let validated = note(blocks, blocks > 0, format!("avg. block size {} B", bytes / blocks.max(1)));
        format!(
            "
Status: {status}
 Number of data-nodes:\t{datanodes}
 Number of racks:\t\t{racks}
 Total dirs:\t\t\t{directories}
 Total symlinks:\t\t0

Replicated Blocks:
 Total size:\t{size}
 Total files:\t{files}
 Total blocks (validated):\t{validated}
{alarm} Minimally replicated blocks:\t{at_minimum}
 Over-replicated blocks:\t{over}
 Under-replicated blocks:\t{under}
 Mis-replicated blocks:\t\t{misplaced}
 Default replication factor:\t{default}
 Average block replication:\t{average}
 Missing blocks:\t\t{missing}
 Corrupt blocks:\t\t{corrupt}
 Missing replicas:\t\t{missing_replicas}
{out_of_service} Blocks queued for replication:\t0
{ERASURE_CODED}",
            status = if self.corrupt_files == 0 { "HEALTHY" } else { "CORRUPT" },
            datanodes = self.datanodes,
            racks = self.racks,
            directories = self.directories,
            size = note(
                format!("{bytes} B"),
                open.bytes > 0,
                format!("Total open files size: {} B", open.bytes)
            ),
            files = note(files, open.files > 0, format!("Files currently being written: {}", open.files)),
            validated = note(
                validated,
                open.blocks > 0,
                format!("Total open file blocks (not validated): {}", open.blocks)
            ),
            alarm = self.alarm(),
            at_minimum = share(self.at_minimum, blocks),
            over = share(self.over_replicated, blocks),
            under = share(self.under_replicated, blocks),
            misplaced = share(self.mis_replicated, blocks),
            default = self.default_replication,
            average = ratio(good.total(), blocks),
            missing = self.missing.blocks,
            corrupt = self.corrupt.blocks,
            missing_replicas = share(self.missing_replicas, self.wanted_replicas),
        )
    }

    fn alarm(&self) -> String {
        let (mut lines, minimum) = (String::new(), self.minimum_replication);
        if self.below_minimum > 0 {
            let below = share(self.below_minimum, self.checked.blocks);
            lines +=
                &format!("  UNDER MIN REPL'D BLOCKS:\t{below}\n  MINIMAL BLOCK REPLICATION:\t{minimum}\n");
        }
        if self.corrupt_files > 0 {
            lines += &format!("  CORRUPT FILES:\t{}\n", self.corrupt_files);
        }
        if let Loss { blocks: blocks @ 1.., bytes } = self.missing {
            lines += &format!("  MISSING BLOCKS:\t{blocks}\n  MISSING SIZE:\t\t{bytes} B\n");
        }
        if let Loss { blocks: blocks @ 1.., bytes } = self.corrupt {
            lines += &format!("  CORRUPT BLOCKS: \t{blocks}\n  CORRUPT SIZE:\t\t{bytes} B\n");
        }
        if lines.is_empty() { lines } else { format!("{STARS}{lines}{STARS}") }
    }
}
