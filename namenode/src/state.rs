//! All that the NameNode's one lock guards. It owns no socket, file or clock.

use std::sync::{Arc, Weak};
use std::time::Duration;

use staddle_config::{BlockSettings, NameNodeSettings};
use staddle_proto::{ClusterIdentity, Epoch, InodeId, TxId};

use crate::blocks::BlockManager;
use crate::edits::Record;
use crate::leases::Leases;
use crate::ledger::Ledger;
use crate::namespace::Namespace;

/// About 100 µs of work.
const RECLAIM_SLICE_STEPS: usize = 256;

pub struct State {
    pub ledger: Ledger,
    pub blocks: BlockManager,
    pub(crate) leases: Leases,
    pub(crate) identity: ClusterIdentity,
    pub(crate) settings: Arc<NameNodeSettings>,
    /// Trees whose permissions are being checked in slices, and must not change meanwhile.
    pub(crate) held_trees: Vec<Weak<InodeId>>,
    pub(crate) scene_buffer: Vec<u8>,
}

impl State {
    pub fn new(
        ledger: Ledger,
        identity: ClusterIdentity,
        settings: Arc<NameNodeSettings>,
        block_settings: BlockSettings,
        now: Duration,
    ) -> Self {
        let blocks = BlockManager::new(block_settings, &ledger.namespace, now);
        let leases = Leases::new(settings.lease_hard_limit, &ledger.namespace, now);
        Self { ledger, blocks, leases, identity, settings, held_trees: Vec::new(), scene_buffer: Vec::new() }
    }

    pub fn namespace(&self) -> &Namespace {
        &self.ledger.namespace
    }

    pub fn apply(&mut self, txid: TxId, record: &Record<'_>) {
        self.ledger.apply(txid, record);
        self.pass_on_block_changes();
    }

    /// Frees one slice of what has been deleted.
    pub fn reclaim(&mut self) {
        self.reclaim_steps(RECLAIM_SLICE_STEPS);
    }

    pub fn reclaim_steps(&mut self, steps: usize) {
        self.ledger.namespace.reclaim(steps);
        self.pass_on_block_changes();
    }

    pub fn activate(&mut self, epoch: Epoch, now: Duration) {
        self.leases = Leases::new(self.settings.lease_hard_limit, self.namespace(), now);
        self.held_trees.clear();
        self.blocks.activate(self.namespace().epoch_for_datanodes(epoch), now);
    }

    fn pass_on_block_changes(&mut self) {
        let blocks = &mut self.blocks;
        self.ledger
            .namespace
            .drain_block_changes(|change, namespace| blocks.block_changed(change, namespace));
    }
}
