//! Choosing disks for new replicas, by HDFS's default policy: the writer's machine, then another
//! rack, then that rack again. A choice looks at a few DataNodes, however many there are.

use std::net::IpAddr;
use std::time::Duration;

use rand::seq::IteratorRandom;
use smallvec::SmallVec;
use staddle_config::HostEntry;
use staddle_proto::StoragePolicy;
use staddle_proto::hadoop::{DatanodeInfoProto, StorageTypeProto};

use super::census::Verdict;
use super::duty::Duty;
use super::manager::{BlockManager, dice};
use super::registry::{DiskId, Node, NodeId};
use super::replica_map::Holding;
use super::search::Search;
use super::storage_types::{self, Types};
use crate::namespace::BlockInfo;

/// The most DataNodes that one error gives a reason for.
const MAX_REASONS: usize = 50;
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
    /// The types of its disks.
    pub existing_types: &'a [StorageTypeProto],
    pub policy: &'static StoragePolicy,
}

impl TargetRequest<'_> {
    fn fallbacks(&self) -> &'static [StorageTypeProto] {
        if self.existing.is_empty() {
            self.policy.creation_fallbacks
        } else {
            self.policy.replication_fallbacks
        }
    }

    /// Every type that will do, the best first.
    fn usable_types(&self) -> impl Iterator<Item = StorageTypeProto> {
        self.policy.replica_types().take(self.policy.types.len()).chain(self.fallbacks().iter().copied())
    }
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
    #[error("has no room on a disk of a type that storage policy {0} allows")]
    Unsuited(&'static str),
}

fn is_listed(node: &Node, list: &[DatanodeInfoProto]) -> bool {
    list.iter().any(|info| info.id.datanode_uuid == node.address.uuid)
}

/// The types for `count` more replicas beside those that are `held`.
fn lacking_types(policy: &StoragePolicy, held: &[StorageTypeProto], count: usize) -> Types {
    let mut types = storage_types::lacking(policy, held.len() + count, held);
    types.truncate(count);
    types
}

impl BlockManager {
    /// Up to `count` new disks, in pipeline order. Fewer is an error only below the minimum
    /// replication, and only to reach that is a silent DataNode used.
    pub fn choose_targets(&self, request: &TargetRequest, now: Duration) -> Result<Vec<DiskId>, NoTargets> {
        let chosen = self.choose_as_asked(request, now);
        // For a new block, Java sends a DataNode as it was at its first failure, however often it has failed
        // since. So that is second-guessed only to avoid a single replica.
        let enough = if request.existing.is_empty() { request.count.min(2) } else { request.count };
        let is_enough = chosen.as_ref().is_ok_and(|disks| disks.len() >= enough);
        if is_enough || !request.excluded.iter().any(|info| self.has_returned_since(info)) {
            return chosen;
        }
        // A writer shuns every DataNode that has failed it, and after a rolling restart that is all of them.
        let excluded = request.excluded.iter().filter(|info| !self.has_returned_since(info));
        self.choose_as_asked(&TargetRequest { excluded: &Vec::from_iter(excluded.cloned()), ..*request }, now)
    }

    /// Whether the DataNode has registered anew since a client was given this description of it.
    fn has_returned_since(&self, info: &DatanodeInfoProto) -> bool {
        let link = self.registry.find(&info.id.datanode_uuid).and_then(|id| self.registry[id].link.as_ref());
        link.and_then(|link| link.since_wall_millis)
            .is_some_and(|since| (1..since).contains(&info.last_update()))
    }

    fn choose_as_asked(&self, request: &TargetRequest, now: Duration) -> Result<Vec<DiskId>, NoTargets> {
        let is_willing = |id: NodeId| self.refusal(&self.registry[id], request).is_none();
        let is_eligible = |id: NodeId| is_willing(id) && self.is_responsive(&self.registry[id], now);
        let existing = request.existing.iter().filter_map(|info| self.registry.find(&info.id.datanode_uuid));
        let wanted = lacking_types(request.policy, request.existing_types, request.count);
        let mut search =
            Search::new(self, existing.collect(), wanted, request.block_size, dice(now, 0), is_eligible);
        self.follow_wishes(&mut search, request.wishes);
        while search.fall_back(request.fallbacks()) {
            self.follow_wishes(&mut search, request.wishes);
        }

        let minimum = usize::from(self.settings.min_replication).saturating_sub(request.existing.len());
        let minimum = minimum.max(1).min(request.count);
        let lacking = minimum.saturating_sub(search.disks.len());
        if lacking > 0 {
            let others = self.registry.ids().filter(|&id| is_willing(id) && !search.chosen.contains(&id));
            let mut others: Vec<_> = others.collect();
            if others.len() < lacking {
                return Err(self.no_targets(request, minimum - lacking + others.len(), minimum));
            }
            others.sort_by_key(|&id| self.registry[id].silence(now));
            for &id in &others[..lacking] {
                search.wanted = request.usable_types().collect();
                search.take(id);
            }
        }
        Ok(search.disks)
    }

