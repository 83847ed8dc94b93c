//! How many snapshots there may be, and how their differences are reported.

use crate::{Config, ConfigError};

/// What HDFS reports as every snapshottable directory's quota of snapshots.
pub const MAX_SNAPSHOTS_PER_DIRECTORY: usize = 65_536;

#[derive(Clone, Debug)]
pub struct SnapshotSettings {
    pub per_directory: usize,
    pub in_all: usize,
    /// Entries in a page of a difference.
    pub diff_page: usize,
    /// Whether a directory below a snapshottable one may be compared.
    pub diff_below_root: bool,
}

impl SnapshotSettings {
    pub(super) fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let most = MAX_SNAPSHOTS_PER_DIRECTORY;
        Ok(Self {
            per_directory: config.number("dfs.namenode.snapshot.max.limit", most, 0..)?,
            in_all: config.number("dfs.namenode.snapshot.filesystem.limit", most, 0..)?,
            diff_page: config.number("dfs.namenode.snapshotdiff.listing.limit", 1_000, 1..=100_000)?,
            diff_below_root: config.boolean("dfs.namenode.snapshotdiff.allow.snap-root-descendant", true)?,
        })
    }
}
