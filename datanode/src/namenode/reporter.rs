//! What one stream says about replicas. The messages come in the order in which the map held what they
//! describe, and must be sent in that order.

use std::collections::VecDeque;

use staddle_proto::{
    Epoch, digest,
    peer::{Digests, ReplicaChange, ReplicaChanges, ReportEnd, SendReport, from_data_node::Message},
};
use tokio::sync::mpsc;

use crate::store::{ReplicaMap, Store};

const MAX_CHANGES_IN_MESSAGE: usize = 4096;

pub struct Reporter<'a> {
    store: &'a Store,
    /// The registered volumes. The NameNode knows each by its position here.
    volumes: &'a [u16],
    changes: mpsc::Receiver<ReplicaChange>,
    /// The (disk, bucket) pairs that the report in progress has yet to send.
    report: Option<VecDeque<(u32, u32)>>,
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
        let disks = request.disks.into_iter();
        let pairs = disks.flat_map(|each| each.buckets.into_iter().map(move |bucket| (each.disk, bucket)));
        self.report = Some(pairs.collect());
    }

    pub fn is_reporting(&self) -> bool {
        self.report.is_some()
    }

    /// One bucket, so that changes and commands get their turn in a long report.
    pub fn continue_report(&mut self) -> Vec<Message> {
        let Some((disk, bucket)) = self.report.as_mut().and_then(VecDeque::pop_front) else {
            self.report = None;
            return vec![Message::ReportEnd(ReportEnd {})];
        };
        let Some(&volume) = self.volumes.get(disk as usize) else { return Vec::new() };
        let (mut messages, replicas) = self.look(|map| map.report(volume, bucket as usize));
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
