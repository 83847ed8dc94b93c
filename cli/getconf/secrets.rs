//! Which values must not be shown.

use std::collections::BTreeSet;

use anyhow::Result;
use regex_lite::Regex;
use staddle_config::{Config, current_name, keys, listed_default};

/// In the name of a key or a variable.
const NAMES: &str = r"(?ix)
      password | passwd | passphrase | secret | sensitive-config-keys
    | (^|[._-]) (pass|pwd|token|tokens|credential|credentials|username) $
    | (access|account|api|encryption|private|shared) .?key (.id)? $
    | account\.key\. | \.sas\. | oauth.*token | s3a.*encryption\.(algorithm|context)
    | (zookeeper|zk)\.auth";
/// Such a key only says where a secret is.
const LOCATIONS: &str = r"(?i)[._-](file|path)$";
/// In any value: a URI's password, a connection string's, or ZooKeeper's.
const VALUES: &str = r"(?i)://[^/@\s]*:[^/@\s]*@|(password|pwd|secret|token)\s*=|digest:";

pub struct Secrets<'a> {
    config: &'a Config,
    names: Regex,
    locations: Regex,
    values: Regex,
    /// The site's own.
    more_names: Vec<Regex>,
    /// The variables from which secrets are made.
    ingredients: BTreeSet<String>,
}

impl<'a> Secrets<'a> {
    pub fn new(config: &'a Config) -> Result<Self> {
        let own = config.setting(keys::SENSITIVE_CONFIG_KEYS)?;
        let patterns = own.given()?.unwrap_or_default();
        let more_names = patterns.iter().map(|pattern| Regex::new(pattern)).collect::<Result<_, _>>();
        let mut secrets = Self {
            config,
            names: Regex::new(NAMES)?,
            locations: Regex::new(LOCATIONS)?,
            values: Regex::new(VALUES)?,
            more_names: more_names.map_err(|_| own.invalid("regular expressions between commas"))?,
            ingredients: BTreeSet::new(),
        };
        let secret = config.raw_settings().filter(|(key, _)| secrets.is_named(key));
        let variables = secret.flat_map(|(_, value)| config.expansion(value).variables);
        let is_plain = |name: &str| name.starts_with("user.") || listed_default(name).is_some();
        secrets.ingredients = variables.filter(|name| !is_plain(name)).collect();
        Ok(secrets)
    }

    /// Whether the key's value is a secret, or holds one.
    pub fn hides(&self, key: &str) -> bool {
        let expansion = self.config.expansion(self.config.raw(key).unwrap_or_default());
        let mut names = expansion.variables.iter().map(String::as_str).chain([key]).map(current_name);
        names.any(|name| self.is_named(name) || self.ingredients.contains(name))
            || self.values.is_match(&expansion.text)
    }

    fn is_named(&self, name: &str) -> bool {
        (self.names.is_match(name) && !self.locations.is_match(name))
            || self.more_names.iter().any(|pattern| pattern.is_match(name))
    }
}
