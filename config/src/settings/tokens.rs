//! How long delegation tokens last, and how many there may be.

use std::time::Duration;

use crate::{Config, ConfigError, keys};

#[derive(Clone, Debug)]
pub struct TokenSettings {
    pub renew_interval: Duration,
    pub max_lifetime: Duration,
    pub key_update_interval: Duration,
    /// Whether they are issued without Kerberos too.
    pub always_used: bool,
    pub limit: usize,
    pub limit_per_owner: usize,
}

impl TokenSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            renew_interval: config.read(keys::TOKEN_RENEW_INTERVAL)?,
            max_lifetime: config.read(keys::TOKEN_MAX_LIFETIME)?,
            key_update_interval: config.read(keys::TOKEN_KEY_UPDATE_INTERVAL)?,
            always_used: config.read(keys::TOKEN_ALWAYS_USE)?,
            limit: config.read(keys::TOKEN_LIMIT)?,
            limit_per_owner: config.read(keys::TOKEN_LIMIT_PER_OWNER)?,
        })
    }
}
