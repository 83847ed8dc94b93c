//! What fsck finds about a file, a block and a replica. The field names are those of `--json`.

use serde::Serialize;
use staddle_proto::hadoop::datanode_info_proto::AdminState;

use crate::blocks::ReplicaView;
use crate::namespace::{BlockInfo, BlockSlot, BlockState, Inode};
use crate::ops::Reading;

#[derive(Serialize)]
pub struct FileFinding {
    pub path: String,
    pub is_directory: bool,
    pub is_open: bool,
    pub length: u64,
    pub replication: u16,
    pub block_count: usize,
    /// Those with a fault, or all of them if they were asked for.
    pub blocks: Vec<BlockFinding>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Healthy,
    UnderConstruction,
    UnderReplicated,
    /// It has replicas, and none is good.
    Corrupt,
    Missing,
}

/// Good replicas, by their DataNodes' states.
#[derive(Clone, Copy, Default, Serialize)]
pub struct GoodReplicas {
    pub live: u64,
    pub decommissioned: u64,
    pub decommissioning: u64,
    pub entering_maintenance: u64,
    pub in_maintenance: u64,
}

#[derive(Serialize)]
pub struct BlockFinding {
    pub index: usize,
    pub id: u64,
    pub stamp: u64,
    pub length: u64,
    pub health: Health,
    pub expected_replicas: u64,
    pub good_replicas: GoodReplicas,
    pub racks_lacking: usize,
    /// Only if they were asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replicas: Vec<ReplicaFinding>,
}

#[derive(Serialize)]
pub struct ReplicaFinding {
    pub address: String,
    pub host_name: String,
    pub rack: String,
    pub storage_id: String,
    pub storage_type: &'static str,
    pub state: ReplicaState,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplicaState {
    Live,
    Corrupt,
    Excess,
    Decommissioned,
    Decommissioning,
    EnteringMaintenance,
    InMaintenance,
    /// Its DataNode has not been heard from lately.
    Stale,
}

impl FileFinding {
    pub fn new(inode: Inode<'_>, blocks: Vec<BlockFinding>) -> Self {
        let is_file = !inode.is_directory();
        Self {
            path: inode.path(),
            is_directory: !is_file,
            is_open: inode.writer().is_some(),
            length: if is_file { inode.length() } else { 0 },
            replication: if is_file { inode.profile().replication } else { 0 },
            block_count: inode.blocks().len(),
            blocks,
        }
    }
}

impl GoodReplicas {
    pub fn total(&self) -> u64 {
        self.live
            + self.decommissioned
            + self.decommissioning
            + self.entering_maintenance
            + self.in_maintenance
    }
}

impl BlockFinding {
    pub fn new(
        index: usize,
        (slot, info): (BlockSlot, BlockInfo),
        with_replicas: bool,
        reading: Reading<'_>,
    ) -> Self {
        let blocks = &reading.state.blocks;
        let (coverage, is_complete) = (blocks.coverage(slot, &info), info.state == BlockState::Complete);
        let mut replicas: Vec<ReplicaFinding> = Vec::new();
        if !is_complete {
            let writers = blocks.locate(slot, &info, reading.now).disks.into_iter();
            replicas.extend(writers.map(|disk| blocks.view_of(disk).into()));
        } else if with_replicas || coverage.leaving + coverage.resting > 0 {
            replicas.extend(blocks.replicas_of(slot, &info, reading.now).into_iter().map(Into::into));
        }
        let count =
            |state, most: usize| replicas.iter().filter(|it| it.state == state).count().min(most) as u64;
        let decommissioned = count(ReplicaState::Decommissioned, coverage.leaving);
        let in_maintenance = count(ReplicaState::InMaintenance, coverage.resting);
        let good_replicas = GoodReplicas {
            live: coverage.serving as u64,
            decommissioned,
            decommissioning: coverage.leaving as u64 - decommissioned,
            entering_maintenance: coverage.resting as u64 - in_maintenance,
            in_maintenance,
        };
        let expected_replicas = if is_complete { info.replication.into() } else { replicas.len() as u64 };
        let health = match good_replicas.total() {
            _ if !is_complete => Health::UnderConstruction,
            0 if coverage.bad > 0 => Health::Corrupt,
            0 => Health::Missing,
            good if good < expected_replicas => Health::UnderReplicated,
            _ => Health::Healthy,
        };
        replicas.retain(|_| with_replicas);
        let is_misplaced = is_complete && coverage.is_misplaced();
        Self {
            index,
            id: info.block.id.0,
            stamp: info.block.stamp.0,
            length: info.block.length,
            health,
            expected_replicas,
            good_replicas,
            racks_lacking: if is_misplaced { coverage.wanted_racks - coverage.racks } else { 0 },
            replicas,
        }
    }

    pub fn is_lost(&self) -> bool {
        matches!(self.health, Health::Corrupt | Health::Missing)
    }

    pub fn has_fault(&self) -> bool {
        self.is_lost() || self.health == Health::UnderReplicated || self.racks_lacking > 0
    }
}

impl From<ReplicaView> for ReplicaFinding {
    fn from(view: ReplicaView) -> Self {
        let state = match view.datanode.admin_state() {
            _ if view.is_corrupt => ReplicaState::Corrupt,
            _ if view.is_excess => ReplicaState::Excess,
            AdminState::Decommissioned => ReplicaState::Decommissioned,
            AdminState::DecommissionInprogress => ReplicaState::Decommissioning,
            AdminState::EnteringMaintenance => ReplicaState::EnteringMaintenance,
            AdminState::InMaintenance => ReplicaState::InMaintenance,
            AdminState::Normal if view.is_silent => ReplicaState::Stale,
            AdminState::Normal => ReplicaState::Live,
        };
        let (id, rack) = (view.datanode.id, view.datanode.location.unwrap_or_default());
        let address = format!("{}:{}", id.ip_addr, id.xfer_port);
        Self {
            address,
            host_name: id.host_name,
            rack,
            storage_id: view.storage_id,
            storage_type: view.storage_type.as_str_name(),
            state,
        }
    }
}
