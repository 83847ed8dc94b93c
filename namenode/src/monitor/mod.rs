//! What operators are shown of a NameNode and its cluster.
//!
//! A request reads running totals under one short hold of the lock, and the DataNodes in slices. It never
//! walks the namespace, and never waits for another node: those are asked in the background, once a second.

mod beans;
mod calls;
mod cluster;
mod datanodes;
mod metrics;
mod notes;
mod pulse;
mod verdict;
mod vitals;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use staddle_config::{NameNodeAddress, Nameservice};
use staddle_journalnode::JournalReport;
use staddle_monitor::{Beans, Daemon, Metrics};
use staddle_rpc::status::Status;

pub use calls::Metered;
use cluster::Sighting;
use notes::Term;
pub use notes::{Chooser, Notes};
use pulse::Pulse;

use crate::ha::Phase;
use crate::node::NameNode;
use crate::web;

pub struct Monitor {
    node: Arc<NameNode>,
    nameservice: Nameservice,
    /// `None` on a checkpoint or backup node.
    own: Option<NameNodeAddress>,
    seen: Mutex<Seen>,
    /// Held while all DataNodes are listed, which takes memory and a thread.
    listing: tokio::sync::Mutex<()>,
}

/// What the background tasks have found out.
#[derive(Default)]
struct Seen {
    /// `None` until the JournalNodes have been asked.
    journal: Option<JournalReport>,
    /// The committed edits that this NameNode had yet to apply then.
    behind: u64,
    /// The other NameNodes, by id.
    peers: BTreeMap<String, Sighting>,
    /// By epoch.
    terms: BTreeMap<u64, Term>,
    pulse: Pulse,
}

impl Monitor {
    pub fn new(node: Arc<NameNode>, nameservice: Nameservice, own: Option<NameNodeAddress>) -> Self {
        Self { node, nameservice, own, seen: Mutex::default(), listing: Default::default() }
    }
}

impl Daemon for Monitor {
    const SERVICE: &'static str = "NameNode";

    fn status(&self) -> Status {
        web::status(&self.node, self.own.is_some())
    }

    /// A standby is ready when it could take over and serve at once.
    fn obstacle(&self) -> Option<String> {
        if let Phase::Starting(activity) = &*self.node.phase.borrow() {
            return Some(activity.clone());
        }
        let sees_majority = self.seen.lock().journal.as_ref().is_some_and(|journal| journal.has_majority);
        let guarded = self.node.guarded.read();
        if !guarded.role.writer().map_or(sees_majority, |writer| writer.has_lease()) {
            return Some("no majority of the JournalNodes answers".to_owned());
        }
        let waiting = guarded.state.blocks.start_obstacle().filter(|_| self.own.is_some());
        waiting.map(|reason| format!("safe mode: {reason}"))
    }

    async fn metrics(&self, out: &mut Metrics) {
        metrics::write(&self.vitals().await, self.own.is_some(), out);
    }

    async fn beans(&self, out: &mut Beans) {
        self.write_beans(out).await;
    }
}
