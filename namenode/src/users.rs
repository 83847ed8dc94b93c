//! Turns a caller into a user with groups, as this machine's accounts or the settings give them, if proxy
//! users' rules and service ACLs let it in.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use ahash::HashMap;
use parking_lot::RwLock;
use staddle_config::{Config, ConfigError, PermissionSettings, ServiceRule, UserSettings};
use staddle_rpc::{Authentication, Caller, RemoteError, exception, unblock};
use staddle_security::authorization::{Applicant, Denied, ProxyRules, ServiceAcls};
use tokio::sync::Semaphore;

use crate::clock;
use crate::ops::{MAX_PRINCIPAL_BYTES, User};

const MAX_CACHED_USERS: usize = 100_000;
/// A directory service that hangs must not take every thread that may block.
const MAX_LOOK_UPS: usize = 16;
/// Anybody may ask about any name, which must not delay those who call.
const MAX_INQUIRIES: usize = 2;
const LEAST_OWN_LIFETIME: Duration = Duration::from_secs(1);

pub struct Users {
    permissions: PermissionSettings,
    mapping: RwLock<Mapping>,
    proxies: RwLock<ProxyRules>,
    services: Option<RwLock<ServiceAcls>>,
    look_ups: Arc<Semaphore>,
    inquiries: Arc<Semaphore>,
}

struct Mapping {
    settings: Arc<UserSettings>,
    /// The daemon's own user makes the health checks, so it never waits for a look-up.
    own: Arc<User>,
    /// Each user, and when it must be looked up again.
    cache: HashMap<Box<str>, (Arc<User>, Duration)>,
}

impl Users {
    /// Blocks while it looks up host names and the daemon's own user.
    pub fn new(
        permissions: PermissionSettings,
        settings: UserSettings,
        services: Option<Vec<ServiceRule>>,
    ) -> Self {
        Self {
            proxies: RwLock::new(ProxyRules::new(&settings)),
            services: services.map(|rules| RwLock::new(ServiceAcls::new(rules))),
            mapping: RwLock::new(Mapping::new(settings, &permissions)),
            permissions,
            inquiries: Arc::new(Semaphore::new(MAX_INQUIRIES)),
            look_ups: Arc::new(Semaphore::new(MAX_LOOK_UPS)),
        }
    }

    async fn get(&self, name: &str, now: Duration) -> Arc<User> {
        let cached = self.cached(name, now);
        match cached {
            Some(user) => user,
            None => Box::pin(self.look_up(name)).await,
        }
    }

    /// It is asked for each call, so a refresh reaches open connections too.
    pub async fn admit(&self, caller: &Caller, protocol: &str) -> Result<Arc<User>, RemoteError> {
        let user = self.get(&caller.user, clock::now()).await;
        match self.check(caller, &user, protocol) {
            Ok(()) => Ok(user),
            Err(denied) => Err(RemoteError::new(exception::AUTHORIZATION, denied.to_string())),
        }
    }

    /// For somebody else's question, so the answer displaces no caller from the cache.
    pub async fn groups_of(&self, name: &str) -> Vec<String> {
        match self.cached(name, clock::now()) {
            Some(user) => user.groups.clone(),
            None if name.len() > MAX_PRINCIPAL_BYTES => Vec::new(),
            None => {
                let turn = self.inquiries.clone().acquire_owned().await;
                let (name, settings) = (name.to_owned(), self.mapping.read().settings.clone());
                unblock(move || (settings.groups_of(&name), turn)).await.0
            }
        }
    }

    pub async fn keep_own_fresh(&self) -> Infallible {
        loop {
            let settings = self.mapping.read().settings.clone();
            tokio::time::sleep(settings.groups_cache.max(LEAST_OWN_LIFETIME)).await;
            let (asked, permissions) = (settings.clone(), self.permissions.clone());
            let own = unblock(move || own_user(&asked, &permissions)).await;
            let mut mapping = self.mapping.write();
            if Arc::ptr_eq(&mapping.settings, &settings) {
                mapping.own = own;
            }
        }
    }

    /// Forgets every user's groups. Blocks while it looks up the daemon's own.
    pub fn refresh_groups(&self, settings: UserSettings) {
        let mapping = Mapping::new(settings, &self.permissions);
        *self.mapping.write() = mapping;
    }

    /// Blocks while it resolves host names.
    pub fn refresh_proxies(&self, settings: &UserSettings) {
        let proxies = ProxyRules::new(settings);
        *self.proxies.write() = proxies;
    }

    pub fn has_service_acls(&self) -> bool {
        self.services.is_some()
    }

    /// Blocks while it reads the files and resolves host names.
    pub fn refresh_service_acls(&self, config: &Config) -> Result<(), ConfigError> {
        if let Some(services) = &self.services {
            let acls = ServiceAcls::new(ServiceRule::load(config)?);
            *services.write() = acls;
        }
        Ok(())
    }

    fn check(&self, caller: &Caller, user: &User, protocol: &str) -> Result<(), Denied> {
        let (real_user, address) = (caller.real_user.as_deref(), caller.address.ip());
        let applicant = Applicant { user: &user.name, groups: &user.groups, real_user, address };
        // A token's proxy user was checked when it asked for the token, and its job runs on other hosts.
        if real_user.is_some() && !matches!(caller.authentication, Authentication::Token { .. }) {
            self.proxies.read().check(applicant)?;
        }
        self.services.iter().try_for_each(|services| services.read().check(protocol, applicant))
    }

    fn cached(&self, name: &str, now: Duration) -> Option<Arc<User>> {
        let mapping = self.mapping.read();
        if name == mapping.own.name {
            return Some(mapping.own.clone());
        }
        mapping.cache.get(name).filter(|(_, expiry)| now < *expiry).map(|(user, _)| user.clone())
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
    fn new(settings: UserSettings, permissions: &PermissionSettings) -> Self {
        Self {
            own: own_user(&settings, permissions),
            settings: Arc::new(settings),
            cache: HashMap::default(),
        }
    }
}

fn own_user(settings: &UserSettings, permissions: &PermissionSettings) -> Arc<User> {
    Arc::new(User::new(&permissions.superuser, settings.groups_of(&permissions.superuser), permissions))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use staddle_config::NameNodeSettings;

    use super::*;

    fn users(pairs: &[(&str, &str)]) -> Users {
        let settings = NameNodeSettings::from_config(&Config::from_pairs(pairs.iter().copied())).unwrap();
        Users::new(settings.permissions, settings.users, None)
    }

    #[tokio::test]
    async fn a_tokens_proxy_user_is_not_checked_again() {
        let address = ([192, 0, 2, 1], 7).into();
        let mut caller = Caller { real_user: Some("hive".into()), ..Caller::simple("dr.who", address) };
        assert_eq!(users(&[]).admit(&caller, "").await.unwrap_err().class, exception::AUTHORIZATION);
        caller.authentication = Authentication::Token { identifier: Default::default() };
        assert_eq!(users(&[]).admit(&caller, "").await.unwrap().name, "dr.who");
    }

    #[tokio::test]
    async fn the_daemons_own_user_waits_for_no_look_up() {
        let users = users(&[("hadoop.security.groups.cache.secs", "0")]);
        let _all_taken = users.look_ups.acquire_many(MAX_LOOK_UPS as u32).await;
        let caller = Caller::simple(staddle_config::login_name(), ([192, 0, 2, 1], 7).into());
        assert!(users.admit(&caller, "").now_or_never().unwrap().unwrap().is_superuser);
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
