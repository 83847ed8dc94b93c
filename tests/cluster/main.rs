//! Clusters of real `staddle` processes, started as a user starts them. Needs nothing but Rust.

mod checkpoints;
mod commands;
mod files;
mod frames;
mod fsck;
mod harness;
mod outages;
mod refusals;
mod retry_cache;
mod streams;
