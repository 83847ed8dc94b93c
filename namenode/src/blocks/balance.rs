//! Moving replicas for the balancer, which says how much each DataNode gives or takes in a round.
//!
//! A move is a copy, and then the ordinary removal of surplus with a preference for the source. So
//! it is as safe as any repair, and one that is interrupted leaves at worst a replica too many.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::RngExt;
use rand::seq::IteratorRandom;
use staddle_proto::peer::to_data_node::Message;
use staddle_proto::peer::{BalanceQuota, BalanceRequest, BalanceResponse, SetBalancerBandwidth};

use super::manager::{BlockManager, dice};
use super::registry::{DiskId, NodeId};
use super::replica_map::Holding;
use crate::namespace::{BlockCatalog, BlockInfo, BlockSlot, BlockState};

/// A balancer that has been silent for this long is gone.
const BALANCER_LEASE: Duration = Duration::from_secs(5);
const MAX_MOVES_PER_SOURCE: usize = 4;
const MAX_TARGET_PROBES: usize = 16;
const SLICE_SLOTS: u32 = 512;

#[derive(Clone, Copy)]
pub(super) struct Move {
    pub source: NodeId,
    /// The block's racks before the move.
    pub racks: usize,
}

#[derive(Default)]
pub(super) struct Balance {
    round: Option<Round>,
    /// From the order to copy until the surplus is dealt with. They may outlast their round.
    pub moves: BTreeMap<BlockSlot, Move>,
}

#[derive(Default)]
struct Round {
    balancer: u64,
    number: u64,
    renewed: Duration,
    sources: BTreeMap<NodeId, Source>,
    /// Each with the bytes that it may still take.
    targets: Vec<(NodeId, u64)>,
    cursor: u32,
    /// A pass has ended, and the next is pointless until a move does.
    is_paused: bool,
    moved_bytes: u64,
    moved_blocks: u64,
}

struct Source {
    bytes: u64,
    moves: usize,
    /// In this pass it has given a block, or was too busy to.
    has_more: bool,
}

impl Balance {
    pub fn is_due(&self) -> bool {
        self.round.as_ref().is_some_and(|round| {
            let most = MAX_MOVES_PER_SOURCE * round.sources.len().min(round.targets.len());
            !round.is_paused && self.moves.len() < most
        })
    }

    pub fn expire(&mut self, now: Duration) {
        self.round.take_if(|round| now > round.renewed + BALANCER_LEASE);
    }

    /// `moved` is the block's length if the source has given it up.
    pub fn end_move(&mut self, slot: BlockSlot, moved: Option<u64>) {
        let (Some(ended), Some(round)) = (self.moves.remove(&slot), &mut self.round) else { return };
        if let Some(source) = round.sources.get_mut(&ended.source) {
            source.moves = source.moves.saturating_sub(1);
        }
        round.is_paused = false;
        round.moved_bytes += moved.unwrap_or(0);
        round.moved_blocks += u64::from(moved.is_some());
    }
}

impl BlockManager {
    pub fn serve_balancer(&mut self, request: &BalanceRequest, now: Duration) -> BalanceResponse {
        self.balance.expire(now);
        let current = self.balance.round.as_ref().map(|round| (round.balancer, round.number));
        if current.is_some_and(|(balancer, _)| balancer != request.balancer) {
            return BalanceResponse { is_taken: true, ..Default::default() };
        }
        if current != Some((request.balancer, request.round)) {
            let known = |quota: &BalanceQuota| Some((self.registry.find(&quota.datanode_uuid)?, quota.bytes));
            let source = |(id, bytes)| (id, Source { bytes, moves: 0, has_more: false });
            self.balance.round = Some(Round {
                balancer: request.balancer,
                number: request.round,
                sources: request.sources.iter().filter_map(known).map(source).collect(),
                targets: request.targets.iter().filter_map(known).collect(),
                ..Round::default()
            });
        }
        let round = self.balance.round.as_mut().expect("there is one now");
        round.renewed = now;
        let response = BalanceResponse {
            is_taken: false,
            is_round_over: (round.sources.is_empty() || round.targets.is_empty())
                && self.balance.moves.is_empty(),
            moved_bytes: round.moved_bytes,
            moved_blocks: round.moved_blocks,
        };
        self.balance.round.take_if(|_| request.is_leaving);
        response
    }

