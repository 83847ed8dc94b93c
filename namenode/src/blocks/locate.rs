//! What clients and operators are told about replicas and DataNodes.

use std::time::Duration;

use rand::seq::SliceRandom;
use staddle_proto::hadoop::{DatanodeIdProto, DatanodeInfoProto, DatanodeReportTypeProto};
use staddle_proto::peer::DiskUsage;

use super::census::{Census, Verdict};
use super::manager::{BlockManager, dice};
use super::registry::{DiskId, Node};
use crate::namespace::{BlockInfo, BlockSlot, BlockState};

const DEFAULT_RACK: &str = "/default-rack";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Located {
    pub disks: Vec<DiskId>,
    /// Every one of them is damaged or out of date.
    pub corrupt: bool,
}

/// Bytes on live DataNodes, and counts of complete blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub capacity: u64,
    pub used: u64,
    pub remaining: u64,
    /// With a good replica, and fewer than their file asks for.
    pub under_replicated: u64,
    /// With a corrupt replica.
    pub corrupt_blocks: u64,
    /// Without a good replica.
    pub missing_blocks: u64,
    /// Replicas whose id or stamp this NameNode has not issued.
    pub blocks_in_future: u64,
    /// Replicas whose deletion has not been sent, or is of a live block and not yet reported.
    pub pending_deletion_blocks: u64,
}

impl BlockManager {
    /// Where to read a block, best first.
    pub fn locate(&self, slot: BlockSlot, info: &BlockInfo, now: Duration) -> Located {
        let mut holdings = self.replicas.load(slot, info);
        let (mut disks, mut corrupt) = (Vec::new(), false);
        if info.state != BlockState::Complete {
            disks = self.writers(slot, info, &holdings);
        } else {
            holdings.retain(|holding| !self.registry[holding.disk].lost);
            holdings.shuffle(&mut dice(now, slot.0.into()));
            let with = |verdict| holdings.iter().filter(move |holding| holding.verdict(info) == verdict);
            // The writer has seen every replica with this stamp finalized; some reports are just late.
            disks.extend(with(Verdict::Good).chain(with(Verdict::Unfinished)).map(|holding| holding.disk));
            if disks.is_empty() {
                disks.extend(with(Verdict::Ahead).map(|holding| holding.disk));
            }
            if disks.is_empty() {
                disks.extend(with(Verdict::Corrupt).chain(with(Verdict::Stale)).map(|holding| holding.disk));
                corrupt = !disks.is_empty();
            }
        }
        disks.sort_by_key(|&disk| !self.is_responsive(self.registry.owner(disk), now));
        Located { disks, corrupt }
    }

    /// A disk's DataNode as a block's location, without its statistics, and the disk's storage id.
    pub fn describe(&self, disk: DiskId) -> (DatanodeInfoProto, String) {
        (identify(self.registry.owner(disk)), self.registry[disk].storage_id.clone())
    }

    /// Counts a block's replicas on working disks.
    pub fn census(&self, slot: BlockSlot, info: &BlockInfo) -> Census {
        let mut holdings = self.replicas.load(slot, info);
        holdings.retain(|holding| !self.registry[holding.disk].lost);
        Census::of(&holdings, info)
    }

    pub fn minimum_replicas(&self) -> u16 {
        self.settings.min_replication
    }

    pub fn min_replication(&self) -> u16 {
        self.settings.min_replication
    }

    pub fn stats(&self) -> Stats {
        let usage = self.usage(self.registry.not_dead());
        let unsent: usize = self.registry.links().map(|link| link.removed_blocks.len()).sum();
        let doomed: usize = self.registry.not_dead().map(|node| node.doomed.len()).sum();
        Stats {
            capacity: usage.capacity,
            used: usage.used,
            remaining: usage.remaining,
            under_replicated: self.tally.readable - self.tally.replicated,
            corrupt_blocks: self.tally.with_corrupt_replica,
            missing_blocks: self.tally.complete - self.tally.readable,
            blocks_in_future: self.early.len() as u64,
            pending_deletion_blocks: (unsent + doomed) as u64,
        }
    }

    pub fn datanode_report(&self, kind: DatanodeReportTypeProto) -> Vec<DatanodeInfoProto> {
        let wanted = |node: &&Node| match kind {
            DatanodeReportTypeProto::All => true,
            DatanodeReportTypeProto::Live => node.is_live(),
            DatanodeReportTypeProto::Dead => node.dead,
            DatanodeReportTypeProto::Decommissioning
            | DatanodeReportTypeProto::EnteringMaintenance
            | DatanodeReportTypeProto::InMaintenance => false,
        };
        let report = |node: &Node| {
            let usage = self.usage([node].into_iter());
            DatanodeInfoProto {
                capacity: Some(usage.capacity),
                dfs_used: Some(usage.used),
                remaining: Some(usage.remaining),
                block_pool_used: Some(usage.used),
                non_dfs_used: Some(usage.capacity.saturating_sub(usage.used).saturating_sub(usage.remaining)),
                last_update: Some(node.last_heard_wall_millis),
                xceiver_count: Some(node.transfers),
                ..identify(node)
            }
        };
        self.registry.nodes().filter(wanted).map(report).collect()
    }

    pub fn live_datanodes(&self) -> usize {
        self.registry.nodes().filter(|node| node.is_live()).count()
    }

    fn usage<'a>(&self, nodes: impl Iterator<Item = &'a Node>) -> DiskUsage {
        let disks = nodes.flat_map(|node| &node.disks).map(|&disk| self.registry[disk].usage);
        disks.fold(DiskUsage::default(), |sum, disk| DiskUsage {
            capacity: sum.capacity.saturating_add(disk.capacity),
            used: sum.used.saturating_add(disk.used),
            remaining: sum.remaining.saturating_add(disk.remaining),
        })
    }
}

fn identify(node: &Node) -> DatanodeInfoProto {
    let address = &node.address;
    let id = DatanodeIdProto {
        ip_addr: address.ip.clone(),
        host_name: address.host_name.clone(),
        datanode_uuid: address.uuid.clone(),
        xfer_port: address.transfer_port,
        info_port: address.http_port,
        ipc_port: address.ipc_port,
    };
    DatanodeInfoProto { id, location: Some(DEFAULT_RACK.into()), ..Default::default() }
}
