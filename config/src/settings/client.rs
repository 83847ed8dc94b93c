//! What a client reads from the configuration and its environment.

use std::{env, time::Duration};

use crate::{Config, ConfigError, login_name};

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const MAX_PACKET_BYTES: u32 = 4 << 20;

#[derive(Clone, Debug)]
pub struct ClientSettings {
    pub user: String,
    /// The proxy user who acts on behalf of `user`, if any.
    pub real_user: Option<String>,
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
        let key = |name| format!("dfs.client.block.write.replace-datanode-on-failure.{name}");
        let policy = config.parsed(&key("policy"), "NEVER, DEFAULT or ALWAYS", |text| {
            match text.to_ascii_uppercase().as_str() {
                "NEVER" => Some(ReplacementPolicy::Never),
                "DEFAULT" => Some(ReplacementPolicy::Default),
                "ALWAYS" => Some(ReplacementPolicy::Always),
                _ => None,
            }
        })?;
        Ok(Self {
            policy: match config.boolean(&key("enable"), true)? {
                true => policy.unwrap_or(ReplacementPolicy::Default),
                false => ReplacementPolicy::Never,
            },
            best_effort: config.boolean(&key("best-effort"), false)?,
            min_replication: config.number(&key("min-replication"), 0, ..)?,
        })
    }
}

impl ClientSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let bytes_per_checksum = config.size("dfs.bytes-per-checksum", 512, 1..=MAX_PACKET_BYTES)?;
        let block_bytes: u64 = config.size("dfs.blocksize", 128 << 20, 1..=i64::MAX.cast_unsigned())?;
        if !block_bytes.is_multiple_of(bytes_per_checksum.into()) {
            let expected = format!("a multiple of dfs.bytes-per-checksum ({bytes_per_checksum})");
            return Err(ConfigError::invalid("dfs.blocksize", block_bytes.to_string(), expected));
        }
        let checksum_type = config.parsed("dfs.checksum.type", "NULL, CRC32 or CRC32C", |text| {
            (0..).zip(["NULL", "CRC32", "CRC32C"]).find_map(|(number, name)| (name == text).then_some(number))
        })?;
        let umask =
            config.parsed("fs.permissions.umask-mode", "a mask such as 022 or u=rwx,g=rx,o=", umask)?;
        let rpc_timeout = config.duration("ipc.client.rpc-timeout.ms", 120 * SECOND, MILLISECOND)?;
        let composite = config.parsed("dfs.checksum.combine.mode", "MD5MD5CRC or COMPOSITE_CRC", |text| {
            ["MD5MD5CRC", "COMPOSITE_CRC"].contains(&text).then_some(text == "COMPOSITE_CRC")
        })?;
        Ok(Self {
            user: env::var("HADOOP_USER_NAME")
                .ok()
                .filter(|name| !name.is_empty())
                .unwrap_or_else(login_name),
            real_user: None,
            homes: config.get("dfs.user.home.dir.prefix").unwrap_or_else(|| "/user".into()),
            umask: umask.unwrap_or(0o022),
            replication: config.number("dfs.replication", 3, 1..=i16::MAX.cast_unsigned())?,
            block_bytes,
            checksum_type: checksum_type.unwrap_or(2),
            bytes_per_checksum,
            packet_bytes: config.size("dfs.client-write-packet-size", 64 << 10, 1..=MAX_PACKET_BYTES)?,
            rpc_timeout: Some(rpc_timeout).filter(|timeout| !timeout.is_zero()),
            retry_timeout: config.duration("staddle.client.retry.timeout", 60 * SECOND, SECOND)?,
            connect_timeout: config.interval("ipc.client.connect.timeout", 20 * SECOND, MILLISECOND)?,
            datanode_timeout: config.interval("dfs.client.socket-timeout", 60 * SECOND, MILLISECOND)?,
            use_datanode_hostname: config.boolean("dfs.client.use.datanode.hostname", false)?,
            replacement: ReplacementSettings::from_config(config)?,
            composite_checksums: composite.unwrap_or(false),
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
