//! Which proof daemons ask of each other, and where its files are.

use std::path::{Path, PathBuf};

use super::listening::cluster_addresses;
use crate::{Config, ConfigError, address::is_loopback, keys};

/// Under the user's home directory.
const DEFAULT_SECRET_FILE: &str = ".staddle/cluster.secret";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PeerSettings {
    /// The file of the cluster secret, which serves one machine.
    Secret(PathBuf),
    Tls(TlsFiles),
}

impl PeerSettings {
    /// It resolves the names of the NameNodes and JournalNodes.
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        if let Some(files) = TlsFiles::from_config(config)? {
            return Ok(Self::Tls(files));
        }
        if let Some(far) = cluster_addresses(config).iter().find(|address| !is_loopback(address)) {
            let expected = format!(
                "the directory of this host's certificate, because {far} is beyond loopback and daemons then need \
                 TLS. `staddle certificates DIR HOST...` makes one for each host"
            );
            return Err(ConfigError::missing(keys::TLS_DIR.name(), expected));
        }
        let default = || std::env::home_dir().map(|home| home.join(DEFAULT_SECRET_FILE));
        let file = config.given(keys::CLUSTER_SECRET_FILE)?.or_else(default);
        file.map(Self::Secret).ok_or_else(|| {
            ConfigError::missing(
                keys::CLUSTER_SECRET_FILE.name(),
                "a file, as this user has no home directory",
            )
        })
    }
}

/// PEM files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsFiles {
    /// The certificates of the authorities that are trusted.
    pub authority: PathBuf,
    /// This host's, and then any intermediate ones.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl TlsFiles {
    pub fn from_config(config: &Config) -> Result<Option<Self>, ConfigError> {
        Ok(config.given(keys::TLS_DIR)?.map(|directory| Self::in_directory(&directory)))
    }

    pub fn in_directory(directory: &Path) -> Self {
        Self {
            authority: directory.join("ca.pem"),
            certificate: directory.join("cert.pem"),
            key: directory.join("key.pem"),
        }
    }
}
