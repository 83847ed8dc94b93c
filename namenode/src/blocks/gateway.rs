//! Chooses a DataNode to move a WebHDFS client's bytes. It need not have room for them.

use std::net::IpAddr;
use std::time::Duration;

use rand::RngExt;
use rand::seq::IteratorRandom;
use staddle_proto::hadoop::DatanodeIdProto;

use super::duty::Duty;
use super::manager::{BlockManager, dice};
use super::registry::NodeId;

/// The nearest of this many is taken.
const MAX_CANDIDATES: usize = 32;

impl BlockManager {
    /// One on the client's machine, or else one of those nearest to its rack.
    pub fn gateway(
        &self,
        client: IpAddr,
        is_allowed: &dyn Fn(&DatanodeIdProto) -> bool,
        now: Duration,
    ) -> Option<DatanodeIdProto> {
        let (registry, client, mut random) = (&self.registry, client.to_canonical(), dice(now, 0));
        let candidate = |id: NodeId| {
            let node = &registry[id];
            let is_fit = node.duty == Duty::Serve && node.is_live() && self.is_responsive(node, now);
            is_fit.then(|| (node.rack, node.id())).filter(|(_, id)| is_allowed(id))
        };
        let local =
            registry.on_host(&client.to_string()).iter().copied().filter_map(candidate).choose(&mut random);
        let chosen = local.or_else(|| {
            let (count, rack) = (registry.ids().count(), registry.rack_of(client));
            let start = random.random_range(0..count.max(1));
            let candidates =
                registry.ids().skip(start).chain(registry.ids().take(start)).filter_map(candidate);
            let distance = |other| rack.map(|rack| registry.topology.distance(rack, other));
            candidates
                .take(if rack.is_some() { MAX_CANDIDATES } else { 1 })
                .min_by_key(|(other, _)| distance(*other))
        });
        chosen.map(|(_, id)| id)
    }
}
