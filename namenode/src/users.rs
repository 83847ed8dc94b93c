//! Turns a caller's name into a user with groups, as this machine's accounts or the settings give them.

use std::sync::Arc;
use std::time::Duration;

use ahash::HashMap;
use parking_lot::RwLock;
use staddle_config::PermissionSettings;

use crate::clock;
use crate::ops::{MAX_PRINCIPAL_BYTES, User};

const MAX_CACHED_USERS: usize = 100_000;

pub struct Users {
    settings: PermissionSettings,
    cache: RwLock<HashMap<Box<str>, Expiring>>,
}

type Expiring = (Arc<User>, Duration);

impl Users {
    pub fn new(settings: PermissionSettings) -> Self {
        Self { settings, cache: RwLock::default() }
    }

    pub async fn get(&self, name: &str, now: Duration) -> Arc<User> {
        if let Some((user, _)) = self.cache.read().get(name).filter(|(_, expiry)| now < *expiry) {
            return user.clone();
        }
        if name.len() > MAX_PRINCIPAL_BYTES {
            return Arc::new(User::new(name, Vec::new(), &self.settings));
        }
        let user = Arc::new(User::new(name, self.groups(name).await, &self.settings));
        let mut cache = self.cache.write();
        if cache.len() >= MAX_CACHED_USERS {
            cache.clear();
        }
        cache.insert(name.into(), (user.clone(), clock::now() + self.settings.groups_cache));
        user
    }

    async fn groups(&self, name: &str) -> Vec<String> {
        if let Some((_, groups)) = self.settings.static_groups.iter().find(|(user, _)| user == name) {
            return groups.clone();
        }
        let name = name.to_owned();
        // The look-up may go to LDAP.
        let look_up = move || {
            let groups = uzers::get_user_by_name(&name).and_then(|user| user.groups()).unwrap_or_default();
            groups.iter().map(|group| group.name().to_string_lossy().into_owned()).collect()
        };
        tokio::task::spawn_blocking(look_up).await.unwrap_or_default()
    }
}
