//! The block manager's state, and the one path by which a block's replicas change.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use staddle_config::BlockSettings;
use staddle_proto::digest::Replica;
use staddle_proto::peer::to_data_node::Message;
use staddle_proto::{BlockId, Epoch};
use staddle_security::block_token::Issuer;

use super::balance::Balance;
use super::block_set::BlockSet;
use super::census::{Census, Tally};
use super::pipelines::Pipeline;
use super::registry::{DiskId, Node, NodeId, Registry};
use super::repair::Awaited;
use super::repair_queue::{RepairQueue, TICK_CREDIT};
use super::replica_map::{Holdings, ReplicaMap};
use super::scan::Scan;
use super::turns::Turns;
use crate::namespace::{BlockCatalog, BlockChange, BlockInfo, BlockSlot, BlockState};

/// A longer gap between ticks means that this process was frozen, not that DataNodes were silent.
const MAX_TICK_GAP: Duration = Duration::from_secs(2);

pub struct BlockManager {
    pub(super) settings: BlockSettings,
    /// Set while this NameNode is active.
    pub(super) epoch: Option<Epoch>,
    /// The time of the last tick.
    pub(super) now: Duration,
    pub(super) issuer: Option<Issuer>,
    pub(super) registry: Registry,
    pub(super) replicas: ReplicaMap,
    /// Replicas whose id or stamp has not been issued, as far as this NameNode knows.
    pub(super) early: BTreeMap<(BlockId, DiskId), Replica>,
    pub(super) pipelines: BTreeMap<BlockSlot, Pipeline>,
    pub(super) awaited: BTreeMap<BlockSlot, Awaited>,
    /// The same blocks, by deadline.
    pub(super) deadlines: BTreeSet<(Duration, BlockSlot)>,
    /// The DataNodes on their way out of service, each with the blocks that hold it back.
    pub(super) holdouts: BTreeMap<NodeId, BlockSet>,
    /// Blocks without a good replica, in files that ask for just one. Only the active keeps it.
    pub(super) lost_singles: BlockSet,
    pub(super) balance: Balance,
    pub(super) turns: Turns,
    /// DataNodes whose reports may take replicas away, and some that have finished since.
    pub(super) checked_reports: BTreeSet<NodeId>,
    /// Where the round of looking for silent DataNodes has got to.
    pub(super) watch_cursor: usize,
    pub(super) repairs: RepairQueue,
    pub(super) scan: Scan,
    pub(super) tally: Tally,
    /// In start-up safe mode.
    pub(super) starting: bool,
    pub(super) manual_safe_mode: bool,
    /// Since when start-up safe mode has met its threshold only by rounding it down.
    pub(super) nearly_safe_since: Option<Duration>,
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
            issuer: None,
            registry: Registry::default(),
            replicas: ReplicaMap::default(),
            early: BTreeMap::new(),
            pipelines: BTreeMap::new(),
            awaited: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            holdouts: BTreeMap::new(),
            lost_singles: BlockSet::default(),
            balance: Balance::default(),
            turns: Turns::default(),
            checked_reports: BTreeSet::new(),
            watch_cursor: 0,
            repairs: RepairQueue::default(),
            scan: Scan::default(),
            tally: Tally { complete: catalog.complete_blocks(), ..Tally::default() },
            starting: true,
            manual_safe_mode: false,
            nearly_safe_since: None,
            started_at: now,
            awaits_latecomers: true,
        }
    }

    /// The replication floor must stay as it is, since the counts rest on it.
    pub fn reconfigure(&mut self, settings: BlockSettings) {
        self.settings = settings;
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
        self.deadlines.clear();
        self.lost_singles = BlockSet::default();
        self.balance = Balance::default();
        self.forget_pipelines();
        for id in self.registry.ids() {
            let node = &mut self.registry[id];
            node.copies = 0;
            // Otherwise a replica whose deletion is dropped would stay doomed here, or an accused one rejected.
            if let Some(link) =
                node.link.as_mut().filter(|_| !node.doomed.is_empty() || !node.accused.is_empty())
            {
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
        self.expire_awaited();
        self.expire_turns();
        self.release_datanodes();
        self.balance.expire(now);
        self.repairs.retry(TICK_CREDIT);
    }

    /// Whether [`work`](Self::work) has something to do. Commands do not wait for it.
    pub fn has_work(&self) -> bool {
        self.scan.is_due() || self.has_repairs() || self.has_moves_to_start()
    }

    /// Does one short slice of background work.
    pub fn work(&mut self, catalog: &impl BlockCatalog, now: Duration) {
        self.scan_slice(catalog);
        self.repair_slice(catalog, now);
        self.balance_slice(catalog, now);
    }

    /// Has the active look at every block again, since what blocks need has changed.
    pub(super) fn rescan(&mut self) {
        if self.epoch.is_some() && !self.starting {
            self.scan.request();
        }
    }

    /// Must follow every change to a DataNode's link, duty, rack or disks.
    pub(super) fn recount(&mut self, id: NodeId) {
        let wanted_racks = self.wanted_racks();
        self.registry.recount(id);
        if self.wanted_racks() != wanted_racks {
            self.rescan();
        }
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
        holdings.iter().for_each(|holding| self.registry[holding.disk].replicas -= 1);
        self.drop_holdouts(slot, &holdings);
        holdings
    }

    fn put(&mut self, slot: BlockSlot, info: &BlockInfo, holdings: &Holdings) {
        self.replicas.store(slot, info, holdings);
        self.tally.count(1, info, Census::of(holdings, info), self.settings.min_replication);
        holdings.iter().for_each(|holding| self.registry[holding.disk].replicas += 1);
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
        self.balance.end_move(slot, None);
        self.lost_singles.remove(slot);
        self.repairs.set(slot, None);
        for holding in holdings {
            self.registry.forget(slot, holding);
            self.record_unknown(holding.disk, holding.replica, catalog);
        }
    }

    /// Connected, and heard from lately.
    pub(super) fn is_responsive(&self, node: &Node, now: Duration) -> bool {
        node.link.as_ref().is_some_and(|link| !link.is_stopping)
            && node.silence(now) <= self.settings.stale_after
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
