//! Where a NameNode writes its audit log, and what goes into it.

use std::path::PathBuf;

use crate::{Config, ConfigError};

const DIRECTORY: &str = "staddle.namenode.audit.dir";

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
        let expected = format!("default, since Staddle runs no Java logger; {DIRECTORY} turns its own on");
        config.parsed("dfs.namenode.audit.loggers", &expected, |text| (text == "default").then_some(()))?;
        if config.get(DIRECTORY).is_none() {
            return Ok(None);
        }
        Ok(Some(Self {
            directory: config.directory(DIRECTORY, "")?,
            max_file_bytes: config.size("staddle.namenode.audit.max-file-size", 256 << 20, 1..)?,
            backups: config.number("staddle.namenode.audit.max-backups", 20, 1..=10_000)?,
            omitted_commands: config.list("dfs.namenode.audit.log.debug.cmdlist"),
            with_caller_context: config.boolean("hadoop.caller.context.enabled", false)?,
            max_context_length: config.number("hadoop.caller.context.max.size", 128, 0..)?,
            max_signature_bytes: config.number("hadoop.caller.context.signature.max.size", 40, 0..)?,
            with_client_port: config.boolean("dfs.namenode.audit.log.with.remote.port", false)?,
        }))
    }
}
