//! Learning what DataNodes hold: from changes as they happen, and by comparing digests.
//!
//! A disk's digest covers exactly the replicas remembered here. So anything that is dropped to keep
//! a bound, or lost with a stream, shows as a difference and is reported again.

use std::mem;
use std::time::Duration;

use staddle_proto::digest::{BUCKETS, Digest, Replica, bucket_of};
use staddle_proto::peer::to_data_node::Message;
use staddle_proto::peer::{Digests, DiskBuckets, ReplicaStatus, SendReport};
use staddle_proto::{BlockId, Epoch};

use super::block_set::BlockSet;
use super::manager::BlockManager;
use super::registry::{DiskId, NodeId};
use super::replica_map::Holding;
use super::sessions::{Session, SessionError};
use crate::namespace::{BlockCatalog, BlockInfo, BlockSlot};

/// Replicas kept while their edits have not arrived.
pub(super) const MAX_EARLY_REPLICAS: usize = 1 << 17;
/// Ids of removed blocks that wait to be sent to one DataNode.
pub(super) const MAX_QUEUED_DELETIONS: usize = 1 << 16;
/// Reports that may take replicas away at one time. Each needs up to two bits a block.
const MAX_CHECKED_REPORTS: usize = 16;
/// Heartbeats before a DataNode is asked again for early replicas that did not fit.
const EARLY_RETRY_HEARTBEATS: u32 = 3;

/// How far a DataNode is in matching this NameNode's knowledge with its disks.
#[derive(Default)]
pub(super) enum Comparison {
    #[default]
    Idle,
    Asked,
    Reporting(Report),
    /// The scan with this number takes away the replicas that the report did not name.
    Sweeping(Report, u64),
}

pub(super) struct Report {
    epoch: Epoch,
    /// The buckets asked for, on each disk that has any.
    buckets: Vec<(DiskId, [bool; BUCKETS])>,
    /// The blocks named since the report began. Not kept if those buckets were empty here.
    named: Option<BlockSet>,
}

impl Report {
    fn covers(&self, disk: DiskId, id: BlockId) -> bool {
        self.buckets.iter().any(|(asked, buckets)| *asked == disk && buckets[bucket_of(id)])
    }
}

impl Comparison {
    pub fn is_idle(&self) -> bool {
        matches!(self, Self::Idle)
    }

    /// Whether a report that has ended should have named this replica, and did not.
    pub fn disowns(&self, slot: BlockSlot, holding: &Holding) -> bool {
        matches!(self, Self::Sweeping(report @ Report { named: Some(named), .. }, _)
            if report.covers(holding.disk, holding.replica.block().id) && !named.contains(slot))
    }

    fn is_checked(&self) -> bool {
        matches!(self, Self::Reporting(report) | Self::Sweeping(report, _) if report.named.is_some())
    }

    fn note(&mut self, slot: BlockSlot) {
        if let Self::Reporting(report) | Self::Sweeping(report, _) = self
            && let Some(named) = &mut report.named
        {
            named.insert(slot);
        }
    }
}

impl BlockManager {
    /// Takes in changes or part of a report, each replica with its disk's position.
    pub(super) fn replicas_reported(
        &mut self,
        session: Session,
        replicas: &[(u32, Replica)],
        catalog: &impl BlockCatalog,
    ) -> Result<(), SessionError> {
        self.link(session)?;
        self.turns.note_progress(session.node, self.now);
        // Its heartbeats may be queued behind a long report.
        let node = &mut self.registry[session.node];
        node.last_heard = node.last_heard.max(self.now);
        let blocks = catalog.find_blocks(replicas.iter().map(|(_, replica)| replica.block().id));
        blocks.iter().flatten().for_each(|&(slot, _)| self.replicas.prefetch(slot));
        for (&(position, replica), block) in replicas.iter().zip(blocks) {
            let disk = self.disk_at(session, position)?;
            match block {
                Some((slot, info)) => self.record(slot, &info, disk, replica),
                None => self.record_unknown(disk, replica, catalog),
            }
        }
        Ok(())
    }

