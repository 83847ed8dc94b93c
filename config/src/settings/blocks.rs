//! How a NameNode watches DataNodes and keeps blocks replicated.

use std::time::Duration;

use crate::{Config, ConfigError};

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
        Ok(Self {
            heartbeat_interval: heartbeat,
            stale_after: stale.max(heartbeat.saturating_mul(stale_heartbeats)),
            dead_after: recheck.saturating_mul(2).saturating_add(heartbeat.saturating_mul(10)),
            report_interval: config.duration("dfs.blockreport.intervalMsec", 21_600 * second, millisecond)?,
            min_replication: config.number("dfs.namenode.replication.min", 1, 1..=512)?,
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
