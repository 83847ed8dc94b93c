//! How many snapshots there may be, and how their differences are reported.

use crate::{Config, ConfigError, keys};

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
        Ok(Self {
            per_directory: config.read(keys::NAMENODE_SNAPSHOT_MAX_LIMIT)?,
            in_all: config.read(keys::NAMENODE_SNAPSHOT_FILESYSTEM_LIMIT)?,
            diff_page: config.read(keys::NAMENODE_SNAPSHOTDIFF_LISTING_LIMIT)?,
            diff_below_root: config.read(keys::NAMENODE_SNAPSHOTDIFF_DESCENDANTS)?,
        })
    }
}
