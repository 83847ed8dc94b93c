//! Turns a caller's name into a user with groups, as this machine's accounts or the settings give them,
//! and decides who may act for whom.

use std::net::{IpAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use ahash::HashMap;
use parking_lot::RwLock;
use staddle_config::{Allowed, PermissionSettings, ProxyHost, ProxyRule, UserSettings};
use staddle_rpc::{RemoteError, exception};
use tokio::sync::Semaphore;

use crate::clock;
use crate::ops::{MAX_PRINCIPAL_BYTES, User};

const MAX_CACHED_USERS: usize = 100_000;
/// A directory service that hangs must not take every thread that may block.
const MAX_LOOK_UPS: usize = 16;

pub struct Users {
    permissions: PermissionSettings,
    mapping: RwLock<Mapping>,
    proxies: RwLock<HashMap<String, Proxy>>,
    look_ups: Arc<Semaphore>,
}

struct Mapping {
    settings: Arc<UserSettings>,
    /// Each user, and when it must be looked up again.
    cache: HashMap<Box<str>, (Arc<User>, Duration)>,
}

struct Proxy {
    rule: ProxyRule,
    /// What the rule's host names stood for when it was read.
    addresses: Vec<IpAddr>,
}

impl Users {
    pub fn new(permissions: PermissionSettings, settings: UserSettings) -> Self {
        Self {
            permissions,
            proxies: RwLock::new(resolve_proxies(&settings)),
            mapping: RwLock::new(Mapping::new(settings)),
            look_ups: Arc::new(Semaphore::new(MAX_LOOK_UPS)),
        }
    }

    pub async fn get(&self, name: &str, now: Duration) -> Arc<User> {
        let cached = self.cached(name, now);
        match cached {
            Some(user) => user,
            None => Box::pin(self.look_up(name)).await,
        }
    }

    /// Whether `proxy`, calling from `address`, may act for `user`.
    pub fn check_proxy(&self, proxy: &str, user: &User, address: IpAddr) -> Result<(), RemoteError> {
        let (proxies, address) = (self.proxies.read(), address.to_canonical());
        let refusal = match proxies.get(proxy).filter(|proxy| proxy.may_act_for(user)) {
            Some(proxy) if proxy.may_call_from(address) => return Ok(()),
            Some(_) => format!("Unauthorized connection for super-user: {proxy} from IP /{address}"),
            None => format!("User: {proxy} is not allowed to impersonate {}", user.name),
        };
        Err(RemoteError::new(exception::AUTHORIZATION, refusal))
    }

    /// Forgets every user's groups.
    pub fn refresh_groups(&self, settings: UserSettings) {
        *self.mapping.write() = Mapping::new(settings);
    }

    /// Blocks while it resolves host names.
    pub fn refresh_proxies(&self, settings: &UserSettings) {
        let proxies = resolve_proxies(settings);
        *self.proxies.write() = proxies;
    }

    fn cached(&self, name: &str, now: Duration) -> Option<Arc<User>> {
        self.mapping.read().cache.get(name).filter(|(_, expiry)| now < *expiry).map(|(user, _)| user.clone())
    }

    async fn look_up(&self, name: &str) -> Arc<User> {
        if name.len() > MAX_PRINCIPAL_BYTES {
            return Arc::new(User::new(name, Vec::new(), &self.permissions));
        }
        let settings = self.mapping.read().settings.clone();
        let groups = match settings.static_groups.get(name) {
            Some(groups) => groups.clone(),
            None if settings.asks_system => {
                let turn = self.look_ups.clone().acquire_owned().await;
                // Of many calls that missed the cache together, only the first few ask.
                if let Some(user) = self.cached(name, clock::now()) {
                    return user;
                }
                let (name, settings) = (name.to_owned(), settings.clone());
                let asked = tokio::task::spawn_blocking(move || (settings.groups_of(&name), turn));
                asked.await.map(|(groups, _)| groups).unwrap_or_default()
            }
            None => Vec::new(),
        };
        let lifetime = if groups.is_empty() { settings.negative_cache } else { settings.groups_cache };
        let user = Arc::new(User::new(name, groups, &self.permissions));
        let mut mapping = self.mapping.write();
        if mapping.cache.len() >= MAX_CACHED_USERS {
            mapping.cache.clear();
        }
        // An answer from before a refresh must not outlive it.
        if Arc::ptr_eq(&mapping.settings, &settings) {
            mapping.cache.insert(name.into(), (user.clone(), clock::now() + lifetime));
        }
        user
    }
}

impl Mapping {
    fn new(settings: UserSettings) -> Self {
        Self { settings: Arc::new(settings), cache: HashMap::default() }
    }
}

impl Proxy {
    fn may_act_for(&self, user: &User) -> bool {
        self.rule.users.includes(|name| *name == user.name)
            || self.rule.groups.includes(|group| user.is_member(group))
    }

    fn may_call_from(&self, address: IpAddr) -> bool {
        let is_in_network = |host: &ProxyHost| match (host, address) {
            (ProxyHost::Network(network, bits), IpAddr::V4(address)) => {
                (network.to_bits() ^ address.to_bits()).leading_zeros() >= *bits
            }
            _ => false,
        };
        self.addresses.contains(&address) || self.rule.hosts.includes(is_in_network)
    }
}

fn resolve_proxies(settings: &UserSettings) -> HashMap<String, Proxy> {
    let proxy = |(name, rule): (&String, &ProxyRule)| {
        let mut addresses = Vec::new();
        for host in if let Allowed::Only(hosts) = &rule.hosts { &hosts[..] } else { &[] } {
            let ProxyHost::Named(host) = host else { continue };
            match (host.as_str(), 0).to_socket_addrs() {
                Ok(found) => addresses.extend(found.map(|address| address.ip().to_canonical())),
                Err(error) => tracing::warn!("hadoop.proxyuser.{name}.hosts names {host:?} in vain: {error}"),
            }
        }
        (name.clone(), Proxy { rule: rule.clone(), addresses })
    };
    settings.proxies.iter().map(proxy).collect()
}

#[cfg(test)]
mod tests {
    use staddle_config::{Config, NameNodeSettings};

    use super::*;

    fn users(pairs: &[(&str, &str)]) -> Users {
        let settings = NameNodeSettings::from_config(&Config::from_pairs(pairs.iter().copied())).unwrap();
        Users::new(settings.permissions, settings.users)
    }

    #[tokio::test]
    async fn a_proxy_needs_both_the_user_and_the_host() {
        let users = users(&[
            ("hadoop.user.group.static.mapping.overrides", "ann=staff;bob=;eve=guests"),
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
            ("hive.server", "eve", "10.1.0.1", Some("User: hive.server is not allowed to impersonate eve")),
            ("hive.server", "ann", "10.0.0.1", Some("Unauthorized connection for super-user: hive.server")),
            ("oozie", "bob", "2001:db8::1", None),
            ("nowhere", "ann", "10.1.0.1", Some("Unauthorized connection for super-user: nowhere")),
            ("eve", "ann", "10.1.0.1", Some("User: eve is not allowed to impersonate ann")),
        ] {
            let user = users.get(user, clock::now()).await;
            let error = users.check_proxy(proxy, &user, address.parse().unwrap()).err();
            assert_eq!(error.as_ref().and_then(|error| error.message.split(" from IP").next()), refusal);
        }
    }

    #[tokio::test]
    async fn groups_are_the_systems_unless_the_mapping_is_null() {
        let name = staddle_config::login_name();
        let listed = std::process::Command::new("id").args(["-Gn", &name]).output().unwrap().stdout;
        let mut listed: Vec<_> = str::from_utf8(&listed).unwrap().split_whitespace().collect();
        let mut groups = users(&[]).get(&name, clock::now()).await.groups.clone();
        listed[1..].sort_unstable();
        groups[1..].sort_unstable();
        assert_eq!(groups, listed);
        let null =
            users(&[("hadoop.security.group.mapping", "org.apache.hadoop.security.NullGroupsMapping")]);
        assert!(null.get(&name, clock::now()).await.groups.is_empty());
    }
}