    /// Takes the favored DataNodes or the writer's own, and then any.
    fn follow_wishes(&self, search: &mut Search<'_, impl Fn(NodeId) -> bool>, wishes: Wishes<'_>) {
        let Wishes { writer, avoids_writer, favored } = wishes;
        let writer = writer.map(|writer| writer.to_canonical());
        for favorite in favored.iter().filter_map(|name| HostEntry::parse(name).ok()) {
            let on_host = self.registry.on_host(&favorite.host).iter().copied();
            let has_port =
                |id: NodeId| favorite.port.map(u32::from) == Some(self.registry[id].address.transfer_port);
            // HBase names its region servers, whose ports are not the DataNodes'.
            let named = on_host.clone().find(|&id| has_port(id));
            let found = named.or_else(|| on_host.clone().find(|&id| search.may_take(id)));
            if let Some(id) = found.filter(|&id| search.may_take(id)) {
                search.take(id);
            }
        }
        search.avoided = writer.filter(|_| avoids_writer);
        let writer = writer.filter(|_| !avoids_writer);
        if let Some(writer) = writer.filter(|_| search.chosen.is_empty()) {
            let local = self.registry.on_host(&writer.to_string()).iter().copied();
            let local: SmallVec<[NodeId; 4]> =
                local.filter(|&id| search.may_take(id) && search.is_ideal(id)).collect();
            if let Some(id) = local.into_iter().choose(&mut search.random) {
                search.take(id);
            }
        }
        search.fill(writer.and_then(|writer| self.registry.rack_of(writer)));
    }

    /// Disks for `count` more replicas. With `count` 0, one disk on a rack that the block is not on.
    pub(super) fn choose_copy_targets(
        &self,
        info: &BlockInfo,
        policy: &StoragePolicy,
        count: usize,
        holdings: &[Holding],
        now: Duration,
    ) -> Vec<DiskId> {
        let size = info.block.length;
        let good =
            holdings.iter().filter(|it| it.verdict(info) == Verdict::Good && !self.registry[it.disk].lost);
        let (staying, held): (SmallVec<_>, Types) = good
            .filter(|it| self.registry.owner(it.disk).duty != Duty::Decommission)
            .map(|it| (self.registry[it.disk].node, self.storage_type(it.disk)))
            .unzip();
        let is_eligible = |id| self.can_receive(id, size, holdings, now);
        let wanted = lacking_types(policy, &held, count.max(1));
        let mut search = Search::new(self, staying, wanted, size, dice(now, info.block.id.0), is_eligible);
        match search.chosen.first() {
            Some(&first) if count == 0 => {
                // It takes the place of one of the others, so their types will do too.
                search.wanted.extend(held);
                search.take_from(self.registry.topology.outside(self.registry[first].rack), false);
            }
            _ => {
                search.fill(None);
                while search.fall_back(policy.replication_fallbacks) {
                    search.fill(None);
                }
            }
        }
        search.disks
    }

    /// Whether a DataNode can be sent a copy of the block that has these replicas.
    pub(super) fn can_receive(&self, id: NodeId, size: u64, holdings: &[Holding], now: Duration) -> bool {
        let node = &self.registry[id];
        self.is_confirmed(node, now)
            && self.holding_on(id, holdings).is_none()
            && self.unfit(node, size).is_none()
    }

    /// Much busier than the others, or so full that the transfers under way could take its room.
    pub(super) fn is_strained(&self, node: &Node, size: u64) -> bool {
        let topology = &self.registry.topology;
        let average = topology.totals.transfers as f64 / topology.serving().max(1) as f64;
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
            self.unfit(node, request.block_size).or_else(|| {
                let usable = self.first_roomy_type(node, request.usable_types(), request.block_size);
                usable.is_none().then_some(Refusal::Unsuited(request.policy.name))
            })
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
