//! The settings as text: which file wins, and what a key's value is.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use crate::{
    ConfigError,
    old_keys::current_name,
    site_file::{self, Property},
    variables,
};

/// In the order read: the later one wins.
const SITE_FILES: [&str; 2] = ["core-site.xml", "hdfs-site.xml"];

#[derive(Clone, Debug, Default)]
pub struct Config {
    values: BTreeMap<String, String>,
    source: Option<Source>,
}

/// What a configuration was loaded from.
#[derive(Clone, Debug)]
struct Source {
    dir: PathBuf,
    more_files: Vec<PathBuf>,
    overrides: Vec<(String, String)>,
}

impl Config {
    /// Reads the site files in `dir`. As in Hadoop, `overrides` win even over a final setting.
    pub fn load(dir: Option<&Path>, overrides: &[(String, String)]) -> Result<Self, ConfigError> {
        Self::load_with(dir, &[], overrides)
    }

    /// Like [`load`](Self::load), with `more_files` read after the site files.
    pub fn load_with(
        dir: Option<&Path>,
        more_files: &[PathBuf],
        overrides: &[(String, String)],
    ) -> Result<Self, ConfigError> {
        let mut properties = dir.map(Self::read_site_files).transpose()?.unwrap_or_default();
        for path in more_files {
            let missing =
                || ConfigError::Unreadable { path: path.clone(), cause: ErrorKind::NotFound.into() };
            properties.extend(site_file::read(path)?.ok_or_else(missing)?);
        }
        let mut config = Self::from_properties(properties);
        config.values.extend(Self::from_pairs(overrides.iter().cloned()).values);
        config.source = dir.map(|dir| Source {
            dir: dir.to_owned(),
            more_files: more_files.to_vec(),
            overrides: overrides.to_vec(),
        });
        Ok(config)
    }

    /// The settings as the site files have them now.
    pub fn reload(&self) -> Result<Self, ConfigError> {
        self.source.as_ref().map_or_else(
            || Ok(self.clone()),
            |source| Self::load_with(Some(&source.dir), &source.more_files, &source.overrides),
        )
    }

    pub fn from_pairs<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, V)>) -> Self {
        let entry = |(key, value): (K, V)| (current_name(key.as_ref().trim()).into(), value.as_ref().into());
        Self { values: pairs.into_iter().map(entry).collect(), source: None }
    }

    fn read_site_files(dir: &Path) -> Result<Vec<Property>, ConfigError> {
        fs::read_dir(dir).map_err(|cause| ConfigError::Unreadable { path: dir.to_owned(), cause })?;
        let mut files = Vec::new();
        for name in SITE_FILES {
            files.extend(site_file::read(&dir.join(name))?);
        }
        if files.is_empty() {
            return Err(ConfigError::NoSiteFiles { dir: dir.to_owned() });
        }
        Ok(files.into_iter().flatten().collect())
    }

    fn from_properties(properties: Vec<Property>) -> Self {
        let mut values = BTreeMap::new();
        let mut finals = BTreeSet::new();
        for property in properties {
            let key = current_name(&property.name).to_owned();
            if let Some(value) = property.value.filter(|_| !finals.contains(&key)) {
                values.insert(key.clone(), value);
            }
            if property.is_final {
                finals.insert(key);
            }
        }
        Self { values, source: None }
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
