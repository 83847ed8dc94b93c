//! All that one NameNode knows of its own health, and tells the others.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use staddle_journalnode::JournalReport;
use staddle_monitor::{Daemon, VERSION, started_millis};

use super::Monitor;
use super::datanodes::DataNodeCounts;
use super::notes::{Checkpoint, Term};
use super::pulse::Beat;
use crate::blocks::{SafeMode, Stats};
use crate::clock;

/// A ZKFC checks its NameNode many times in this long.
const ZKFC_SILENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Vitals {
    pub version: String,
    pub started_millis: u64,
    /// As in `/status`.
    pub state: String,
    pub detail: Option<String>,
    pub cluster_id: String,
    pub block_pool_id: String,
    pub txid: u64,
    /// The committed edits that a follower has yet to apply.
    pub behind: u64,
    /// Set on the active.
    pub epoch: Option<u64>,
    pub has_lease: bool,
    /// Why the journal takes no change from the active.
    pub refusal: Option<String>,
    pub safe_mode: Option<SafeMode>,
    /// Set while the start waits for DataNodes' reports, when every block may look lost.
    pub start_obstacle: Option<String>,
    /// Of the least replicated block, up to three.
    pub fewest_replicas: u64,
    pub disk_fault: Option<String>,
    /// Failover is automatic, and no ZKFC has checked it lately.
    pub is_unwatched: bool,
    pub accessions: u64,
    pub transition_millis: u64,
    pub inodes: usize,
    pub blocks: usize,
    pub open_files: usize,
    pub snapshots: usize,
    pub default_replication: u16,
    pub stats: Stats,
    /// The under-replicated blocks, without those whose writers' last reports are on their way.
    pub short_blocks: u64,
    pub datanodes: DataNodeCounts,
    pub checkpoint: Option<Checkpoint>,
    pub checkpoint_failure: Option<String>,
    /// `None` until the JournalNodes have been asked.
    pub journal: Option<JournalReport>,
    pub beat: Beat,
    /// The last ones of any NameNode, oldest first.
    pub terms: Vec<Term>,
}

impl Vitals {
    pub fn is_starting(&self) -> bool {
        self.state == "starting"
    }

    pub fn edits_since_checkpoint(&self) -> u64 {
        self.txid.saturating_sub(self.checkpoint.map_or(0, |checkpoint| checkpoint.txid))
    }
}

impl Monitor {
    pub async fn vitals(&self) -> Vitals {
        let datanodes = self.count_datanodes().await;
        let (status, noted) = (self.status(), self.node.notes.read());
        let mut vitals = {
            let mut seen = self.seen.lock();
            seen.learn(self.own_term(&noted));
            Vitals {
                version: VERSION.to_owned(),
                started_millis: started_millis(),
                state: status.state,
                detail: status.detail,
                behind: seen.behind,
                disk_fault: self.node.disk.fault(),
                is_unwatched: self.nameservice.automatic_failover
                    && clock::now() > noted.health_checked_at + ZKFC_SILENCE,
                accessions: noted.accessions,
                transition_millis: noted.transition_millis,
                default_replication: self.node.settings.defaults.replication,
                datanodes,
                checkpoint: noted.checkpoint,
                checkpoint_failure: noted.checkpoint_failure,
                journal: seen.journal.clone(),
                beat: seen.pulse.beat.clone(),
                terms: seen.terms.values().cloned().collect(),
                ..Vitals::default()
            }
        };
        let guarded = self.node.guarded.read();
        let (state, namespace) = (&guarded.state, guarded.state.namespace());
        if let Some(writer) = guarded.role.writer() {
            (vitals.epoch, vitals.has_lease, vitals.behind) = (Some(writer.epoch().0), writer.has_lease(), 0);
            vitals.refusal = writer.admit().err().map(|refusal| refusal.to_string());
        }
        let (endangered_blocks, fewest_replicas) = state.blocks.thinnest(vitals.datanodes.copies);
        let stats = Stats { endangered_blocks, ..state.blocks.stats() };
        Vitals {
            fewest_replicas,
            start_obstacle: state.blocks.start_obstacle(),
            cluster_id: state.identity.cluster_id.clone(),
            block_pool_id: state.identity.block_pool_id.clone(),
            txid: state.ledger.txid.0,
            safe_mode: state.blocks.safe_mode(),
            inodes: namespace.inode_count(),
            blocks: namespace.block_count(),
            open_files: namespace.open_file_count(),
            snapshots: namespace.snapshot_count(),
            stats,
            short_blocks: stats
                .under_replicated
                .min(state.blocks.waiting_for_copies() + vitals.datanodes.copies),
            ..vitals
        }
    }
}
