//! Where the NameNodes, their ZKFCs and the JournalNodes are.

use crate::{
    Config, ConfigError, FromValue, HttpPolicy,
    address::{host, is_local, is_wildcard, on_host},
    keys::{self, Row, Scope},
};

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
    /// Where commands reach its pages: the HTTPS port if there is no other.
    pub http: String,
    pub zkfc: String,
}

impl Nameservice {
    /// The nameservice that `dfs.nameservice.id` or `fs.defaultFS` names, or else the only one.
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        if let Some(id) = chosen_nameservice(config)? {
            return Self::logical(config, &id);
        }
        let address = match config.setting_for(keys::NAMENODE_RPC_ADDRESS, &[]).given()? {
            Some(address) => address,
            None => config
                .setting(keys::DEFAULT_FS)?
                .parse(|uri| address_like(&keys::NAMENODE_RPC_ADDRESS.row, authority(uri)?))?,
        };
        Self::named(config, &address)
    }

    /// The same for a daemon, which must not serve another cluster's nameservice, nor one part of a federation.
    pub fn served(config: &Config) -> Result<Self, ConfigError> {
        let (nameservice, internal) =
            (Self::from_config(config)?, config.setting(keys::INTERNAL_NAMESERVICES)?);
        match internal.given()?.filter(|ids| *ids != [nameservice.id.as_str()]) {
            Some(_) => {
                Err(internal.invalid(format!("{} alone, since there is no federation", nameservice.id)))
            }
            None => Ok(nameservice),
        }
    }

    /// The nameservice of `hdfs://authority`: a configured name, or one NameNode's address.
    pub fn named(config: &Config, authority: &str) -> Result<Self, ConfigError> {
        if config.given(keys::NAMESERVICES)?.unwrap_or_default().iter().any(|id| id == authority) {
            return Self::logical(config, authority);
        }
        let rpc = address_like(&keys::NAMENODE_RPC_ADDRESS.row, authority).ok_or_else(|| {
            let expected = format!("one of {}, or host:port", keys::NAMESERVICES.name());
            ConfigError::invalid("the file system", authority, expected)
        })?;
        let namenodes = vec![NameNodeAddress::new(config, "nn1", &rpc, &[])?];
        let automatic_failover = config.setting_for(keys::HA_AUTOMATIC_FAILOVER, &[]).read()?;
        Ok(Self { id: rpc, namenodes, automatic_failover })
    }

    fn logical(config: &Config, id: &str) -> Result<Self, ConfigError> {
        let namenode = |name: &str, suffixes: &[&str]| {
            let key = format!("{}.{}", keys::NAMENODE_RPC_ADDRESS.name(), suffixes.join("."));
            let rpc = config.setting_named(keys::NAMENODE_RPC_ADDRESS, key).read()?;
            NameNodeAddress::new(config, name, &rpc, suffixes)
        };
        let names = config.setting_named(keys::HA_NAMENODES, format!("{}.{id}", keys::HA_NAMENODES.name()));
        let mut namenodes: Vec<NameNodeAddress> = Vec::new();
        for name in names.given()?.unwrap_or_default() {
            let next = namenode(&name, &[id, &name])?;
            if namenodes.iter().any(|other| other.rpc == next.rpc) {
                return Err(names.invalid("NameNodes with different RPC addresses"));
            }
            namenodes.push(next);
        }
        if namenodes.is_empty() {
            namenodes.push(namenode("nn1", &[id])?);
        }
        let automatic_failover = config.setting_for(keys::HA_AUTOMATIC_FAILOVER, &[id]).read()?;
        Ok(Self { id: id.to_owned(), namenodes, automatic_failover })
    }

    /// The NameNode on this machine: the one that `dfs.ha.namenode.id` names, or the one whose
    /// address is local.
    pub fn local(&self, config: &Config) -> Result<&NameNodeAddress, ConfigError> {
        let ids: Vec<_> = self.namenodes.iter().map(|namenode| namenode.id.as_str()).collect();
        let expected = format!("one of {}", ids.join(", "));
        let named = config.setting(keys::HA_NAMENODE_ID)?;
        if let Some(id) = named.given()? {
            return self
                .namenodes
                .iter()
                .find(|namenode| namenode.id == id)
                .ok_or_else(|| named.invalid(expected));
        }
        let only = self.namenodes.len() == 1;
        let local: Vec<_> =
            self.namenodes.iter().filter(|namenode| only || is_local(&namenode.rpc)).collect();
        match local[..] {
            [namenode] => Ok(namenode),
            _ => {
                let reason = format!("{expected}, since {} of them have an address here", local.len());
                Err(ConfigError::missing(named.name(), reason))
            }
        }
    }
}

