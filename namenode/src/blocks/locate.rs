//! What clients and fsck are told about where replicas are.

use std::net::IpAddr;
use std::time::Duration;

use rand::seq::SliceRandom;
use staddle_proto::Wire;
use staddle_proto::hadoop::{DatanodeInfoProto, StorageTypeProto};

use super::census::{Census, Verdict};
use super::manager::{BlockManager, dice};
use super::registry::{DiskId, Node};
use super::replica_map::Holding;
use crate::namespace::{BlockInfo, BlockSlot, BlockState};

/// One replica, for fsck.
#[derive(Clone, Debug)]
pub struct ReplicaView {
    pub datanode: DatanodeInfoProto,
    pub storage_id: String,
    pub storage_type: StorageTypeProto,
    /// Damaged, or out of date.
    pub is_corrupt: bool,
    /// Its deletion has been ordered.
    pub is_excess: bool,
    /// Its DataNode has not been heard from lately.
    pub is_silent: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Located {
    pub disks: Vec<DiskId>,
    /// Every one of them is damaged or out of date.
    pub corrupt: bool,
}

impl BlockManager {
    /// Where to read a block, best first.
    pub fn locate(&self, slot: BlockSlot, info: &BlockInfo, now: Duration) -> Located {
        self.locate_for(None, slot, info, now)
    }

    /// The same, with the nearest first among equals. An unfinished block keeps its pipeline's order.
    pub fn locate_for(
        &self,
        reader: Option<IpAddr>,
        slot: BlockSlot,
        info: &BlockInfo,
        now: Duration,
    ) -> Located {
        let mut holdings = self.replicas.load(slot, info);
        let (mut disks, mut corrupt) = (Vec::new(), false);
        if info.state != BlockState::Complete {
            disks = self.writers(slot, info, &holdings);
        } else {
            holdings.retain(|holding| !self.registry[holding.disk].lost);
            // They may be turned off at any moment.
            let is_released = |disk| self.registry.owner(disk).is_released;
            if holdings.iter().any(|it| {
                it.verdict(info) == Verdict::Good
                    && !is_released(it.disk)
                    && self.is_responsive(self.registry.owner(it.disk), now)
            }) {
                holdings.retain(|holding| !is_released(holding.disk));
            }
            holdings.shuffle(&mut dice(now, slot.0.into()));
            if let Some(reader) = reader.map(|reader| reader.to_canonical()) {
                let topology = &self.registry.topology;
                let rack = (topology.racks_in_use > 1).then(|| self.registry.rack_of(reader)).flatten();
                holdings.sort_by_key(|holding| {
                    let node = self.registry.owner(holding.disk);
                    (node.ip != Some(reader), rack.map(|rack| topology.distance(rack, node.rack)))
                });
            }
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
        (self.identify(self.registry.owner(disk)), self.registry[disk].storage_id.clone())
    }

    /// The same DataNode, as the fields of its message.
    pub fn write_owner(&self, disk: DiskId, wire: &mut Wire) {
        let node = self.registry.owner(disk);
        wire.bytes(1, &node.encoded_id);
        wire.number(6, node.last_heard_wall_millis);
        wire.bytes(8, self.registry.topology.name(node.rack));
        wire.number(10, node.admin_state() as u32);
    }

    pub fn storage_id(&self, disk: DiskId) -> &str {
        &self.registry[disk].storage_id
    }

    /// Counts a block's replicas on working disks.
    pub fn census(&self, slot: BlockSlot, info: &BlockInfo) -> Census {
        let mut holdings = self.replicas.load(slot, info);
        holdings.retain(|holding| !self.registry[holding.disk].lost);
        Census::of(&holdings, info)
    }

    /// A replica on this disk against which nothing is known.
    pub fn view_of(&self, disk: DiskId) -> ReplicaView {
        let ((datanode, storage_id), storage_type) = (self.describe(disk), self.storage_type(disk));
        ReplicaView {
            datanode,
            storage_id,
            storage_type,
            is_corrupt: false,
            is_excess: false,
            is_silent: false,
        }
    }

    pub fn replicas_of(&self, slot: BlockSlot, info: &BlockInfo, now: Duration) -> Vec<ReplicaView> {
        let holdings = self.replicas.load(slot, info).into_iter().filter(|it| !self.registry[it.disk].lost);
        let views = holdings.map(|holding| {
            let verdict = holding.verdict(info);
            ReplicaView {
                is_corrupt: matches!(verdict, Verdict::Corrupt | Verdict::Stale),
                is_excess: verdict == Verdict::Doomed,
                is_silent: !self.is_responsive(self.registry.owner(holding.disk), now),
                ..self.view_of(holding.disk)
            }
        });
        views.collect()
    }

    /// Whether a complete block has no good replica, and no report on its way could show one.
    pub fn is_surely_lost(&self, slot: BlockSlot, info: &BlockInfo, now: Duration) -> bool {
        let is_worthless = |holding: &Holding| {
            self.registry[holding.disk].lost
                || matches!(holding.verdict(info), Verdict::Corrupt | Verdict::Stale)
                    && !holding.rejected
                    && self.is_confirmed(self.registry.owner(holding.disk), now)
        };
        let totals = &self.registry.topology.totals;
        info.state == BlockState::Complete
            && self.replicas.load(slot, info).iter().all(is_worthless)
            && !self.is_newly_started(now)
            // Every DataNode that is not dead has reported on its current stream.
            && totals.reporting.is_empty()
            && totals.reported == totals.live
    }

    pub fn min_replication(&self) -> u16 {
        self.settings.min_replication
    }

    pub fn live_datanodes(&self) -> usize {
        self.registry.topology.totals.live as usize
    }

    /// The racks that have a live DataNode in service.
    pub fn racks(&self) -> usize {
        self.registry.topology.racks_in_use
    }

    /// What is said of a DataNode besides its statistics.
    pub(super) fn identify(&self, node: &Node) -> DatanodeInfoProto {
        DatanodeInfoProto {
            id: node.id(),
            // A client gives this back when it excludes the DataNode, which dates the exclusion.
            last_update: Some(node.last_heard_wall_millis),
            location: Some(self.registry.topology.name(node.rack).to_owned()),
            admin_state: Some(node.admin_state().into()),
            ..Default::default()
        }
    }
}
