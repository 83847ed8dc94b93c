//! One block's disks, as they are being chosen: on which racks, and of which types.

use std::net::IpAddr;

use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IteratorRandom;
use smallvec::SmallVec;
use staddle_proto::hadoop::StorageTypeProto;

use super::manager::BlockManager;
use super::registry::{DiskId, NodeId};
use super::storage_types::Types;
use super::topology::{RackId, Scope};

/// A search tries this many DataNodes at random, and then a run of neighbours.
const RANDOM_PROBES: usize = 4;
const MAX_NEIGHBOUR_PROBES: usize = 128;

pub(super) struct Search<'a, Eligible> {
    blocks: &'a BlockManager,
    pub random: SmallRng,
    size: u64,
    /// Those that the block had come first.
    pub chosen: SmallVec<[NodeId; 4]>,
    pub disks: Vec<DiskId>,
    /// A type for each disk that is still to be found.
    pub wanted: Types,
    /// The types that have run out.
    exhausted: Types,
    total: usize,
    pub avoided: Option<IpAddr>,
    is_eligible: Eligible,
}

impl<'a, Eligible: Fn(NodeId) -> bool> Search<'a, Eligible> {
    pub fn new(
        blocks: &'a BlockManager,
        chosen: SmallVec<[NodeId; 4]>,
        wanted: Types,
        size: u64,
        random: SmallRng,
        is_eligible: Eligible,
    ) -> Self {
        let (total, disks, exhausted) = (chosen.len() + wanted.len(), Vec::new(), Types::new());
        Self { blocks, random, size, chosen, disks, wanted, exhausted, total, avoided: None, is_eligible }
    }

    pub fn may_take(&self, id: NodeId) -> bool {
        !self.chosen.contains(&id) && self.type_for(id).is_some() && (self.is_eligible)(id)
    }

    pub fn is_ideal(&self, id: NodeId) -> bool {
        let node = &self.blocks.registry[id];
        !self.blocks.is_strained(node, self.size) && self.avoided.is_none_or(|ip| node.ip != Some(ip))
    }

    /// Adds a disk of this DataNode, which must have room on one of a wanted type.
    pub fn take(&mut self, id: NodeId) {
        let kind = self.type_for(id).expect("the DataNode was checked");
        let place = self.wanted.iter().position(|&wanted| wanted == kind);
        self.wanted.remove(place.expect("the type is wanted"));
        self.chosen.push(id);
        self.disks.extend(
            self.blocks.roomy_disks(&self.blocks.registry[id], kind, self.size).choose(&mut self.random),
        );
    }

    /// Adds one DataNode of the scope, and says whether there was any.
    pub fn take_from(&mut self, scope: Scope, limits_racks: bool) -> bool {
        let topology = &self.blocks.registry.topology;
        self.take_among(scope.len, |at| topology.node_at(scope, at), limits_racks)
    }

    /// `home` is the writer's rack.
    pub fn fill(&mut self, home: Option<RackId>) {
        let registry = &self.blocks.registry;
        while !self.wanted.is_empty() {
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
                || self.take_anywhere(true)
                || self.take_anywhere(false))
            {
                return;
            }
        }
    }

    /// Gives up on the types that are still wanted, for the first fallback that has not run out. False if
    /// that leaves nothing to look for.
    pub fn fall_back(&mut self, fallbacks: &[StorageTypeProto]) -> bool {
        self.exhausted.extend_from_slice(&self.wanted);
        let fallback = fallbacks.iter().find(|kind| !self.exhausted.contains(kind));
        fallback.inspect(|&&kind| self.wanted.fill(kind)).is_some() && !self.wanted.is_empty()
    }

    fn type_for(&self, id: NodeId) -> Option<StorageTypeProto> {
        self.blocks.first_roomy_type(&self.blocks.registry[id], self.wanted.iter().copied(), self.size)
    }

    fn is_rack_open(&self, rack: RackId) -> bool {
        let registry = &self.blocks.registry;
        let most = (self.total - 1) / registry.topology.racks_in_use.max(1) + 2;
        self.chosen.iter().filter(|&&id| registry[id].rack == rack).count() < most
    }

    /// Looks only at DataNodes that have a wanted type, which may be few among thousands.
    fn take_anywhere(&mut self, limits_racks: bool) -> bool {
        let (topology, mut types) = (&self.blocks.registry.topology, self.wanted.clone());
        types.dedup();
        types.into_iter().any(|kind| {
            let nodes = topology.with_type(kind);
            self.take_among(nodes.len(), |at| nodes[at % nodes.len()], limits_racks)
        })
    }

    fn take_among(&mut self, count: usize, node_at: impl Fn(usize) -> NodeId, limits_racks: bool) -> bool {
        if count == 0 {
            return false;
        }
        let registry = &self.blocks.registry;
        let probes = [(); RANDOM_PROBES].map(|()| self.random.random_range(0..count));
        let neighbours = (0..count.min(MAX_NEIGHBOUR_PROBES)).map(|step| probes[0] + step);
        let nodes = probes.into_iter().chain(neighbours).map(node_at);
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
        found.map(|id| self.take(id)).is_some()
    }
}
