//! Where users' groups come from, and who may act for whom.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use crate::keys::{self, Key};
use crate::kind::items;
use crate::protections::NO_GROUPS;
use crate::{Config, ConfigError};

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
    pub hosts: Allowed<HostRule>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Allowed<T> {
    All,
    Only(Vec<T>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostRule {
    /// A host's name or address.
    Named(String),
    /// An address, and how many of its leading bits count.
    Network(Ipv4Addr, u32),
}

impl UserSettings {
    pub fn from_config(config: &Config) -> Result<Self, ConfigError> {
        // A refresh comes here too, and must not seem to have turned LDAP on.
        config.refuse_lacking_protection()?;
        Ok(Self {
            asks_system: !config.read(keys::GROUP_MAPPING)?.eq_ignore_ascii_case(NO_GROUPS),
            static_groups: config.setting(keys::STATIC_GROUPS)?.parse(static_groups)?,
            groups_cache: config.read(keys::GROUPS_CACHE)?,
            negative_cache: config.read(keys::GROUPS_NEGATIVE_CACHE)?.unwrap_or_default(),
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

    pub(super) fn parse(text: &str, item: impl Fn(&str) -> Option<T>) -> Option<Self> {
        match text {
            "*" => Some(Self::All),
            _ => items(text).map(item).collect::<Option<_>>().map(Self::Only),
        }
    }

    fn read(
        config: &Config,
        key: Key<String>,
        proxy: &str,
        item: impl Fn(&str) -> Option<T>,
    ) -> Result<Self, ConfigError> {
        let setting = config.setting_named(key, key.name().replace('*', proxy));
        Ok(setting.parse_given(|text| Self::parse(text, item))?.unwrap_or(Self::Only(Vec::new())))
    }
}

impl HostRule {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let Some((address, bits)) = text.split_once('/') else { return Some(Self::Named(text.into())) };
        Some(Self::Network(address.parse().ok()?, bits.parse().ok().filter(|bits| *bits <= 32)?))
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
    let (prefix, _) = keys::PROXY_USERS.name().split_once('*').expect("the key has a place for the user");
    let named = config.raw_settings().filter_map(|(key, _)| key.strip_prefix(prefix)?.rsplit_once('.'));
    let rule = |(proxy, _): (&str, &str)| {
        let names = |key| Allowed::read(config, key, proxy, |name| Some(name.to_owned()));
        let (users, groups) = (names(keys::PROXY_USERS)?, names(keys::PROXY_GROUPS)?);
        let hosts = Allowed::read(config, keys::PROXY_HOSTS, proxy, HostRule::parse)?;
        Ok((proxy.to_owned(), ProxyRule { users, groups, hosts }))
    };
    named.map(rule).collect()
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
            assert!(error.to_string().starts_with(key), "{error}");
        }
    }
}
