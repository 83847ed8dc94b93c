//! `getconf -check`: all that is wrong with a configuration or has no effect, each with its file and line.

use std::{collections::BTreeSet, fmt, process::ExitCode};

use anyhow::Result;
use staddle_config::{
    Config, ConfigError, Fate, Nameservice, Origin, Property, Protection, Secrets, current_name,
    journal_addresses, keys,
};

use super::{
    spelling::{Names, is_own},
    unread,
};
use crate::{cluster::Role, output::say, preflight};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Refused,
    Invalid,
    Misspelt,
    /// Staddle reads the key, and not from this property.
    Ignored,
    Missing,
    OldName,
    NoEffect,
}

struct Finding {
    verdict: Verdict,
    origin: Option<Origin>,
    text: String,
}

pub fn run(config: &Config) -> Result<ExitCode> {
    let mut findings = faults(config)?;
    findings.extend(oversights(config));
    findings
        .sort_by_key(|it| (it.verdict, it.origin.as_ref().map(|origin| (origin.path.clone(), origin.line))));
    for finding in &findings {
        say(finding)?;
    }
    let faults = findings.iter().filter(|finding| finding.verdict <= Verdict::Misspelt).count();
    let (properties, notes) = (config.properties().len(), findings.len() - faults);
    say(format_args!("Properties: {properties}. Faults: {faults}. Notes: {notes}."))?;
    Ok(if faults == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// For a daemon that starts: the properties that look as if they were in force, and are not.
pub fn log_oversights(config: &Config) {
    for finding in oversights(config).iter().filter(|finding| finding.verdict <= Verdict::Ignored) {
        tracing::warn!("{finding}");
    }
}

/// What would stop a daemon. Each bad key is unset in turn, so that it hides no other.
fn faults(config: &Config) -> Result<Vec<Finding>> {
    let names = Names::new(config);
    let mut errors: Vec<_> = config.lacking_protections().collect();
    errors.extend(Secrets::new(config).err());
    errors.extend(config.raw_settings().filter_map(|(key, _)| config.value(names.row(key)?, key).err()));
    let mut seen: BTreeSet<_> = errors.iter().filter_map(key_of).collect();
    let mut rest = seen.iter().fold(config.clone(), |rest, key| rest.with(key, ""));
    while let Some(error) =
        refusals(&rest)?.into_iter().find(|it| key_of(it).is_some_and(|key| !seen.contains(&key)))
    {
        let key = key_of(&error).unwrap_or_default();
        rest = rest.with(&key, "");
        seen.insert(key);
        errors.push(error);
    }
    Ok(errors.into_iter().map(Finding::of).collect())
}

/// The first error of each daemon, as each of the NameNodes would see it.
fn refusals(config: &Config) -> Result<Vec<ConfigError>> {
    let id = keys::HA_NAMENODE_ID.name();
    let views = match Nameservice::from_config(config) {
        Ok(all) if config.get(id).is_none() => {
            all.namenodes.iter().map(|one| config.with(id, &one.id)).collect()
        }
        _ => vec![config.clone()],
    };
    let mut errors = Vec::new();
    for view in views {
        for role in [Role::NameNode, Role::JournalNode, Role::DataNode, Role::Zkfc] {
            if let Err(error) = preflight::check(role, &view) {
                errors.push(error.downcast()?);
            }
        }
        errors.extend(journal_addresses(&view).err());
    }
    Ok(errors)
}

fn key_of(error: &ConfigError) -> Option<String> {
    match error {
        ConfigError::Invalid { key, .. }
        | ConfigError::Missing { key, .. }
        | ConfigError::Unprotected { key, .. } => Some(key.clone()),
        _ => None,
    }
}

fn oversights(config: &Config) -> Vec<Finding> {
    let names = Names::new(config);
    let variables = config.raw_settings().flat_map(|(_, value)| config.expansion(value).variables);
    let variables: BTreeSet<_> = variables.map(|name| current_name(&name).to_owned()).collect();
    let judge = |property: &Property| {
        let key = property.key();
        let is_read = names.row(key).is_some() || Protection::of(key).is_some() || variables.contains(key);
        let (verdict, text) = match is_read || key.is_empty() {
            true => overlooked(config, property)?,
            false => unknown(config, &names, key),
        };
        let name = match property.name.as_str() {
            "" => "a property".to_owned(),
            name if name.bytes().all(|byte| byte.is_ascii_graphic()) => name.to_owned(),
            name => format!("\"{}\"", name.escape_default()),
        };
        Some(Finding { verdict, origin: property.origin.clone(), text: format!("{name} {text}") })
    };
    config.properties().iter().filter_map(judge).collect()
}

/// What there is to say of a property whose key Staddle reads.
fn overlooked(config: &Config, property: &Property) -> Option<(Verdict, String)> {
    let key = property.key();
    let winner = || config.origin(key).map(|origin| format!(" in {origin}")).unwrap_or_default();
    let text = match property.fate {
        Fate::InForce if key == property.name => return None,
        Fate::InForce => return Some((Verdict::OldName, format!("is now called {key}"))),
        Fate::Incomplete if key.is_empty() => "has no <name>".to_owned(),
        Fate::Incomplete => return Some((Verdict::NoEffect, "has no value".to_owned())),
        Fate::Unclosed => "is not closed before the next <property>".to_owned(),
        _ if config.raw(key) == property.value.as_deref() => return None,
        // Overriding a file is what the command line is for.
        Fate::Replaced if config.origin(key).is_none() => return None,
        Fate::Replaced => return Some((Verdict::NoEffect, format!("is set again{}", winner()))),
        Fate::Barred => format!("is already final{}", winner()),
        Fate::Reset => {
            "belongs in hdfs-site.xml: as in Hadoop, its default wins over core-site.xml".to_owned()
        }
    };
    Some((Verdict::Ignored, text))
}

/// The same for a key that it does not read.
fn unknown(config: &Config, names: &Names, key: &str) -> (Verdict, String) {
    let is_real = unread::is_lookalike(key);
    let with_suffix =
        !is_real && keys::rows().any(|row| row.scope > keys::Scope::Site && row.suffix_of(key).is_some());
    // The address of a NameNode that has been removed is a letter away from those of the others.
    let meant = names.nearest(key).filter(|meant| !(is_real || with_suffix && config.raw(meant).is_some()));
    match (meant, unread::reason(key)) {
        (Some(meant), _) => (Verdict::Misspelt, format!("is unknown; is it {meant}?")),
        _ if is_own(key) => (Verdict::Misspelt, "is none of Staddle's keys".to_owned()),
        (_, Some(reason)) => (Verdict::NoEffect, format!("is not read: {reason}")),
        _ if with_suffix => (
            Verdict::NoEffect,
            "is not read: it ends in no nameservice or NameNode that it applies to".to_owned(),
        ),
        _ => (Verdict::NoEffect, "is not read by Staddle".to_owned()),
    }
}

impl Finding {
    fn of(error: ConfigError) -> Self {
        let (verdict, origin, text) = match error {
            ConfigError::Unprotected { key, problem, origin } => {
                (Verdict::Refused, origin, format!("{key} {problem}"))
            }
            ConfigError::Invalid { key, value, expected, origin } => {
                (Verdict::Invalid, origin, ConfigError::invalid(&key, value, expected).to_string())
            }
            // A client's files need not name the JournalNodes.
            ConfigError::Missing { ref key, .. } if key == keys::NAMENODE_SHARED_EDITS_DIR.name() => {
                (Verdict::Missing, None, error.to_string())
            }
            other => (Verdict::Invalid, None, other.to_string()),
        };
        Self { verdict, origin, text }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match self.verdict {
            Verdict::Refused => "refused",
            Verdict::Invalid => "invalid",
            Verdict::Misspelt => "misspelt",
            Verdict::Ignored => "ignored",
            Verdict::Missing => "missing",
            Verdict::OldName => "old name",
            Verdict::NoEffect => "no effect",
        };
        match &self.origin {
            Some(origin) => write!(out, "{origin}: {verdict}: {}", self.text),
            None => write!(out, "{verdict}: {}", self.text),
        }
    }
}
