//! What WebHDFS reads from the configuration, on NameNodes and DataNodes alike.

use std::time::Duration;

use crate::{ClientSettings, Config, ConfigError, KerberosSettings, TokenSettings, TrashSettings, keys};

#[derive(Clone, Debug)]
pub struct WebSettings {
    pub is_enabled: bool,
    /// How a DataNode calls with a request's delegation token.
    pub kerberos: KerberosSettings,
    /// The directory of the home directories.
    pub homes: String,
    /// The replication and block size of a request that names none, and how DataNodes move its bytes.
    pub client: ClientSettings,
    /// How long a transfer's client may send or take nothing.
    pub idle_timeout: Duration,
    pub max_transfers: usize,
    /// How long a token lasts that nobody renews.
    pub token_lifetime: Duration,
}

impl WebSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let tokens = TokenSettings::from_config(config)?;
        Ok(Self {
            is_enabled: config.given(keys::WEBHDFS_ENABLED)?.unwrap_or(true),
            kerberos: KerberosSettings::from_config(config)?,
            homes: TrashSettings::from_config(config)?.homes,
            client: ClientSettings::from_config(config)?,
            idle_timeout: config.read(keys::WEBHDFS_IDLE_TIMEOUT)?,
            max_transfers: config.read(keys::WEBHDFS_MAX_TRANSFERS)?,
            token_lifetime: tokens.renew_interval.min(tokens.max_lifetime),
        })
    }
}
