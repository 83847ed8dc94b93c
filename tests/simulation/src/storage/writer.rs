//! A writing client that goes through the steps of Java's: packets, flushes and pipeline recovery.

use std::{collections::VecDeque, rc::Rc};

use staddle_datanode::{
    replica::admission::{Stage, WriteRequest},
    store::Durability,
};
use staddle_namenode::ops::{FileRef, Outcome, Writing};
use staddle_proto::{
    Block, GenStamp, InodeId,
    checksum::Checksum,
    hadoop::{DatanodeInfoProto, HdfsFileStatusProto, LocatedBlockProto},
};

use super::{
    cluster::{BLOCK_BYTES, Cluster},
    oracle::Tenure,
    transfer::{self, Ack, Packet, Pipeline},
};
use crate::engine::{Process, millis};

const ATTEMPTS: usize = 4;
/// At each step.
const DEATH_CHANCE: f64 = 0.01;

#[derive(Clone)]
pub struct Lease {
    pub path: Rc<str>,
    pub id: InodeId,
    pub holder: Rc<str>,
}

struct Writer {
    cluster: Rc<Cluster>,
    process: Process,
    lease: Lease,
    checksum: Checksum,
    replication: usize,
    excluded: Vec<DatanodeInfoProto>,
    /// It has appended or flushed, so a DataNode that fails is always replaced.
    is_careful: bool,
    /// It writes on when no replacement can be had.
    is_best_effort: bool,
}

/// The block being written. Its length is what has been acknowledged.
struct Stream {
    block: Block,
    nodes: Vec<DatanodeInfoProto>,
    storage_ids: Vec<String>,
    pipeline: Option<Pipeline>,
    unacked: VecDeque<Rc<Packet>>,
    sent: u64,
}

impl Stream {
    fn new(located: LocatedBlockProto) -> Self {
        let (block, nodes, storage_ids) = (Block::from(&located.b), located.locs, located.storage_i_ds);
        Self { block, nodes, storage_ids, pipeline: None, unacked: VecDeque::new(), sent: block.length }
    }

    fn ports(&self) -> Vec<u32> {
        self.nodes.iter().map(|node| node.id.xfer_port).collect()
    }

    fn pipeline(&self) -> &Pipeline {
        self.pipeline.as_ref().expect("a stream is connected before it is used")
    }
}

/// Writes what the oracle has beyond the file's end, and closes the file. `None` if it gives up.
pub async fn write(
    cluster: Rc<Cluster>,
    process: Process,
    tenure: Rc<Tenure>,
    lease: Lease,
    status: HdfsFileStatusProto,
    last: Option<LocatedBlockProto>,
) -> Option<()> {
    let sim = cluster.sim().clone();
    let (renewer, client, holder) = (cluster.clone(), process.clone(), lease.holder.clone());
    let renew = async move {
        loop {
            client.sleep(millis(30_000)).await;
            let holder = holder.clone();
            _ = renewer
                .ask(&client, move |tx| {
                    tx.renew_lease(&holder);
                    Ok(())
                })
                .await;
        }
    };
    let algorithm = Checksum::DEFAULT.algorithm() as i32;
    let mut writer = Writer {
        checksum: Checksum::new(algorithm, *sim.pick(&[128, 512, 512, 512])).expect("the checksum is valid"),
        replication: status.block_replication() as usize,
        excluded: Vec::new(),
        is_careful: status.length > 0,
        is_best_effort: sim.chance(0.7),
        cluster,
        process,
        lease,
    };
    let done = tokio::select! {
        biased;
        done = writer.run(&tenure, status.length, last) => done,
        () = renew => None,
    };
    writer.process.note(if done.is_some() { "writer: closed its file" } else { "writer: gave up" });
    writer.cluster.writers.borrow_mut().retain(|other| other.name() != writer.process.name());
    done
}

