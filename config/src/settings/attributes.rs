//! ACLs, extended attributes, access times and storage policies.

use std::time::Duration;

use crate::{Config, ConfigError, keys};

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
    pub const ACLS_KEY: &str = keys::NAMENODE_ACLS_ENABLED.name();
    pub const XATTRS_KEY: &str = keys::NAMENODE_XATTRS_ENABLED.name();
    pub const STORAGE_POLICIES_KEY: &str = keys::STORAGE_POLICY_ENABLED.name();

    pub(super) fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            acls: config.read(keys::NAMENODE_ACLS_ENABLED)?,
            posix_inheritance: config.read(keys::NAMENODE_POSIX_ACL_INHERITANCE)?,
            xattrs: config.read(keys::NAMENODE_XATTRS_ENABLED)?,
            xattrs_per_inode: config.read(keys::MAX_XATTRS_PER_INODE)?,
            xattr_bytes: config.read(keys::MAX_XATTR_SIZE)?,
            access_time_precision: config.read(keys::NAMENODE_ACCESSTIME_PRECISION)?,
            storage_policies: config.read(keys::STORAGE_POLICY_ENABLED)?,
            only_superuser_sets_policies: config.read(keys::STORAGE_POLICY_SUPERUSER_ONLY)?,
            batched_listing_paths: config.read(keys::BATCHED_LS_LIMIT)?,
        })
    }
}
