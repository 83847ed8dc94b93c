//! Copying blocks that have too few replicas, and deleting the replicas that they do not need.
//!
//! A replica of a live block is deleted only while confirmed DataNodes hold good ones, and only if
//! the DataNode finds it still as the NameNode last heard of it.

use std::time::Duration;

use rand::seq::SliceRandom;
use smallvec::SmallVec;
use staddle_proto::BlockId;
use staddle_proto::peer::to_data_node::Message;
use staddle_proto::peer::{CopyReplica, CopyResult, CopyTarget};

use super::census::{Census, Verdict};
use super::manager::{BlockManager, dice};
use super::registry::NodeId;
use super::repair_queue::Need;
use super::replica_map::{Holding, Holdings};
use super::sessions::{Session, SessionError};
use crate::namespace::{BlockCatalog, BlockInfo, BlockSlot, BlockState};

const SLICE_BLOCKS: usize = 64;
/// Deletions of live blocks' replicas that one DataNode may have outstanding.
const MAX_DOOMED_REPLICAS: usize = 1024;
/// How long a replica that is known to be written may take to be reported.
pub(super) const REPORT_GRACE: Duration = Duration::from_secs(5);

/// Replicas on their way, by a copy or from the block's writer. The block is left alone meanwhile.
pub(super) struct Awaited {
    pub targets: SmallVec<[NodeId; 3]>,
    /// Set while a copy is running.
    pub source: Option<NodeId>,
    pub deadline: Duration,
}

impl BlockManager {
    /// Puts a block where it now belongs in the repair queue.
    pub(super) fn review(&mut self, slot: BlockSlot, info: &BlockInfo, holdings: &[Holding]) {
        // A scan fills the queue on takeover, and when start-up safe mode ends.
        if self.epoch.is_none() || self.starting {
            return;
        }
        if let Some(awaited) = self.awaited.get(&slot)
            && awaited.targets.iter().all(|&node| self.has_good_replica(node, info, holdings))
        {
            self.stop_awaiting(slot);
        }
        let idle = info.state == BlockState::Complete && !self.awaited.contains_key(&slot);
        self.repairs.set(slot, Need::of(Census::of(holdings, info), info.replication).filter(|_| idle));
    }

    pub(super) fn has_repairs(&self) -> bool {
        self.repairs.has_credit() && !self.in_safe_mode() && !self.awaits_latecomers
    }

    pub(super) fn repair_slice(&mut self, catalog: &impl BlockCatalog, now: Duration) {
        if !self.has_repairs() {
            return;
        }
        for _ in 0..SLICE_BLOCKS {
            let Some(slot) = self.repairs.next() else { return };
            let info = catalog.block_info(slot).expect("a removed block is not queued for repair");
            self.repair(slot, &info, catalog, now);
        }
    }

    pub(super) fn copy_ended(
        &mut self,
        session: Session,
        result: &CopyResult,
        catalog: &impl BlockCatalog,
        now: Duration,
    ) -> Result<(), SessionError> {
        self.link(session)?;
        let awaited =
            catalog.find_block(BlockId(result.block_id)).and_then(|slot| self.awaited.get_mut(&slot));
        let Some(awaited) = awaited.filter(|awaited| awaited.source == Some(session.node)) else {
            return Ok(());
        };
        awaited.source = None;
        if result.error.is_empty() {
            awaited.deadline = now + REPORT_GRACE;
        } else {
            // The pause keeps a copy that always fails from spinning.
            awaited.deadline = now + self.settings.heartbeat_interval;
            let source = self.registry[session.node].name();
            tracing::warn!("DataNode {source:?} could not copy blk_{}: {:?}", result.block_id, result.error);
        }
        self.release_source(Some(session.node));
        Ok(())
    }

    pub(super) fn stop_awaiting(&mut self, slot: BlockSlot) {
        let source = self.awaited.remove(&slot).and_then(|awaited| awaited.source);
        self.release_source(source);
    }

    pub(super) fn expire_awaited(&mut self) {
        let now = self.now;
        self.give_up(|awaited| awaited.deadline <= now);
    }

    pub(super) fn abandon_awaited(&mut self, node: NodeId) {
        self.give_up(|awaited| awaited.source == Some(node) || awaited.targets.contains(&node));
    }

