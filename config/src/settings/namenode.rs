//! What a NameNode reads, apart from its block manager's and its journal's settings.

use std::path::PathBuf;
use std::time::Duration;

use super::SnapshotSettings;
use crate::{
    AuditSettings, Config, ConfigError, TokenSettings, TrashSettings, UserSettings, keys, login_name,
};

#[derive(Clone, Debug)]
pub struct NameNodeSettings {
    pub directory: PathBuf,
    pub permissions: PermissionSettings,
    pub users: UserSettings,
    pub tokens: TokenSettings,
    pub audit: Option<AuditSettings>,
    pub trash: TrashSettings,
    pub limits: NamespaceLimits,
    pub attributes: super::AttributeSettings,
    pub snapshots: SnapshotSettings,
    pub defaults: ServerDefaults,
    pub checkpoints: CheckpointSettings,
    pub lease_hard_limit: Duration,
    /// How long a call may wait for a takeover, a replica or the end of safe mode.
    pub hold: Duration,
    pub starts_as_observer: bool,
    pub disk_check_interval: Duration,
    /// With less free space than this, the directory counts as failed.
    pub disk_reserve: u64,
    pub scrub_period: Duration,
    /// How many inotify events fill an answer.
    pub events_per_call: usize,
    pub corrupt_blocks_per_call: usize,
    /// Where `-metasave` writes.
    pub log_directory: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct PermissionSettings {
    pub enabled: bool,
    /// The daemon's account. Under Kerberos the daemon puts its principal's short name here.
    pub superuser: String,
    pub supergroup: String,
}

#[derive(Clone, Debug)]
pub struct NamespaceLimits {
    pub name_bytes: usize,
    pub directory_items: usize,
    pub blocks_per_file: usize,
    pub min_block_size: u64,
    pub max_replication: u16,
    pub listing_page: usize,
}

/// What clients are told to use.
#[derive(Clone, Debug)]
pub struct ServerDefaults {
    pub block_size: u64,
    pub replication: u16,
    pub bytes_per_checksum: u32,
    pub packet_size: u32,
    pub buffer_size: u32,
}

#[derive(Clone, Debug)]
pub struct CheckpointSettings {
    pub period: Duration,
    /// `None` leaves it to the size of the journal.
    pub edits: Option<u64>,
    /// Whether a checkpoint node or a backup node is configured, in which case the NameNodes give it the first turn.
    pub has_node: bool,
    /// The backup that `-importCheckpoint` reads.
    pub import_directory: PathBuf,
}

impl NameNodeSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            // The JournalNodes hold every image, so a second copy on this machine adds nothing.
            directory: config.read(keys::NAMENODE_NAME_DIR)?.swap_remove(0),
            permissions: PermissionSettings::from_config(config)?,
            attributes: super::AttributeSettings::from_config(config)?,
            users: UserSettings::from_config(config)?,
            tokens: TokenSettings::from_config(config)?,
            audit: AuditSettings::from_config(config)?,
            trash: TrashSettings::from_config(config)?,
            limits: NamespaceLimits::from_config(config)?,
            snapshots: SnapshotSettings::from_config(config)?,
            defaults: ServerDefaults::from_config(config)?,
            checkpoints: CheckpointSettings {
                period: config.read(keys::NAMENODE_CHECKPOINT_PERIOD)?,
                edits: config.given(keys::NAMENODE_CHECKPOINT_TXNS)?,
                has_node: config.setting(keys::NAMENODE_BACKUP_HTTP_ADDRESS)?.is_set(),
                import_directory: config.read(keys::NAMENODE_CHECKPOINT_DIR)?.swap_remove(0),
            },
            lease_hard_limit: config.read(keys::NAMENODE_LEASE_HARD_LIMIT)?,
            hold: config.read(keys::NAMENODE_HOLD)?,
            starts_as_observer: config.read(keys::NAMENODE_OBSERVER_ENABLED)?,
            disk_check_interval: config.read(keys::NAMENODE_RESOURCE_CHECK_INTERVAL)?,
            disk_reserve: config.read(keys::NAMENODE_RESOURCE_DU_RESERVED)?,
            scrub_period: config.read(keys::STORAGE_SCRUB_PERIOD)?,
            events_per_call: config.read(keys::NAMENODE_INOTIFY_MAX_EVENTS)?,
            log_directory: config.given(keys::HADOOP_LOG_DIR)?,
            corrupt_blocks_per_call: config.read(keys::NAMENODE_MAX_CORRUPT_BLOCKS_RETURNED)?,
        })
    }
}

impl CheckpointSettings {
    /// Where a checkpoint node or a backup node serves its pages.
    pub fn node_http(config: &Config) -> Result<String, ConfigError> {
        super::listening::listen_address(config, keys::NAMENODE_BACKUP_HTTP_ADDRESS, None)
    }
}

impl PermissionSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            enabled: config.read(keys::PERMISSIONS_ENABLED)?,
            superuser: login_name(),
            supergroup: config.read(keys::PERMISSIONS_SUPERUSERGROUP)?,
        })
    }
}

impl NamespaceLimits {
    fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            name_bytes: config.read(keys::MAX_COMPONENT_LENGTH)?,
            directory_items: config.read(keys::MAX_DIRECTORY_ITEMS)?,
            blocks_per_file: config.read(keys::MAX_BLOCKS_PER_FILE)?,
            min_block_size: config.read(keys::MIN_BLOCK_SIZE)?,
            max_replication: config.read(keys::REPLICATION_MAX)?,
            listing_page: config.read(keys::LS_LIMIT)?,
        })
    }
}

impl ServerDefaults {
    fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            block_size: config.read(keys::BLOCKSIZE)?,
            replication: config.read(keys::REPLICATION)?,
            bytes_per_checksum: config.read(keys::BYTES_PER_CHECKSUM)?,
            packet_size: config.read(keys::CLIENT_WRITE_PACKET_SIZE)?,
            buffer_size: config.read(keys::IO_FILE_BUFFER_SIZE)?,
        })
    }
}
