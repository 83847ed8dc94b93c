//! Faults against real processes, with the election on the JournalNodes. Needs nothing but Rust.

mod checker;
#[path = "../cluster/harness.rs"]
pub mod harness;
pub mod history;
pub mod nemesis;
#[path = "../network/mod.rs"]
pub mod network;
mod partitions;
mod resends;
mod soak;
mod takeover;
pub mod trial;
pub mod wire;
pub mod workload;

#[test]
fn the_history_is_linearizable_through_faults() {
    nemesis::run(0);
}