    pub(super) fn digests_received(
        &mut self,
        session: Session,
        digests: Digests,
        catalog: &impl BlockCatalog,
        now: Duration,
    ) -> Result<(), SessionError> {
        if !matches!(self.link(session)?.comparison, Comparison::Asked) {
            return Err(SessionError::Protocol("digests came that were not asked for"));
        }
        let disks = self.registry[session.node].disks.clone();
        if digests.disks.len() != disks.len() {
            return Err(SessionError::Protocol("the digests' disks are not the registration's"));
        }
        let mut report = Report { epoch: Epoch(digests.epoch), buckets: Vec::new(), named: None };
        let mut request = SendReport::default();
        for ((position, disk), theirs) in (0..).zip(disks).zip(digests.disks) {
            let (ours, theirs) = (self.registry[disk].digest.sums(), Digest::try_from(theirs)?);
            let differs = std::array::from_fn(|bucket| ours[bucket] != theirs.sums()[bucket]);
            let buckets: Vec<u32> = (0..BUCKETS as u32).filter(|&bucket| differs[bucket as usize]).collect();
            if buckets.iter().any(|&bucket| ours[bucket as usize] != 0) {
                report.named = Some(BlockSet::default());
            }
            if !buckets.is_empty() {
                report.buckets.push((disk, differs));
                request.disks.push(DiskBuckets { disk: position, buckets });
            }
        }
        self.reprieve_doomed(session.node, catalog);
        self.review_complaints(session.node, catalog);

        let registry = &self.registry;
        self.checked_reports
            .retain(|&id| registry[id].link.as_ref().is_some_and(|it| it.comparison.is_checked()));
        if report.buckets.is_empty() {
            self.end_turn(session.node);
            self.finish_comparison(session.node, report.epoch, now);
        } else if report.named.is_some() && self.checked_reports.len() >= MAX_CHECKED_REPORTS {
            self.end_turn(session.node);
            let link = self.link(session)?;
            (link.comparison, link.compared_at) = (Comparison::Idle, None);
            link.request_digests_by(now);
        } else {
            for ((_, disk), replica) in self.early.extract_if(.., |&(id, disk), _| report.covers(disk, id)) {
                self.registry[disk].digest.remove(&replica);
            }
            self.checked_reports.extend(report.named.is_some().then_some(session.node));
            let link = self.link(session)?;
            link.comparison = Comparison::Reporting(report);
            link.send(Message::SendReport(request));
        }
        Ok(())
    }

    pub(super) fn report_ended(&mut self, session: Session, now: Duration) -> Result<(), SessionError> {
        let Comparison::Reporting(report) = mem::take(&mut self.link(session)?.comparison) else {
            return Err(SessionError::Protocol("a report came that was not asked for"));
        };
        self.end_turn(session.node);
        if report.named.is_some() {
            self.link(session)?.comparison = Comparison::Sweeping(report, self.scan.request());
        } else {
            self.finish_comparison(session.node, report.epoch, now);
        }
        Ok(())
    }

    /// Ends the comparisons that waited for the scan with this number.
    pub(super) fn finish_sweeps(&mut self, scan: u64) {
        for id in self.checked_reports.clone() {
            if let Some(Comparison::Sweeping(report, awaited)) =
                self.registry[id].link.as_ref().map(|link| &link.comparison)
                && *awaited <= scan
            {
                self.finish_comparison(id, report.epoch, self.now);
            }
        }
    }

    pub(super) fn adopt_early_replicas(&mut self, slot: BlockSlot, info: &BlockInfo) {
        let id = info.block.id;
        while let Some((&key @ (_, disk), &replica)) =
            self.early.range((id, DiskId(0))..=(id, DiskId(u32::MAX))).next()
        {
            self.early.remove(&key);
            self.registry[disk].digest.remove(&replica);
            self.record(slot, info, disk, replica);
        }
    }

