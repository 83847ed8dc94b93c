//! How a NameNode watches DataNodes and keeps blocks replicated.

use std::{path::PathBuf, time::Duration};

use staddle_proto::StoragePolicy;

use crate::{BlockTokenSettings, Config, ConfigError, keys};

#[derive(Clone, Debug, PartialEq)]
pub struct BlockSettings {
    pub heartbeat_interval: Duration,
    /// Silence after which a DataNode is avoided.
    pub stale_after: Duration,
    /// Silence after which a DataNode's replicas are made again elsewhere.
    pub dead_after: Duration,
    /// Between comparisons of a DataNode's digests. Zero turns the periodic ones off.
    pub report_interval: Duration,
    pub min_replication: u16,
    pub default_replication: u16,
    pub default_policy: &'static StoragePolicy,
    /// Replicas that must stay in service while others are in maintenance.
    pub maintenance_replication: u16,
    /// A DataNode with this many times the average number of transfers is avoided.
    pub load_factor: Option<f64>,
    /// The balancer leaves shorter blocks alone.
    pub min_moved_bytes: u64,
    /// Copies that one DataNode sends at a time.
    pub max_copies: u32,
    /// The same, for blocks that are down to their last replica.
    pub max_urgent_copies: u32,
    pub copy_timeout: Duration,
    /// The share of complete blocks that must be reported before start-up safe mode ends.
    pub safe_mode_threshold: f64,
    pub safe_mode_min_datanodes: usize,
    /// How long after start-up safe mode late DataNodes are waited for before copies begin.
    pub safe_mode_extension: Duration,
    /// `None` turns block tokens off.
    pub tokens: Option<BlockTokenSettings>,
}

impl BlockSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let heartbeat = config.read(keys::HEARTBEAT_INTERVAL)?;
        let recheck = config.read(keys::NAMENODE_HEARTBEAT_RECHECK)?;
        let least_stale = heartbeat.saturating_mul(config.read(keys::NAMENODE_STALE_MINIMUM)?);
        let max_copies = config.read(keys::NAMENODE_MAX_STREAMS)?;
        let load_factor = config.read(keys::NAMENODE_CONSIDER_LOAD_FACTOR)?;
        Ok(Self {
            heartbeat_interval: heartbeat,
            stale_after: config.read(keys::NAMENODE_STALE_INTERVAL)?.max(least_stale),
            dead_after: recheck.saturating_mul(2).saturating_add(heartbeat.saturating_mul(10)),
            report_interval: config.read(keys::BLOCKREPORT_INTERVAL)?,
            min_replication: config.read(keys::NAMENODE_REPLICATION_MIN)?,
            default_replication: config.read(keys::REPLICATION)?,
            default_policy: config.setting(keys::STORAGE_DEFAULT_POLICY)?.parse(StoragePolicy::named)?,
            maintenance_replication: config.read(keys::NAMENODE_MAINTENANCE_REPLICATION_MIN)?,
            load_factor: config.read(keys::NAMENODE_CONSIDER_LOAD)?.then_some(load_factor),
            min_moved_bytes: config.read(keys::BALANCER_MIN_BLOCK_SIZE)?.max(1),
            max_copies,
            max_urgent_copies: max_copies.max(config.read(keys::NAMENODE_MAX_STREAMS_HARD_LIMIT)?),
            copy_timeout: config.read(keys::NAMENODE_RECONSTRUCTION_TIMEOUT)?,
            safe_mode_threshold: config.read(keys::NAMENODE_SAFEMODE_THRESHOLD)?,
            safe_mode_min_datanodes: config.read(keys::NAMENODE_SAFEMODE_MIN_DATANODES)?,
            safe_mode_extension: config.read(keys::NAMENODE_SAFEMODE_EXTENSION)?,
            tokens: BlockTokenSettings::from_config(config)?,
        })
    }
}

/// Where a NameNode learns which DataNodes it admits, and their racks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MembershipSettings {
    pub hosts: Option<PathBuf>,
    pub excluded_hosts: Option<PathBuf>,
    /// At most one of the table and the script is set.
    pub rack_table: Option<PathBuf>,
    pub rack_script: Option<PathBuf>,
    pub hosts_per_script_run: usize,
    /// Refuse a DataNode for which the script fails.
    pub needs_rack: bool,
}

impl MembershipSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let table = config.given(keys::TOPOLOGY_TABLE)?;
        let is_table = |class: &str| match class.rsplit('.').next()? {
            "TableMapping" => Some(true),
            "ScriptBasedMapping" => Some(false),
            _ => None,
        };
        let chose_table = config.setting(keys::TOPOLOGY_MAPPING)?.parse(is_table)?;
        if chose_table && table.is_none() {
            return Err(ConfigError::missing(
                keys::TOPOLOGY_TABLE.name(),
                "the file that TableMapping reads",
            ));
        }
        let rack_script = config.given(keys::TOPOLOGY_SCRIPT)?.filter(|_| !chose_table);
        Ok(Self {
            hosts: config.given(keys::HOSTS)?,
            excluded_hosts: config.given(keys::HOSTS_EXCLUDE)?,
            rack_table: table.filter(|_| rack_script.is_none()),
            rack_script,
            hosts_per_script_run: config.read(keys::TOPOLOGY_SCRIPT_ARGS)?,
            needs_rack: config.read(keys::NAMENODE_REJECT_UNRESOLVED)?,
        })
    }
}
