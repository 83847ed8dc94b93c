//! Choosing disks for new replicas: each on a different DataNode, with room for the block.

use std::net::IpAddr;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::seq::{IteratorRandom, SliceRandom};
use staddle_proto::hadoop::DatanodeInfoProto;

use super::manager::{BlockManager, dice};
use super::registry::{DiskId, Node, NodeId};
use super::replica_map::Holding;
use crate::namespace::BlockInfo;

/// The most DataNodes that one error gives a reason for.
const MAX_REASONS: usize = 50;

#[derive(Clone, Copy, Debug)]
pub struct TargetRequest<'a> {
    /// How many disks to choose, besides `existing`.
    pub count: usize,
    pub block_size: u64,
    pub writer: Option<IpAddr>,
    pub excluded: &'a [DatanodeInfoProto],
    /// The DataNodes that the pipeline already has.
    pub existing: &'a [DatanodeInfoProto],
}

/// Too few DataNodes can take a block. The message says why not, for each.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct NoTargets(String);

#[derive(Clone, Copy, Debug, thiserror::Error)]
enum Refusal {
    #[error("is excluded by the client")]
    Excluded,
    #[error("is already in the pipeline")]
    InPipeline,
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

impl BlockManager {
    /// Up to `count` new disks, in pipeline order. Fewer is an error only below the minimum
    /// replication, and only to reach that is a silent DataNode used.
    pub fn choose_targets(&self, request: &TargetRequest, now: Duration) -> Result<Vec<DiskId>, NoTargets> {
        let mut random = dice(now, 0);
        let eligible = self.registry.ids().filter(|&id| self.refusal(&self.registry[id], request).is_none());
        let (mut nodes, mut silent): (Vec<_>, Vec<_>) =
            eligible.partition(|&id| self.is_responsive(&self.registry[id], now));
        nodes.shuffle(&mut random);
        if let Some(writer) = request.writer.map(|writer| writer.to_canonical())
            && !request.existing.iter().any(|info| info.id.ip_addr.parse() == Ok(writer))
            && let Some(local) =
                nodes.iter().position(|&id| self.registry[id].address.ip.parse() == Ok(writer))
        {
            nodes.swap(0, local);
        }
        let minimum = usize::from(self.settings.min_replication).saturating_sub(request.existing.len());
        let minimum = minimum.max(1).min(request.count);
        silent.sort_by_key(|&id| self.registry[id].silence(now));
        nodes.extend(silent.into_iter().take(minimum.saturating_sub(nodes.len())));
        if nodes.len() < minimum {
            return Err(self.no_targets(request, nodes.len(), minimum));
        }
        Ok(self.choose_disks(nodes.iter().take(request.count), request.block_size, &mut random))
    }

    pub(super) fn choose_copy_targets(
        &self,
        info: &BlockInfo,
        count: usize,
        holdings: &[Holding],
        now: Duration,
    ) -> Vec<DiskId> {
        let mut random = dice(now, info.block.id.0);
        let size = info.block.length;
        let eligible = self.registry.ids().filter(|&id| {
            let node = &self.registry[id];
            self.is_confirmed(node, now)
                && self.holding_on(id, holdings).is_none()
                && self.unfit(node, size).is_none()
        });
        let nodes = eligible.sample(&mut random, count);
        self.choose_disks(nodes.iter(), size, &mut random)
    }

    fn choose_disks<'a>(
        &self,
        nodes: impl Iterator<Item = &'a NodeId>,
        size: u64,
        random: &mut SmallRng,
    ) -> Vec<DiskId> {
        let roomy_disk = |&id: &NodeId| {
            let disks = self.registry[id].disks.iter().copied();
            disks.filter(|&disk| self.registry[disk].usage.remaining >= size).choose(random)
        };
        nodes.filter_map(roomy_disk).collect()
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
        let free = node.disks.iter().map(|&disk| self.registry[disk].usage.remaining).max().unwrap_or(0);
        match &node.link {
            None if node.dead => Some(Refusal::Dead),
            None => Some(Refusal::Disconnected),
            Some(link) if !link.has_heartbeat => Some(Refusal::Starting),
            Some(_) => (free < needed.max(1)).then_some(Refusal::Full { free, needed }),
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
