//! Faults against real processes, with the election on the JournalNodes. Needs nothing but Rust.

#[path = "../cluster/harness.rs"]
pub mod harness;
#[path = "../network/mod.rs"]
pub mod network;
mod partitions;
mod takeover;
