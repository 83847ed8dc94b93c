//! DataNodes, pipelines, block recovery and repair, under two NameNodes that share a journal in memory.

mod cluster;
mod datanode;
mod faults;
mod healing;
mod namenode;
mod oracle;
mod owner;
mod reader;
mod recovery;
mod stream;
#[cfg(test)]
mod tests;
mod transfer;
mod writer;

use futures::future::join_all;

use self::cluster::Cluster;
use crate::engine::Process;

pub mod rule {
    pub const DURABILITY: &str = "no closed or synced byte is lost";
    pub const FLUSHED: &str = "a flushed byte is lost only with power or a disk";
    pub const VISIBILITY: &str = "a reader is shown every closed or synced byte, or an error";
    pub const RIGHT_BYTES: &str = "no wrong byte passes its checksum";
    pub const CLOSING: &str = "every file closes";
    pub const TARGET: &str = "every block returns to its target, and nothing else is left";
}

/// A defect put in on purpose, to show that the oracle notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// The disks ignore syncs.
    Sync,
    /// Block recovery takes the shortest replica, as HDFS's does after a restart.
    ShortestReplica,
    /// A copy is given fresh checksums instead of being verified.
    UnverifiedCopy,
    /// DataNodes ignore orders to delete.
    Deletion,
}

const OWNERS: usize = 3;

pub async fn world(process: Process, sabotage: Option<Sabotage>) {
    let cluster = Cluster::start(process, sabotage);
    let owners = join_all((0..OWNERS).map(|number| owner::start(&cluster, number)));
    reader::start(&cluster);
    faults::inject(&cluster).await;
    healing::check(&cluster, owners).await;
}
