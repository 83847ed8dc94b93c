//! The settings as text: which files are read, and what a key's value is.

use std::{
    collections::BTreeMap,
    fmt, fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    ConfigError, Expansion, Fate, Origin, Property, Protection, ReadFile, current_name, keys,
    kind::trim,
    properties::Layers,
    site_file::{self, read_bounded},
    variables,
};

const POLICY_FILE: &str = "hadoop-policy.xml";

#[derive(Clone, Default)]
pub struct Config {
    properties: Arc<[Property]>,
    /// Where each key's deciding property is.
    in_force: BTreeMap<String, usize>,
    source: Option<Source>,
}

/// What a configuration was loaded from.
#[derive(Clone)]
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
        let mut layers = Layers::default();
        if let Some(dir) = dir {
            fs::read_dir(dir).map_err(|cause| ConfigError::Unreadable { path: dir.to_owned(), cause })?;
            let read = |name| site_file::read(&read_bounded, &dir.join(name), None);
            let (core, hdfs) = (read("core-site.xml")?, read("hdfs-site.xml")?);
            if core.is_none() && hdfs.is_none() {
                return Err(ConfigError::NoSiteFiles { dir: dir.to_owned() });
            }
            layers.add(core.unwrap_or_default());
            layers.add_hdfs_defaults();
            layers.add(hdfs.unwrap_or_default());
        }
        for path in more_files {
            layers.add(site_file::read(&read_bounded, path, dir)?.ok_or_else(|| missing(path))?);
        }
        layers.add(overrides.iter().map(|(key, value)| Property::given(key, value)));
        let source = dir.map(|dir| Source {
            dir: dir.to_owned(),
            more_files: more_files.to_vec(),
            overrides: overrides.to_vec(),
        });
        Ok(Self { source, ..Self::from_layers(layers) })
    }

    /// The settings as the site files have them now.
    pub fn reload(&self) -> Result<Self, ConfigError> {
        self.source.as_ref().map_or_else(
            || Ok(self.clone()),
            |source| Self::load_with(Some(&source.dir), &source.more_files, &source.overrides),
        )
    }

    /// The same, with the service ACLs of `hadoop-policy.xml` if that file is beside them.
    pub fn with_policy_file(&self) -> Result<Self, ConfigError> {
        let Some(Source { dir, more_files, overrides }) = &self.source else { return Ok(self.clone()) };
        let policy = dir.join(POLICY_FILE);
        // Only a file that is certainly absent is passed over: any other fault would open every service.
        let is_absent = fs::symlink_metadata(&policy).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        let files = Vec::from_iter(more_files.iter().cloned().chain((!is_absent).then_some(policy)));
        Ok(Self { source: self.source.clone(), ..Self::load_with(Some(dir), &files, overrides)? })
    }

    /// One file with its includes, from wherever `read_file` takes them.
    pub fn from_file(read_file: ReadFile<'_>, path: &Path) -> Result<Self, ConfigError> {
        let mut layers = Layers::default();
        layers.add(site_file::read(read_file, path, None)?.ok_or_else(|| missing(path))?);
        Ok(Self::from_layers(layers))
    }

    pub fn from_pairs<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, V)>) -> Self {
        let mut layers = Layers::default();
        layers.add(pairs.into_iter().map(|(key, value)| Property::given(key.as_ref(), value.as_ref())));
        Self::from_layers(layers)
    }

    /// A copy in which `key` has this value, until it is reloaded. An empty one unsets the key.
    pub fn with(&self, key: &str, value: &str) -> Self {
        let mut layers = Layers::default();
        let in_force = self.properties.iter().filter(|property| property.fate == Fate::InForce);
        layers.add(in_force.cloned().chain([Property::given(key, value)]));
        Self { source: self.source.clone(), ..Self::from_layers(layers) }
    }

    fn from_layers(layers: Layers) -> Self {
        Self { properties: layers.properties.into(), in_force: layers.in_force, source: None }
    }

    /// The text of any key, with variables expanded and padding removed. An empty value counts as unset. Settings are
    /// read with [`read`](Self::read), which knows their kinds and defaults.
    pub fn get(&self, key: &str) -> Option<String> {
        let value = self.expand(self.raw(key)?);
        (!value.is_empty()).then_some(value)
    }

    /// The value as written.
    pub fn raw(&self, key: &str) -> Option<&str> {
        self.property(key)?.value.as_deref()
    }

    /// Every key, under its current name, with its value as written.
    pub fn raw_settings(&self) -> impl Iterator<Item = (&str, &str)> {
        let value = |at: usize| self.properties[at].value.as_deref().unwrap_or_default();
        self.in_force.iter().map(move |(key, &at)| (key.as_str(), value(at)))
    }

    /// Every property in the order read, whether it is in force or not.
    pub fn properties(&self) -> &[Property] {
        &self.properties
    }

    /// Where the key has its value from, if that is a file.
    pub fn origin(&self, key: &str) -> Option<&Origin> {
        self.property(key)?.origin.as_ref()
    }

    fn property(&self, key: &str) -> Option<&Property> {
        self.in_force.get(current_name(key)).map(|&at| &self.properties[at])
    }

    pub fn expansion(&self, text: &str) -> Expansion {
        let mut expansion = variables::expand(text, |name| self.raw(name).or_else(|| listed_default(name)));
        expansion.text = trim(&expansion.text).to_owned();
        expansion
    }

    pub(crate) fn expand(&self, text: &str) -> String {
        self.expansion(text).text
    }
}

/// Without the values, which may be secrets.
impl fmt::Debug for Config {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Config").field("keys", &self.in_force.keys()).finish_non_exhaustive()
    }
}

fn missing(path: &Path) -> ConfigError {
    ConfigError::Unreadable { path: path.to_owned(), cause: ErrorKind::NotFound.into() }
}

/// The default of a key that Staddle knows, as Hadoop's `getconf` has it.
pub fn listed_default(key: &str) -> Option<&'static str> {
    let key = current_name(key);
    match keys::named(key) {
        Some(row) => row.listed_default(),
        None => Protection::of(key)?.listed_default(),
    }
}
