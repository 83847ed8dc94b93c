//! DataNodes, and where the replicas of each block are. Knows no paths.
//!
//! [`BlockManager`] owns no socket and reads no clock. It shares the namespace's lock, so none of
//! its methods runs long: reports, scans and repairs go in slices. `service` and
//! `membership` are its edges.

mod balance;
mod block_set;
mod census;
mod complaints;
mod coverage;
mod duty;
mod gateway;
mod inbound;
mod keys;
mod locate;
mod manager;
mod membership;
mod pipelines;
mod placement;
mod rack_script;
mod registry;
mod repair;
mod repair_queue;
mod replica_map;
mod reports;
mod roster;
mod safe_mode;
mod scan;
mod search;
mod service;
mod sessions;
mod storage_types;
#[cfg(test)]
mod tests;
mod topology;
mod totals;
mod turns;

pub use census::Census;
pub use coverage::Coverage;
pub use duty::{Duty, Standing};
pub use locate::{Located, ReplicaView};
pub use manager::BlockManager;
pub use membership::Membership;
pub use pipelines::fingerprint;
pub use placement::{NoTargets, TargetRequest, Wishes};
pub use registry::DiskId;
pub use roster::{Contact, RosterEntry};
pub use safe_mode::SafeMode;
pub use service::{Host, drive, routes};
pub use sessions::{Session, SessionError, rests_on_edits};
pub use staddle_config::BlockSettings;
pub use topology::DEFAULT_RACK;
pub use totals::Stats;
