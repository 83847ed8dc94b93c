//! Choosing disks for new replicas, by HDFS's default policy: the writer's machine, then another
//! rack, then that rack again. A choice looks at a few DataNodes, however many there are.

use std::net::IpAddr;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IteratorRandom;
use smallvec::SmallVec;
use staddle_config::HostEntry;
use staddle_proto::hadoop::DatanodeInfoProto;

use super::census::Verdict;
use super::duty::Duty;
use super::manager::{BlockManager, dice};
use super::registry::{DiskId, Node, NodeId};
use super::replica_map::Holding;
use super::topology::{RackId, Scope};
use crate::namespace::BlockInfo;

/// The most DataNodes that one error gives a reason for.
const MAX_REASONS: usize = 50;
/// A search tries this many DataNodes at random, and then a run of neighbours.
const RANDOM_PROBES: usize = 4;
const MAX_NEIGHBOUR_PROBES: usize = 128;
/// With fewer transfers than this, a DataNode is not busy however idle the others are.
const MIN_BUSY_TRANSFERS: u32 = 8;

/// What a writer would like. None of it can make a write fail.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wishes<'a> {
    pub writer: Option<IpAddr>,
    /// Keep off the writer's machine, instead of starting there.
    pub avoids_writer: bool,
    /// Each a `host:port`.
    pub favored: &'a [String],
}

#[derive(Clone, Copy, Debug)]
pub struct TargetRequest<'a> {
    /// How many disks to choose, besides `existing`.
    pub count: usize,
    pub block_size: u64,
    pub wishes: Wishes<'a>,
    pub excluded: &'a [DatanodeInfoProto],
    /// The DataNodes that the pipeline already has.
    pub existing: &'a [DatanodeInfoProto],
}

/// Too few DataNodes can take a block. The message says why not, for each.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct NoTargets(String);

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("is excluded by the client")]
    Excluded,
    #[error("is already in the pipeline")]
    InPipeline,
    #[error("is not listed in dfs.hosts")]
    Barred,
    #[error("is decommissioned, or on its way")]
    Leaving,
    #[error("is in maintenance")]
    Resting,
    #[error("is dead")]
    Dead,
    #[error("is not connected to the NameNode")]
    Disconnected,
    #[error("is still starting")]
    Starting,
    #[error("has {free} bytes free on its emptiest disk, and a block needs {needed}")]
    Full { free: u64, needed: u64 },
}

fn is_listed(node: &Node, list: &[DatanodeInfoProto]) -> bool {
    list.iter().any(|info| info.id.datanode_uuid == node.address.uuid)
}

/// One block's DataNodes, as they are being chosen.
struct Search<'a, Eligible> {
    blocks: &'a BlockManager,
    random: SmallRng,
    size: u64,
    /// Those that the block had come first.
    chosen: SmallVec<[NodeId; 4]>,
    had: usize,
    total: usize,
    avoided: Option<IpAddr>,
    is_eligible: Eligible,
}

impl<Eligible: Fn(NodeId) -> bool> Search<'_, Eligible> {
    fn may_take(&self, id: NodeId) -> bool {
        self.chosen.len() < self.total && !self.chosen.contains(&id) && (self.is_eligible)(id)
    }

    fn is_ideal(&self, id: NodeId) -> bool {
        let node = &self.blocks.registry[id];
        !self.blocks.is_strained(node, self.size) && self.avoided.is_none_or(|ip| node.ip != Some(ip))
    }

    fn is_rack_open(&self, rack: RackId) -> bool {
        let registry = &self.blocks.registry;
        let most = (self.total - 1) / registry.topology.racks_in_use.max(1) + 2;
        self.chosen.iter().filter(|&&id| registry[id].rack == rack).count() < most
    }

    /// Adds one DataNode of the scope, and says whether there was any.
    fn take_from(&mut self, scope: Scope, limits_racks: bool) -> bool {
        if scope.len == 0 {
            return false;
        }
        let registry = &self.blocks.registry;
        let probes = [(); RANDOM_PROBES].map(|()| self.random.random_range(0..scope.len));
        let neighbours = (0..scope.len.min(MAX_NEIGHBOUR_PROBES)).map(|step| probes[0] + step);
        let nodes = probes.into_iter().chain(neighbours).map(|at| registry.topology.node_at(scope, at));
        let mut found = None;
        for id in
            nodes.filter(|&id| self.may_take(id) && (!limits_racks || self.is_rack_open(registry[id].rack)))
        {
            if self.is_ideal(id) {
                found = Some(id);
                break;
            }
            found.get_or_insert(id);
        }
        self.chosen.extend(found);
        found.is_some()
    }

    /// `home` is the writer's rack.
    fn fill(&mut self, home: Option<RackId>) {
        let registry = &self.blocks.registry;
        let everywhere = registry.topology.everywhere();
        while self.chosen.len() < self.total {
            let racks: SmallVec<[RackId; 4]> = self.chosen.iter().map(|&id| registry[id].rack).collect();
            let preferred = match racks[..] {
                [] => home.map(|rack| registry.topology.within(rack)),
                [first, ..] if racks.iter().all(|&rack| rack == first) => {
                    Some(registry.topology.outside(first))
                }
                [_, second] => Some(registry.topology.within(second)),
                _ => None,
            };
            // A replica on a crowded rack is better than none.
            if !(preferred.is_some_and(|scope| self.take_from(scope, true))
                || self.take_from(everywhere, true)
                || self.take_from(everywhere, false))
            {
                return;
            }
        }
    }

    fn into_disks(mut self) -> Vec<DiskId> {
        let disks =
            self.chosen[self.had..].iter().map(|&id| self.blocks.roomy_disk(id, self.size, &mut self.random));
        disks.flatten().collect()
    }
}

