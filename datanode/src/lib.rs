//! The DataNode: stores replicas, moves their bytes, and reports them to every NameNode. Knows no paths.

mod files;
mod namenode;
mod node;
mod recovery;
mod replica;
mod rpc;
mod store;
mod throttle;
mod transfer;
mod upkeep;

pub use node::run;
