//! ACLs, extended attributes, access times and storage policies.

use std::time::Duration;

use crate::{Config, ConfigError};

#[derive(Clone, Debug)]
pub struct AttributeSettings {
    pub acls: bool,
    /// Under a default ACL, the client's umask is ignored.
    pub posix_inheritance: bool,
    pub xattrs: bool,
    pub xattrs_per_inode: usize,
    /// Of a name and its value together.
    pub xattr_bytes: usize,
    /// Zero means that reads leave access times alone.
    pub access_time_precision: Duration,
    pub storage_policies: bool,
    pub only_superuser_sets_policies: bool,
    pub batched_listing_paths: usize,
}

impl AttributeSettings {
    pub const ACLS_KEY: &str = "dfs.namenode.acls.enabled";
    pub const XATTRS_KEY: &str = "dfs.namenode.xattrs.enabled";
    pub const STORAGE_POLICIES_KEY: &str = "dfs.storage.policy.enabled";

    pub(super) fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            acls: config.boolean(Self::ACLS_KEY, true)?,
            posix_inheritance: config.boolean("dfs.namenode.posix.acl.inheritance.enabled", true)?,
            xattrs: config.boolean(Self::XATTRS_KEY, true)?,
            xattrs_per_inode: config.number("dfs.namenode.fs-limits.max-xattrs-per-inode", 32, 0..=1_024)?,
            xattr_bytes: config.size("dfs.namenode.fs-limits.max-xattr-size", 16_384, 1..=32_768)?,
            access_time_precision: config.duration(
                "dfs.namenode.accesstime.precision",
                Duration::from_secs(3_600),
                Duration::from_millis(1),
            )?,
            storage_policies: config.boolean(Self::STORAGE_POLICIES_KEY, true)?,
            only_superuser_sets_policies: config
                .boolean("dfs.storage.policy.permissions.superuser-only", false)?,
            batched_listing_paths: config.number("dfs.batched.ls.limit", 100, 1..=10_000)?,
        })
    }
}