impl BlockManager {
    /// Up to `count` new disks, in pipeline order. Fewer is an error only below the minimum
    /// replication, and only to reach that is a silent DataNode used.
    pub fn choose_targets(&self, request: &TargetRequest, now: Duration) -> Result<Vec<DiskId>, NoTargets> {
        let is_willing = |id: NodeId| self.refusal(&self.registry[id], request).is_none();
        let is_eligible = |id: NodeId| is_willing(id) && self.is_responsive(&self.registry[id], now);
        let existing = request.existing.iter().filter_map(|info| self.registry.find(&info.id.datanode_uuid));
        let mut search =
            self.search(existing.collect(), request.count, request.block_size, dice(now, 0), is_eligible);

        let Wishes { writer, avoids_writer, favored } = request.wishes;
        let writer = writer.map(|writer| writer.to_canonical());
        for favorite in favored.iter().filter_map(|name| HostEntry::parse(name).ok()) {
            let on_host = self.registry.on_host(&favorite.host).iter().copied();
            let has_port =
                |id: NodeId| favorite.port.map(u32::from) == Some(self.registry[id].address.transfer_port);
            // HBase names its region servers, whose ports are not the DataNodes'.
            let named = on_host.clone().find(|&id| has_port(id));
            let found = named.or_else(|| on_host.clone().find(|&id| search.may_take(id)));
            search.chosen.extend(found.filter(|&id| search.may_take(id)));
        }
        search.avoided = writer.filter(|_| avoids_writer);
        let writer = writer.filter(|_| !avoids_writer);
        if let Some(writer) = writer.filter(|_| search.chosen.is_empty()) {
            let local = self.registry.on_host(&writer.to_string()).iter().copied();
            let local: SmallVec<[NodeId; 4]> =
                local.filter(|&id| search.may_take(id) && search.is_ideal(id)).collect();
            search.chosen.extend(local.into_iter().choose(&mut search.random));
        }
        search.fill(writer.and_then(|writer| self.registry.rack_of(writer)));

        let minimum = usize::from(self.settings.min_replication).saturating_sub(request.existing.len());
        let minimum = minimum.max(1).min(request.count);
        let lacking = minimum.saturating_sub(search.chosen.len() - search.had);
        if lacking > 0 {
            let others = self.registry.ids().filter(|&id| is_willing(id) && !search.chosen.contains(&id));
            let mut others: Vec<_> = others.collect();
            if others.len() < lacking {
                return Err(self.no_targets(request, minimum - lacking + others.len(), minimum));
            }
            others.sort_by_key(|&id| self.registry[id].silence(now));
            search.chosen.extend_from_slice(&others[..lacking]);
        }
        Ok(search.into_disks())
    }

