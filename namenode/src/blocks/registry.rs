//! The DataNodes that have registered, and their disks.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::IpAddr;
use std::ops::{Index, IndexMut};
use std::task::Waker;
use std::time::Duration;

use prost::Message;
use staddle_config::canonical_host;
use staddle_proto::digest::Digest;
use staddle_proto::hadoop::{DatanodeIdProto, StorageTypeProto};
use staddle_proto::peer::{DataNodeAddress, DiskUsage, ReportedReplica, to_data_node};
use staddle_proto::{BlockId, Epoch};

use super::duty::Duty;
use super::pipelines::fingerprint;
use super::replica_map::{Holding, MAX_DISKS};
use super::reports::Comparison;
use super::topology::{RackId, Share, Topology};
use crate::namespace::BlockSlot;

/// One disk of one DataNode. The number of a lost disk is reused once its replicas are forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DiskId(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NodeId(u32);

pub(super) struct Disk {
    pub node: NodeId,
    pub storage_id: String,
    pub storage_type: StorageTypeProto,
    pub usage: DiskUsage,
    /// Of exactly the replicas that this NameNode remembers on it.
    pub digest: Digest,
    pub replicas: u64,
    /// It failed, or its DataNode died. If it comes back it gets a new id.
    pub lost: bool,
}

#[derive(Default)]
pub(super) struct Node {
    pub address: DataNodeAddress,
    /// Its [`id`](Self::id) on the wire, which every location of a block repeats.
    pub encoded_id: Vec<u8>,
    pub ip: Option<IpAddr>,
    /// Where its last stream came from.
    pub source: Option<IpAddr>,
    pub rack: RackId,
    pub duty: Duty,
    /// Its decommission, or its way into maintenance, is finished.
    pub is_released: bool,
    /// What the totals have of it.
    pub share: Share,
    /// A comparison has ended on some stream.
    pub has_reported: bool,
    pub awaits_turn: bool,
    /// In the registration's order. Empty when it is dead, unless it is in maintenance.
    pub disks: Vec<DiskId>,
    pub dead: bool,
    pub last_heard: Duration,
    pub last_heard_wall_millis: u64,
    /// The time of the last heartbeat before the last comparison ended.
    pub last_report_wall_millis: u64,
    pub transfers: u32,
    /// Copies it has been told to send and has not finished.
    pub copies: u32,
    /// Blocks whose replica here is doomed.
    pub doomed: BTreeSet<BlockSlot>,
    /// Blocks whose replica here it is to verify, since a reader complained.
    pub accused: BTreeSet<BlockId>,
    pub link: Option<Link>,
}

/// What lasts only as long as a DataNode's stream.
#[derive(Default)]
pub(super) struct Link {
    pub stream: u64,
    pub has_heartbeat: bool,
    pub is_stopping: bool,
    /// When its first heartbeat came.
    pub since_wall_millis: Option<u64>,
    /// A comparison has ended on this stream.
    pub has_reported: bool,
    pub comparison: Comparison,
    /// The keys of block tokens have rolled since it was last sent them.
    pub wants_keys: bool,
    pub wants_digests: bool,
    pub digests_due: Option<Duration>,
    /// The epoch that the DataNode named in the last comparison that ended.
    pub compared_at: Option<Epoch>,
    pub removed_blocks: VecDeque<BlockId>,
    pub doomed_replicas: Vec<ReportedReplica>,
    /// Copies, which are throttled; recoveries and verifications, which are capped; one request for a report; one bandwidth.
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

