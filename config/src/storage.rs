//! Keeps a daemon from storing data where nobody meant it to. Unlike Apache's, an empty Staddle cluster creates itself,
//! so it would acknowledge writes there.

use crate::{Config, ConfigError, Fate, keys};

impl Config {
    /// Refuses a storage directory that is named in core-site.xml alone, where Hadoop's rules overrule it.
    pub fn refuse_misplaced_storage(&self) -> Result<(), ConfigError> {
        let directories = [
            keys::NAMENODE_NAME_DIR.name(),
            keys::JOURNALNODE_EDITS_DIR.name(),
            keys::DATANODE_DATA_DIR.name(),
        ];
        let overruled = self.properties().iter().find(|property| {
            let key = property.key();
            property.fate == Fate::Reset && directories.contains(&key) && self.raw(key).is_none()
        });
        overruled.map_or(Ok(()), |property| {
            Err(ConfigError::Unprotected {
                key: property.name.clone(),
                problem:
                    "must be in hdfs-site.xml: as in Hadoop, a default under /tmp wins over core-site.xml"
                        .into(),
                origin: property.origin.clone(),
            })
        })
    }
}
