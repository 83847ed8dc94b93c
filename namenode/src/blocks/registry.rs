//! The DataNodes that have registered, and their disks.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Index, IndexMut};
use std::task::Waker;
use std::time::Duration;

use staddle_proto::digest::Digest;
use staddle_proto::peer::{DataNodeAddress, DiskUsage, ReportedReplica, to_data_node};
use staddle_proto::{BlockId, Epoch};

use super::replica_map::{Holding, MAX_DISKS};
use super::reports::Comparison;
use crate::namespace::BlockSlot;

/// One disk of one DataNode. The number of a lost disk is reused once its replicas are forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DiskId(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NodeId(u32);

pub(super) struct Disk {
    pub node: NodeId,
    pub storage_id: String,
    pub usage: DiskUsage,
    /// Of exactly the replicas that this NameNode remembers on it.
    pub digest: Digest,
    /// It failed, or its DataNode died. If it comes back it gets a new id.
    pub lost: bool,
}

#[derive(Default)]
pub(super) struct Node {
    pub address: DataNodeAddress,
    /// In the registration's order. Empty when it is dead.
    pub disks: Vec<DiskId>,
    pub dead: bool,
    pub last_heard: Duration,
    pub last_heard_wall_millis: u64,
    pub transfers: u32,
    /// Copies it has been told to send and has not finished.
    pub copies: u32,
    /// Blocks whose replica here is doomed.
    pub doomed: BTreeSet<BlockSlot>,
    pub link: Option<Link>,
}

/// What lasts only as long as a DataNode's stream.
#[derive(Default)]
pub(super) struct Link {
    pub stream: u64,
    pub has_heartbeat: bool,
    /// A comparison has ended on this stream.
    pub has_reported: bool,
    pub comparison: Comparison,
    pub wants_digests: bool,
    pub digests_due: Option<Duration>,
    /// The epoch that the DataNode named in the last comparison that ended.
    pub compared_at: Option<Epoch>,
    pub removed_blocks: VecDeque<BlockId>,
    pub doomed_replicas: Vec<ReportedReplica>,
    /// Copies, which are throttled; recoveries, which are capped; and one request for a report.
    pub outbox: VecDeque<to_data_node::Message>,
    pub waker: Option<Waker>,
}

impl Link {
    pub fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    pub fn send(&mut self, message: to_data_node::Message) {
        self.outbox.push_back(message);
        self.wake();
    }

    pub fn request_digests(&mut self) {
        self.wants_digests = true;
        self.wake();
    }

    pub fn request_digests_by(&mut self, time: Duration) {
        self.digests_due = Some(self.digests_due.map_or(time, |due| due.min(time)));
    }
}

/// However a link ends, with its manager too, its stream finds out at once.
impl Drop for Link {
    fn drop(&mut self) {
        self.wake();
    }
}

impl Node {
    pub fn name(&self) -> String {
        format!("{}:{}", self.address.ip, self.address.transfer_port)
    }

    /// Not dead, nor registered so lately that it cannot take a block yet.
    pub fn is_live(&self) -> bool {
        !self.dead && self.link.as_ref().is_none_or(|link| link.has_heartbeat)
    }

    pub fn silence(&self, now: Duration) -> Duration {
        now.saturating_sub(self.last_heard)
    }
}

#[derive(Default)]
pub(super) struct Registry {
    nodes: Vec<Node>,
    by_uuid: BTreeMap<String, NodeId>,
    disks: Vec<Disk>,
    free_disks: Vec<DiskId>,
}

impl Registry {
    pub fn find(&self, uuid: &str) -> Option<NodeId> {
        self.by_uuid.get(uuid).copied()
    }

    pub fn find_or_add(&mut self, uuid: &str) -> NodeId {
        *self.by_uuid.entry(uuid.to_owned()).or_insert_with(|| {
            self.nodes.push(Node::default());
            NodeId(self.nodes.len() as u32 - 1)
        })
    }

    pub fn get_mut(&mut self, id: NodeId) -> Option<&mut Node> {
        self.nodes.get_mut(id.0 as usize)
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len() as u32).map(NodeId)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter()
    }

    pub fn not_dead(&self) -> impl Iterator<Item = &Node> {
        self.nodes().filter(|node| !node.dead)
    }

    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.nodes().filter_map(|node| node.link.as_ref())
    }

    pub fn links_mut(&mut self) -> impl Iterator<Item = &mut Link> {
        self.nodes.iter_mut().filter_map(|node| node.link.as_mut())
    }

    pub fn owner(&self, disk: DiskId) -> &Node {
        &self[self[disk].node]
    }

    pub fn owner_mut(&mut self, disk: DiskId) -> &mut Node {
        let node = self[disk].node;
        &mut self[node]
    }

    pub fn is_working(&self, disk: DiskId) -> bool {
        self.disks.get(disk.0 as usize).is_some_and(|disk| !disk.lost)
    }

    pub fn find_disk(&self, node: NodeId, storage_id: &str) -> Option<DiskId> {
        self[node].disks.iter().copied().find(|&disk| self[disk].storage_id == storage_id)
    }

    pub fn room_for_disks(&self) -> usize {
        MAX_DISKS - self.disks.len() + self.free_disks.len()
    }

    pub fn add_disk(&mut self, node: NodeId, storage_id: String) -> DiskId {
        let disk =
            Disk { node, storage_id, usage: DiskUsage::default(), digest: Digest::default(), lost: false };
        if let Some(id) = self.free_disks.pop() {
            self[id] = disk;
            return id;
        }
        self.disks.push(disk);
        DiskId(self.disks.len() as u32 - 1)
    }

    /// Accounts for a holding that is being dropped from its block.
    pub fn forget(&mut self, slot: BlockSlot, holding: &Holding) {
        self[holding.disk].digest.remove(&holding.replica);
        if holding.doomed {
            self.owner_mut(holding.disk).doomed.remove(&slot);
        }
    }

    /// Nothing may refer to the disk any more.
    pub fn free_disk(&mut self, disk: DiskId) {
        self.free_disks.push(disk);
    }
}

impl Index<NodeId> for Registry {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl IndexMut<NodeId> for Registry {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }
}

impl Index<DiskId> for Registry {
    type Output = Disk;

    fn index(&self, id: DiskId) -> &Disk {
        &self.disks[id.0 as usize]
    }
}

impl IndexMut<DiskId> for Registry {
    fn index_mut(&mut self, id: DiskId) -> &mut Disk {
        &mut self.disks[id.0 as usize]
    }
}