    /// Takes in a replica of a block that is not in the catalog.
    pub(super) fn record_unknown(&mut self, disk: DiskId, replica: Replica, catalog: &impl BlockCatalog) {
        let id = replica.block().id;
        if let Some(old) = self.early.remove(&(id, disk)) {
            self.registry[disk].digest.remove(&old);
        }
        if replica.status() == ReplicaStatus::Deleted || self.registry[disk].lost {
            return;
        }
        let issued = catalog.was_issued(replica.block());
        if !issued && self.early.len() < MAX_EARLY_REPLICAS {
            self.early.insert((id, disk), replica);
            self.registry[disk].digest.add(&replica);
            return;
        }
        let Some(link) = &mut self.registry.owner_mut(disk).link else { return };
        if !issued {
            link.request_digests_by(self.now + self.settings.heartbeat_interval * EARLY_RETRY_HEARTBEATS);
        } else if self.epoch.is_some() {
            if link.removed_blocks.len() < MAX_QUEUED_DELETIONS {
                link.removed_blocks.push_back(id);
                link.wake();
            } else {
                link.request_digests();
            }
        }
    }

    fn record(&mut self, slot: BlockSlot, info: &BlockInfo, disk: DiskId, replica: Replica) {
        self.alter(slot, info, |holdings, registry| {
            let node = registry[disk].node;
            let known = holdings.iter().position(|holding| registry[holding.disk].node == node);
            if replica.status() == ReplicaStatus::Deleted {
                // On another disk, it is a replica that has moved there.
                if let Some(index) = known.filter(|&index| holdings[index].disk == disk) {
                    registry.forget(slot, &holdings.remove(index));
                }
                return;
            }
            if replica.status() == ReplicaStatus::Corrupt {
                registry[node].accused.remove(&replica.block().id);
            }
            registry[disk].digest.add(&replica);
            let mut deletion_missed = false;
            if let Some(holding) = known.map(|index| &mut holdings[index]) {
                registry[holding.disk].digest.remove(&holding.replica);
                deletion_missed = holding.doomed && holding.replica != replica;
                holding.rejected &= holding.replica == replica;
                (holding.disk, holding.replica) = (disk, replica);
            } else {
                holdings.push(Holding::new(disk, replica));
            }
            if let Some(link) = &mut registry[node].link {
                link.comparison.note(slot);
                if deletion_missed {
                    link.request_digests();
                }
            }
        });
    }

    /// Digests follow every deletion ordered before, so a doomed replica that is still here stays.
    fn reprieve_doomed(&mut self, node: NodeId, catalog: &impl BlockCatalog) {
        for slot in mem::take(&mut self.registry[node].doomed) {
            let info = catalog.block_info(slot).expect("a removed block has no doomed replica");
            self.alter(slot, &info, |holdings, registry| {
                holdings.iter_mut().for_each(|holding| holding.doomed &= registry[holding.disk].node != node);
            });
        }
    }

    fn finish_comparison(&mut self, id: NodeId, epoch: Epoch, now: Duration) {
        let link = self.registry[id].link.as_mut().expect("a comparison belongs to a link");
        (link.comparison, link.compared_at) = (Comparison::Idle, Some(epoch));
        let first = !mem::replace(&mut link.has_reported, true);
        if !self.settings.report_interval.is_zero() {
            link.request_digests_by(now + self.settings.report_interval);
        }
        link.wake();
        let node = &mut self.registry[id];
        (node.has_reported, node.last_report_wall_millis) = (true, node.last_heard_wall_millis);
        self.recount(id);
        if first && self.epoch.is_some() {
            self.warn_of_unissued_replicas(id);
        }
        self.repairs.retry(usize::MAX);
        self.review_safe_mode();
    }

    fn warn_of_unissued_replicas(&self, id: NodeId) {
        if let Some((block, _)) = self.early.keys().find(|(_, disk)| self.registry[*disk].node == id) {
            tracing::warn!(
                "DataNode {:?} holds replicas, such as blk_{block}, whose ids or stamps this cluster has not \
                 issued; they are kept, since the namespace may be older than the data",
                self.registry[id].name()
            );
        }
    }
}
