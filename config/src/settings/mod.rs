//! The typed settings of each role, read and checked once at start.

mod attributes;
mod audit;
mod blocks;
mod client;
mod datanode;
mod fencing;
mod journal;
mod listening;
mod namenode;
mod nameservice;
mod snapshots;
mod trash;
mod users;
mod web;
mod zkfc;

pub use attributes::AttributeSettings;
pub use audit::AuditSettings;
pub use blocks::{BlockSettings, MembershipSettings};
pub use client::{ClientSettings, ReplacementPolicy, ReplacementSettings};
pub use datanode::{DataNodeSettings, ScannerSettings};
pub use fencing::{FencingMethod, FencingSettings};
pub use journal::{JournalNodeSettings, JournalSettings};
pub use listening::NameNodeListeners;
pub use namenode::{
    CheckpointSettings, NameNodeSettings, NamespaceLimits, PermissionSettings, ServerDefaults,
};
pub(crate) use nameservice::own_suffixes;
pub use nameservice::{NameNodeAddress, Nameservice, journal_addresses, journal_uri};
pub use snapshots::{MAX_SNAPSHOTS_PER_DIRECTORY, SnapshotSettings};
pub use trash::{TRASH_CURRENT, TRASH_DIRECTORY, TrashSettings, trash_checkpoint_names};
pub use users::{Allowed, ProxyHost, ProxyRule, UserSettings};
pub use web::WebSettings;
pub use zkfc::{ElectionSettings, ZkfcSettings};
