//! Hadoop's site files, as typed settings. Knows no daemon.

mod address;
mod config;
mod edit;
mod error;
mod groups;
mod host_files;
mod login;
mod old_keys;
mod reconfiguration;
mod settings;
mod site_file;
mod typed;
mod variables;

pub use address::split_address;
pub use config::Config;
pub use edit::{EMPTY_SITE_FILE, set_property};
pub use error::ConfigError;
pub use host_files::{AdminOrder, HostEntry, canonical_host, canonical_rack, read_hosts, read_rack_table};
pub use login::login_name;
pub use reconfiguration::Reconfiguration;
pub use settings::*;
pub use typed::parse_size;
