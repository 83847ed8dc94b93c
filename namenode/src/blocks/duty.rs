//! Taking DataNodes out of service: decommission and maintenance.
//!
//! Nothing here is stored. A NameNode has the duties from its hosts files, and an active works out
//! from the replicas which blocks still hold a DataNode back, whenever one of them changes.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use staddle_proto::hadoop::datanode_info_proto::AdminState;
use staddle_proto::peer::DataNodeAddress;

use super::block_set::BlockSet;
use super::census::Verdict;
use super::coverage::Coverage;
use super::manager::BlockManager;
use super::registry::{Node, NodeId};
use super::replica_map::Holding;
use crate::namespace::{BlockInfo, BlockSlot, BlockState};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Duty {
    #[default]
    Serve,
    Decommission,
    /// Its replicas are expected back, however long it is silent, until this time.
    Maintenance(Duration),
    /// `dfs.hosts` does not list it.
    Barred,
}

/// What the operator's files say of a DataNode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    /// `None` leaves it where it was.
    pub rack: Option<String>,
    pub duty: Duty,
}

impl Node {
    pub fn admin_state(&self) -> AdminState {
        match (self.duty, self.is_released) {
            (Duty::Serve | Duty::Barred, _) => AdminState::Normal,
            (Duty::Decommission, false) => AdminState::DecommissionInprogress,
            (Duty::Decommission, true) => AdminState::Decommissioned,
            (Duty::Maintenance(_), false) => AdminState::EnteringMaintenance,
            (Duty::Maintenance(_), true) => AdminState::InMaintenance,
        }
    }
}

impl BlockManager {
    /// Every DataNode that has ever registered here, and where its stream came from.
    pub fn addresses(&self) -> Vec<(DataNodeAddress, Option<IpAddr>)> {
        self.registry.nodes().map(|node| (node.address.clone(), node.source)).collect()
    }

    pub fn set_standing(&mut self, uuid: &str, standing: &Standing) {
        let Some(id) = self.registry.find(uuid) else { return };
        if let Some(rack) = standing.rack.as_deref().map(|name| self.registry.topology.rack_named(name))
            && std::mem::replace(&mut self.registry[id].rack, rack) != rack
            && self.registry.replicas_on(id) > 0
        {
            self.rescan();
        }
        let has_expired = matches!(standing.duty, Duty::Maintenance(until) if until <= self.now);
        self.set_duty(id, if has_expired { Duty::Serve } else { standing.duty });
    }

    /// Whether this unfinished block is on a DataNode that is being decommissioned.
    pub fn blocks_decommission(&self, slot: BlockSlot, info: &BlockInfo) -> bool {
        let holdings = self.replicas.load(slot, info);
        let mut disks =
            self.writers(slot, info, &holdings).into_iter().chain(holdings.iter().map(|it| it.disk));
        disks.any(|disk| self.registry.owner(disk).admin_state() == AdminState::DecommissionInprogress)
    }

    pub(super) fn set_duty(&mut self, id: NodeId, duty: Duty) {
        let node = &mut self.registry[id];
        let old = std::mem::replace(&mut node.duty, duty);
        if std::mem::discriminant(&old) != std::mem::discriminant(&duty) {
            node.is_released = false;
            if node.dead || duty == Duty::Barred {
                self.bury(id);
            }
            match duty {
                Duty::Decommission | Duty::Maintenance(_) => {
                    _ = self.holdouts.insert(id, BlockSet::default())
                }
                Duty::Serve | Duty::Barred => _ = self.holdouts.remove(&id),
            }
            self.rescan();
        }
        self.recount(id);
    }

    /// The block holds none of these DataNodes back, until it is reviewed again.
    pub(super) fn drop_holdouts(&mut self, slot: BlockSlot, holdings: &[Holding]) {
        if self.holdouts.is_empty() {
            return;
        }
        for holding in holdings {
            if let Some(holdouts) = self.holdouts.get_mut(&self.registry[holding.disk].node) {
                holdouts.remove(slot);
            }
        }
    }

    pub(super) fn review_holdouts(
        &mut self,
        slot: BlockSlot,
        info: &BlockInfo,
        holdings: &[Holding],
        coverage: &Coverage,
    ) {
        if self.holdouts.is_empty() {
            return;
        }
        for holding in holdings {
            let id = self.registry[holding.disk].node;
            let is_safe = match self.registry[id].duty {
                Duty::Decommission => self.is_safe_for_good(info, coverage),
                _ => self.is_safe_for_a_while(info, holdings),
            };
            match self.holdouts.get_mut(&id) {
                Some(holdouts) if is_safe => holdouts.remove(slot),
                Some(holdouts) => holdouts.insert(slot),
                None => {}
            }
        }
    }

    /// A file may ask for more replicas than the cluster has DataNodes, so the default number will do.
    fn is_safe_for_good(&self, info: &BlockInfo, coverage: &Coverage) -> bool {
        let enough = coverage.wanted.clamp(1, self.settings.default_replication.into());
        info.state == BlockState::Complete && coverage.serving >= enough && !coverage.is_misplaced()
    }

    fn is_safe_for_a_while(&self, info: &BlockInfo, holdings: &[Holding]) -> bool {
        let stays = |holding: &&Holding| {
            let is_current = match holding.verdict(info) {
                Verdict::Good => true,
                Verdict::Unfinished | Verdict::Ahead => info.state != BlockState::Complete,
                _ => false,
            };
            is_current && self.registry.owner(holding.disk).duty == Duty::Serve
        };
        holdings.iter().filter(stays).count()
            >= self.settings.maintenance_replication.min(info.replication).into()
    }

    /// Tells the operator, through their states, which DataNodes may now be turned off.
    pub(super) fn release_datanodes(&mut self) {
        if self.epoch.is_none() || self.starting || self.scan.is_due() {
            return;
        }
        let is_known = |node: &Node| match node.link {
            Some(_) => self.is_confirmed(node, self.now),
            // What a dead DataNode held is forgotten, so any block that is short may be one of its.
            None => {
                node.has_reported && !node.disks.is_empty() || self.tally.replicated == self.tally.complete
            }
        };
        let free = self
            .holdouts
            .iter()
            .filter(|(id, holdouts)| holdouts.len() == 0 && is_known(&self.registry[**id]));
        let mut free: BTreeSet<NodeId> = free.map(|(id, _)| *id).collect();
        if free.is_empty() {
            return;
        }
        // A writer may have been sent there and not have arrived yet.
        for id in self.pipeline_disks().map(|disk| self.registry[disk].node) {
            if self.registry[id].duty == Duty::Decommission {
                free.remove(&id);
            }
        }
        for id in free {
            self.holdouts.remove(&id);
            let node = &mut self.registry[id];
            node.is_released = true;
            tracing::info!("DataNode {:?} is now {}", node.name(), node.admin_state().as_str_name());
        }
    }
}
