//! Whether callers prove who they are, as whom the daemons do, and what an RPC server lets its clients hold.

use std::{path::PathBuf, time::Duration};

use crate::{
    Config, ConfigError,
    keys::{self, Key},
    kind::items,
};

/// What `ipc.server.max.connections` stands for when it is 0.
const DEFAULT_MAX_CONNECTIONS: usize = 100_000;

/// SASL's quality of protection, from the weakest up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Qop {
    Authentication,
    Integrity,
    Privacy,
}

impl Qop {
    pub const ALL: [Self; 3] = [Self::Authentication, Self::Integrity, Self::Privacy];
    pub const LIST_FORM: &str = "authentication, integrity or privacy, or several between commas";

    /// As settings spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Authentication => "authentication",
            Self::Integrity => "integrity",
            Self::Privacy => "privacy",
        }
    }

    /// One at least, in the order given.
    pub fn parse_list(text: &str) -> Option<Vec<Self>> {
        let parse = |item: &str| Self::ALL.into_iter().find(|qop| qop.name().eq_ignore_ascii_case(item));
        items(text).map(parse).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
    }
}

/// Whose principal and keytab a daemon has. A ZKFC has its NameNode's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Account {
    NameNode,
    DataNode,
}

impl Account {
    pub const PRINCIPAL_FORM: &str = "a principal with a host, such as hdfs/_HOST@EXAMPLE.COM";

    pub fn principal_key(self) -> Key<String> {
        match self {
            Self::NameNode => keys::NAMENODE_PRINCIPAL,
            Self::DataNode => keys::DATANODE_PRINCIPAL,
        }
    }

    pub fn keytab_key(self) -> Key<PathBuf> {
        match self {
            Self::NameNode => keys::NAMENODE_KEYTAB,
            Self::DataNode => keys::DATANODE_KEYTAB,
        }
    }

    /// Its principal under the plain key and under every suffix, as a client that may call any of them needs.
    fn principals(self, config: &Config) -> Result<Vec<String>, ConfigError> {
        let key = self.principal_key();
        let names = config.raw_settings().map(|(name, _)| name).filter(|name| {
            key.row.suffix_of(name).is_some() && *name != keys::NAMENODE_PRINCIPAL_PATTERN.name()
        });
        names.filter_map(|name| config.setting_named(key, name.to_owned()).given().transpose()).collect()
    }
}

/// What a daemon logs in with.
#[derive(Clone, Debug)]
pub struct AccountSettings {
    /// It may hold `_HOST`.
    pub principal: String,
    pub keytab: PathBuf,
}

impl AccountSettings {
    pub fn from_config(config: &Config, account: Account) -> Result<Self, ConfigError> {
        // SASL names a server by its service and host.
        let with_host = |text: &str| {
            let (service, host) = text.split('@').next()?.split_once('/')?;
            (!service.is_empty() && !host.is_empty()).then(|| text.to_owned())
        };
        Ok(Self {
            principal: config.setting(account.principal_key())?.parse(with_host)?,
            keytab: config.read(account.keytab_key())?,
        })
    }
}

#[derive(Clone, Debug)]
pub struct KerberosSettings {
    pub enabled: bool,
    pub protection: Vec<Qop>,
    pub allows_unwrapped_calls: bool,
    pub allows_simple_fallback: bool,
    pub ticket_cache: Option<String>,
    /// The principals that a client expects, which may hold `_HOST`.
    pub namenode_principals: Vec<String>,
    pub datanode_principals: Vec<String>,
    pub namenode_pattern: Option<String>,
}

impl KerberosSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            enabled: config.uses_kerberos()?,
            protection: config.setting(keys::RPC_PROTECTION)?.parse(Qop::parse_list)?,
            allows_unwrapped_calls: config.read(keys::RPC_UNWRAPPED_CALLS)?,
            allows_simple_fallback: config.read(keys::FALLBACK_TO_SIMPLE)?,
            ticket_cache: config.given(keys::TICKET_CACHE)?,
            namenode_principals: Account::NameNode.principals(config)?,
            datanode_principals: Account::DataNode.principals(config)?,
            namenode_pattern: config.given(keys::NAMENODE_PRINCIPAL_PATTERN)?,
        })
    }
}

impl Config {
    pub fn uses_kerberos(&self) -> Result<bool, ConfigError> {
        Ok(self.read(keys::AUTHENTICATION)? == "kerberos")
    }
}

#[derive(Clone, Copy, Debug)]
pub struct RpcLimits {
    pub max_connections: usize,
    pub max_buffered_bytes: usize,
    pub handshake_timeout: Duration,
    pub stall_timeout: Duration,
}

impl RpcLimits {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            max_connections: match config.read(keys::RPC_MAX_CONNECTIONS)? {
                0 => DEFAULT_MAX_CONNECTIONS,
                given => given,
            },
            max_buffered_bytes: config.read(keys::RPC_MAX_BUFFERED)?,
            handshake_timeout: config.read(keys::RPC_HANDSHAKE_TIMEOUT)?,
            stall_timeout: config.read(keys::RPC_STALL_TIMEOUT)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protections_keep_their_order_and_a_misspelt_one_is_refused() {
        assert_eq!(Qop::parse_list("PRIVACY, integrity"), Some(vec![Qop::Privacy, Qop::Integrity]));
        for text in ["privacy,auth-conf", ","] {
            let config = Config::from_pairs([("hadoop.rpc.protection", text)]);
            let error = KerberosSettings::from_config(&config).unwrap_err().to_string();
            assert!(error.starts_with("hadoop.rpc.protection is"), "{error}");
        }
    }

    #[test]
    fn a_client_expects_the_principal_of_any_namenode() {
        let config = Config::from_pairs([
            ("dfs.namenode.kerberos.principal", "nn/_HOST@A"),
            ("dfs.namenode.kerberos.principal.ns.nn2", "other/host@A"),
            ("dfs.namenode.kerberos.principal.pattern", "nn/*"),
        ]);
        let settings = KerberosSettings::from_config(&config).unwrap();
        assert_eq!(settings.namenode_principals, ["nn/_HOST@A", "other/host@A"]);
    }

    #[test]
    fn a_daemons_principal_needs_a_host() {
        let config = Config::from_pairs([
            ("dfs.datanode.kerberos.principal", "hdfs@A"),
            ("dfs.datanode.keytab.file", "/dn.keytab"),
        ]);
        let error = AccountSettings::from_config(&config, Account::DataNode).unwrap_err().to_string();
        assert!(error.contains("expected a principal with a host"), "{error}");
    }
}