    /// How clients know it.
    pub fn id(&self) -> DatanodeIdProto {
        let address = &self.address;
        DatanodeIdProto {
            ip_addr: address.ip.clone(),
            host_name: address.host_name.clone(),
            datanode_uuid: address.uuid.clone(),
            xfer_port: address.transfer_port,
            info_port: address.http_port,
            ipc_port: address.ipc_port,
            info_secure_port: Some(address.https_port).filter(|&port| port != 0),
        }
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
    by_fingerprint: BTreeSet<(u32, NodeId)>,
    /// Under their addresses and their host names.
    by_host: BTreeMap<String, Vec<NodeId>>,
    pub topology: Topology,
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
            let id = NodeId(self.nodes.len() as u32 - 1);
            self.by_fingerprint.insert((fingerprint(uuid), id));
            id
        })
    }

    pub fn with_fingerprint(&self, print: u32) -> impl Iterator<Item = NodeId> {
        self.by_fingerprint.range((print, NodeId(0))..=(print, NodeId(u32::MAX))).map(|entry| entry.1)
    }

    pub fn on_host(&self, host: &str) -> &[NodeId] {
        self.by_host.get(host).map_or(&[], Vec::as_slice)
    }

    pub fn set_address(&mut self, id: NodeId, address: DataNodeAddress) {
        let hosts = |address: &DataNodeAddress| -> BTreeSet<String> {
            [&address.ip, &address.host_name].into_iter().filter_map(|host| canonical_host(host)).collect()
        };
        for host in hosts(&self[id].address) {
            self.by_host.entry(host).or_default().retain(|other| *other != id);
        }
        for host in hosts(&address) {
            self.by_host.entry(host).or_default().push(id);
        }
        self[id].ip = address.ip.parse().ok().map(|ip: IpAddr| ip.to_canonical());
        self[id].address = address;
        self[id].encoded_id = self[id].id().encode_to_vec();
    }

    /// The rack of a client's machine, if it runs a DataNode or has been looked up.
    pub fn rack_of(&self, client: IpAddr) -> Option<RackId> {
        let client = client.to_canonical();
        let local = || self.on_host(&client.to_string()).first().map(|&id| self[id].rack);
        self.topology.clients.get(&client).copied().or_else(local)
    }

    /// Brings the totals up to date with one DataNode.
    pub fn recount(&mut self, id: NodeId) {
        let node = &self[id];
        let serves = node.is_live() && node.duty == Duty::Serve;
        let link = node.link.as_ref();
        let share = Share {
            is_live: node.is_live(),
            has_reported: link.is_some_and(|link| link.has_reported),
            is_reporting: link.is_some_and(|link| !link.has_reported),
            serves_on: serves.then_some(node.rack),
            types: (node.disks.iter().filter(|_| serves))
                .fold(0, |bits, &disk| bits | 1 << self[disk].storage_type as u8),
            // As in Hadoop, the room on a DataNode that is out of service does not count.
            usage: match self.usage_of(node) {
                usage if serves => usage,
                DiskUsage { used, .. } if !node.dead => DiskUsage { capacity: used, used, remaining: 0 },
                _ => DiskUsage::default(),
            },
            transfers: if serves { node.transfers.into() } else { 0 },
            deletions: link.map_or(0, |link| link.removed_blocks.len() + node.doomed.len()) as u64,
        };
        let old = std::mem::replace(&mut self[id].share, share);
        self.topology.replace_share(id, old, share);
    }

    pub fn usage_of(&self, node: &Node) -> DiskUsage {
        node.disks.iter().map(|&disk| self[disk].usage).fold(DiskUsage::default(), |sum, disk| DiskUsage {
            capacity: sum.capacity.saturating_add(disk.capacity),
            used: sum.used.saturating_add(disk.used),
            remaining: sum.remaining.saturating_add(disk.remaining),
        })
    }

    pub fn replicas_on(&self, id: NodeId) -> u64 {
        self[id].disks.iter().map(|&disk| self[disk].replicas).sum()
    }

    /// The next few DataNodes in a round that `cursor` keeps track of.
    pub fn next_ids(&self, cursor: &mut usize, most: usize) -> impl Iterator<Item = NodeId> + use<> {
        let (start, all) = (*cursor, self.nodes.len());
        *cursor = (start + most.min(all)) % all.max(1);
        (start..start + most.min(all)).map(move |index| NodeId((index % all) as u32))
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
        let disk = Disk {
            node,
            storage_id,
            storage_type: StorageTypeProto::Disk,
            usage: DiskUsage::default(),
            digest: Digest::default(),
            replicas: 0,
            lost: false,
        };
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
