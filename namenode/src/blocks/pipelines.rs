//! Blocks that are not complete: where they are being written, and their recovery.
//!
//! A pipeline's disks are not in the journal. A NameNode that did not choose it goes by the reports.

use std::time::Duration;

use rand::seq::IteratorRandom;
use smallvec::SmallVec;
use staddle_proto::hadoop::DatanodeIdProto;
use staddle_proto::peer::to_data_node::Message;
use staddle_proto::peer::{Original, RecoverBlock, RecoveryResult};
use staddle_proto::{Block, BlockId, GenStamp};

use super::census::{Census, Verdict};
use super::manager::{BlockManager, dice};
use super::registry::{DiskId, NodeId};
use super::repair::{Awaited, REPORT_GRACE};
use super::replica_map::Holding;
use super::sessions::{Session, SessionError};
use crate::namespace::{BlockCatalog, BlockInfo, BlockSlot, BlockState, Writer};

/// A recovery that finds this many messages waiting for its primary is left to be tried again.
const MAX_QUEUED_RECOVERIES: usize = 4096;

#[derive(Default)]
pub(super) struct Pipeline {
    disks: SmallVec<[DiskId; 3]>,
    /// The stamp of the latest recovery.
    recovery: Option<GenStamp>,
    /// The storage id of a disk that may hold some of the block, has been lost, and may come back.
    lost_holder: Option<String>,
}

/// Stands for a DataNode in edits.
pub fn fingerprint(uuid: &str) -> u32 {
    crc32fast::hash(uuid.as_bytes())
}

impl BlockManager {
    /// Records the disks that a block is being written to, in pipeline order.
    pub fn expect_replicas(&mut self, slot: BlockSlot, disks: &[DiskId]) {
        let working = disks.iter().copied().filter(|&disk| self.registry.is_working(disk));
        self.pipelines.entry(slot).or_default().disks = working.collect();
    }

    /// The disks that a client names. A dead or unknown DataNode is left out.
    pub fn disks_of(&self, datanodes: &[DatanodeIdProto], storage_ids: &[String]) -> Vec<DiskId> {
        let find = |(index, datanode): (usize, &DatanodeIdProto)| {
            self.disk_named(&datanode.datanode_uuid, storage_ids.get(index).map_or("", String::as_str))
        };
        datanodes.iter().enumerate().filter_map(find).collect()
    }

    /// Whether the block, at the stamp and length in `info`, may become complete.
    pub fn has_minimum_replicas(&self, slot: BlockSlot, info: &BlockInfo) -> bool {
        self.census(slot, info).good >= self.settings.min_replication.min(info.replication).into()
    }

    pub fn fingerprints(&self, disks: &[DiskId]) -> SmallVec<[u32; 4]> {
        disks.iter().map(|&disk| fingerprint(&self.registry.owner(disk).address.uuid)).collect()
    }

    /// Has one of the block's holders carry out the recovery that `writer` has begun. If no result
    /// comes, call again with a new stamp.
    pub fn start_recovery(&mut self, slot: BlockSlot, info: &BlockInfo, writer: &Writer, now: Duration) {
        let recovery_stamp = writer.recovery.expect("a recovery has begun");
        let pipeline = self.pipelines.entry(slot).or_default();
        pipeline.recovery = Some(recovery_stamp);
        let (expected, lost_holder) = (pipeline.disks.clone(), pipeline.lost_holder.clone());

        // A report may be late, so the pipeline's members are asked whether or not they have sent one.
        // Every replica that is new enough is asked too: a damaged one still knows what was synced.
        let members = writer.pipeline.iter().flat_map(|&member| self.registry.with_fingerprint(member));
        let mut holders: Vec<_> = members.filter(|&id| !self.registry[id].dead).collect();
        holders.sort_unstable();
        holders.dedup();
        // Every member stores each synced byte, and a second one guards against a lost disk.
        let is_away =
            |disk: String| holders.iter().all(|&node| self.registry.find_disk(node, &disk).is_none());
        let needed = if lost_holder.is_some_and(is_away) { 2 } else { writer.pipeline.len().min(2) };
        let is_unwritten = info.block.length == 0 && !expected.is_empty();
        let lacks_witnesses = holders.len() < needed && !is_unwritten;
        let (members, holdings) = (holders.len(), self.replicas.load(slot, info));
        let current = holdings.iter().filter(|holding| holding.replica.block().stamp >= info.block.stamp);
        for disk in expected.into_iter().chain(current.map(|holding| holding.disk)) {
            let disk = &self.registry[disk];
            if !disk.lost && !holders.contains(&disk.node) {
                holders.push(disk.node);
            }
        }

        let responsive = holders.iter().filter(|&&node| self.is_responsive(&self.registry[node], now));
        let Some(&primary) = responsive.choose(&mut dice(now, recovery_stamp.0)) else { return };
        let others = holders.iter().filter(|&&node| node != primary);
        let command = RecoverBlock {
            block_id: info.block.id.0,
            stamp: info.block.stamp.0,
            length: info.block.length,
            durable_length: writer.durable_length,
            lacks_witnesses,
            bystanders: if writer.pipeline.is_empty() { 0 } else { (holders.len() - members) as u32 },
            recovery_stamp: recovery_stamp.0,
            truncate_to: writer.is_truncating.then_some(info.block.length),
            original: writer.original.map(|id| Original { block_id: id.0, stamp: info.block.stamp.0 }),
            others: others.map(|&node| self.registry[node].address.clone()).collect(),
        };
        let link = self.registry[primary].link.as_mut().expect("a responsive DataNode is connected");
        if link.outbox.len() < MAX_QUEUED_RECOVERIES {
            link.send(Message::Recover(command));
        }
    }

