//! Where the NameNodes, their ZKFCs and the JournalNodes are.

use crate::{
    Config, ConfigError,
    address::{host, is_local, is_wildcard, with_port},
};

const DEFAULT_FS: &str = "fs.defaultFS";
const NAMESERVICES: &str = "dfs.nameservices";
const NAMENODE_ID: &str = "dfs.ha.namenode.id";
const RPC_ADDRESS: &str = "dfs.namenode.rpc-address";
const RPC_PORT: u16 = 8020;
const HTTP_PORT: u16 = 9870;
const ZKFC_PORT: u16 = 8019;
const JOURNAL_PORT: u16 = 8485;

/// The NameNodes that serve one namespace. There is at least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nameservice {
    /// What follows `hdfs://`: a logical name, or the `host:port` of a lone NameNode.
    pub id: String,
    pub namenodes: Vec<NameNodeAddress>,
    pub automatic_failover: bool,
}

/// Each address is `host:port`, to be resolved at every connect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NameNodeAddress {
    pub id: String,
    pub rpc: String,
    pub http: String,
    pub zkfc: String,
}

impl Nameservice {
    /// The nameservice that `dfs.nameservice.id` or `fs.defaultFS` names, or else the only one.
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        if let Some(id) = chosen_nameservice(config)? {
            return Self::logical(config, &id);
        }
        if config.get(RPC_ADDRESS).is_some() {
            return Self::named(config, &config.address(RPC_ADDRESS, &format!("127.0.0.1:{RPC_PORT}"))?);
        }
        let expected = "hdfs://NAMESERVICE or hdfs://HOST:PORT";
        let address = config.parsed(DEFAULT_FS, expected, |uri| with_port(authority(uri)?, RPC_PORT))?;
        Self::named(config, &address.unwrap_or_else(|| format!("127.0.0.1:{RPC_PORT}")))
    }

    /// The nameservice of `hdfs://authority`: a configured name, or one NameNode's address.
    pub fn named(config: &Config, authority: &str) -> Result<Self, ConfigError> {
        if config.list(NAMESERVICES).iter().any(|id| id == authority) {
            return Self::logical(config, authority);
        }
        let rpc = with_port(authority, RPC_PORT).ok_or_else(|| {
            ConfigError::invalid("the file system", authority, format!("one of {NAMESERVICES}, or host:port"))
        })?;
        let namenodes = vec![NameNodeAddress::new(config, "nn1", &rpc, &[])?];
        Ok(Self { id: rpc, namenodes, automatic_failover: automatic_failover(config, &[])? })
    }

    fn logical(config: &Config, id: &str) -> Result<Self, ConfigError> {
        let namenode = |name: &str, suffixes: &[&str]| {
            let key = format!("{RPC_ADDRESS}.{}", suffixes.join("."));
            let rpc = config.parsed(&key, "host:port", |text| with_port(text, RPC_PORT))?;
            let rpc = rpc.ok_or_else(|| ConfigError::missing(&key, "host:port"))?;
            NameNodeAddress::new(config, name, &rpc, suffixes)
        };
        let key = format!("dfs.ha.namenodes.{id}");
        let mut namenodes: Vec<NameNodeAddress> = Vec::new();
        for name in config.list(&key) {
            let next = namenode(&name, &[id, &name])?;
            if namenodes.iter().any(|other| other.rpc == next.rpc) {
                let value = config.get(&key).unwrap_or_default();
                return Err(ConfigError::invalid(&key, value, "NameNodes with different RPC addresses"));
            }
            namenodes.push(next);
        }
        if namenodes.is_empty() {
            namenodes.push(namenode("nn1", &[id])?);
        }
        Ok(Self { id: id.to_owned(), namenodes, automatic_failover: automatic_failover(config, &[id])? })
    }

    /// The NameNode on this machine: the one that `dfs.ha.namenode.id` names, or the one whose
    /// address is local.
    pub fn local(&self, config: &Config) -> Result<&NameNodeAddress, ConfigError> {
        let ids: Vec<_> = self.namenodes.iter().map(|namenode| namenode.id.as_str()).collect();
        let expected = format!("one of {}", ids.join(", "));
        let by_id = |id: &str| self.namenodes.iter().find(|namenode| namenode.id == id);
        if let Some(namenode) = config.parsed(NAMENODE_ID, &expected, by_id)? {
            return Ok(namenode);
        }
        let only = self.namenodes.len() == 1;
        let local: Vec<_> =
            self.namenodes.iter().filter(|namenode| only || is_local(&namenode.rpc)).collect();
        match local[..] {
            [namenode] => Ok(namenode),
            _ => {
                let reason = format!("{expected}, since {} of them have an address here", local.len());
                Err(ConfigError::missing(NAMENODE_ID, reason))
            }
        }
    }
}

