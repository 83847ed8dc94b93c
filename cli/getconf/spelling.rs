//! The names under which a site can set the keys that Staddle reads, and the nearest to one that is none of them.

use std::collections::BTreeMap;

use staddle_config::{
    Config, OLD_NAMES, PROTECTIONS,
    keys::{self, Row, Scope},
};

/// Letters added, left out, changed or swapped.
const MAX_SLIPS: usize = 2;
/// Among Staddle's own keys, every one is known.
const MAX_SLIPS_IN_OWN_KEY: usize = 8;

pub struct Names(BTreeMap<String, &'static Row>);

impl Names {
    pub fn new(config: &Config) -> Self {
        let mut suffixes = vec![(String::new(), Scope::Site)];
        for id in config.given(keys::NAMESERVICES).ok().flatten().unwrap_or_default() {
            let namenodes = namenode_ids(config, &id).into_iter();
            suffixes.extend(namenodes.map(|namenode| (format!(".{id}.{namenode}"), Scope::NameNode)));
            suffixes.push((format!(".{id}"), Scope::Nameservice));
        }
        let mut names = BTreeMap::new();
        for row in keys::rows() {
            if let Some((start, end)) = row.name.split_once('*') {
                // What a key has in place of the star, even if the words after it are misspelt.
                let words = end.matches('.').count();
                let rests = config.raw_settings().filter_map(|(key, _)| key.strip_prefix(start));
                let chosen = rests.filter_map(|rest| rest.rsplitn(words + 1, '.').nth(words));
                names.extend(chosen.map(|name| (row.name.replace('*', name), row)));
            } else {
                let allowed = suffixes.iter().filter(|(_, scope)| *scope <= row.scope);
                names.extend(allowed.map(|(suffix, _)| (format!("{}{suffix}", row.name), row)));
            }
        }
        // It names a nameservice's NameNodes, so it means nothing without one.
        names.remove(keys::HA_NAMENODES.name());
        Self(names)
    }

    pub fn row(&self, key: &str) -> Option<&'static Row> {
        self.0.get(key).copied()
    }

    /// The known name that `key` is probably meant to be. Case and the kind of separator count for nothing.
    pub fn nearest(&self, key: &str) -> Option<&str> {
        let plain = |name: &str| name.to_lowercase().replace(['-', '_'], ".");
        let most = if is_own(key) { MAX_SLIPS_IN_OWN_KEY } else { MAX_SLIPS };
        let others = PROTECTIONS.iter().map(|row| row.key).chain(OLD_NAMES.iter().map(|(old, _)| *old));
        let mut known: Vec<&str> = self.0.keys().map(String::as_str).collect();
        for name in others {
            known.push(name);
        }
        known.retain(|name| name.len().abs_diff(key.chars().count()) <= most);
        let slips = known.into_iter().map(|name| (strsim::osa_distance(&plain(key), &plain(name)), name));
        slips.filter(|(slips, _)| *slips <= most).min().map(|(_, name)| name)
    }
}

pub fn is_own(key: &str) -> bool {
    key.starts_with(keys::OWN_PREFIX)
}

pub fn namenode_ids(config: &Config, nameservice: &str) -> Vec<String> {
    let ids =
        config.setting_named(keys::HA_NAMENODES, format!("{}.{nameservice}", keys::HA_NAMENODES.name()));
    ids.given().ok().flatten().unwrap_or_default()
}
