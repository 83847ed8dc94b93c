//! The block manager on simulated time, against model DataNodes whose messages can be held back.

mod catalog;
mod datanode;
mod placement;
mod random;
mod recovery;
mod repair;
mod reports;
mod world;