impl NameNodeAddress {
    fn new(config: &Config, id: &str, rpc: &str, suffixes: &[&str]) -> Result<Self, ConfigError> {
        let host = host(rpc);
        let http_key = config.scoped_key("dfs.namenode.http-address", suffixes);
        let mut http = config.address(&http_key, &format!("{host}:{HTTP_PORT}"))?;
        // Others must be able to connect to it, which 0.0.0.0 does not allow.
        if is_wildcard(&http) {
            http.replace_range(..self::host(&http).len(), host);
        }
        let zkfc_port =
            config.number(&config.scoped_key("dfs.ha.zkfc.port", suffixes), ZKFC_PORT, 1..=65535)?;
        Ok(Self { id: id.to_owned(), rpc: rpc.to_owned(), http, zkfc: format!("{host}:{zkfc_port}") })
    }
}

/// The JournalNodes' RPC addresses, from `qjournal://a;b;c/name`.
pub fn journal_addresses(config: &Config) -> Result<Vec<String>, ConfigError> {
    const EXPECTED: &str = "qjournal://HOST:PORT;HOST:PORT;HOST:PORT/NAME, with each JournalNode once";
    let suffixes: Vec<_> = chosen_nameservice(config)?.into_iter().chain(config.get(NAMENODE_ID)).collect();
    let suffixes: Vec<_> = suffixes.iter().map(String::as_str).collect();
    let key = config.scoped_key("dfs.namenode.shared.edits.dir", &suffixes);
    let parse = |uri: &str| {
        let hosts = uri.strip_prefix("qjournal://")?.split('/').next()?;
        let hosts = hosts.split(';').map(str::trim).filter(|host| !host.is_empty());
        let all: Vec<_> = hosts.map(|host| with_port(host, JOURNAL_PORT)).collect::<Option<_>>()?;
        let distinct = all.iter().enumerate().all(|(index, address)| !all[..index].contains(address));
        (distinct && !all.is_empty()).then_some(all)
    };
    config.parsed(&key, EXPECTED, parse)?.ok_or_else(|| ConfigError::missing(&key, EXPECTED))
}

fn chosen_nameservice(config: &Config) -> Result<Option<String>, ConfigError> {
    let known = config.list(NAMESERVICES);
    let find = |id: &str| known.iter().find(|known| *known == id).cloned();
    let expected = format!("one of {NAMESERVICES} ({})", known.join(", "));
    let chosen = config.parsed("dfs.nameservice.id", &expected, find)?;
    let chosen = chosen.or_else(|| find(authority(&config.get(DEFAULT_FS)?)?));
    match (chosen, &known[..]) {
        (Some(id), _) => Ok(Some(id)),
        (None, []) => Ok(None),
        (None, [only]) => Ok(Some(only.clone())),
        (None, _) => Err(ConfigError::missing("dfs.nameservice.id", expected)),
    }
}

fn automatic_failover(config: &Config, suffixes: &[&str]) -> Result<bool, ConfigError> {
    config.boolean(&config.scoped_key("dfs.ha.automatic-failover.enabled", suffixes), false)
}

fn authority(uri: &str) -> Option<&str> {
    let (scheme, rest) = uri.split_once("://")?;
    rest.split('/').next().filter(|_| scheme.eq_ignore_ascii_case("hdfs"))
}
