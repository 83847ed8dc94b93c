//! A user's groups, and whether they make it a superuser.

use crate::{PermissionSettings, UserSettings};

impl UserSettings {
    /// The primary group comes first. It blocks while the operating system answers.
    pub fn groups_of(&self, name: &str) -> Vec<String> {
        if let Some(groups) = self.static_groups.get(name) {
            return groups.clone();
        }
        let Some(user) = self.asks_system.then(|| uzers::get_user_by_name(name)).flatten() else {
            return Vec::new();
        };
        let mut groups = user.groups().unwrap_or_default();
        groups.sort_by_key(|group| group.gid() != user.primary_group_id());
        groups.iter().map(|group| group.name().to_string_lossy().into_owned()).collect()
    }
}

impl PermissionSettings {
    pub fn is_superuser(&self, name: &str, groups: &[String]) -> bool {
        name == self.superuser || groups.contains(&self.supergroup)
    }
}
