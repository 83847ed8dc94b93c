//! A DataNode with two disks that keeps the protocol and stores no bytes.

use std::collections::{BTreeMap, VecDeque};

use staddle_proto::digest::{Digest, Replica, bucket_of};
use staddle_proto::hadoop::StorageTypeProto;
use staddle_proto::peer::{
    CopyResult, DataNodeAddress, Digests, DiskUsage, Heartbeat, ReplicaStatus, SendReport, ToDataNode,
    VerifyResult,
};
use staddle_proto::{Block, BlockId};

use crate::blocks::sessions::Session;

pub const DISKS: u32 = 2;

pub enum Upward {
    Replicas(Vec<(u32, Replica)>),
    Digests(Digests),
    ReportEnd,
    Copied(CopyResult),
    Verified(VerifyResult),
}

/// A stream to one NameNode, with the messages in flight each way.
pub struct Stream {
    pub session: Session,
    pub up: VecDeque<Upward>,
    pub down: VecDeque<ToDataNode>,
}

pub struct DataNode {
    pub address: DataNodeAddress,
    pub storage_ids: Vec<String>,
    pub storage_type: StorageTypeProto,
    pub free: u64,
    pub transfers: u32,
    pub replicas: BTreeMap<BlockId, Replica>,
    pub highest_epoch: u64,
    pub running: bool,
    /// Only its heartbeats get through to the NameNodes.
    pub reports_delayed: bool,
    /// It takes no message from the NameNodes.
    pub commands_delayed: bool,
    pub streams: [Option<Stream>; 2],
}

fn disk_of(id: BlockId) -> u32 {
    id.0 as u32 % DISKS
}

impl DataNode {
    pub fn new(number: usize) -> Self {
        let ip = format!("10.0.0.{number}");
        Self {
            address: DataNodeAddress {
                uuid: number.to_string(),
                ip,
                transfer_port: 9866,
                ..Default::default()
            },
            storage_ids: (0..DISKS).map(|disk| format!("DS-{number}-{disk}")).collect(),
            storage_type: StorageTypeProto::Disk,
            free: 1 << 40,
            transfers: 0,
            replicas: BTreeMap::new(),
            highest_epoch: 0,
            running: true,
            reports_delayed: false,
            commands_delayed: false,
            streams: [None, None],
        }
    }

    pub fn set(&mut self, block: Block, status: ReplicaStatus) {
        let replica = Replica::new(block, status);
        match status {
            ReplicaStatus::Deleted => self.replicas.remove(&block.id),
            _ => self.replicas.insert(block.id, replica),
        };
        for stream in self.streams.iter_mut().flatten() {
            stream.up.push_back(Upward::Replicas(vec![(disk_of(block.id), replica)]));
        }
    }

    pub fn holds(&self, block: Block) -> bool {
        self.replicas.get(&block.id) == Some(&Replica::new(block, ReplicaStatus::Finalized))
    }

    pub fn heartbeat(&self) -> Heartbeat {
        let usage = DiskUsage { capacity: 1 << 41, used: 0, remaining: self.free };
        Heartbeat { disks: vec![usage; DISKS as usize], transfers: self.transfers }
    }

    pub fn digests(&self) -> Digests {
        let mut disks = vec![Digest::default(); DISKS as usize];
        self.replicas.iter().for_each(|(&id, replica)| disks[disk_of(id) as usize].add(replica));
        Digests { epoch: self.highest_epoch, disks: disks.iter().map(Into::into).collect() }
    }

    pub fn report(&self, request: &SendReport) -> Vec<(u32, Replica)> {
        let is_asked = |id: BlockId| {
            request
                .disks
                .iter()
                .any(|asked| asked.disk == disk_of(id) && asked.buckets.contains(&(bucket_of(id) as u32)))
        };
        self.replicas
            .iter()
            .filter(|(id, _)| is_asked(**id))
            .map(|(&id, &replica)| (disk_of(id), replica))
            .collect()
    }
}
