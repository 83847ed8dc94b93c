//! The DataNode: stores replicas, moves their bytes, and reports them to every NameNode. Knows no paths.

mod admin;
mod controls;
mod drain;
pub mod files;
mod host_name;
mod import;
mod keys;
mod monitor;
mod namenode;
mod node;
pub mod recovery;
pub mod replica;
mod rpc;
pub mod store;
mod throttle;
mod transfer;
mod upkeep;

pub use import::ImportedVolume;
pub use namenode::{Reporter, deletions, is_outranked};
pub use node::run;
