//! Runs the daemons' cores in one thread, on simulated time, network and disk. A seed replays exactly.
//! docs/simulation.md gives the faults and the rules.

pub mod engine;
pub mod failover;
pub mod storage;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
