//! Hadoop's site files, as typed settings. Knows no daemon.

mod address;
mod config;
mod edit;
mod error;
mod groups;
mod host_files;
pub mod keys;
mod kind;
mod login;
mod old_keys;
mod properties;
mod protections;
mod reconfiguration;
mod settings;
mod site_file;
mod storage;
mod typed;
mod value;
mod variables;

pub use address::{is_local, split_address};
pub use config::{Config, listed_default};
pub use edit::{EMPTY_SITE_FILE, set_property};
pub use error::ConfigError;
pub use host_files::{AdminOrder, HostEntry, canonical_host, canonical_rack, read_hosts, read_rack_table};
pub use kind::{Kind, parse_size};
pub use login::login_name;
pub use old_keys::{OLD_NAMES, current_name};
pub use properties::{Fate, Origin, Property};
pub use protections::{PROTECTIONS, Protection};
pub use reconfiguration::Reconfiguration;
pub use settings::*;
pub use typed::Setting;
pub use value::{FromValue, Value};
pub use variables::Expansion;