    /// Disks for `count` more replicas. With `count` 0, one disk on a rack that the block is not on.
    pub(super) fn choose_copy_targets(
        &self,
        info: &BlockInfo,
        count: usize,
        holdings: &[Holding],
        now: Duration,
    ) -> Vec<DiskId> {
        let size = info.block.length;
        let good =
            holdings.iter().filter(|it| it.verdict(info) == Verdict::Good && !self.registry[it.disk].lost);
        let staying = good
            .map(|it| self.registry[it.disk].node)
            .filter(|&id| self.registry[id].duty != Duty::Decommission);
        let is_eligible = |id| self.can_receive(id, size, holdings, now);
        let mut search =
            self.search(staying.collect(), count.max(1), size, dice(now, info.block.id.0), is_eligible);
        match search.chosen.first() {
            Some(&first) if count == 0 => {
                search.take_from(self.registry.topology.outside(self.registry[first].rack), false);
            }
            _ => search.fill(None),
        }
        search.into_disks()
    }

    /// Whether a DataNode can be sent a copy of the block that has these replicas.
    pub(super) fn can_receive(&self, id: NodeId, size: u64, holdings: &[Holding], now: Duration) -> bool {
        let node = &self.registry[id];
        self.is_confirmed(node, now)
            && self.holding_on(id, holdings).is_none()
            && self.unfit(node, size).is_none()
    }

    pub(super) fn roomy_disk(&self, id: NodeId, size: u64, random: &mut SmallRng) -> Option<DiskId> {
        let disks = self.registry[id].disks.iter().copied();
        disks.filter(|&disk| self.registry[disk].usage.remaining >= size).choose(random)
    }

    fn search<Eligible>(
        &self,
        chosen: SmallVec<[NodeId; 4]>,
        count: usize,
        size: u64,
        random: SmallRng,
        is_eligible: Eligible,
    ) -> Search<'_, Eligible> {
        let had = chosen.len();
        Search {
            blocks: self,
            random,
            size,
            chosen,
            had,
            total: had.saturating_add(count),
            avoided: None,
            is_eligible,
        }
    }

    /// Much busier than the others, or so full that the transfers under way could take its room.
    fn is_strained(&self, node: &Node, size: u64) -> bool {
        let topology = &self.registry.topology;
        let average = topology.totals.transfers as f64 / topology.everywhere().len.max(1) as f64;
        let is_busy = self.settings.load_factor.is_some_and(|factor| {
            node.transfers >= MIN_BUSY_TRANSFERS && f64::from(node.transfers) > factor * average
        });
        is_busy || node.share.usage.remaining < size.saturating_mul(u64::from(node.transfers) + 1)
    }

    fn refusal(&self, node: &Node, request: &TargetRequest) -> Option<Refusal> {
        if is_listed(node, request.existing) {
            Some(Refusal::InPipeline)
        } else if is_listed(node, request.excluded) {
            Some(Refusal::Excluded)
        } else {
            self.unfit(node, request.block_size)
        }
    }

    fn unfit(&self, node: &Node, needed: u64) -> Option<Refusal> {
        match (node.duty, &node.link) {
            (Duty::Barred, _) => Some(Refusal::Barred),
            (Duty::Decommission, _) => Some(Refusal::Leaving),
            (Duty::Maintenance(_), _) => Some(Refusal::Resting),
            (_, None) if node.dead => Some(Refusal::Dead),
            (_, None) => Some(Refusal::Disconnected),
            (_, Some(link)) if !link.has_heartbeat => Some(Refusal::Starting),
            (_, Some(_)) => {
                let free =
                    node.disks.iter().map(|&disk| self.registry[disk].usage.remaining).max().unwrap_or(0);
                (free < needed.max(1)).then_some(Refusal::Full { free, needed })
            }
        }
    }

    fn no_targets(&self, request: &TargetRequest, found: usize, minimum: usize) -> NoTargets {
        let mut refused = self.registry.nodes().filter_map(|node| Some((node, self.refusal(node, request)?)));
        let explain = |(node, refusal): (&Node, Refusal)| format!("{} {refusal}", node.name());
        let mut reasons: Vec<_> = refused.by_ref().take(MAX_REASONS).map(explain).collect();
        match refused.count() {
            0 if reasons.is_empty() && found == 0 => reasons.push("no DataNode has registered".into()),
            0 if reasons.is_empty() => reasons.push("no other DataNode has registered".into()),
            0 => {}
            more => reasons.push(format!("and {more} more")),
        }
        NoTargets(format!(
            "{found} DataNodes can take the block, and it needs {minimum}: {}",
            reasons.join("; ")
        ))
    }
}
