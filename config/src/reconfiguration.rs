//! `dfsadmin -reconfig`: takes some keys' new values from the site files into a running daemon.
//!
//! Each key is tried alone, so a bad value holds back no other change. Other keys keep the values that the daemon
//! started with.

use std::sync::Mutex;

use staddle_proto::hadoop::{
    GetReconfigurationStatusConfigChangeProto as Change, GetReconfigurationStatusResponseProto as Status,
    ListReconfigurablePropertiesResponseProto,
};

use crate::{Config, ConfigError};

const UNPOISONED: &str = "a panic stops the process";

pub struct Reconfiguration<S> {
    keys: &'static [&'static str],
    parse: fn(&Config) -> Result<S, ConfigError>,
    original: Config,
    /// Locked during a run, so that an older reading cannot replace a newer one.
    in_force: Mutex<Config>,
    status: Mutex<Status>,
}

impl<S> Reconfiguration<S> {
    pub fn new(
        config: &Config,
        keys: &'static [&'static str],
        parse: fn(&Config) -> Result<S, ConfigError>,
    ) -> Self {
        let in_force = Mutex::new(config.clone());
        Self { keys, parse, original: config.clone(), in_force, status: Mutex::default() }
    }

    pub fn keys(&self) -> ListReconfigurablePropertiesResponseProto {
        ListReconfigurablePropertiesResponseProto { name: self.keys.iter().map(|&key| key.into()).collect() }
    }

    /// Of the last run that could read the files.
    pub fn status(&self) -> Status {
        self.status.lock().expect(UNPOISONED).clone()
    }

    /// Reads the files, which blocks, and gives `apply` the settings before and after.
    pub fn run(&self, apply: impl FnOnce(S, S)) -> Result<(), ConfigError> {
        let mut in_force = self.in_force.lock().expect(UNPOISONED);
        let start_time = jiff::Timestamp::now().as_millisecond();
        let (wanted, before) = (self.original.reload()?, (self.parse)(&in_force)?);
        let mut changes = Vec::new();
        for &key in self.keys {
            let (old_value, new_value) = (in_force.get(key), wanted.get(key));
            if old_value == new_value {
                continue;
            }
            let candidate = in_force.with(key, new_value.as_deref().unwrap_or_default());
            let error_message = (self.parse)(&candidate).err().map(|error| error.to_string());
            if error_message.is_none() {
                *in_force = candidate;
            }
            let old_value = old_value.unwrap_or_default();
            changes.push(Change { name: key.into(), old_value, new_value, error_message });
        }
        apply(before, (self.parse)(&in_force)?);
        let end_time = Some(jiff::Timestamp::now().as_millisecond());
        *self.status.lock().expect(UNPOISONED) = Status { start_time, end_time, changes };
        Ok(())
    }
}