    fn give_up(&mut self, hopeless: impl Fn(&Awaited) -> bool) {
        let ended: Vec<_> = self.awaited.extract_if(.., |_, awaited| hopeless(awaited)).collect();
        for (slot, awaited) in ended {
            self.release_source(awaited.source);
            // The first look at it finds its real need.
            self.repairs.set(slot, Some(Need::LastReplica));
        }
    }

    fn release_source(&mut self, source: Option<NodeId>) {
        if let Some(source) = source {
            self.registry[source].copies -= 1;
            self.repairs.retry_some();
        }
    }

    fn has_good_replica(&self, node: NodeId, info: &BlockInfo, holdings: &[Holding]) -> bool {
        self.holding_on(node, holdings).is_some_and(|holding| holding.verdict(info) == Verdict::Good)
    }

    fn repair(&mut self, slot: BlockSlot, info: &BlockInfo, catalog: &impl BlockCatalog, now: Duration) {
        let holdings = self.replicas.load(slot, info);
        let census = Census::of(&holdings, info);
        let need = Need::of(census, info.replication);
        if self.repairs.need_of(slot) != need {
            return self.repairs.set(slot, need);
        }
        let (mut good, mut bad) = (Holdings::new(), Holdings::new());
        for holding in &holdings {
            if self.registry[holding.disk].lost || !self.is_confirmed(self.registry.owner(holding.disk), now)
            {
                continue;
            }
            match holding.verdict(info) {
                Verdict::Good => good.push(*holding),
                Verdict::Doomed => {}
                _ if !catalog.was_issued(holding.replica.block()) => {}
                _ => bad.push(*holding),
            }
        }
        good.shuffle(&mut dice(now, slot.0.into()));
        let wanted = usize::from(info.replication);
        if good.len() >= wanted {
            good.sort_by_key(|holding| std::cmp::Reverse(self.registry[holding.disk].usage.remaining));
            for holding in bad.iter().chain(&good[wanted..]) {
                self.doom(slot, info, holding);
            }
        } else if census.good < wanted {
            let limit =
                if census.good == 1 { self.settings.max_urgent_copies } else { self.settings.max_copies };
            let sources = good.iter().map(|holding| self.registry[holding.disk].node);
            let source = sources.min_by_key(|&node| self.registry[node].copies);
            let Some(source) = source.filter(|&node| self.registry[node].copies < limit) else { return };
            // A DataNode holds one replica of a block, so with nowhere else to copy to, a bad one
            // must make way. They go one at a time, in case the source turns out to be damaged.
            if !self.start_copy(slot, info, source, wanted - census.good, &holdings, now)
                && !holdings.iter().any(|holding| holding.doomed)
                && let Some(holding) = bad.first()
            {
                self.doom(slot, info, holding);
            }
        }
    }

    /// False if there is nowhere to copy to.
    fn start_copy(
        &mut self,
        slot: BlockSlot,
        info: &BlockInfo,
        source: NodeId,
        count: usize,
        holdings: &[Holding],
        now: Duration,
    ) -> bool {
        let disks = self.choose_copy_targets(info, count, holdings, now);
        if disks.is_empty() {
            return false;
        }
        let targets = disks.iter().map(|&disk| CopyTarget {
            address: Some(self.registry.owner(disk).address.clone()),
            storage_id: self.registry[disk].storage_id.clone(),
        });
        let block = info.block;
        let copy = CopyReplica {
            block_id: block.id.0,
            stamp: block.stamp.0,
            length: block.length,
            targets: targets.collect(),
            balancing: false,
        };
        let targets = disks.iter().map(|&disk| self.registry[disk].node).collect();
        self.awaited.insert(
            slot,
            Awaited { targets, source: Some(source), deadline: now + self.settings.copy_timeout },
        );
        self.repairs.set(slot, None);
        let node = &mut self.registry[source];
        node.copies += 1;
        node.link.as_mut().expect("a confirmed DataNode is connected").send(Message::Copy(copy));
        true
    }

    fn doom(&mut self, slot: BlockSlot, info: &BlockInfo, victim: &Holding) {
        let node = self.registry.owner_mut(victim.disk);
        if node.doomed.len() >= MAX_DOOMED_REPLICAS {
            return;
        }
        node.doomed.insert(slot);
        let link = node.link.as_mut().expect("a confirmed DataNode is connected");
        link.doomed_replicas.push(victim.replica.into());
        link.wake();
        self.alter(slot, info, |holdings, _| {
            holdings.iter_mut().for_each(|holding| holding.doomed |= holding.disk == victim.disk);
        });
    }
}
