//! Settings of the JournalNodes and of those who write to them.

use std::{path::PathBuf, time::Duration};

use crate::{Config, ConfigError};

#[derive(Clone, Debug)]
pub struct JournalSettings {
    /// How long a writer goes without a majority before it says so.
    pub quorum_timeout: Duration,
    /// Committed edits that a writer keeps for slower nodes. Older ones are read back from a peer.
    pub retained_bytes: usize,
}

impl Default for JournalSettings {
    fn default() -> Self {
        Self { quorum_timeout: Duration::from_secs(5), retained_bytes: 16 << 20 }
    }
}

impl JournalSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        const KEY: &str = "staddle.journal.quorum.timeout";
        let quorum_timeout =
            config.interval(KEY, Self::default().quorum_timeout, Duration::from_millis(1))?;
        if quorum_timeout < Duration::from_millis(500) {
            let value = config.get(KEY).unwrap_or_default();
            return Err(ConfigError::invalid(KEY, value, "at least 500ms, to outlast a read lease"));
        }
        let retained_bytes =
            config.size("staddle.journal.retained.size", Self::default().retained_bytes, ..)?;
        Ok(Self { quorum_timeout, retained_bytes })
    }
}

#[derive(Clone, Debug)]
pub struct JournalNodeSettings {
    pub directory: PathBuf,
    pub rpc_address: String,
    pub http_address: String,
    pub segment_bytes: u64,
    /// With less free space than this, the node tells the writer that it is nearly full.
    pub reserved_bytes: u64,
    pub scrub_period: Duration,
}

impl JournalNodeSettings {
    pub const RPC_ADDRESS: &str = "dfs.journalnode.rpc-address";
    pub const HTTP_ADDRESS: &str = "dfs.journalnode.http-address";

    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            directory: config.directory("dfs.journalnode.edits.dir", "/tmp/hadoop/dfs/journalnode")?,
            rpc_address: config.address(Self::RPC_ADDRESS, "127.0.0.1:8485")?,
            http_address: config.address(Self::HTTP_ADDRESS, "127.0.0.1:8480")?,
            segment_bytes: config.size("staddle.journalnode.segment.size", 16 << 20, 4 << 10..=1 << 30)?,
            reserved_bytes: config.size("staddle.journalnode.reserved.size", 256 << 20, ..)?,
            scrub_period: scrub_period(config)?,
        })
    }
}

/// How often a JournalNode or a NameNode reads all its files back from the medium.
pub(super) fn scrub_period(config: &Config) -> Result<Duration, ConfigError> {
    config.interval("staddle.storage.scrub.period", Duration::from_secs(600), Duration::from_secs(1))
}
