//! What an authenticated caller may do before any path is looked at: act for another user, and use a protocol.
//!
//! Host names are resolved when rules are made, which blocks. The checks themselves do not.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;

use staddle_config::{
    AccessList, Allowed, Config, ConfigError, HostRule, PermissionSettings, ProxyRule, ServiceRule,
    UserSettings,
};

/// Hadoop's `AuthorizationException`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Denied(String);

#[derive(Clone, Copy)]
pub struct Applicant<'a> {
    pub user: &'a str,
    pub groups: &'a [String],
    /// The proxy user who acts for `user`.
    pub real_user: Option<&'a str>,
    pub address: IpAddr,
}

/// By the name of the user who acts for others.
pub struct ProxyRules(HashMap<String, (ProxyRule, Hosts)>);

impl ProxyRules {
    pub fn new(settings: &UserSettings) -> Self {
        let resolve =
            |(name, rule): (&String, &ProxyRule)| (name.clone(), (rule.clone(), Hosts::new(&rule.hosts)));
        Self(settings.proxies.iter().map(resolve).collect())
    }

    /// Passes anybody who acts for nobody else.
    pub fn check(&self, Applicant { user, groups, real_user, address }: Applicant<'_>) -> Result<(), Denied> {
        let Some(proxy) = real_user else { return Ok(()) };
        let covers_user = |(rule, _): &&(ProxyRule, Hosts)| {
            rule.users.includes(|name| name == user) || rule.groups.includes(|group| groups.contains(group))
        };
        Err(Denied(match self.0.get(proxy).filter(covers_user) {
            Some((_, hosts)) if hosts.includes(address) => return Ok(()),
            Some(_) => {
                format!("Unauthorized connection for super-user: {proxy} from IP /{}", address.to_canonical())
            }
            None => format!("User: {proxy} is not allowed to impersonate {user}"),
        }))
    }
}

pub struct ServiceAcls(Vec<Service>);

struct Service {
    rule: ServiceRule,
    hosts: Hosts,
    blocked_hosts: Hosts,
}

impl ServiceAcls {
    pub fn new(rules: Vec<ServiceRule>) -> Self {
        let resolve = |rule: ServiceRule| Service {
            hosts: Hosts::new(&rule.hosts),
            blocked_hosts: Hosts::new(&rule.blocked_hosts),
            rule,
        };
        Self(rules.into_iter().map(resolve).collect())
    }

    /// `protocol` is a Java interface's full name. One that Hadoop has no ACL for passes.
    pub fn check(&self, protocol: &str, applicant: Applicant<'_>) -> Result<(), Denied> {
        let interface = protocol.rsplit_once('.').map_or(protocol, |(_, name)| name);
        let Some(service) = self.0.iter().find(|it| it.rule.interface == interface) else { return Ok(()) };
        let Applicant { user, address, .. } = applicant;
        if !is_listed(&service.rule.allowed, applicant) || is_listed(&service.rule.blocked, applicant) {
            return Err(Denied(format!(
                "User {user} is not authorized for protocol interface {protocol}: denied by configured ACL"
            )));
        }
        if !service.hosts.includes(address) || service.blocked_hosts.includes(address) {
            let host = address.to_canonical();
            return Err(Denied(format!("Host {host} is not authorized for protocol interface {protocol}")));
        }
        Ok(())
    }
}

fn is_listed(list: &AccessList, applicant: Applicant<'_>) -> bool {
    let AccessList::Only { users, groups } = list else { return true };
    let is_applicant = |listed: &String| match listed.strip_prefix('~') {
        Some(proxy) => applicant.real_user == Some(proxy),
        None => listed == applicant.user,
    };
    users.iter().any(is_applicant) || groups.iter().any(|group| applicant.groups.contains(group))
}

struct Hosts {
    rules: Allowed<HostRule>,
    /// What the rules' names stood for when they were read.
    addresses: Vec<IpAddr>,
}

impl Hosts {
    fn new(rules: &Allowed<HostRule>) -> Self {
        let mut addresses = Vec::new();
        for rule in if let Allowed::Only(listed) = rules { &listed[..] } else { &[] } {
            let HostRule::Named(host) = rule else { continue };
            match (host.as_str(), 0).to_socket_addrs() {
                Ok(found) => addresses.extend(found.map(|address| address.ip().to_canonical())),
                Err(error) => {
                    tracing::warn!("a proxy user's or a service's hosts name {host:?} in vain: {error}")
                }
            }
        }
        Self { rules: rules.clone(), addresses }
    }

    fn includes(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let is_in_network = |rule: &HostRule| match (rule, address) {
            (HostRule::Network(network, bits), IpAddr::V4(address)) => {
                (network.to_bits() ^ address.to_bits()).leading_zeros() >= *bits
            }
            _ => false,
        };
        self.addresses.contains(&address) || self.rules.includes(is_in_network)
    }
}

/// All the checks together, for a daemon that is called too seldom to remember anybody's groups.
#[derive(Clone)]
pub struct Authorizer(Arc<Rules>);

struct Rules {
    users: UserSettings,
    permissions: PermissionSettings,
    proxies: ProxyRules,
    services: Option<ServiceAcls>,
    administrators: AccessList,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub is_superuser: bool,
    /// Whether `dfs.cluster.administrators` lists the user.
    pub is_administrator: bool,
}

