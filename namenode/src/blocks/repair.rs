//! Copying blocks that have too few replicas, and deleting the replicas that they do not need.
//!
//! A replica of a live block is deleted only while confirmed DataNodes hold good ones, and only if
//! the DataNode finds it still as the NameNode last heard of it.

use std::time::Duration;

use rand::seq::SliceRandom;
use smallvec::SmallVec;
use staddle_proto::peer::to_data_node::Message;
use staddle_proto::peer::{CopyReplica, CopyResult, CopyTarget};
use staddle_proto::{BlockId, StoragePolicy};
use staddle_security::block_token::Modes;

use super::census::Verdict;
use super::coverage::Coverage;
use super::duty::Duty;
use super::manager::{BlockManager, dice};
use super::registry::{DiskId, NodeId};
use super::repair_queue::{COPY_CREDIT, Need};
use super::replica_map::{Holding, Holdings};
use super::sessions::{Session, SessionError};
use super::storage_types;
use crate::namespace::{BlockCatalog, BlockInfo, BlockSlot, BlockState};

const SLICE_BLOCKS: usize = 32;
/// Deletions of live blocks' replicas that one DataNode may have outstanding.
const MAX_DOOMED_REPLICAS: usize = 1024;
/// How long a replica that is known to be written may take to be reported.
pub(super) const REPORT_GRACE: Duration = Duration::from_secs(5);

