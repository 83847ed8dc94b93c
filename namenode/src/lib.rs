//! The NameNode: the namespace, its edits and images, and where blocks are.

mod audit;
mod backup;
pub mod blocks;
pub mod clock;
mod daemon;
pub mod edits;
mod events;
pub mod guarded;
pub mod ha;
mod housekeeping;
pub mod image;
pub mod import;
mod leases;
pub mod ledger;
mod monitor;
pub mod namespace;
mod node;
pub mod ops;
mod retry_cache;
mod rpc;
mod serving;
pub mod state;
mod store;
pub mod synthetic;
mod tokens;
mod trash;
mod users;
pub mod viewer;
mod web;

pub use daemon::{Mode, run};
pub use retry_cache::RetryCache;
