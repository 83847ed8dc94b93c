//! What the table says of one key, and the words in which its rows are written.

use std::{marker::PhantomData, time::Duration};

use crate::Kind;
pub(super) use crate::Kind::*;

pub(super) const MILLISECONDS: Duration = Duration::from_millis(1);
pub(super) const SECONDS: Duration = Duration::from_secs(1);
/// No upper limit but that of Java's `long`.
pub(super) const ANY: i64 = i64::MAX;
/// The same for an `int`.
pub(super) const INT: i64 = i32::MAX as i64;
pub(super) const ON_LOOPBACK: &str = "a cluster on loopback [stays there](configuration.md#addresses)";

pub struct Section {
    pub title: &'static str,
    pub rows: &'static [Row],
}

/// A row whose values are read as `T`.
pub struct Key<T> {
    pub row: Row,
    value: PhantomData<fn() -> T>,
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// A `*` stands for a name that the site chooses.
    pub name: &'static str,
    pub kind: Kind,
    /// As a site file would have it.
    pub default: Option<&'static str>,
    /// What else holds while the key is unset.
    pub unset: Option<&'static str>,
    pub hadoop: HadoopDefault,
    pub scope: Scope,
    pub readers: &'static [Reader],
    pub meaning: &'static str,
}

/// What Hadoop's `getconf` gives for a key that is unset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HadoopDefault {
    Same,
    /// The same value in other words.
    Spelt(&'static str),
    Other(&'static str),
}

/// The suffixes that a key takes. The most specific key that is set wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Site,
    /// `.NAMESERVICE`
    Nameservice,
    /// That, or `.NAMESERVICE.NAMENODE`
    NameNode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    All,
    NameNode,
    JournalNode,
    DataNode,
    Zkfc,
    Commands,
}

impl<T> Key<T> {
    pub(super) const fn new(row: Row) -> Self {
        Self { row, value: PhantomData }
    }

    pub const fn name(&self) -> &'static str {
        self.row.name
    }
}

impl<T> Clone for Key<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Key<T> {}

pub(super) const fn key(name: &'static str, kind: Kind) -> Row {
    let (hadoop, scope) = (HadoopDefault::Same, Scope::Site);
    Row { name, kind, default: None, unset: None, hadoop, scope, readers: &[], meaning: "" }
}

/// A time that may be zero.
pub(super) const fn time(unit: Duration) -> Kind {
    Time { unit, least: Duration::ZERO }
}

/// A period or a timeout.
pub(super) const fn interval(unit: Duration) -> Kind {
    Time { unit, least: Duration::from_nanos(1) }
}

impl Row {
    pub(super) const fn or(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    pub(super) const fn unset(self, words: &'static str) -> Self {
        Self { unset: Some(words), ..self }
    }

    pub(super) const fn hadoop(self, default: &'static str) -> Self {
        Self { hadoop: HadoopDefault::Other(default), ..self }
    }

    pub(super) const fn spelt(self, default: &'static str) -> Self {
        Self { hadoop: HadoopDefault::Spelt(default), ..self }
    }

    pub(super) const fn per_nameservice(self) -> Self {
        Self { scope: Scope::Nameservice, ..self }
    }

    pub(super) const fn per_namenode(self) -> Self {
        Self { scope: Scope::NameNode, ..self }
    }

    /// What `getconf` prints while the key is unset, and what `${key}` then stands for.
    pub fn listed_default(&self) -> Option<&'static str> {
        match self.hadoop {
            HadoopDefault::Same => self.default,
            HadoopDefault::Spelt(text) | HadoopDefault::Other(text) => Some(text),
        }
    }

    /// The suffix of `key` without its dot, if `key` is this row's name with or without one.
    pub fn suffix_of<'a>(&self, key: &'a str) -> Option<&'a str> {
        if let Some((start, end)) = self.name.split_once('*') {
            return key.strip_prefix(start)?.strip_suffix(end).map(|_| "");
        }
        match key.strip_prefix(self.name)? {
            "" => Some(""),
            rest => rest.strip_prefix('.').filter(|suffix| !suffix.is_empty()),
        }
    }
}