impl Authorizer {
    /// `superuser` is the daemon's own short name.
    pub fn from_config(config: &Config, superuser: &str) -> Result<Self, ConfigError> {
        let users = UserSettings::from_config(config)?;
        Ok(Self(Arc::new(Rules {
            permissions: PermissionSettings {
                superuser: superuser.to_owned(),
                ..PermissionSettings::from_config(config)?
            },
            proxies: ProxyRules::new(&users),
            services: ServiceRule::from_config(config)?.map(ServiceAcls::new),
            administrators: AccessList::administrators(config),
            users,
        })))
    }

    /// Blocks while the operating system looks up the user's groups.
    pub fn admit(
        &self,
        protocol: &str,
        user: &str,
        real_user: Option<&str>,
        address: IpAddr,
    ) -> Result<Standing, Denied> {
        let Rules { users, permissions, proxies, services, administrators } = &*self.0;
        let groups = &users.groups_of(user);
        let applicant = Applicant { user, groups, real_user, address };
        proxies.check(applicant)?;
        services.iter().try_for_each(|services| services.check(protocol, applicant))?;
        Ok(Standing {
            is_superuser: permissions.is_superuser(user, groups),
            is_administrator: is_listed(administrators, applicant),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLIENT: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";
    const ZKFC: &str = "org.apache.hadoop.ha.ZKFCProtocol";

    fn authorizer(pairs: &[(&str, &str)]) -> Authorizer {
        let groups = [
            ("hadoop.security.group.mapping", "org.apache.hadoop.security.NullGroupsMapping"),
            ("hadoop.user.group.static.mapping.overrides", "ann=staff;eve=staff,guests;sue=supergroup"),
        ];
        Authorizer::from_config(&Config::from_pairs(groups.iter().chain(pairs).copied()), "hdfs").unwrap()
    }

    fn assert_outcome(outcome: Result<Standing, Denied>, refusal: Option<&str>) {
        match (outcome, refusal) {
            (Ok(_), None) => {}
            (Err(Denied(message)), Some(start)) if message.starts_with(start) => {}
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_proxy_needs_both_the_user_and_the_host() {
        let authorizer = authorizer(&[
            ("hadoop.proxyuser.hive.server.groups", "staff"),
            ("hadoop.proxyuser.hive.server.users", "bob"),
            ("hadoop.proxyuser.hive.server.hosts", "10.1.0.0/16, 192.0.2.7"),
            ("hadoop.proxyuser.oozie.groups", "*"),
            ("hadoop.proxyuser.oozie.hosts", "*"),
            ("hadoop.proxyuser.nowhere.users", "*"),
        ]);
        for (proxy, user, address, refusal) in [
            ("hive.server", "ann", "10.1.255.3", None),
            ("hive.server", "bob", "::ffff:192.0.2.7", None),
            ("hive.server", "sue", "10.1.0.1", Some("User: hive.server is not allowed to impersonate sue")),
            ("hive.server", "ann", "10.0.0.1", Some("Unauthorized connection for super-user: hive.server")),
            ("oozie", "bob", "2001:db8::1", None),
            ("nowhere", "ann", "10.1.0.1", Some("Unauthorized connection for super-user: nowhere")),
            ("eve", "ann", "10.1.0.1", Some("User: eve is not allowed to impersonate ann")),
        ] {
            assert_outcome(authorizer.admit(CLIENT, user, Some(proxy), address.parse().unwrap()), refusal);
        }
    }

    #[test]
    fn a_service_takes_the_listed_from_listed_hosts_unless_they_are_blocked() {
        let authorizer = authorizer(&[
            ("hadoop.security.authorization", "true"),
            ("hadoop.proxyuser.hive.users", "*"),
            ("hadoop.proxyuser.hive.hosts", "*"),
            ("security.service.authorization.default.acl", "hdfs"),
            ("security.client.protocol.acl", "bob,~hive staff"),
            ("security.client.protocol.acl.blocked", " guests"),
            ("security.client.protocol.hosts", "10.1.0.0/16"),
            ("security.client.protocol.hosts.blocked", "10.1.0.9"),
        ]);
        for (protocol, user, proxy, address, refusal) in [
            (CLIENT, "ann", None, "10.1.0.1", None),
            (CLIENT, "bob", None, "10.1.0.1", None),
            (CLIENT, "joe", Some("hive"), "10.1.0.1", None),
            (CLIENT, "joe", None, "10.1.0.1", Some("User joe is not authorized")),
            (CLIENT, "~hive", None, "10.1.0.1", Some("User ~hive is not authorized")),
            (CLIENT, "eve", None, "10.1.0.1", Some("User eve is not authorized")),
            (CLIENT, "ann", None, "10.2.0.1", Some("Host 10.2.0.1 is not authorized")),
            (CLIENT, "ann", None, "10.1.0.9", Some("Host 10.1.0.9 is not authorized")),
            (ZKFC, "hdfs", None, "10.2.0.1", None),
            (ZKFC, "ann", None, "10.1.0.1", Some("User ann is not authorized")),
        ] {
            assert_outcome(authorizer.admit(protocol, user, proxy, address.parse().unwrap()), refusal);
        }
    }

    #[test]
    fn acls_count_only_when_they_are_on_and_the_supergroup_makes_a_superuser() {
        let authorizer = authorizer(&[("security.zkfc.protocol.acl", " ")]);
        let is_superuser =
            |user| authorizer.admit(ZKFC, user, None, [10, 0, 0, 1].into()).unwrap().is_superuser;
        assert_eq!(["hdfs", "sue", "ann"].map(is_superuser), [true, true, false]);
    }
}