impl Writer {
    async fn run(
        &mut self,
        tenure: &Tenure,
        mut length: u64,
        mut last: Option<LocatedBlockProto>,
    ) -> Option<()> {
        let (cluster, bytes) = (self.cluster.clone(), tenure.file.bytes.borrow().clone());
        let (sim, mut previous) = (cluster.sim(), None);
        while length < bytes.len() as u64 {
            let mut stream = match last.take() {
                Some(located) => self.reopen(located).await?,
                None => self.add_block(tenure, previous).await?,
            };
            let (first, start) = (stream.sent, length - stream.sent);
            let bytes = &bytes[start as usize..bytes.len().min((start + BLOCK_BYTES) as usize)];
            let mut is_persisted = false;
            while stream.sent < bytes.len() as u64 {
                self.may_die().await;
                // A short chunk is sent again from its start, and an append first fills its chunk.
                let offset = self.checksum.chunk_start(stream.sent).max(first);
                let most = match self.checksum.chunk_start(offset) == offset {
                    true => bytes.len() as u64,
                    false => {
                        offset.next_multiple_of(self.checksum.chunk_bytes() as u64).min(bytes.len() as u64)
                    }
                };
                let end = most.min(stream.sent + sim.number(1..*sim.pick(&[100, 700, 1_500])));
                let (flushes, syncs) = *sim.pick(&[(false, false), (true, false), (true, true)]);
                let durability = if syncs { Durability::Synced } else { Durability::Written };
                self.send(&mut stream, offset, &bytes[offset as usize..end as usize], durability);
                if flushes {
                    self.is_careful = true;
                    self.drain(&mut stream).await?;
                    if !is_persisted || sim.chance(0.1) {
                        self.call(move |tx, file| tx.fsync(file, end)).await?;
                        is_persisted = true;
                    }
                    cluster.oracle.flushed(tenure, start + end);
                    if syncs {
                        cluster.oracle.promise(tenure, start + end);
                    }
                    self.process.trace(format_args!("flushed {} bytes, and synced: {syncs}", start + end));
                    sim.count(if syncs { "writer: hsync returned" } else { "writer: hflush returned" });
                    self.process.sleep(sim.span(0..1_500)).await;
                }
            }
            self.drain(&mut stream).await?;
            let end = stream.sent;
            self.send(&mut stream, end, &[], Durability::Closed(end));
            self.drain(&mut stream).await?;
            (length, previous) = (start + end, Some(stream.block));
        }
        self.call(move |tx, file| tx.complete(file, previous)).await?;
        cluster.oracle.promise(tenure, length);
        Some(())
    }

    async fn may_die(&self) {
        if self.process.sim().chance(DEATH_CHANCE) {
            self.process.note("writer: died");
            self.process.kill();
            std::future::pending().await
        }
    }

