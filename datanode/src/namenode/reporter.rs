//! What one stream says about replicas. The messages come in the order in which the map held what they
//! describe, and must be sent in that order.

use std::{cmp::Reverse, collections::VecDeque};

use staddle_proto::{
    BlockId, Epoch, digest,
    peer::{
        Digests, DiskBuckets, ReplicaChange, ReplicaChanges, ReportEnd, SendReport, from_data_node::Message,
    },
};
use tokio::sync::mpsc;

use crate::store::{ReplicaMap, Store};

const MAX_CHANGES_IN_MESSAGE: usize = 4096;
const REPLICAS_PER_STEP: usize = 4 * digest::CHUNK_REPLICAS;

pub struct Reporter<'a> {
    store: &'a Store,
    /// The registered volumes. The NameNode knows each by its position here.
    volumes: &'a [u16],
    changes: mpsc::Receiver<ReplicaChange>,
    /// The disks that the report in progress has yet to finish.
    report: Option<VecDeque<DiskReport>>,
}

/// The ids are gathered first and reported in order, in which a NameNode finds their blocks close together.
/// A replica that appears meanwhile is reported as a change.
struct DiskReport {
    disk: u32,
    ungathered_buckets: Vec<u32>,
    /// The highest first, once all are gathered.
    ids: Vec<BlockId>,
}

impl<'a> Reporter<'a> {
    pub fn new(store: &'a Store, volumes: &'a [u16]) -> Self {
        Self { store, volumes, changes: store.map().subscribe(), report: None }
    }

    /// If not, the DataNode must register again.
    pub fn has_same_volumes(&self) -> bool {
        self.store.map().working() == self.volumes
    }

    /// Waits for changes, and is cancel-safe. `None` once some have been lost.
    pub async fn changes(&mut self) -> Option<Vec<Message>> {
        let mut changes = Vec::new();
        self.changes.recv_many(&mut changes, MAX_CHANGES_IN_MESSAGE).await;
        (!changes.is_empty()).then(|| self.pack(&changes))
    }

    /// Every deletion accepted before the request must have been carried out or dropped.
    pub fn digests(&mut self, highest: Epoch) -> Vec<Message> {
        let volumes = self.volumes.iter();
        let (mut messages, disks) =
            self.look(|map| volumes.map(|&volume| (&map.totals(volume).digest).into()).collect());
        messages.push(Message::Digests(Digests { epoch: highest.0, disks }));
        messages
    }

    pub fn start_report(&mut self, request: SendReport) {
        let plan =
            |DiskBuckets { disk, buckets }| DiskReport { disk, ungathered_buckets: buckets, ids: Vec::new() };
        let known = request.disks.into_iter().filter(|asked| (asked.disk as usize) < self.volumes.len());
        self.report = Some(known.map(plan).collect());
    }

    pub fn is_reporting(&self) -> bool {
        self.report.is_some()
    }

    /// One short step, so that changes and commands get their turn in a long report.
    pub fn continue_report(&mut self) -> Vec<Message> {
        let Some((disks, mut report)) =
            self.report.as_mut().and_then(|it| it.pop_front().map(|next| (it, next)))
        else {
            self.report = None;
            return vec![Message::ReportEnd(ReportEnd {})];
        };
        let (disk, volume) = (report.disk, self.volumes[report.disk as usize]);
        if let Some(bucket) = report.ungathered_buckets.pop() {
            report.ids.extend(self.store.map().in_bucket(volume, bucket as usize).map(|(id, _)| id));
            if report.ungathered_buckets.is_empty() {
                report.ids.sort_unstable_by_key(|&id| Reverse(id));
            }
            disks.push_front(report);
            return Vec::new();
        }
        let ids = report.ids.split_off(report.ids.len().saturating_sub(REPLICAS_PER_STEP));
        if !report.ids.is_empty() {
            disks.push_front(report);
        }
        let (mut messages, replicas) = self.look(|map| map.report(volume, ids.into_iter().rev()));
        messages.extend(digest::pack(disk, &replicas).map(Message::ReportChunk));
        messages
    }

    /// Reads the map, and takes every change that came before that moment.
    fn look<T>(&mut self, read: impl FnOnce(&ReplicaMap) -> T) -> (Vec<Message>, T) {
        let (earlier, seen) = {
            let map = self.store.map();
            (std::iter::from_fn(|| self.changes.try_recv().ok()).collect::<Vec<_>>(), read(&map))
        };
        (self.pack(&earlier), seen)
    }

    fn pack(&self, changes: &[ReplicaChange]) -> Vec<Message> {
        let position = |volume| self.volumes.partition_point(|&other| u32::from(other) < volume) as u32;
        let renumber = |change: &ReplicaChange| ReplicaChange { disk: position(change.disk), ..*change };
        let message = |changes: &[_]| ReplicaChanges { changes: changes.iter().map(renumber).collect() };
        changes.chunks(MAX_CHANGES_IN_MESSAGE).map(message).map(Message::Changes).collect()
    }
}