impl NameNodeAddress {
    fn new(config: &Config, id: &str, rpc: &str, suffixes: &[&str]) -> Result<Self, ConfigError> {
        let host = host(rpc);
        let mut http =
            config.setting_for(HttpPolicy::from_config(config)?.namenode_key(), suffixes).read()?;
        // Others must be able to connect to it, which 0.0.0.0 does not allow.
        if is_wildcard(&http) {
            http = on_host(&http, host);
        }
        let zkfc_port = config.setting_for(keys::HA_ZKFC_PORT, suffixes).read()?;
        Ok(Self { id: id.to_owned(), rpc: rpc.to_owned(), http, zkfc: format!("{host}:{zkfc_port}") })
    }
}

/// The JournalNodes' RPC addresses, from `qjournal://a;b;c/name`.
pub fn journal_addresses(config: &Config) -> Result<Vec<String>, ConfigError> {
    let setting = config.setting(keys::NAMENODE_SHARED_EDITS_DIR)?;
    setting.parse_given(journal_uri)?.ok_or_else(|| {
        let form = keys::NAMENODE_SHARED_EDITS_DIR.row.kind.expected();
        let directory = keys::JOURNALNODE_EDITS_DIR.name();
        let advice = format!(
            "Even a lone NameNode needs a JournalNode. Set {directory} too, whose default is under /tmp"
        );
        ConfigError::missing(setting.name(), format!("{form}. {advice}"))
    })
}

pub fn journal_uri(uri: &str) -> Option<Vec<String>> {
    let hosts = uri.strip_prefix("qjournal://")?.split('/').next()?;
    let hosts = hosts.split(';').map(str::trim).filter(|host| !host.is_empty());
    let all: Vec<_> =
        hosts.map(|host| address_like(&keys::JOURNALNODE_RPC_ADDRESS.row, host)).collect::<Option<_>>()?;
    let distinct = all.iter().enumerate().all(|(index, address)| !all[..index].contains(address));
    (distinct && !all.is_empty()).then_some(all)
}

/// This process's nameservice and NameNode, as far as `row` is set for any: finding the NameNode resolves names.
pub(crate) fn own_suffixes(config: &Config, row: &Row) -> Result<Vec<String>, ConfigError> {
    let written: Vec<_> = config.raw_settings().filter_map(|(key, _)| row.suffix_of(key)).collect();
    if written.iter().all(|suffix| suffix.is_empty()) {
        return Ok(Vec::new());
    }
    let Some(id) = chosen_nameservice(config)? else { return Ok(Vec::new()) };
    if row.scope < Scope::NameNode || !written.iter().any(|suffix| suffix.starts_with(&format!("{id}."))) {
        return Ok(vec![id]);
    }
    // A checkpoint node is none of the NameNodes.
    let namenode = Nameservice::logical(config, &id)?.local(config).ok().map(|own| own.id.clone());
    Ok([id].into_iter().chain(namenode).collect())
}

fn chosen_nameservice(config: &Config) -> Result<Option<String>, ConfigError> {
    let known = config.given(keys::NAMESERVICES)?.unwrap_or_default();
    let find = |id: &str| known.iter().find(|known| *known == id).cloned();
    let expected = format!("one of {} ({})", keys::NAMESERVICES.name(), known.join(", "));
    let named = config.setting(keys::NAMESERVICE_ID)?;
    if let Some(id) = named.given()? {
        return find(&id).map(Some).ok_or_else(|| named.invalid(expected));
    }
    if let Some(id) = config.get(keys::DEFAULT_FS.name()).and_then(|uri| find(authority(&uri)?)) {
        return Ok(Some(id));
    }
    match (&config.given(keys::INTERNAL_NAMESERVICES)?.unwrap_or_default()[..], &known[..]) {
        (_, []) => Ok(None),
        ([only], _) if known.contains(only) => Ok(Some(only.clone())),
        (_, [only]) => Ok(Some(only.clone())),
        _ => Err(ConfigError::missing(named.name(), expected)),
    }
}

/// `host:port`, where a bare host takes the port that it would in `row`'s key.
fn address_like(row: &Row, text: &str) -> Option<String> {
    row.kind.parse(text, row.default).and_then(String::from_value)
}

fn authority(uri: &str) -> Option<&str> {
    let (scheme, rest) = uri.split_once("://")?;
    rest.split('/').next().filter(|_| scheme.eq_ignore_ascii_case("hdfs"))
}