/// Replicas on their way, by a copy or from the block's writer. The block is left alone meanwhile.
pub(super) struct Awaited {
    pub targets: SmallVec<[NodeId; 3]>,
    /// Set while a copy that repairs the block is running.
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
        let coverage = self.coverage_of(holdings, info);
        let (need, moving) = (coverage.need(), self.balance.moves.get(&slot).copied());
        // A move is slow on purpose, and a repair does not wait for it.
        let is_overtaken = moving.is_some() && coverage.serving < coverage.wanted;
        if let Some(awaited) = self.awaited.get(&slot)
            && (is_overtaken
                || awaited.targets.iter().all(|&node| self.has_good_replica(node, info, holdings)))
        {
            self.stop_awaiting(slot);
        }
        let is_awaited = self.awaited.contains_key(&slot);
        let need = need.filter(|_| info.state == BlockState::Complete && !is_awaited);
        self.repairs.set(slot, need);
        if let Some(moving) = moving.filter(|_| !is_awaited && need != Some(Need::Surplus)) {
            let has_moved = need.is_none() && !self.has_good_replica(moving.source, info, holdings);
            self.balance.end_move(slot, has_moved.then_some(info.block.length));
        }
        if info.replication == 1 && info.state == BlockState::Complete && coverage.good() == 0 {
            self.lost_singles.insert(slot);
        } else {
            self.lost_singles.remove(slot);
        }
        self.review_holdouts(slot, info, holdings, &coverage);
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
        let is_ordered = |slot: &BlockSlot| {
            let mover = self.balance.moves.get(slot).map(|moving| moving.source);
            self.awaited.get(slot).is_some_and(|awaited| awaited.source.or(mover) == Some(session.node))
        };
        let Some(slot) = catalog.find_block(BlockId(result.block_id)).filter(is_ordered) else {
            return Ok(());
        };
        // With thousands of copies under way, a target's report can be read many seconds after the source's result.
        let mut wait = self.settings.stale_after.max(REPORT_GRACE);
        if !result.error.is_empty() {
            // The pause keeps a copy that always fails from spinning.
            wait = self.settings.heartbeat_interval;
            let source = self.registry[session.node].name();
            tracing::warn!("DataNode {source:?} could not copy blk_{}: {:?}", result.block_id, result.error);
        }
        let targets = self.awaited[&slot].targets.clone();
        self.start_awaiting(slot, Awaited { targets, source: None, deadline: now + wait });
        Ok(())
    }

    pub(super) fn start_awaiting(&mut self, slot: BlockSlot, awaited: Awaited) {
        self.stop_awaiting(slot);
        if let Some(source) = awaited.source {
            self.registry[source].copies += 1;
        }
        self.deadlines.insert((awaited.deadline, slot));
        self.awaited.insert(slot, awaited);
    }

    pub(super) fn stop_awaiting(&mut self, slot: BlockSlot) {
        let Some(awaited) = self.awaited.remove(&slot) else { return };
        self.deadlines.remove(&(awaited.deadline, slot));
        if let Some(source) = awaited.source {
            self.registry[source].copies -= 1;
            self.repairs.retry(COPY_CREDIT);
        }
    }

    pub(super) fn expire_awaited(&mut self) {
        while let Some(&(_, slot)) = self.deadlines.first().filter(|(deadline, _)| *deadline <= self.now) {
            self.give_up(slot);
        }
    }

    pub(super) fn abandon_awaited(&mut self, node: NodeId) {
        let copies =
            self.awaited.iter().filter(|(_, it)| it.source == Some(node) || it.targets.contains(&node));
        let moves = self.balance.moves.iter().filter(|(_, moving)| moving.source == node);
        let slots: Vec<_> = copies.map(|(slot, _)| *slot).chain(moves.map(|(slot, _)| *slot)).collect();
        slots.into_iter().for_each(|slot| self.give_up(slot));
    }

    fn give_up(&mut self, slot: BlockSlot) {
        self.stop_awaiting(slot);
        self.balance.end_move(slot, None);
        // The first look at it finds its real need.
        self.repairs.set(slot, Some(Need::LastReplica));
    }

    fn has_good_replica(&self, node: NodeId, info: &BlockInfo, holdings: &[Holding]) -> bool {
        self.holding_on(node, holdings).is_some_and(|holding| holding.verdict(info) == Verdict::Good)
    }

    fn repair(&mut self, slot: BlockSlot, info: &BlockInfo, catalog: &impl BlockCatalog, now: Duration) {
        let holdings = self.replicas.load(slot, info);
        let coverage = self.coverage_of(&holdings, info);
        if self.repairs.need_of(slot) != coverage.need() {
            return self.review(slot, info, &holdings);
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
                // Only the stamp is in doubt: an imported block's id may be above the last one issued.
                _ if !catalog.was_issued(staddle_proto::Block {
                    id: Default::default(),
                    ..holding.replica.block()
                }) => {}
                _ => bad.push(*holding),
            }
        }
        good.shuffle(&mut dice(now, slot.0.into()));
        let policy = self.policy(catalog.storage_policy(slot));
        if coverage.need() != Some(Need::Surplus)
            && self.replenish(slot, info, policy, &coverage, (&good, &bad), now)
        {
            return;
        }
        good.retain(|holding| self.registry.owner(holding.disk).duty == Duty::Serve);
        if good.len() >= coverage.replication {
            while good.len() > coverage.replication {
                bad.push(good.remove(self.most_dispensable(slot, policy, coverage.replication, &good)));
            }
            bad.iter().for_each(|holding| self.doom(slot, info, holding));
        }
    }

    /// Works towards more replicas, or another rack. False if there is nowhere to copy to.
    fn replenish(
        &mut self,
        slot: BlockSlot,
        info: &BlockInfo,
        policy: &StoragePolicy,
        coverage: &Coverage,
        (good, bad): (&[Holding], &[Holding]),
        now: Duration,
    ) -> bool {
        let is_free = |&id: &NodeId| {
            let node = &self.registry[id];
            let is_urgent = coverage.serving <= 1 || node.duty != Duty::Serve;
            node.copies < if is_urgent { self.settings.max_urgent_copies } else { self.settings.max_copies }
        };
        let sources = good.iter().map(|holding| self.registry[holding.disk].node).filter(is_free);
        let Some(source) = sources.min_by_key(|&id| self.registry[id].copies) else { return true };
        let (holdings, lacking) =
            (self.replicas.load(slot, info), coverage.wanted.saturating_sub(coverage.serving));
        let disks = self.choose_copy_targets(info, policy, lacking, &holdings, now);
        // A DataNode holds one replica of a block, so with nowhere else to copy to, a bad one must
        // make way. They go one at a time, in case the source turns out to be damaged.
        let held = good.iter().map(|it| self.storage_type(it.disk)).collect::<storage_types::Types>();
        let mut usable = storage_types::lacking(policy, held.len() + lacking.max(1), &held);
        usable.extend_from_slice(policy.replication_fallbacks);
        let in_the_way = bad.iter().find(|it| {
            let owner = self.registry.owner(it.disk);
            let could_take_copy = usable.contains(&self.storage_type(it.disk))
                || self.first_roomy_type(owner, usable.iter().copied(), info.block.length).is_some();
            !it.rejected && owner.duty == Duty::Serve && could_take_copy
        });
        if !disks.is_empty() {
            self.order_copy(slot, info, source, &disks, false, now);
        } else if let Some(holding) = in_the_way.filter(|_| !holdings.iter().any(|holding| holding.doomed)) {
            self.doom(slot, info, holding);
        } else {
            return false;
        }
        true
    }

    /// The replica that the balancer is moving, or else one that leaves two racks: of a type that the policy
    /// does not ask for, on a rack that has another, on the fullest disk.
    fn most_dispensable(
        &self,
        slot: BlockSlot,
        policy: &StoragePolicy,
        kept: usize,
        good: &[Holding],
    ) -> usize {
        let unwanted =
            storage_types::surplus(policy, kept, good.iter().map(|it| self.storage_type(it.disk)).collect());
        let moving = self.balance.moves.get(&slot);
        let rank = |&index: &usize| {
            let disk = &self.registry[good[index].disk];
            let racks_left = self.count_racks(good.iter().filter(|other| other.disk != good[index].disk));
            let is_moved =
                moving.is_some_and(|moving| moving.source == disk.node && racks_left >= moving.racks);
            (
                is_moved,
                racks_left > 1,
                unwanted.contains(&disk.storage_type),
                racks_left,
                std::cmp::Reverse(disk.usage.remaining),
            )
        };
        (0..good.len()).max_by_key(rank).expect("there is a surplus")
    }

    pub(super) fn order_copy(
        &mut self,
        slot: BlockSlot,
        info: &BlockInfo,
        source: NodeId,
        disks: &[DiskId],
        balancing: bool,
        now: Duration,
    ) {
        let targets = disks.iter().map(|&disk| CopyTarget {
            address: Some(self.registry.owner(disk).address.clone()),
            storage_type: self.storage_type(disk).into(),
        });
        let block = info.block;
        let copy = CopyReplica {
            block_id: block.id.0,
            stamp: block.stamp.0,
            length: block.length,
            targets: targets.collect(),
            balancing,
            token: self.issuer().map(|issuer| issuer.token("", block.id, Modes::WRITE)),
        };
        let targets = disks.iter().map(|&disk| self.registry[disk].node).collect();
        let deadline = now + self.settings.copy_timeout;
        self.start_awaiting(slot, Awaited { targets, source: (!balancing).then_some(source), deadline });
        self.repairs.set(slot, None);
        let link = self.registry[source].link.as_mut().expect("a confirmed DataNode is connected");
        link.send(Message::Copy(copy));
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
