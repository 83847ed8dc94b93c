//! What a NameNode reads, apart from its block manager's and its journal's settings.

use std::path::PathBuf;
use std::time::Duration;

use super::SnapshotSettings;
use crate::{AuditSettings, Config, ConfigError, TrashSettings, UserSettings, login_name};

const BACKUP_HTTP_ADDRESS: &str = "dfs.namenode.backup.http-address";
const LOG_DIRECTORY: &str = "hadoop.log.dir";
const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct NameNodeSettings {
    pub directory: PathBuf,
    pub permissions: PermissionSettings,
    pub users: UserSettings,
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
    /// The HTTP address of a checkpoint node or a backup node.
    pub node_http: String,
    /// Whether one is configured, in which case the NameNodes give it the first turn.
    pub has_node: bool,
    /// The backup that `-importCheckpoint` reads.
    pub import_directory: PathBuf,
}

impl NameNodeSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let edits = config.number("dfs.namenode.checkpoint.txns", u64::MAX, 1..)?;
        Ok(Self {
            // The JournalNodes hold every image, so a second copy on this machine adds nothing.
            directory: config
                .directories("dfs.namenode.name.dir", "${hadoop.tmp.dir}/dfs/name")?
                .swap_remove(0),
            permissions: PermissionSettings::from_config(config)?,
            attributes: super::AttributeSettings::from_config(config)?,
            users: UserSettings::from_config(config)?,
            audit: AuditSettings::from_config(config)?,
            trash: TrashSettings::from_config(config)?,
            limits: NamespaceLimits::from_config(config)?,
            snapshots: SnapshotSettings::from_config(config)?,
            defaults: ServerDefaults::from_config(config)?,
            checkpoints: CheckpointSettings {
                period: config.interval("dfs.namenode.checkpoint.period", 60 * MINUTE, SECOND)?,
                edits: (edits != u64::MAX).then_some(edits),
                node_http: config.address(BACKUP_HTTP_ADDRESS, "127.0.0.1:50105")?,
                has_node: config.get(BACKUP_HTTP_ADDRESS).is_some(),
                import_directory: config
                    .directories("dfs.namenode.checkpoint.dir", "${hadoop.tmp.dir}/dfs/namesecondary")?
                    .swap_remove(0),
            },
            lease_hard_limit: config.interval("dfs.namenode.lease-hard-limit-sec", 20 * MINUTE, SECOND)?,
            hold: config.duration("staddle.namenode.hold", 4 * SECOND, SECOND)?,
            starts_as_observer: config.boolean("dfs.namenode.observer.enabled", false)?,
            disk_check_interval: config.interval(
                "dfs.namenode.resource.check.interval",
                5 * SECOND,
                SECOND / 1_000,
            )?,
            disk_reserve: config.size("dfs.namenode.resource.du.reserved", 100 << 20, 0..)?,
            scrub_period: super::journal::scrub_period(config)?,
            events_per_call: config.number("dfs.namenode.inotify.max.events.per.rpc", 1_000, 1..)?,
            log_directory: config
                .get(LOG_DIRECTORY)
                .map(|_| config.directory(LOG_DIRECTORY, ""))
                .transpose()?,
            corrupt_blocks_per_call: config.number(
                "dfs.namenode.max-corrupt-file-blocks-returned",
                100,
                1..=100_000,
            )?,
        })
    }
}

impl PermissionSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            enabled: config.boolean("dfs.permissions.enabled", true)?,
            superuser: login_name(),
            supergroup: config.get("dfs.permissions.superusergroup").unwrap_or_else(|| "supergroup".into()),
        })
    }
}

impl NamespaceLimits {
    fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            name_bytes: config.number("dfs.namenode.fs-limits.max-component-length", 255, 1..=255)?,
            directory_items: config.number(
                "dfs.namenode.fs-limits.max-directory-items",
                1 << 20,
                1..=1 << 30,
            )?,
            blocks_per_file: config.number("dfs.namenode.fs-limits.max-blocks-per-file", 10_000, 1..)?,
            min_block_size: config.size("dfs.namenode.fs-limits.min-block-size", 1 << 20, 0..)?,
            max_replication: config.number("dfs.replication.max", 512, 1..=32_767)?,
            listing_page: config.number("dfs.ls.limit", 1_000, 1..=100_000)?,
        })
    }
}

impl ServerDefaults {
    fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            block_size: config.size("dfs.blocksize", 128 << 20, 1..)?,
            replication: config.number("dfs.replication", 3, 1..=32_767)?,
            bytes_per_checksum: config.number("dfs.bytes-per-checksum", 512, 1..)?,
            packet_size: config.number("dfs.client-write-packet-size", 64 << 10, 1..)?,
            buffer_size: config.number("io.file.buffer.size", 4_096, 1..)?,
        })
    }
}
