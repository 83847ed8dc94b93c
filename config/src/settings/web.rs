//! What WebHDFS reads from the configuration, on NameNodes and DataNodes alike.

use std::time::Duration;

use crate::{ClientSettings, Config, ConfigError, TrashSettings, keys};

#[derive(Clone, Debug)]
pub struct WebSettings {
    /// The user of a request that names none.
    pub anonymous_user: String,
    /// The directory of the home directories.
    pub homes: String,
    /// The replication and block size of a request that names none, and how DataNodes move its bytes.
    pub client: ClientSettings,
    /// How long a transfer's client may send or take nothing.
    pub idle_timeout: Duration,
}

impl WebSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            anonymous_user: config.read(keys::HTTP_STATIC_USER)?,
            homes: TrashSettings::from_config(config)?.homes,
            client: ClientSettings::from_config(config)?,
            idle_timeout: config.read(keys::WEBHDFS_IDLE_TIMEOUT)?,
        })
    }
}
