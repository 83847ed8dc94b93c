//! Settings that are in core-site.xml alone, where Hadoop's rules overrule them, and that are too grave to ignore.

use crate::{Config, ConfigError, Fate, Property, keys, kind::trim, listed_default};

impl Config {
    /// Unlike Apache's, an empty Staddle cluster creates itself, so it would acknowledge writes under /tmp.
    pub fn refuse_misplaced_storage(&self) -> Result<(), ConfigError> {
        let directories = [
            keys::NAMENODE_NAME_DIR.name(),
            keys::JOURNALNODE_EDITS_DIR.name(),
            keys::DATANODE_DATA_DIR.name(),
        ];
        let overruled = self.overruled().find(|property| directories.contains(&property.key()));
        overruled.map_or(Ok(()), |property| Err(misplaced(property, "a default under /tmp")))
    }

    /// Their defaults would leave open what the author meant to close.
    pub(crate) fn misplaced_protections(&self) -> impl Iterator<Item = ConfigError> {
        let switches =
            [keys::HTTP_POLICY.name(), keys::ENCRYPT_TRANSFER.name(), keys::REST_CSRF_ENABLED.name()];
        let asks = move |property: &&Property| {
            let value = trim(property.value.as_deref().unwrap_or_default());
            switches.contains(&property.key())
                && listed_default(property.key()).is_some_and(|default| !default.eq_ignore_ascii_case(value))
        };
        self.overruled().filter(asks).map(|property| misplaced(property, "its default"))
    }

    fn overruled(&self) -> impl Iterator<Item = &Property> {
        self.properties().iter().filter(|it| it.fate == Fate::Reset && self.raw(it.key()).is_none())
    }
}

fn misplaced(property: &Property, winner: &str) -> ConfigError {
    ConfigError::Unprotected {
        key: property.name.clone(),
        problem: format!("must be in hdfs-site.xml: as in Hadoop, {winner} wins over core-site.xml"),
        origin: property.origin.clone(),
    }
}
