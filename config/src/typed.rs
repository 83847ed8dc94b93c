//! Reads a key through its row of the table. The result is its value, its default, or an error with the key, the
//! text, the line and what was expected.

use crate::{
    Config, ConfigError, FromValue, Kind, Value,
    keys::{Key, Row, Scope},
    secrets::shown,
    settings::own_suffixes,
    variables::first_variable,
};

/// A key of the table, under the name that decides its value.
pub struct Setting<'a, T> {
    config: &'a Config,
    key: Key<T>,
    name: String,
}

impl Config {
    /// The value or the default. A key with neither is an error.
    pub fn read<T: FromValue>(&self, key: Key<T>) -> Result<T, ConfigError> {
        self.setting(key)?.read()
    }

    /// The value, if the key is set.
    pub fn given<T: FromValue>(&self, key: Key<T>) -> Result<Option<T>, ConfigError> {
        self.setting(key)?.given()
    }

    /// The key as it applies to this process's nameservice and NameNode.
    pub fn setting<T>(&self, key: Key<T>) -> Result<Setting<'_, T>, ConfigError> {
        let suffixes = match key.row.scope {
            Scope::Site => Vec::new(),
            _ => own_suffixes(self, &key.row)?,
        };
        Ok(self.setting_for(key, &Vec::from_iter(suffixes.iter().map(String::as_str))))
    }

    /// The most specific of `key.NAMESERVICE.NAMENODE`, `key.NAMESERVICE` and `key` that is set and that the key's
    /// scope allows. `suffixes` is `[nameservice, namenode]`, `[nameservice]` or empty.
    pub fn setting_for<T>(&self, key: Key<T>, suffixes: &[&str]) -> Setting<'_, T> {
        let allowed = suffixes.len().min(key.row.scope as usize);
        let mut names =
            (1..=allowed).rev().map(|count| format!("{}.{}", key.name(), suffixes[..count].join(".")));
        let name = names.find(|name| self.get(name).is_some()).unwrap_or_else(|| key.name().to_owned());
        self.setting_named(key, name)
    }

    /// The key under exactly this name: with a suffix, or with its `*` filled in.
    pub fn setting_named<T>(&self, key: Key<T>, name: String) -> Setting<'_, T> {
        Setting { config: self, key, name }
    }

    /// What `name`, which is `row`'s key with or without a suffix, is set to.
    pub fn value(&self, row: &Row, name: &str) -> Result<Option<Value>, ConfigError> {
        self.get(name).map(|text| self.understand(row, name, &text)).transpose()
    }

    /// Refuses a leftover variable first: a directory named `${data}` would hide the real one.
    fn understand(&self, row: &Row, name: &str, text: &str) -> Result<Value, ConfigError> {
        if let Some(span) = first_variable(text).filter(|_| !matches!(row.kind, Kind::Script(_))) {
            let is_shown = shown(self, name, text) == text;
            let variable = if is_shown { format!("{:?}", &text[span]) } else { "each variable".to_owned() };
            return Err(self.refusal(name, text, format!("{variable} to be defined, and not by itself")));
        }
        row.kind.parse(text, row.default).ok_or_else(|| self.refusal(name, text, row.kind.expected()))
    }

    fn refusal(&self, name: &str, text: &str, expected: String) -> ConfigError {
        let origin = self.origin(name).cloned();
        ConfigError::Invalid { key: name.to_owned(), value: shown(self, name, text), expected, origin }
    }
}

impl<T: FromValue> Setting<'_, T> {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_set(&self) -> bool {
        self.config.get(&self.name).is_some()
    }

    /// The value or the default. A key with neither is an error.
    pub fn read(&self) -> Result<T, ConfigError> {
        let text =
            self.text().ok_or_else(|| ConfigError::missing(&self.name, self.key.row.kind.expected()))?;
        let value = self.config.understand(&self.key.row, &self.name, &text)?;
        T::from_value(value).ok_or_else(|| self.invalid(self.key.row.kind.expected()))
    }

    pub fn given(&self) -> Result<Option<T>, ConfigError> {
        self.is_set().then(|| self.read()).transpose()
    }

    /// The error for a value that its kind allows and its reader does not. `expected` completes "expected ...".
    pub fn invalid(&self, expected: impl Into<String>) -> ConfigError {
        self.config.refusal(&self.name, &self.text().unwrap_or_default(), expected.into())
    }

    fn text(&self) -> Option<String> {
        self.config.get(&self.name).or_else(|| Some(self.config.expand(self.key.row.default?)))
    }
}

impl Setting<'_, String> {
    /// [`read`](Self::read), and then the form that the row describes.
    pub fn parse<U>(&self, parse: impl FnOnce(&str) -> Option<U>) -> Result<U, ConfigError> {
        parse(&self.read()?).ok_or_else(|| self.invalid(self.key.row.kind.expected()))
    }

    pub fn parse_given<U>(&self, parse: impl FnOnce(&str) -> Option<U>) -> Result<Option<U>, ConfigError> {
        self.is_set().then(|| self.parse(parse)).transpose()
    }
}
