//! Where a NameNode writes its audit log, and what goes into it.

use std::path::PathBuf;

use crate::{Config, ConfigError, keys};

#[derive(Clone, Debug)]
pub struct AuditSettings {
    pub directory: PathBuf,
    pub max_file_bytes: u64,
    /// How many full files are kept.
    pub backups: u32,
    pub omitted_commands: Vec<String>,
    pub with_caller_context: bool,
    pub max_context_length: usize,
    pub max_signature_bytes: usize,
    pub with_client_port: bool,
}

impl AuditSettings {
    /// `None` if the log is off.
    pub fn from_config(config: &Config) -> Result<Option<Self>, ConfigError> {
        let Some(directory) = config.given(keys::NAMENODE_AUDIT_DIR)? else { return Ok(None) };
        Ok(Some(Self {
            directory,
            max_file_bytes: config.read(keys::NAMENODE_AUDIT_MAX_FILE_SIZE)?,
            backups: config.read(keys::NAMENODE_AUDIT_MAX_BACKUPS)?,
            omitted_commands: config.given(keys::NAMENODE_AUDIT_OMITTED)?.unwrap_or_default(),
            with_caller_context: config.read(keys::CALLER_CONTEXT_ENABLED)?,
            max_context_length: config.read(keys::CALLER_CONTEXT_MAX_SIZE)?,
            max_signature_bytes: config.read(keys::CALLER_CONTEXT_SIGNATURE_MAX_SIZE)?,
            with_client_port: config.read(keys::NAMENODE_AUDIT_WITH_PORT)?,
        }))
    }
}