    /// Tells the DataNodes that are connected now.
    pub fn set_balancer_bandwidth(&mut self, bytes_per_second: u64) {
        for link in self.registry.links_mut() {
            link.outbox.retain(|message| !matches!(message, Message::SetBalancerBandwidth(_)));
            link.send(Message::SetBalancerBandwidth(SetBalancerBandwidth { bytes_per_second }));
        }
    }

    pub(super) fn has_moves_to_start(&self) -> bool {
        self.balance.is_due() && !self.in_safe_mode()
    }

    pub(super) fn balance_slice(&mut self, catalog: &impl BlockCatalog, now: Duration) {
        for _ in 0..SLICE_SLOTS {
            if !self.has_moves_to_start() {
                return;
            }
            let mut round = self.balance.round.take().expect("a round is due");
            if round.cursor >= catalog.block_slots() {
                round.sources.retain(|_, source| std::mem::take(&mut source.has_more));
                (round.cursor, round.is_paused) = (0, !self.balance.moves.is_empty());
            } else {
                let slot = BlockSlot(round.cursor);
                round.cursor += 1;
                if let Some(info) = catalog.block_info(slot) {
                    self.try_move(&mut round, slot, &info, now);
                }
            }
            self.balance.round = Some(round);
        }
    }

    /// Only a block that needs no repair, and whose DataNodes are all confirmed, is moved.
    fn try_move(&mut self, round: &mut Round, slot: BlockSlot, info: &BlockInfo, now: Duration) {
        let (holdings, length) = (self.replicas.load(slot, info), info.block.length);
        let gives = |holding: &Holding| {
            round.sources.get(&self.registry[holding.disk].node).is_some_and(|source| source.bytes >= length)
        };
        if info.state != BlockState::Complete
            || length < self.settings.min_moved_bytes
            || !holdings.iter().any(gives)
        {
            return;
        }
        let coverage = self.coverage_of(&holdings, info);
        let is_settled = coverage.need().is_none()
            && coverage.serving == holdings.len()
            && !self.awaited.contains_key(&slot)
            && holdings.iter().all(|holding| self.is_confirmed(self.registry.owner(holding.disk), now));
        for holding in holdings.iter().filter(|_| is_settled) {
            let id = self.registry[holding.disk].node;
            let Some(source) = round.sources.get_mut(&id).filter(|source| source.bytes >= length) else {
                continue;
            };
            let Some((index, disk)) = self.move_target(&round.targets, holding, &holdings, info, now) else {
                continue;
            };
            source.has_more = true;
            if source.moves >= MAX_MOVES_PER_SOURCE {
                continue;
            }
            source.moves += 1;
            source.bytes -= length;
            round.targets[index].1 -= length;
            // What is left of a quota is too little for another block like this one.
            if source.bytes < length {
                round.sources.remove(&id);
            }
            if round.targets[index].1 < length {
                round.targets.swap_remove(index);
            }
            self.balance.moves.insert(slot, Move { source: id, racks: coverage.racks });
            return self.order_copy(slot, info, id, &[disk], true, now);
        }
    }

    /// A disk of the same type where `moved` could be with the block on no fewer racks, and its place in `targets`.
    fn move_target(
        &self,
        targets: &[(NodeId, u64)],
        moved: &Holding,
        holdings: &[Holding],
        info: &BlockInfo,
        now: Duration,
    ) -> Option<(usize, DiskId)> {
        let (mut random, length) = (dice(now, info.block.id.0), info.block.length);
        let rack_of = |holding: &Holding| self.registry.owner(holding.disk).rack;
        let is_shared =
            |rack| holdings.iter().any(|other| other.disk != moved.disk && rack_of(other) == rack);
        let disks_on = |id| self.roomy_disks(&self.registry[id], self.storage_type(moved.disk), length);
        let fits = |&index: &usize| {
            let (id, bytes) = targets[index];
            bytes >= length
                && (is_shared(rack_of(moved)) || !is_shared(self.registry[id].rack))
                && self.can_receive(id, length, holdings, now)
                && disks_on(id).next().is_some()
        };
        let first = random.random_range(0..targets.len());
        let probes = (0..targets.len().min(MAX_TARGET_PROBES)).map(|step| (first + step) % targets.len());
        // Staying on the rack spares the links between racks.
        let index = probes
            .filter(fits)
            .min_by_key(|&index| self.registry[targets[index].0].rack != rack_of(moved))?;
        Some((index, disks_on(targets[index].0).choose(&mut random)?))
    }
}
