//! The command line of `staddle bench`.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use serde::Serialize;

use super::{layout::MIN_NAME_BYTES, meter::Limit};
use crate::options::Overrides;

const MAX_CONNECTIONS: i64 = 20_000;
const MAX_IN_FLIGHT: i64 = 100_000;
const MAX_FILES: u64 = 1_000_000_000;
const MAX_SECONDS: f64 = 86_400.0;
const DEFAULT_CALLS_IN_FLIGHT: u32 = 256;
const DEFAULT_CONNECTIONS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// Make a directory
    Mkdirs,
    /// Create an empty file and close it
    Create,
    /// Rename a file within its directory
    Rename,
    /// Delete an empty file
    Delete,
    /// Get a file's status
    GetFileInfo,
    /// Locate the block of a 4 KiB file
    GetBlockLocations,
    /// List a directory's first page, of up to 1,000 entries
    Listing,
    /// 95% getFileInfo and getBlockLocations, 5% create and delete
    Mix,
    /// Create a file, close it and delete it
    Churn,
    /// Write a 4 KiB file
    SmallWrite,
    /// Open a 4 KiB file and read it
    SmallRead,
    /// Write 1 MiB more of a file, which is closed within the timed part
    LargeWrite,
    /// Read the next 1 MiB of a file
    LargeRead,
    /// Read 64 KiB at a random offset
    RandomRead,
    /// Write 4 KiB more of a file, and hflush
    Hflush,
    /// Write 4 KiB more of a file, and hsync
    Hsync,
}

#[derive(Args)]
pub struct BenchArgs {
    /// What to measure, in this order
    #[arg(required = true)]
    pub workloads: Vec<Workload>,
    /// Operations under way at once [default: 256, or 1 for a workload that moves data]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_IN_FLIGHT))]
    in_flight: Option<u32>,
    /// Connections to the NameNode, which share the calls in flight [default: 16, or one for each]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_CONNECTIONS))]
    connections: Option<u32>,
    /// How long each workload is timed
    #[arg(long, default_value = "5", value_parser = seconds)]
    seconds: Duration,
    /// Time this many operations instead
    #[arg(long, value_name = "N", conflicts_with = "seconds", value_parser = value_parser!(u64).range(1..=MAX_FILES))]
    count: Option<u64>,
    /// How long each workload runs before it is timed
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    pub warm_up: Duration,
    /// Empty files that are made first, for the workloads that need some
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u64).range(1..=MAX_FILES))]
    pub files: u64,
    /// 4 KiB files that are written first, likewise
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u64).range(1..=MAX_FILES))]
    pub small_files: u64,
    /// The size of the file that large-read and random-read use
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u64).range(1..=1 << 20))]
    pub mebibytes: u64,
    /// Entries in each directory
    #[arg(long, value_name = "N", default_value_t = 1_000, value_parser = value_parser!(u64).range(1..))]
    pub files_per_directory: u64,
    /// Names in each path, below the benchmark's own directory
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u16).range(2..=1_000))]
    pub depth: u16,
    /// Bytes in each file's name
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = value_parser!(u16).range(MIN_NAME_BYTES as i64..=8_000))]
    pub name_length: u16,
    /// Add names, and choose files, in random order
    #[arg(long)]
    pub random: bool,
    /// Give the tree an ACL that everything in it inherits
    #[arg(long)]
    pub acls: bool,
    /// Give the tree quotas, too high to be reached
    #[arg(long)]
    pub quotas: bool,
    /// Take a snapshot of the tree before each timed part
    #[arg(long)]
    pub snapshots: bool,
    /// An existing directory, in which the benchmark makes its own
    #[arg(long, value_name = "PATH", default_value = "/")]
    pub parent: String,
    /// Print a line of JSON for each workload
    #[arg(long)]
    pub json: bool,
    /// Print `start` before each timed part and `stop` after it, and wait for a line of input each time
    #[arg(long)]
    pub pause: bool,
    #[command(flatten)]
    pub overrides: Overrides,
}

impl BenchArgs {
    pub fn check(&self) -> Result<()> {
        let (calls, connections) = (self.calls_in_flight(), self.connections());
        ensure!(connections <= calls, "{connections} connections need an --in-flight of at least as many");
        ensure!(!self.seconds.is_zero(), "--seconds must be more than 0");
        ensure!(
            !self.workloads.contains(&Workload::Rename) || self.files >= calls as u64,
            "{calls} renames in flight need at least as many --files"
        );
        Ok(())
    }

    pub fn calls_in_flight(&self) -> usize {
        self.in_flight.unwrap_or(DEFAULT_CALLS_IN_FLIGHT) as usize
    }

    pub fn connections(&self) -> usize {
        self.connections
            .map_or(self.calls_in_flight().min(DEFAULT_CONNECTIONS as usize), |count| count as usize)
    }

    pub fn streams(&self) -> usize {
        self.in_flight.unwrap_or(1) as usize
    }

    pub fn limit(&self) -> Limit {
        self.count.map_or(Limit::time(self.seconds), Limit::count)
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=MAX_SECONDS).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| format!("expected seconds from 0 to {MAX_SECONDS}"))
}
