//! The settings as text: which file wins, and what a key's value is.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use crate::{ConfigError, old_keys::current_name, site_file, variables};

/// In the order read: the later one wins.
const SITE_FILES: [&str; 2] = ["core-site.xml", "hdfs-site.xml"];

#[derive(Clone, Debug, Default)]
pub struct Config {
    values: BTreeMap<String, String>,
    /// The directory and the overrides that it was loaded from.
    source: Option<(PathBuf, Vec<(String, String)>)>,
}

impl Config {
    /// Reads the site files in `dir`. As in Hadoop, `overrides` win even over a final setting.
    pub fn load(dir: Option<&Path>, overrides: &[(String, String)]) -> Result<Self, ConfigError> {
        let mut config = dir.map(Self::from_site_files).transpose()?.unwrap_or_default();
        config.values.extend(Self::from_pairs(overrides.iter().cloned()).values);
        config.source = dir.map(|dir| (dir.to_owned(), overrides.to_vec()));
        Ok(config)
    }

    /// The settings as the site files have them now.
    pub fn reload(&self) -> Result<Self, ConfigError> {
        self.source
            .as_ref()
            .map_or_else(|| Ok(self.clone()), |(dir, overrides)| Self::load(Some(dir), overrides))
    }

    pub fn from_pairs<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, V)>) -> Self {
        let entry = |(key, value): (K, V)| (current_name(key.as_ref().trim()).into(), value.as_ref().into());
        Self { values: pairs.into_iter().map(entry).collect(), source: None }
    }

    fn from_site_files(dir: &Path) -> Result<Self, ConfigError> {
        fs::read_dir(dir).map_err(|cause| ConfigError::Unreadable { path: dir.to_owned(), cause })?;
        let mut files = Vec::new();
        for name in SITE_FILES {
            files.extend(site_file::read(&dir.join(name))?);
        }
        if files.is_empty() {
            return Err(ConfigError::NoSiteFiles { dir: dir.to_owned() });
        }
        let mut values = BTreeMap::new();
        let mut finals = BTreeSet::new();
        for property in files.into_iter().flatten() {
            let key = current_name(&property.name).to_owned();
            if let Some(value) = property.value.filter(|_| !finals.contains(&key)) {
                values.insert(key.clone(), value);
            }
            if property.is_final {
                finals.insert(key);
            }
        }
        Ok(Self { values, source: None })
    }

    /// The value with variables expanded and padding removed. An empty value counts as unset.
    pub fn get(&self, key: &str) -> Option<String> {
        let value = self.expand(self.raw(key)?);
        (!value.is_empty()).then_some(value)
    }

    /// The value as written.
    pub fn raw(&self, key: &str) -> Option<&str> {
        self.values.get(current_name(key)).map(String::as_str)
    }

    /// Every key, under its current name, with its value as written.
    pub fn raw_settings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The most specific of `key.NAMESERVICE.NAMENODE`, `key.NAMESERVICE` and `key` that is set, or
    /// `key`. `suffixes` is `[nameservice, namenode]` or `[nameservice]`.
    pub fn scoped_key(&self, key: &str, suffixes: &[&str]) -> String {
        (1..=suffixes.len())
            .rev()
            .map(|count| format!("{key}.{}", suffixes[..count].join(".")))
            .find(|scoped| self.get(scoped).is_some())
            .unwrap_or_else(|| key.to_owned())
    }

    pub(crate) fn expand(&self, text: &str) -> String {
        variables::expand(text, |name| self.raw(name)).trim().to_owned()
    }
}
