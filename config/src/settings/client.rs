//! What a client reads from the configuration and its environment.

use std::{env, time::Duration};

use crate::{Config, ConfigError, TransferSettings, keys, login_name};

#[derive(Clone, Debug)]
pub struct ClientSettings {
    /// Who the client says it is under simple authentication. A client replaces it with its login's user.
    pub user: String,
    /// The directory that holds users' home directories.
    pub homes: String,
    /// The mode bits that new files and directories do not get.
    pub umask: u16,
    pub replication: u16,
    pub block_bytes: u64,
    /// HDFS's number for the algorithm.
    pub checksum_type: i32,
    pub bytes_per_checksum: u32,
    pub packet_bytes: u32,
    /// How long one NameNode may take over one call; `None` is for ever.
    pub rpc_timeout: Option<Duration>,
    /// How long a call is sent again after its first failure.
    pub retry_timeout: Duration,
    pub connect_timeout: Duration,
    /// How long a DataNode may stay silent.
    pub datanode_timeout: Duration,
    pub use_datanode_hostname: bool,
    pub transfer: TransferSettings,
    pub replacement: ReplacementSettings,
    /// Whether a file's checksum is the CRC of its bytes, instead of an MD5 of MD5s.
    pub composite_checksums: bool,
}

/// When a write replaces a DataNode that its pipeline has lost.
#[derive(Clone, Copy, Debug)]
pub struct ReplacementSettings {
    pub policy: ReplacementPolicy,
    /// Whether a write goes on when no replacement can be had.
    pub best_effort: bool,
    /// It also goes on with this many DataNodes, unless that is 0.
    pub min_replication: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplacementPolicy {
    Never,
    /// From three replicas up: once half are lost, and for a file that was flushed or appended to.
    Default,
    Always,
}

impl ReplacementSettings {
    fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let policy = match config.read(keys::REPLACE_DATANODE_POLICY)?.as_str() {
            "NEVER" => ReplacementPolicy::Never,
            "ALWAYS" => ReplacementPolicy::Always,
            _ => ReplacementPolicy::Default,
        };
        Ok(Self {
            policy: if config.read(keys::REPLACE_DATANODE)? { policy } else { ReplacementPolicy::Never },
            best_effort: config.read(keys::REPLACE_DATANODE_BEST_EFFORT)?,
            min_replication: config.read(keys::REPLACE_DATANODE_MIN_REPLICATION)?,
        })
    }
}

impl ClientSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let bytes_per_checksum = config.read(keys::BYTES_PER_CHECKSUM)?;
        let block_bytes = config.read(keys::BLOCKSIZE)?;
        if !block_bytes.is_multiple_of(bytes_per_checksum.into()) {
            let expected =
                format!("a multiple of {} ({bytes_per_checksum})", keys::BYTES_PER_CHECKSUM.name());
            return Err(config.setting(keys::BLOCKSIZE)?.invalid(expected));
        }
        let checksum_type = match config.read(keys::CHECKSUM_TYPE)?.as_str() {
            "NULL" => 0,
            "CRC32" => 1,
            _ => 2,
        };
        Ok(Self {
            user: env::var("HADOOP_USER_NAME")
                .ok()
                .filter(|name| !name.is_empty())
                .unwrap_or_else(login_name),
            homes: config.read(keys::USER_HOME_DIR_PREFIX)?,
            umask: config.setting(keys::PERMISSIONS_UMASK)?.parse(umask)?,
            replication: config.read(keys::REPLICATION)?,
            block_bytes,
            checksum_type,
            bytes_per_checksum,
            packet_bytes: config.read(keys::CLIENT_WRITE_PACKET_SIZE)?,
            rpc_timeout: Some(config.read(keys::CLIENT_RPC_TIMEOUT)?).filter(|timeout| !timeout.is_zero()),
            retry_timeout: config.read(keys::CLIENT_RETRY_TIMEOUT)?,
            connect_timeout: config.read(keys::CLIENT_CONNECT_TIMEOUT)?,
            datanode_timeout: config.read(keys::CLIENT_SOCKET_TIMEOUT)?,
            use_datanode_hostname: config.read(keys::CLIENT_USE_DATANODE_HOSTNAME)?,
            transfer: TransferSettings::from_config(config)?,
            replacement: ReplacementSettings::from_config(config)?,
            composite_checksums: config.read(keys::CHECKSUM_COMBINE_MODE)? == "COMPOSITE_CRC",
        })
    }
}

/// Octal names the bits to take away; the symbolic form names those to keep.
fn umask(text: &str) -> Option<u16> {
    if let Ok(mask) = u16::from_str_radix(text, 8) {
        return (mask <= 0o777).then_some(mask);
    }
    let bits = |letters: &str, table: &[(char, u16)]| {
        letters.chars().try_fold(0, |all, letter| Some(all | table.iter().find(|entry| entry.0 == letter)?.1))
    };
    let mut kept = 0;
    for clause in text.split(',').map(str::trim) {
        let (who, rest) = clause.split_at(clause.find(['=', '+', '-'])?);
        let who = if who.is_empty() { "a" } else { who };
        let who = bits(who, &[('u', 0o700), ('g', 0o070), ('o', 0o007), ('a', 0o777)])?;
        let what = who & bits(&rest[1..], &[('r', 0o444), ('w', 0o222), ('x', 0o111)])?;
        kept = match &rest[..1] {
            "=" => kept & !who | what,
            "+" => kept | what,
            _ => kept & !what,
        };
    }
    Some(!kept & 0o777)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_umask_is_octal_or_symbolic() {
        assert_eq!(umask("077"), Some(0o077));
        assert_eq!(umask("u=rwx,g=rx,o="), Some(0o027));
        assert_eq!(umask("a+rwx,go-w"), Some(0o022));
        assert_eq!([umask("1022"), umask("088"), umask("u=z")], [None; 3]);
    }
}
