//! Space and health in sum, as Hadoop's reports give them.

use staddle_proto::hadoop::datanode_info_proto::AdminState;
use staddle_proto::hadoop::{
    DatanodeInfoProto, DatanodeReportTypeProto, DatanodeStorageProto, DatanodeStorageReportProto,
    StorageReportProto,
};
use staddle_proto::peer::DiskUsage;

use super::duty::Duty;
use super::manager::BlockManager;
use super::registry::{DiskId, NodeId};
use super::repair_queue::Need;

/// Bytes on live DataNodes, and counts of complete blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Stats {
    pub capacity: u64,
    pub used: u64,
    pub remaining: u64,
    /// With a good replica, and fewer than their file asks for.
    pub under_replicated: u64,
    /// Waiting for a copy, with one replica or none in service.
    pub endangered_blocks: u64,
    /// Waiting for a copy on a second rack.
    pub misplaced_blocks: u64,
    /// Without a good replica, in files that ask for just one.
    pub missing_single_blocks: u64,
    /// With a corrupt replica.
    pub corrupt_blocks: u64,
    /// Without a good replica.
    pub missing_blocks: u64,
    /// Replicas whose id or stamp this NameNode has not issued.
    pub blocks_in_future: u64,
    /// Replicas whose deletion has not been sent, or is of a live block and not yet reported, as of
    /// each DataNode's last heartbeat.
    pub pending_deletion_blocks: u64,
}

impl BlockManager {
    pub fn stats(&self) -> Stats {
        let totals = &self.registry.topology.totals;
        let (usage, endangered_blocks) = (totals.usage, self.repairs.count(Need::LastReplica));
        // The tally takes no account of duties, and the queue leaves out blocks being copied.
        let queued = endangered_blocks + self.repairs.count(Need::FewReplicas);
        Stats {
            capacity: usage.capacity,
            used: usage.used,
            remaining: usage.remaining,
            under_replicated: queued.max(self.tally.readable - self.tally.replicated),
            endangered_blocks,
            misplaced_blocks: self.repairs.count(Need::SecondRack),
            missing_single_blocks: self.lost_singles.len() as u64,
            corrupt_blocks: self.tally.with_corrupt_replica,
            missing_blocks: self.tally.complete - self.tally.readable,
            blocks_in_future: self.early.len() as u64,
            pending_deletion_blocks: totals.deletions,
        }
    }

    pub fn datanode_report(&self, kind: DatanodeReportTypeProto) -> Vec<DatanodeInfoProto> {
        let wanted = |&id: &NodeId| {
            let node = &self.registry[id];
            node.duty != Duty::Barred
                && match kind {
                    DatanodeReportTypeProto::All => true,
                    DatanodeReportTypeProto::Live => node.is_live(),
                    DatanodeReportTypeProto::Dead => node.dead,
                    DatanodeReportTypeProto::Decommissioning => {
                        node.admin_state() == AdminState::DecommissionInprogress
                    }
                    DatanodeReportTypeProto::EnteringMaintenance => {
                        node.admin_state() == AdminState::EnteringMaintenance
                    }
                    DatanodeReportTypeProto::InMaintenance => node.admin_state() == AdminState::InMaintenance,
                }
        };
        let report = |id: NodeId| {
            let node = &self.registry[id];
            let usage = self.registry.usage_of(node);
            DatanodeInfoProto {
                capacity: Some(usage.capacity),
                dfs_used: Some(usage.used),
                remaining: Some(usage.remaining),
                block_pool_used: Some(usage.used),
                non_dfs_used: Some(used_by_others(usage)),
                last_block_report_time: Some(node.last_report_wall_millis),
                xceiver_count: Some(node.transfers),
                num_blocks: Some(self.registry.replicas_on(id).try_into().unwrap_or(u32::MAX)),
                ..self.identify(node)
            }
        };
        self.registry.ids().filter(wanted).map(report).collect()
    }

    pub fn storage_report(&self, kind: DatanodeReportTypeProto) -> Vec<DatanodeStorageReportProto> {
        let of_disk = |&disk: &DiskId| {
            let disk = &self.registry[disk];
            let (usage, storage_uuid) = (disk.usage, disk.storage_id.clone());
            StorageReportProto {
                storage_uuid: storage_uuid.clone(),
                capacity: Some(usage.capacity),
                dfs_used: Some(usage.used),
                remaining: Some(usage.remaining),
                block_pool_used: Some(usage.used),
                non_dfs_used: Some(used_by_others(usage)),
                storage: Some(DatanodeStorageProto {
                    storage_uuid,
                    storage_type: Some(disk.storage_type.into()),
                }),
            }
        };
        let of_node = |datanode_info: DatanodeInfoProto| {
            let node = self.registry.find(&datanode_info.id.datanode_uuid).expect("it was just reported");
            let storage_reports = self.registry[node].disks.iter().map(of_disk).collect();
            DatanodeStorageReportProto { datanode_info, storage_reports }
        };
        self.datanode_report(kind).into_iter().map(of_node).collect()
    }
}

fn used_by_others(usage: DiskUsage) -> u64 {
    usage.capacity.saturating_sub(usage.used).saturating_sub(usage.remaining)
}
