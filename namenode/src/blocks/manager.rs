//! The block manager's state, and the one path by which a block's replicas change.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use staddle_config::BlockSettings;
use staddle_proto::digest::Replica;
use staddle_proto::peer::to_data_node::Message;
use staddle_proto::{BlockId, Epoch};

use super::census::{Census, Tally};
use super::pipelines::Pipeline;
use super::registry::{DiskId, Node, Registry};
use super::repair::Awaited;
use super::repair_queue::RepairQueue;
use super::replica_map::{Holdings, ReplicaMap};
use super::scan::Scan;
use crate::namespace::{BlockCatalog, BlockChange, BlockInfo, BlockSlot, BlockState};

/// A longer gap between ticks means that this process was frozen, not that DataNodes were silent.
const MAX_TICK_GAP: Duration = Duration::from_secs(2);

pub struct BlockManager {
    pub(super) settings: BlockSettings,
    /// Set while this NameNode is active.
    pub(super) epoch: Option<Epoch>,
    /// The time of the last tick.
    pub(super) now: Duration,
    pub(super) registry: Registry,
    pub(super) replicas: ReplicaMap,
    /// Replicas whose id or stamp has not been issued, as far as this NameNode knows.
    pub(super) early: BTreeMap<(BlockId, DiskId), Replica>,
    pub(super) pipelines: BTreeMap<BlockSlot, Pipeline>,
    pub(super) awaited: BTreeMap<BlockSlot, Awaited>,
    pub(super) repairs: RepairQueue,
    pub(super) scan: Scan,
    pub(super) tally: Tally,
    /// In start-up safe mode.
    pub(super) starting: bool,
    pub(super) manual_safe_mode: bool,
    /// When start-up safe mode ended.
    pub(super) started_at: Duration,
    /// Repairs wait after a start, since the missing replicas may be on DataNodes yet to register.
    pub(super) awaits_latecomers: bool,
}

impl BlockManager {
    /// A standby that knows no DataNode.
    pub fn new(settings: BlockSettings, catalog: &impl BlockCatalog, now: Duration) -> Self {
        Self {
            settings,
            epoch: None,
            now,
            registry: Registry::default(),
            replicas: ReplicaMap::default(),
            early: BTreeMap::new(),
            pipelines: BTreeMap::new(),
            awaited: BTreeMap::new(),
            repairs: RepairQueue::default(),
            scan: Scan::default(),
            tally: Tally { complete: catalog.complete_blocks(), ..Tally::default() },
            starting: true,
            manual_safe_mode: false,
            started_at: now,
            awaits_latecomers: true,
        }
    }

    /// Every edit of earlier epochs must have been applied.
    pub fn activate(&mut self, epoch: Epoch, now: Duration) {
        self.epoch = Some(epoch);
        // Announces the epoch, and finds the replicas that the last active did not get to delete.
        self.registry.links_mut().for_each(|link| link.request_digests());
        self.scan.request();
        self.tick(now);
    }

    /// Drops the commands that have not been sent. The next active works them out again.
    pub fn deactivate(&mut self) {
        self.epoch = None;
        self.repairs = RepairQueue::default();
        self.awaited.clear();
        self.forget_pipelines();
        for id in self.registry.ids() {
            let node = &mut self.registry[id];
            node.copies = 0;
            // Otherwise a replica whose deletion is dropped would stay doomed here.
            if let Some(link) = node.link.as_mut().filter(|_| !node.doomed.is_empty()) {
                link.request_digests();
            }
        }
        for link in self.registry.links_mut() {
            link.removed_blocks = Default::default();
            link.doomed_replicas.clear();
            link.outbox.retain(|message| matches!(message, Message::SendReport(_)));
            link.wake();
        }
    }

    /// Follows one change that an edit has just made to the catalog.
    pub fn block_changed(&mut self, change: &BlockChange, catalog: &impl BlockCatalog) {
        let BlockChange { slot, before, after } = *change;
        let holdings = before.map(|before| self.take(slot, &before)).unwrap_or_default();
        let Some(after) = after else {
            if let Some(before) = before {
                self.block_removed(slot, &before, &holdings, catalog);
            }
            return;
        };
        let was_complete = before.is_some_and(|before| before.state == BlockState::Complete);
        match (was_complete, after.state == BlockState::Complete) {
            (false, true) => self.await_pipeline(slot, &after, &holdings),
            (true, false) => self.stop_awaiting(slot),
            _ => {}
        }
        self.put(slot, &after, &holdings);
        if before.is_none() {
            self.adopt_early_replicas(slot, &after);
        }
    }

    /// Runs the timers. Call it a few times a second.
    pub fn tick(&mut self, now: Duration) {
        let gap = now.saturating_sub(self.now);
        self.now += gap;
        self.watch_datanodes(if gap > MAX_TICK_GAP { gap } else { Duration::ZERO });
        self.review_safe_mode();
        self.repairs.retry_some();
    }

    /// Whether [`work`](Self::work) has something to do. Commands do not wait for it.
    pub fn has_work(&self) -> bool {
        self.scan.is_due() || self.has_repairs()
    }

    /// Does one short slice of background work.
    pub fn work(&mut self, catalog: &impl BlockCatalog, now: Duration) {
        self.scan_slice(catalog);
        self.repair_slice(catalog, now);
    }

    /// Changes a block's replicas, keeping the counts and the repair queue in step.
    pub(super) fn alter(
        &mut self,
        slot: BlockSlot,
        info: &BlockInfo,
        change: impl FnOnce(&mut Holdings, &mut Registry),
    ) {
        let mut holdings = self.take(slot, info);
        change(&mut holdings, &mut self.registry);
        self.put(slot, info, &holdings);
    }

    fn take(&mut self, slot: BlockSlot, info: &BlockInfo) -> Holdings {
        let holdings = self.replicas.load(slot, info);
        self.tally.count(-1, info, Census::of(&holdings, info), self.settings.min_replication);
        holdings
    }

    fn put(&mut self, slot: BlockSlot, info: &BlockInfo, holdings: &Holdings) {
        self.replicas.store(slot, info, holdings);
        self.tally.count(1, info, Census::of(holdings, info), self.settings.min_replication);
        self.review(slot, info, holdings);
    }

    fn block_removed(
        &mut self,
        slot: BlockSlot,
        info: &BlockInfo,
        holdings: &Holdings,
        catalog: &impl BlockCatalog,
    ) {
        self.replicas.store(slot, info, &[]);
        self.pipelines.remove(&slot);
        self.stop_awaiting(slot);
        self.repairs.set(slot, None);
        for holding in holdings {
            self.registry.forget(slot, holding);
            self.record_unknown(holding.disk, holding.replica, catalog);
        }
    }

    /// Connected, and heard from lately.
    pub(super) fn is_responsive(&self, node: &Node, now: Duration) -> bool {
        node.link.is_some() && node.silence(now) <= self.settings.stale_after
    }

    /// Whether what is known of a DataNode's replicas is fresh enough to delete or copy by: it has
    /// matched digests under this epoch, so no earlier active's deletion is still to come.
    pub(super) fn is_confirmed(&self, node: &Node, now: Duration) -> bool {
        let compared = node.link.as_ref().is_some_and(|link| {
            link.comparison.is_idle() && !link.wants_digests && link.compared_at == self.epoch
        });
        compared && self.epoch.is_some() && self.is_responsive(node, now)
    }
}

/// Randomness drawn from the time, so that readers share no state and a simulation repeats.
pub(super) fn dice(now: Duration, salt: u64) -> SmallRng {
    SmallRng::seed_from_u64(now.as_nanos() as u64 ^ salt.rotate_left(32))
}
