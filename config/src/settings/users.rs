//! Where users' groups come from, and who may act for whom.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use crate::typed::items;
use crate::{Config, ConfigError};

const SECOND: Duration = Duration::from_secs(1);
const PROXY_PREFIX: &str = "hadoop.proxyuser.";
const PACKAGE: &str = "org.apache.hadoop.security.";
const SYSTEM_MAPPINGS: [&str; 3] =
    ["JniBasedUnixGroupsMappingWithFallback", "JniBasedUnixGroupsMapping", "ShellBasedUnixGroupsMapping"];
const NULL_MAPPING: &str = "NullGroupsMapping";

#[derive(Clone, Debug)]
pub struct UserSettings {
    /// False if only `static_groups` gives any.
    pub asks_system: bool,
    /// Users whose groups are given here instead of by the operating system.
    pub static_groups: BTreeMap<String, Vec<String>>,
    pub groups_cache: Duration,
    /// How long it is remembered that a user has no groups.
    pub negative_cache: Duration,
    /// By the name of the user who acts for others.
    pub proxies: BTreeMap<String, ProxyRule>,
}

/// For whom one user may act, and from where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProxyRule {
    pub users: Allowed<String>,
    pub groups: Allowed<String>,
    pub hosts: Allowed<ProxyHost>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Allowed<T> {
    All,
    Only(Vec<T>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProxyHost {
    /// A host's name or address.
    Named(String),
    /// An address, and how many of its leading bits count.
    Network(Ipv4Addr, u32),
}

impl UserSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        let expected = format!(
            "{PACKAGE}{}, or {NULL_MAPPING}. Staddle takes groups from the operating system, which reaches \
             LDAP through NSS (sssd or nslcd)",
            SYSTEM_MAPPINGS.join(", ")
        );
        let asks_system = config.parsed("hadoop.security.group.mapping", &expected, |class| {
            let name = class.strip_prefix(PACKAGE)?;
            (SYSTEM_MAPPINGS.contains(&name) || name == NULL_MAPPING).then_some(name != NULL_MAPPING)
        })?;
        let provider = format!("{PACKAGE}authorize.DefaultImpersonationProvider");
        config.parsed("hadoop.security.impersonation.provider.class", &provider, |class| {
            (class == provider).then_some(())
        })?;
        let overrides = "hadoop.user.group.static.mapping.overrides";
        Ok(Self {
            asks_system: asks_system.unwrap_or(true),
            static_groups: config
                .parsed(overrides, "user=group,group;user=group", static_groups)?
                .unwrap_or_else(|| [("dr.who".into(), Vec::new())].into()),
            groups_cache: config.duration("hadoop.security.groups.cache.secs", 300 * SECOND, SECOND)?,
            negative_cache: negative_cache(config)?,
            proxies: proxies(config)?,
        })
    }
}

impl<T> Allowed<T> {
    pub fn includes(&self, matches: impl FnMut(&T) -> bool) -> bool {
        match self {
            Self::All => true,
            Self::Only(listed) => listed.iter().any(matches),
        }
    }

    fn read(
        config: &Config,
        key: &str,
        expected: &str,
        item: impl Fn(&str) -> Option<T>,
    ) -> Result<Self, ConfigError> {
        let parse = |text: &str| match text {
            "*" => Some(Self::All),
            _ => items(text).map(item).collect::<Option<_>>().map(Self::Only),
        };
        Ok(config.parsed(key, expected, parse)?.unwrap_or(Self::Only(Vec::new())))
    }
}

/// Hadoop turns it off with any number up to zero.
fn negative_cache(config: &Config) -> Result<Duration, ConfigError> {
    let key = "hadoop.security.groups.negative-cache.secs";
    match config.get(key).and_then(|text| text.parse::<i64>().ok()) {
        Some(..=0) => Ok(Duration::ZERO),
        _ => config.duration(key, 30 * SECOND, SECOND),
    }
}

fn static_groups(text: &str) -> Option<BTreeMap<String, Vec<String>>> {
    let entry = |entry: &str| {
        let (user, groups) = entry.split_once('=').unwrap_or((entry, ""));
        let well_formed = !user.is_empty() && !groups.contains('=');
        well_formed.then(|| (user.trim().to_owned(), items(groups).map(str::to_owned).collect()))
    };
    text.split(';').map(str::trim).filter(|entry| !entry.is_empty()).map(entry).collect()
}

fn proxies(config: &Config) -> Result<BTreeMap<String, ProxyRule>, ConfigError> {
    let keys = config.raw_settings().filter_map(|(key, _)| key.strip_prefix(PROXY_PREFIX)?.rsplit_once('.'));
    let rule = |(proxy, _): (&str, &str)| {
        let key = |list| format!("{PROXY_PREFIX}{proxy}.{list}");
        let names = |list| Allowed::read(config, &key(list), "* or names", |name| Some(name.to_owned()));
        let expected = "*, or hosts, addresses and IPv4 networks such as 10.1.0.0/16 between commas";
        let hosts = Allowed::read(config, &key("hosts"), expected, proxy_host)?;
        Ok((proxy.to_owned(), ProxyRule { users: names("users")?, groups: names("groups")?, hosts }))
    };
    keys.map(rule).collect()
}

fn proxy_host(text: &str) -> Option<ProxyHost> {
    let Some((address, bits)) = text.split_once('/') else { return Some(ProxyHost::Named(text.into())) };
    Some(ProxyHost::Network(address.parse().ok()?, bits.parse().ok().filter(|bits| *bits <= 32)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_that_cannot_be_honoured_is_refused() {
        for (key, value) in [
            ("hadoop.security.group.mapping", "org.apache.hadoop.security.LdapGroupsMapping"),
            ("hadoop.security.group.mapping", "org.apache.hadoop.security.CompositeGroupsMapping"),
            ("hadoop.security.impersonation.provider.class", "com.example.Provider"),
            ("hadoop.proxyuser.hive.hosts", "10.0.0.0/33"),
            ("hadoop.user.group.static.mapping.overrides", "a=b=c"),
        ] {
            let error = UserSettings::from_config(&Config::from_pairs([(key, value)])).unwrap_err();
            assert!(matches!(&error, ConfigError::Invalid { key: named, .. } if named == key), "{error}");
        }
    }
}
