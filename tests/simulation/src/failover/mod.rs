//! The world of JournalNodes, NameNodes, ZKFCs and clients.
//!
//! Every decision is the shipping code's. These modules stand in for the tasks that carry its messages.

mod calls;
mod checkpoints;
mod client;
mod cluster;
mod faults;
mod healing;
mod history;
mod journal;
mod journalnode;
mod lock;
mod namenode;
mod oracle;
#[cfg(test)]
mod tests;
mod writer;
mod zkfc;

use futures::future::join_all;

use self::cluster::Cluster;
pub use self::oracle::rule;
use crate::engine::{Process, millis};

const CLIENTS: u8 = 3;
/// Short runs try the recovery from more situations, and long ones reach deeper.
const FAULTY_MILLIS: std::ops::Range<u64> = 2_000..14_000;
const HEALING_TIME: std::time::Duration = millis(60_000);

/// A safeguard that is defeated, to show that the oracle notices. Each acts on the simulated disk, on
/// messages or on an argument, so the shipping code has no switch for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// Syncing a segment's frames does nothing.
    Sync,
    /// An append from an old epoch is taken for one of the promised epoch.
    EpochCheck,
    /// A call is answered on the strength of any lease, however old.
    ReadLease,
    /// A new writer is not told that its predecessor's lease may still run.
    LeaseWait,
    /// An emptied JournalNode votes under its old member id.
    EmptiedNode,
    /// A resend is not recognized.
    RetryCache,
    /// A deposed NameNode keeps the edits that it could not commit.
    Rebuild,
    /// An observer takes no notice of the client's state id.
    StateId,
}

pub async fn world(process: Process, sabotage: Option<Sabotage>) {
    let cluster = Cluster::start(&process, sabotage);
    let clients: Vec<_> = (0..CLIENTS).map(|index| client::start(&cluster, index)).collect();
    faults::inject(&cluster, process.sim().span(FAULTY_MILLIS)).await;
    cluster.stop_faults();
    let bring_back = cluster.withhold_spares();
    let deadline = process.now() + HEALING_TIME;
    if process.timeout(HEALING_TIME, join_all(clients)).await.is_none() {
        return process
            .sim()
            .violate(rule::RECOVERY, format!("a client is not served{}", cluster.describe()));
    }
    bring_back();
    while let Err((rule, lack)) = cluster.check_mended() {
        if process.now() > deadline {
            return process.sim().violate(rule, format!("{lack}{}", cluster.describe()));
        }
        process.sleep(millis(100)).await;
    }
}
