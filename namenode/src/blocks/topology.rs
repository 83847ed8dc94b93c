//! The racks of DataNodes and clients, and running totals over the DataNodes, so that no call has to visit them all.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use staddle_proto::hadoop::StorageTypeProto;
use staddle_proto::peer::DiskUsage;

use super::manager::BlockManager;
use super::registry::NodeId;

pub const DEFAULT_RACK: &str = "/default-rack";
/// Clients whose racks are remembered. At this many, all are forgotten and looked up again.
const MAX_CLIENTS: usize = 1 << 16;

/// The default is [`DEFAULT_RACK`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RackId(u32);

/// What one DataNode adds to the totals.
#[derive(Clone, Copy, Default)]
pub(super) struct Share {
    pub is_live: bool,
    pub has_reported: bool,
    pub is_reporting: bool,
    /// Set if it is live and in service.
    pub serves_on: Option<RackId>,
    /// A bit for each type of disk that it serves with.
    pub types: u8,
    pub usage: DiskUsage,
    pub transfers: u64,
    pub deletions: u64,
}

/// The sums wrap, so that taking a share back is exact whatever a DataNode has claimed.
#[derive(Default)]
pub(super) struct Totals {
    pub live: u64,
    /// Connected, with a comparison finished on this stream.
    pub reported: u64,
    pub reporting: BTreeSet<NodeId>,
    pub usage: DiskUsage,
    pub transfers: u64,
    pub deletions: u64,
}

/// A run of [`Topology::serving`] that may wrap round its end.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    start: usize,
    pub len: usize,
}

pub(super) struct Topology {
    names: Vec<String>,
    ids: BTreeMap<String, RackId>,
    /// Sorted, so that a rack is one run and so are all the others together.
    serving: Vec<(RackId, NodeId)>,
    /// For each bit of a share's `types`, the DataNodes that have it, sorted.
    by_type: [Vec<NodeId>; u8::BITS as usize],
    /// The racks in `serving`.
    pub racks_in_use: usize,
    pub clients: BTreeMap<IpAddr, RackId>,
    pub totals: Totals,
}

impl Default for Topology {
    fn default() -> Self {
        Self {
            names: vec![DEFAULT_RACK.into()],
            ids: [(DEFAULT_RACK.into(), RackId::default())].into(),
            serving: Vec::new(),
            by_type: Default::default(),
            racks_in_use: 0,
            clients: BTreeMap::new(),
            totals: Totals::default(),
        }
    }
}

impl Topology {
    pub fn rack_named(&mut self, name: &str) -> RackId {
        *self.ids.entry(name.into()).or_insert_with(|| {
            self.names.push(name.into());
            RackId(self.names.len() as u32 - 1)
        })
    }

    pub fn name(&self, rack: RackId) -> &str {
        &self.names[rack.0 as usize]
    }

    /// The steps from one rack to the other, through the level that they share.
    pub fn distance(&self, one: RackId, other: RackId) -> usize {
        let levels = |rack| self.name(rack).split('/');
        let shared = levels(one).zip(levels(other)).take_while(|(one, other)| one == other).count();
        levels(one).count() + levels(other).count() - 2 * shared
    }

    /// How many DataNodes are in service.
    pub fn serving(&self) -> usize {
        self.serving.len()
    }

    pub fn with_type(&self, kind: StorageTypeProto) -> &[NodeId] {
        &self.by_type[kind as usize]
    }

    pub fn within(&self, rack: RackId) -> Scope {
        let start = self.serving.partition_point(|entry| entry.0 < rack);
        Scope { start, len: self.serving[start..].partition_point(|entry| entry.0 == rack) }
    }

    pub fn outside(&self, rack: RackId) -> Scope {
        let Scope { start, len } = self.within(rack);
        Scope { start: start + len, len: self.serving.len() - len }
    }

    /// `index` wraps round the scope, which must not be empty.
    pub fn node_at(&self, scope: Scope, index: usize) -> NodeId {
        self.serving[(scope.start + index % scope.len) % self.serving.len()].1
    }

    pub fn replace_share(&mut self, node: NodeId, old: Share, new: Share) {
        let totals = &mut self.totals;
        for (total, old, new) in [
            (&mut totals.live, old.is_live.into(), new.is_live.into()),
            (&mut totals.reported, old.has_reported.into(), new.has_reported.into()),
            (&mut totals.usage.capacity, old.usage.capacity, new.usage.capacity),
            (&mut totals.usage.used, old.usage.used, new.usage.used),
            (&mut totals.usage.remaining, old.usage.remaining, new.usage.remaining),
            (&mut totals.transfers, old.transfers, new.transfers),
            (&mut totals.deletions, old.deletions, new.deletions),
        ] {
            *total = total.wrapping_sub(old).wrapping_add(new);
        }
        if new.is_reporting {
            totals.reporting.insert(node);
        } else {
            totals.reporting.remove(&node);
        }
        for (_, nodes) in
            (0..).zip(&mut self.by_type).filter(|(bit, _)| (old.types ^ new.types) & 1u8 << bit != 0)
        {
            match nodes.binary_search(&node) {
                Ok(place) => _ = nodes.remove(place),
                Err(place) => nodes.insert(place, node),
            }
        }
        if old.serves_on == new.serves_on {
            return;
        }
        if let Some(rack) = old.serves_on {
            self.serving.remove(self.serving.partition_point(|entry| *entry < (rack, node)));
            self.racks_in_use -= usize::from(self.within(rack).len == 0);
        }
        if let Some(rack) = new.serves_on {
            self.racks_in_use += usize::from(self.within(rack).len == 0);
            self.serving.insert(self.serving.partition_point(|entry| *entry < (rack, node)), (rack, node));
        }
    }
}

impl BlockManager {
    pub fn knows_rack_of(&self, client: IpAddr) -> bool {
        self.registry.rack_of(client).is_some()
    }

    pub fn place_client(&mut self, client: IpAddr, rack: &str) {
        let topology = &mut self.registry.topology;
        if topology.clients.len() >= MAX_CLIENTS {
            topology.clients.clear();
        }
        let rack = topology.rack_named(rack);
        topology.clients.insert(client.to_canonical(), rack);
    }

    pub fn forget_clients(&mut self) {
        self.registry.topology.clients.clear();
    }
}
