//! What can be wrong with a configuration. Every message fits on one line, and none holds a secret.

use std::{io, path::PathBuf};

use crate::{Config, Origin, secrets::shown};

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} holds neither core-site.xml nor hdfs-site.xml", dir.display())]
    NoSiteFiles { dir: PathBuf },
    #[error("{}, line {line}: {problem}", path.display())]
    Malformed { path: PathBuf, line: u32, problem: String },
    #[error("{}{key} is {value:?}: expected {expected}", lead(origin))]
    Invalid { key: String, value: String, expected: String, origin: Option<Origin> },
    #[error("{key} is not set: expected {expected}")]
    Missing { key: String, expected: String },
    /// It never holds the value, which may be a secret.
    #[error("{}{key} {problem}", lead(origin))]
    Unprotected { key: String, problem: String, origin: Option<Origin> },
}

impl ConfigError {
    pub fn invalid(key: &str, value: impl Into<String>, expected: impl Into<String>) -> Self {
        let value = shown(&Config::default(), key, &value.into());
        Self::Invalid { key: key.to_owned(), value, expected: expected.into(), origin: None }
    }

    pub fn missing(key: &str, expected: impl Into<String>) -> Self {
        Self::Missing { key: key.to_owned(), expected: expected.into() }
    }
}

fn lead(origin: &Option<Origin>) -> String {
    origin.as_ref().map(|origin| format!("{origin}: ")).unwrap_or_default()
}