    /// The recovered block and its disks, unless the recovery failed or has been overtaken.
    pub(super) fn recovery_ended(
        &mut self,
        session: Session,
        result: &RecoveryResult,
        catalog: &impl BlockCatalog,
    ) -> Result<Option<(Block, Vec<DiskId>)>, SessionError> {
        self.link(session)?;
        let block = Block {
            id: BlockId(result.block_id),
            stamp: GenStamp(result.recovery_stamp),
            length: result.length,
        };
        let pipeline = catalog.find_block(block.id).and_then(|slot| self.pipelines.get(&slot));
        if pipeline.is_none_or(|pipeline| pipeline.recovery != Some(block.stamp)) {
            return Ok(None);
        }
        if !result.error.is_empty() {
            let primary = self.registry[session.node].name();
            tracing::warn!("DataNode {primary:?} could not recover blk_{}: {:?}", block.id, result.error);
            return Ok(None);
        }
        let disks = result
            .holders
            .iter()
            .filter_map(|holder| self.disk_named(&holder.datanode_uuid, &holder.storage_id));
        Ok(Some((block, disks.collect())))
    }

    /// The disks that an unfinished block is written to: its pipeline, or else those that have
    /// reported its current version or a later one.
    pub(super) fn writers(&self, slot: BlockSlot, info: &BlockInfo, holdings: &[Holding]) -> Vec<DiskId> {
        let mut disks = Vec::new();
        match self.pipelines.get(&slot).filter(|pipeline| !pipeline.disks.is_empty()) {
            Some(pipeline) => disks.extend(pipeline.disks.iter().filter_map(|&disk| {
                match self.holding_on(self.registry[disk].node, holdings) {
                    Some(holding) if matches!(holding.verdict(info), Verdict::Corrupt | Verdict::Doomed) => {
                        None
                    }
                    // The DataNode may have chosen another of its disks.
                    Some(holding) => Some(holding.disk),
                    None => Some(disk),
                }
            })),
            None => disks.extend(holdings.iter().filter_map(|holding| {
                matches!(holding.verdict(info), Verdict::Good | Verdict::Unfinished | Verdict::Ahead)
                    .then_some(holding.disk)
            })),
        }
        disks.retain(|&disk| !self.registry[disk].lost);
        disks
    }

    /// A block completes on its first reports. The rest of its pipeline gets time to send theirs.
    pub(super) fn await_pipeline(&mut self, slot: BlockSlot, info: &BlockInfo, holdings: &[Holding]) {
        if self.epoch.is_some() && !self.starting && Census::of(holdings, info).good < info.replication.into()
        {
            let writers = self.writers(slot, info, holdings).into_iter().map(|disk| self.registry[disk].node);
            let targets = writers.filter(|&node| self.registry[node].link.is_some()).collect();
            self.start_awaiting(slot, Awaited { targets, source: None, deadline: self.now + REPORT_GRACE });
        }
        self.pipelines.remove(&slot);
    }

    /// Takes lost disks out of a block's pipeline, remembering that there were some.
    pub(super) fn sweep_pipeline(&mut self, slot: BlockSlot, info: &BlockInfo, holdings: &[Holding]) {
        if info.state == BlockState::Complete {
            return;
        }
        let expected = self.pipelines.get(&slot).map_or(&[][..], |pipeline| &pipeline.disks);
        let mut disks = expected.iter().chain(holdings.iter().map(|holding| &holding.disk));
        if let Some(lost) = disks.find(|&&disk| self.registry[disk].lost) {
            let storage_id = self.registry[*lost].storage_id.clone();
            let pipeline = self.pipelines.entry(slot).or_default();
            pipeline.disks.retain(|disk| !self.registry[*disk].lost);
            pipeline.lost_holder = Some(storage_id);
        }
    }

    pub(super) fn pipeline_disks(&self) -> impl Iterator<Item = DiskId> {
        self.pipelines.values().flat_map(|pipeline| pipeline.disks.iter().copied())
    }

    /// Another active may change them.
    pub(super) fn forget_pipelines(&mut self) {
        self.pipelines.retain(|_, pipeline| {
            *pipeline = Pipeline { lost_holder: pipeline.lost_holder.take(), ..Pipeline::default() };
            pipeline.lost_holder.is_some()
        });
    }

    pub(super) fn holding_on<'a>(&self, node: NodeId, holdings: &'a [Holding]) -> Option<&'a Holding> {
        holdings.iter().find(|holding| self.registry[holding.disk].node == node)
    }

    /// Only the DataNode matters, since its report names the disk it really used.
    pub(super) fn disk_named(&self, uuid: &str, storage_id: &str) -> Option<DiskId> {
        let node = self.registry.find(uuid)?;
        self.registry.find_disk(node, storage_id).or(self.registry[node].disks.first().copied())
    }
}
