//! How a NameNode watches DataNodes and keeps blocks replicated.

use std::{path::PathBuf, time::Duration};

use staddle_proto::StoragePolicy;

use crate::{Config, ConfigError, typed::file_path};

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
}

impl BlockSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let (second, millisecond) = (Duration::from_secs(1), Duration::from_millis(1));
        let heartbeat = config.interval("dfs.heartbeat.interval", 3 * second, second)?;
        let recheck =
            config.interval("dfs.namenode.heartbeat.recheck-interval", 300 * second, millisecond)?;
        let stale = config.interval("dfs.namenode.stale.datanode.interval", 30 * second, millisecond)?;
        let stale_heartbeats = config.number("dfs.namenode.stale.datanode.minimum.interval", 3, 1..)?;
        let max_copies = config.number("dfs.namenode.replication.max-streams", 2, 1..)?;
        let hard_limit = config.number("dfs.namenode.replication.max-streams-hard-limit", 4, 1..)?;
        let considers_load = config.boolean("dfs.namenode.redundancy.considerLoad", true)?;
        let load_factor = config.float("dfs.namenode.redundancy.considerLoad.factor", 2.0, 0.0..)?;
        Ok(Self {
            heartbeat_interval: heartbeat,
            stale_after: stale.max(heartbeat.saturating_mul(stale_heartbeats)),
            dead_after: recheck.saturating_mul(2).saturating_add(heartbeat.saturating_mul(10)),
            report_interval: config.duration("dfs.blockreport.intervalMsec", 21_600 * second, millisecond)?,
            min_replication: config.number("dfs.namenode.replication.min", 1, 1..=512)?,
            default_replication: config.number("dfs.replication", 3, 1..)?,
            default_policy: config
                .parsed("dfs.storage.default.policy", "a storage policy, such as HOT", StoragePolicy::named)?
                .unwrap_or(&StoragePolicy::HOT),
            maintenance_replication: config.number("dfs.namenode.maintenance.replication.min", 1, 0..)?,
            load_factor: considers_load.then_some(load_factor),
            min_moved_bytes: config.size("dfs.balancer.getBlocks.min-block-size", 1, 0..)?.max(1),
            max_copies,
            max_urgent_copies: max_copies.max(hard_limit),
            copy_timeout: config.interval(
                "dfs.namenode.reconstruction.pending.timeout-sec",
                300 * second,
                second,
            )?,
            safe_mode_threshold: config.float("dfs.namenode.safemode.threshold-pct", 0.999, ..)?,
            safe_mode_min_datanodes: config.number("dfs.namenode.safemode.min.datanodes", 0, 0..)?,
            safe_mode_extension: config.duration(
                "dfs.namenode.safemode.extension",
                30 * second,
                millisecond,
            )?,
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
        const TABLE: &str = "net.topology.table.file.name";
        let file = |key| config.parsed(key, "the path of a local file", file_path);
        let (table, script) = (file(TABLE)?, file("net.topology.script.file.name")?);
        let is_table = |class: &str| match class.rsplit('.').next()? {
            "TableMapping" => Some(true),
            "ScriptBasedMapping" => Some(false),
            _ => None,
        };
        let chose_table = config.parsed(
            "net.topology.node.switch.mapping.impl",
            "ScriptBasedMapping or TableMapping",
            is_table,
        )?;
        if chose_table == Some(true) && table.is_none() {
            return Err(ConfigError::missing(TABLE, "the file that TableMapping reads"));
        }
        let rack_script = script.filter(|_| chose_table != Some(true));
        Ok(Self {
            hosts: file("dfs.hosts")?,
            excluded_hosts: file("dfs.hosts.exclude")?,
            rack_table: table.filter(|_| rack_script.is_none()),
            rack_script,
            hosts_per_script_run: config.number("net.topology.script.number.args", 100, 1..)?,
            needs_rack: config.boolean("dfs.namenode.reject-unresolved-dn-topology-mapping", false)?,
        })
    }
}
