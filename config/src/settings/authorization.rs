//! Service-level authorization: who may use each RPC protocol, and from where.

use crate::keys::{self, Key};
use crate::kind::items;
use crate::{Allowed, Config, ConfigError, HostRule};

/// The Java interface of each protocol that clients and commands speak, and its name in the keys.
const SERVICES: [(&str, &str); 11] = [
    ("ClientProtocol", "client.protocol"),
    ("ClientDatanodeProtocol", "client.datanode.protocol"),
    ("HAServiceProtocol", "ha.service.protocol"),
    ("ZKFCProtocol", "zkfc.protocol"),
    ("NamenodeProtocol", "namenode.protocol"),
    ("GetUserMappingsProtocol", "get.user.mappings.protocol"),
    ("RefreshUserMappingsProtocol", "refresh.user.mappings.protocol"),
    ("RefreshAuthorizationPolicyProtocol", "refresh.policy.protocol"),
    ("RefreshCallQueueProtocol", "refresh.callqueue.protocol"),
    ("GenericRefreshProtocol", "refresh.generic.protocol"),
    ("ReconfigurationProtocol", "reconfiguration.protocol"),
];
const DEFAULT_SERVICE: &str = "service.authorization.default";

/// Who may use one protocol. What is blocked wins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceRule {
    /// Without its package.
    pub interface: &'static str,
    pub allowed: AccessList,
    pub blocked: AccessList,
    pub hosts: Allowed<HostRule>,
    pub blocked_hosts: Allowed<HostRule>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccessList {
    Everybody,
    /// `~name` among the users stands for whomever that proxy user acts for.
    Only {
        users: Vec<String>,
        groups: Vec<String>,
    },
}

impl ServiceRule {
    /// `None` if service ACLs are off.
    pub fn from_config(config: &Config) -> Result<Option<Vec<Self>>, ConfigError> {
        config.read(keys::SERVICE_AUTHORIZATION)?.then(|| Self::load(config)).transpose()
    }

    /// Every protocol's rule, as the site files and `hadoop-policy.xml` have it now.
    pub fn load(config: &Config) -> Result<Vec<Self>, ConfigError> {
        let config = &config.with_policy_file()?;
        let rule = |(interface, service)| {
            let list =
                |key, unset| AccessList::parse(&written(config, key, service).map_or(unset, |it| it.1));
            let hosts = |key, unset| match written(config, key, service) {
                Some((name, text)) => Allowed::parse(text.trim(), HostRule::parse)
                    .ok_or_else(|| config.setting_named(key, name).invalid(key.row.kind.expected())),
                None => Ok(unset),
            };
            Ok(Self {
                interface,
                allowed: list(keys::SERVICE_ACL, "*".to_owned()),
                blocked: list(keys::SERVICE_ACL_BLOCKED, String::new()),
                hosts: hosts(keys::SERVICE_HOSTS, Allowed::All)?,
                blocked_hosts: hosts(keys::SERVICE_HOSTS_BLOCKED, Allowed::Only(Vec::new()))?,
            })
        };
        SERVICES.into_iter().map(rule).collect()
    }
}

impl AccessList {
    /// Whom `dfs.cluster.administrators` names.
    pub fn administrators(config: &Config) -> Self {
        Self::parse(&padded(config, keys::CLUSTER_ADMINISTRATORS.name()).unwrap_or_default())
    }

    fn parse(text: &str) -> Self {
        let (users, groups) = text.split_once(' ').unwrap_or((text, ""));
        if users.trim() == "*" || groups.trim() == "*" {
            return Self::Everybody;
        }
        let names = |text| items(text).map(str::to_owned).collect();
        Self::Only { users: names(users), groups: names(groups) }
    }
}

/// The key that decides for `service`, and its value.
fn written(config: &Config, key: Key<String>, service: &str) -> Option<(String, String)> {
    let names = [service, DEFAULT_SERVICE].map(|service| key.name().replace('*', service));
    names.into_iter().find_map(|name| padded(config, &name).map(|text| (name, text)))
}

/// A value with its leading space, which in an ACL comes before the groups, and which alone means nobody.
fn padded(config: &Config, name: &str) -> Option<String> {
    let raw = config.raw(name).filter(|raw| !raw.is_empty())?;
    Some(format!("{}{}", &raw[..raw.len() - raw.trim_start().len()], config.expand(raw)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_space_parts_users_from_groups() {
        let only = |users: &[&str], groups: &[&str]| {
            let [users, groups] =
                [users, groups].map(|names| names.iter().map(|it| it.to_string()).collect());
            AccessList::Only { users, groups }
        };
        for (value, expected) in [
            ("ann,bob staff, ops", only(&["ann", "bob"], &["staff", "ops"])),
            (" staff", only(&[], &["staff"])),
            (" ", only(&[], &[])),
            ("ann *", AccessList::Everybody),
            ("", only(&["root"], &[])),
        ] {
            let default = ("security.service.authorization.default.acl", "root");
            let config = Config::from_pairs([("security.client.protocol.acl", value), default]);
            assert_eq!(ServiceRule::load(&config).unwrap()[0].allowed, expected, "{value:?}");
        }
    }

    #[test]
    fn a_bad_network_is_refused_by_its_key() {
        let key = "security.zkfc.protocol.hosts.blocked";
        let error = ServiceRule::load(&Config::from_pairs([(key, "10.0.0.0/33")])).unwrap_err();
        assert!(error.to_string().starts_with(key), "{error}");
    }
}
