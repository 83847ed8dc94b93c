//! Each DataNode's condition, for operators. It is read a slice at a time.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use staddle_config::canonical_host;
use staddle_proto::hadoop::datanode_info_proto::AdminState;
use staddle_proto::peer::{DataNodeAddress, DiskUsage};

use super::duty::Duty;
use super::manager::BlockManager;
use super::registry::Node;
use super::repair_queue::Need;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Contact {
    Heard,
    /// Disconnected or stale. Its replicas still count.
    Silent,
    Dead,
}

pub struct RosterEntry<'a> {
    pub address: &'a DataNodeAddress,
    pub rack: &'a str,
    pub contact: Contact,
    pub admin_state: AdminState,
    pub silence: Duration,
    pub transfers: u32,
    /// The repairs that it is sending.
    pub copies: u32,
    blocks: &'a BlockManager,
    node: &'a Node,
}

impl RosterEntry<'_> {
    pub fn usage(&self) -> DiskUsage {
        self.blocks.registry.usage_of(self.node)
    }

    pub fn disks(&self) -> usize {
        self.node.disks.len()
    }

    pub fn replicas(&self) -> u64 {
        self.node.disks.iter().map(|&disk| self.blocks.registry[disk].replicas).sum()
    }

    /// The blocks that keep it from leaving service, as far as an active knows.
    pub fn holdouts(&self) -> usize {
        let id = self.blocks.registry.find(&self.address.uuid);
        id.and_then(|id| self.blocks.holdouts.get(&id)).map_or(0, |slots| slots.len())
    }
}

impl BlockManager {
    pub fn roster_len(&self) -> usize {
        self.registry.nodes().count()
    }

    /// Without those that are barred, or dead and replaced at their address.
    pub fn roster(&self, places: Range<usize>, now: Duration) -> impl Iterator<Item = RosterEntry<'_>> {
        let nodes = self.registry.nodes().skip(places.start).take(places.len());
        nodes.filter(|node| node.duty != Duty::Barred && !self.is_replaced(node)).map(move |node| {
            RosterEntry {
                address: &node.address,
                rack: self.registry.topology.name(node.rack),
                contact: match node.dead {
                    true => Contact::Dead,
                    false if self.is_responsive(node, now) => Contact::Heard,
                    false => Contact::Silent,
                },
                admin_state: node.admin_state(),
                silence: node.silence(now),
                transfers: node.transfers,
                copies: node.copies,
                blocks: self,
                node,
            }
        })
    }

    /// Blocks that are short of replicas, and neither being copied nor waiting for their writer's reports.
    pub fn waiting_for_copies(&self) -> u64 {
        let queued = self.repairs.count(Need::LastReplica) + self.repairs.count(Need::FewReplicas);
        queued.max((self.tally.readable - self.tally.replicated).saturating_sub(self.awaited.len() as u64))
    }

    /// The blocks that are down to one replica, and how many the least replicated has, up to three.
    /// `copies` of the awaited blocks are being repaired. The others only lack their writers' reports.
    pub fn thinnest(&self, copies: u64) -> (u64, u64) {
        let settled = |count: u64| count.saturating_sub((self.awaited.len() as u64).saturating_sub(copies));
        // Only the queue knows of duties.
        let leaving = if self.holdouts.is_empty() { 0 } else { self.repairs.count(Need::LastReplica) };
        let fewest = [self.tally.single, self.tally.double].iter().position(|&count| settled(count) > 0);
        (settled(self.tally.last).max(leaving), fewest.map_or(3, |place| place as u64 + 1))
    }

    fn is_replaced(&self, node: &Node) -> bool {
        let is_successor =
            |other: &Node| !other.dead && other.address.transfer_port == node.address.transfer_port;
        let neighbours = || self.registry.on_host(&canonical_host(&node.address.ip).unwrap_or_default());
        node.dead && neighbours().iter().any(|&id| is_successor(&self.registry[id]))
    }
}
