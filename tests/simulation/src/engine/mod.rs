//! What every simulated world needs, and nothing about any daemon.
//!
//! A world is an async function of a [`Simulator`]. It adds [`Machine`]s, starts [`Process`]es on them, joins
//! those with [`pipe`]s and [`Process::call`]s, and draws its faults from a [`FaultSchedule`]. [`run_seeds`]
//! runs it once for each seed.
//!
//! To replay exactly, a world takes all time and randomness from here, iterates over no hash map, and marks
//! each `tokio::select!` as `biased`. It also avoids tokio's `watch`, which wakes its waiters in random order.

mod faults;
mod machine;
mod network;
mod process;
mod runner;
mod scheduler;
#[cfg(test)]
mod tests;

pub use faults::FaultSchedule;
pub use machine::Machine;
pub use network::{Broken, Receiver, Sender, pipe};
pub use process::{Process, Sleep};
pub use runner::{Failure, PANIC, Run, Tally, assert_replays, run_seed, run_seeds, seeds};
pub use scheduler::{Simulator, Violation};

pub const fn millis(count: u64) -> std::time::Duration {
    std::time::Duration::from_millis(count)
}
