//! Which values must not be shown.

use std::collections::BTreeSet;

use regex_lite::Regex;

use crate::{Config, ConfigError, current_name, keys, kind::items, listed_default};

/// Stands for a secret value in a message.
const HIDDEN: &str = "(secret)";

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
    pub fn new(config: &'a Config) -> Result<Self, ConfigError> {
        // Read without the table, whose errors come back here.
        let key = keys::SENSITIVE_CONFIG_KEYS.name();
        let patterns = config.get(key).unwrap_or_default();
        let more_names = items(&patterns).map(Regex::new).collect::<Result<_, _>>();
        let more_names = more_names.map_err(|_| ConfigError::Invalid {
            key: key.to_owned(),
            value: patterns.clone(),
            expected: "regular expressions between commas".to_owned(),
            origin: config.origin(key).cloned(),
        })?;
        let built_in = |pattern| Regex::new(pattern).expect("the built-in patterns are valid");
        let (names, locations, values) = (built_in(NAMES), built_in(LOCATIONS), built_in(VALUES));
        let mut secrets = Self { config, names, locations, values, more_names, ingredients: BTreeSet::new() };
        let secret =
            config.raw_settings().filter(|(key, value)| value.contains("${") && secrets.is_named(key));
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

/// `text`, which is the value of `key`, as a message may show it.
pub(crate) fn shown(config: &Config, key: &str, text: &str) -> String {
    let is_plain =
        Secrets::new(config).is_ok_and(|secrets| !secrets.hides(key) && !secrets.values.is_match(text));
    if is_plain { text } else { HIDDEN }.to_owned()
}
