//! Settings of the JournalNodes and of those who write to them.

use std::{path::PathBuf, time::Duration};

use super::listening::listen_address;
use crate::{Config, ConfigError, keys};

#[derive(Clone, Debug)]
pub struct JournalSettings {
    /// How long a writer goes without a majority before it says so.
    pub quorum_timeout: Duration,
    /// Committed edits that a writer keeps for slower nodes. Older ones are read back from a peer.
    pub retained_bytes: usize,
}

impl Default for JournalSettings {
    fn default() -> Self {
        Self::from_config(&Config::default()).expect("the defaults are valid")
    }
}

impl JournalSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            quorum_timeout: config.read(keys::JOURNAL_QUORUM_TIMEOUT)?,
            retained_bytes: config.read(keys::JOURNAL_RETAINED_SIZE)?,
        })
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
    pub const RPC_ADDRESS: &str = keys::JOURNALNODE_RPC_ADDRESS.name();

    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let address = |key, bind_host| listen_address(config, key, config.given(bind_host)?);
        Ok(Self {
            directory: config.read(keys::JOURNALNODE_EDITS_DIR)?,
            rpc_address: address(keys::JOURNALNODE_RPC_ADDRESS, keys::JOURNALNODE_RPC_BIND_HOST)?,
            http_address: address(keys::JOURNALNODE_HTTP_ADDRESS, keys::JOURNALNODE_HTTP_BIND_HOST)?,
            segment_bytes: config.read(keys::JOURNALNODE_SEGMENT_SIZE)?,
            reserved_bytes: config.read(keys::JOURNALNODE_RESERVED_SIZE)?,
            scrub_period: config.read(keys::STORAGE_SCRUB_PERIOD)?,
        })
    }
}