    async fn call<T: 'static>(
        &self,
        work: impl Fn(&mut Writing<'_>, FileRef<'_>) -> Outcome<T> + 'static,
    ) -> Option<T> {
        self.may_die().await;
        let Lease { path, id, holder } = self.lease.clone();
        let work =
            move |tx: &mut Writing<'_>| work(tx, FileRef { path: &path, id: Some(id), holder: &holder });
        let outcome = self.cluster.change(&self.process, work).await;
        self.may_die().await;
        outcome.inspect_err(|fault| self.process.trace(format_args!("{fault:?}"))).ok()
    }

    async fn add_block(&mut self, tenure: &Tenure, previous: Option<Block>) -> Option<Stream> {
        for _ in 0..ATTEMPTS {
            let excluded = self.excluded.clone();
            let mut stream = Stream::new(
                self.call(move |tx, file| tx.add_block(file, previous, &excluded, Default::default()))
                    .await?
                    .decode(),
            );
            let block = stream.block;
            self.cluster.oracle.add_block(block.id, &tenure.file);
            let Err(bad) = self.connect(&mut stream, Stage::Create, block.stamp).await else {
                return Some(stream);
            };
            if self.process.sim().chance(0.5) {
                self.discard(&mut stream, bad);
                if self.recover(&mut stream, Stage::Create).await.is_some() {
                    return Some(stream);
                }
            } else {
                self.excluded.push(stream.nodes[bad].clone());
            }
            self.call(move |tx, file| tx.abandon_block(file, block)).await?;
            self.process.note("writer: abandoned a block");
        }
        None
    }

    async fn reopen(&mut self, located: LocatedBlockProto) -> Option<Stream> {
        let mut stream = Stream::new(located);
        if self.process.sim().chance(0.15) && !stream.nodes.is_empty() {
            self.process.note("writer: appended under the old stamp, as Go does");
            let stamp = stream.block.stamp;
            self.connect(&mut stream, Stage::Append, stamp).await.ok()?;
        } else {
            self.recover(&mut stream, Stage::Append).await?;
        }
        Some(stream)
    }

    fn send(&self, stream: &mut Stream, offset: u64, data: &[u8], durability: Durability) {
        let packet = Packet::new(self.checksum, offset, data, durability);
        stream.pipeline().packets.send(packet.clone());
        stream.sent = packet.end();
        stream.unacked.push_back(packet);
    }

    /// Waits until every packet is acknowledged.
    async fn drain(&mut self, stream: &mut Stream) -> Option<()> {
        while let Some(oldest) = stream.unacked.front().cloned() {
            let Err(bad) = stream.pipeline().ack(&self.process).await else {
                stream.block.length = oldest.end();
                stream.unacked.pop_front();
                continue;
            };
            self.discard(stream, bad);
            if matches!(oldest.durability, Durability::Closed(_)) {
                return self.recover(stream, Stage::ResumeClose).await;
            }
            self.recover(stream, Stage::Resume).await?;
            stream.unacked.iter().for_each(|packet| stream.pipeline().packets.send(packet.clone()));
        }
        Some(())
    }

    fn discard(&mut self, stream: &mut Stream, position: usize) {
        stream.pipeline = None;
        stream.storage_ids.remove(position);
        self.excluded.push(stream.nodes.remove(position));
    }

    async fn connect(&self, stream: &mut Stream, stage: Stage, new_stamp: GenStamp) -> Ack {
        let (block, checksum, ports) = (stream.block, self.checksum, stream.ports());
        let request = WriteRequest {
            storage_type: None,
            stage,
            block,
            new_stamp,
            expected: block.length..=stream.sent,
            checksum,
            is_alone: ports.len() == 1,
        };
        stream.pipeline = Pipeline::connect(&self.cluster, &self.process, &request, &ports);
        stream.pipeline().ack(&self.process).await
    }

    /// Sets the pipeline up under a new stamp, dropping and replacing DataNodes until that works.
    async fn recover(&mut self, stream: &mut Stream, mut stage: Stage) -> Option<()> {
        while !stream.nodes.is_empty() {
            let count = stream.nodes.len();
            let is_short = self.replication >= 3
                && count < self.replication
                && (self.is_careful || count <= self.replication / 2);
            if is_short && self.replace(stream, stage).await.is_none() && !self.is_best_effort {
                return None;
            }
            let block = stream.block;
            let stamp =
                Block::from(&self.call(move |tx, file| tx.new_stamp(block, file.holder)).await?.decode().b)
                    .stamp;
            if let Err(bad) = self.connect(stream, stage, stamp).await {
                self.discard(stream, bad);
                stage = if stage == Stage::Append { Stage::Resume } else { stage };
                continue;
            }
            self.may_die().await;
            let (new, holder, storage_ids) =
                (Block { stamp, ..block }, self.lease.holder.clone(), stream.storage_ids.clone());
            let nodes: Vec<_> = stream.nodes.iter().map(|node| node.id.clone()).collect();
            let update = move |tx: &mut Writing<'_>| tx.update_pipeline(&holder, new, &nodes, &storage_ids);
            self.cluster.change_once(&self.process, update, |_| Ok(())).await.ok()?;
            stream.block = new;
            self.process.note(match stage {
                Stage::Create => "pipeline: recovered while being created",
                Stage::Append => "pipeline: set up for an append",
                Stage::ResumeClose => "pipeline: recovered while closing",
                _ => "pipeline: recovered while streaming",
            });
            return Some(());
        }
        None
    }

    /// Adds one DataNode, and has a survivor copy its replica there.
    async fn replace(&mut self, stream: &mut Stream, stage: Stage) -> Option<()> {
        for source in stream.ports().into_iter().cycle().take(ATTEMPTS - 1) {
            let (block, nodes, ids, excluded) =
                (stream.block, stream.nodes.clone(), stream.storage_ids.clone(), self.excluded.clone());
            let more = self
                .call(move |tx, file| tx.additional_datanodes(file, block, (&nodes, &ids), &excluded, 1))
                .await?
                .decode();
            let mut offered = more.locs.into_iter().zip(more.storage_i_ds);
            let (node, storage_id) =
                offered.find(|(node, _)| !stream.nodes.iter().any(|old| old.id == node.id))?;
            let (cluster, source, target) =
                (self.cluster.clone(), self.cluster.datanode(source), node.id.xfer_port);
            let server = source.process.clone();
            let copy = async move { transfer::copy(&cluster, &source, block, vec![target], |_| true).await };
            if stage == Stage::Create
                || self.process.timeout(millis(70_000), self.process.call(&server, copy)).await
                    == Some(Ok(Some(())))
            {
                stream.nodes.push(node);
                stream.storage_ids.push(storage_id);
                self.process.note("pipeline: replaced a DataNode");
                return Some(());
            }
            self.excluded.push(node);
        }
        None
    }
}
