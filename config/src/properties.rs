//! The properties as they were written, and which of them decides each key.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::Path,
    sync::Arc,
};

use crate::{current_name, keys};

#[derive(Clone)]
pub struct Property {
    /// Possibly an old name. Empty if there is none.
    pub name: String,
    pub value: Option<String>,
    pub is_final: bool,
    /// `None` on the command line.
    pub origin: Option<Origin>,
    pub fate: Fate,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub path: Arc<Path>,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    InForce,
    /// It has no name, or no value.
    Incomplete,
    /// It holds another property, which is read instead.
    Unclosed,
    /// A later one has the same key.
    Replaced,
    /// An earlier one is final.
    Barred,
    /// It is in core-site.xml, after which Hadoop reads the defaults of HDFS.
    Reset,
}

/// Properties in the order in which they are read.
#[derive(Default)]
pub(crate) struct Layers {
    pub properties: Vec<Property>,
    /// Where each key's deciding property is.
    pub in_force: BTreeMap<String, usize>,
    finals: BTreeSet<String>,
}

impl Property {
    pub(crate) fn given(name: &str, value: &str) -> Self {
        let (name, value) = (crate::kind::trim(name).to_owned(), Some(value.to_owned()));
        Self { name, value, is_final: false, origin: None, fate: Fate::InForce }
    }

    pub fn key(&self) -> &str {
        current_name(&self.name)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}, line {}", self.path.display(), self.line)
    }
}

impl Layers {
    /// As in Hadoop, the command line wins even over a final property.
    pub fn add(&mut self, properties: impl IntoIterator<Item = Property>) {
        for mut property in properties {
            let key = property.key().to_owned();
            if property.fate == Fate::InForce {
                if key.is_empty() || property.value.is_none() {
                    property.fate = Fate::Incomplete;
                } else if self.finals.contains(&key) && property.origin.is_some() {
                    property.fate = Fate::Barred;
                } else if let Some(earlier) = self.in_force.insert(key.clone(), self.properties.len()) {
                    self.properties[earlier].fate = Fate::Replaced;
                }
                self.finals.extend(property.is_final.then_some(key));
            }
            self.properties.push(property);
        }
    }

    /// Hadoop reads hdfs-default.xml between the two site files. So a site whose core-site.xml names a data directory
    /// has its data in the default one.
    pub fn add_hdfs_defaults(&mut self) {
        let is_in_that_file = |row: &&keys::Row| {
            row.name.starts_with("dfs.")
                && row.name != keys::HA_SSH_CONNECT_TIMEOUT.name()
                && row.listed_default().is_some()
        };
        for row in keys::rows().filter(is_in_that_file).filter(|row| !self.finals.contains(row.name)) {
            if let Some(earlier) = self.in_force.remove(row.name) {
                self.properties[earlier].fate = Fate::Reset;
            }
        }
    }
}
