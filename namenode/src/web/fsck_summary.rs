//! The totals at the end of fsck's page, with Hadoop's labels and layout, which scripts rely on.

use staddle_proto::Block;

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

#[derive(Clone, Copy, Default)]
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
#[derive(Clone, Copy, Default)]
pub struct Loss {
    pub blocks: u64,
    pub bytes: u64,
}

impl Loss {
    pub fn add(&mut self, block: Block) {
        self.blocks += 1;
        self.bytes += block.length;
    }
}

#[derive(Default)]
pub struct Summary {
    pub directories: u64,
    pub checked: Files,
    /// Open for writing.
    pub unchecked: Files,
    pub corrupt_files: u64,
    pub missing: Loss,
    pub corrupt: Loss,
    at_minimum: u64,
    below_minimum: u64,
    over_replicated: u64,
    under_replicated: u64,
    replicas: u64,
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
    pub fn add_block(&mut self, good: u64, wanted: u64, minimum: u64) {
        self.replicas += good;
        self.wanted_replicas += wanted;
        self.at_minimum += u64::from(good >= minimum);
        self.below_minimum += u64::from(good < minimum);
        self.over_replicated += u64::from(good > wanted);
        if (1..wanted).contains(&good) {
            self.under_replicated += 1;
            self.missing_replicas += wanted - good;
        }
    }

    pub fn render(&self, state: &State) -> String {
        let (Files { files, blocks, bytes }, open) = (self.checked, self.unchecked);
        let datanodes = state.blocks.live_datanodes();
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
 Blocks queued for replication:\t0
{ERASURE_CODED}",
            status = if self.corrupt_files == 0 { "HEALTHY" } else { "CORRUPT" },
            racks = datanodes.min(1),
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
            alarm = self.alarm(state.blocks.minimum_replicas()),
            at_minimum = share(self.at_minimum, blocks),
            over = share(self.over_replicated, blocks),
            under = share(self.under_replicated, blocks),
            misplaced = share(0, blocks),
            default = state.settings.defaults.replication,
            average = ratio(self.replicas, blocks),
            missing = self.missing.blocks,
            corrupt = self.corrupt.blocks,
            missing_replicas = share(self.missing_replicas, self.wanted_replicas),
        )
    }

    fn alarm(&self, minimum: u16) -> String {
        let mut lines = String::new();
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
