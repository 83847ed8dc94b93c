//! The block manager on simulated time, against model DataNodes whose messages can be held back.

mod catalog;
mod datanode;
mod duty;
mod placement;
mod racks;
mod random;
mod recovery;
mod repair;
mod reports;
mod storage_types;
mod world;
