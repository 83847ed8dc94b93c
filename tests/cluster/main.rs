//! Clusters of real `staddle` processes, started as a user starts them. Needs nothing but Rust.

mod arguments;
mod audit;
mod backups;
mod bench;
mod checkpoints;
mod commands;
mod damage;
mod datanodes;
mod failover;
mod files;
mod frames;
mod fsck;
mod full_disks;
mod getconf;
mod harness;
mod journal;
mod lost_blocks;
mod members;
mod outages;
mod refusals;
mod retry_cache;
mod sandbox;
mod sites;
mod snapshots;
mod streams;
mod witness;
