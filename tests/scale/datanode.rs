//! DataNodes that store nothing, and speak the real protocol about a share of the blocks.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::stream;
use staddle_proto::Block;
use staddle_proto::digest::{self, BUCKETS, CHUNK_REPLICAS, Digest, Replica, bucket_of};
use staddle_proto::peer::block_service_client::BlockServiceClient;
use staddle_proto::peer::from_data_node::Message as Outgoing;
use staddle_proto::peer::to_data_node::Message as Incoming;
use staddle_proto::peer::*;
use staddle_rpc::peer::{Trust, channel};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);
const MAX_QUEUED_MESSAGES: usize = 16;

type Outbox = mpsc::Sender<FromDataNode>;

#[derive(Default)]
struct DataNode {
    /// Positions in the fleet's blocks.
    held: Mutex<Vec<u32>>,
    /// Those of them that it has deleted.
    gone: Mutex<HashSet<u32>>,
    /// A real DataNode has them ready too.
    digests: Mutex<Option<Vec<DiskDigest>>>,
    /// Weak, so that the stream ends with its task. Otherwise a stopped DataNode could be sent copies, and report them.
    outbox: Mutex<Option<mpsc::WeakSender<FromDataNode>>>,
}

pub struct Fleet {
    /// In the order of their ids.
    blocks: Vec<Block>,
    nodes: Vec<DataNode>,
    disks: u32,
    /// A stream is cut instead of sending the chunk with this number, counted over the whole fleet.
    pub cut_at_chunk: Option<usize>,
    pub chunks: AtomicUsize,
    pub streams: AtomicUsize,
    pub reported: AtomicU64,
    pub copied: AtomicU64,
    /// Until this is set, a deletion is a failure.
    pub expects_deletions: AtomicBool,
    pub deleted: AtomicU64,
}

/// Nothing ever connects to it.
pub fn address_of(datanode: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(127, 1, 0, 0).to_bits() + datanode as u32)
}

async fn send(outbox: &Outbox, message: Outgoing) {
    _ = outbox.send(FromDataNode { message: Some(message) }).await;
}

impl Fleet {
    /// `holders` names the DataNodes of the block at a position.
    pub fn new<const N: usize>(
        mut blocks: Vec<Block>,
        (datanodes, disks): (usize, u32),
        mut holders: impl FnMut(usize) -> [usize; N],
    ) -> Self {
        blocks.sort_unstable_by_key(|block| block.id);
        let mut nodes: Vec<_> = (0..datanodes).map(|_| DataNode::default()).collect();
        for index in 0..blocks.len() {
            holders(index)
                .into_iter()
                .for_each(|node| nodes[node].held.get_mut().unwrap().push(index as u32));
        }
        let (chunks, streams, reported, copied, expects_deletions, deleted) = Default::default();
        Self {
            blocks,
            nodes,
            disks,
            cut_at_chunk: None,
            chunks,
            streams,
            reported,
            copied,
            expects_deletions,
            deleted,
        }
    }

    /// Each block is on three neighbours of eleven DataNodes, or of one for each half million blocks.
    pub fn in_a_ring(blocks: Vec<Block>) -> Self {
        let datanodes = (blocks.len() / 500_000).max(11);
        Self::new(blocks, (datanodes, 3), |block| [0, 1, 2].map(|replica| (block + replica) % datanodes))
    }

    pub fn held_by(&self, datanode: usize) -> Vec<u32> {
        let gone = self.nodes[datanode].gone.lock().unwrap();
        self.nodes[datanode]
            .held
            .lock()
            .unwrap()
            .iter()
            .copied()
            .filter(|block| !gone.contains(block))
            .collect()
    }

    /// Each DataNode reconnects until its task is aborted.
    pub fn start(self: &Arc<Self>, namenode: &str, trust: &Trust) -> Vec<JoinHandle<()>> {
        let run = async |fleet: Arc<Self>, number, namenode: String, trust: Trust| loop {
            fleet.attach(number, &namenode, &trust).await;
            tokio::time::sleep(RECONNECT_PAUSE).await;
        };
        (0..self.nodes.len())
            .map(|number| tokio::spawn(run(self.clone(), number, namenode.into(), trust.clone())))
            .collect()
    }

    fn disk_of(&self, block: Block) -> u32 {
        (block.id.0 / BUCKETS as u64 % u64::from(self.disks)) as u32
    }

    fn replicas(&self, number: usize) -> impl Iterator<Item = (u32, Replica)> {
        let blocks = self.held_by(number).into_iter().map(|index| self.blocks[index as usize]);
        blocks.map(|block| (self.disk_of(block), Replica::new(block, ReplicaStatus::Finalized)))
    }

    /// Runs until the stream ends.
    async fn attach(&self, number: usize, namenode: &str, trust: &Trust) -> Option<()> {
        let (outbox, mut queued) = mpsc::channel(MAX_QUEUED_MESSAGES);
        let (uuid, ip) = (number.to_string(), address_of(number).to_string());
        let address = Some(DataNodeAddress { uuid, ip, transfer_port: 9866, ..Default::default() });
        let storage_ids = (0..self.disks).map(|disk| format!("DS-{number}-{disk}")).collect();
        send(&outbox, Outgoing::Registration(Registration { address, storage_ids, ..Default::default() }))
            .await;
        let mut client = BlockServiceClient::new(channel(namenode, trust));
        let outgoing = stream::poll_fn(move |context| queued.poll_recv(context));
        let mut incoming = client.attach(outgoing).await.ok()?.into_inner();
        self.streams.fetch_add(1, Relaxed);
        *self.nodes[number].outbox.lock().unwrap() = Some(outbox.downgrade());

        let beat = async {
            let disks =
                vec![DiskUsage { capacity: 1 << 44, used: 1 << 43, remaining: 1 << 43 }; self.disks as usize];
            loop {
                send(&outbox, Outgoing::Heartbeat(Heartbeat { disks: disks.clone(), transfers: 0 })).await;
                tokio::time::sleep(HEARTBEAT_INTERVAL).await;
            }
        };
        let answer = async {
            loop {
                let request = incoming.message().await.ok()??;
                let answer = match request.message.unwrap() {
                    Incoming::Registered(_) | Incoming::Keys(_) => continue,
                    Incoming::SendDigests(_) => self.digests(number, request.epoch),
                    Incoming::SendReport(report) => self.report(number, &report, &outbox).await?,
                    Incoming::Copy(order) => self.copy(&order).await,
                    Incoming::Delete(order) if self.expects_deletions.load(Relaxed) => {
                        self.delete(number, &order)
                    }
                    command => panic!("DataNode {number} was sent {command:?}"),
                };
                send(&outbox, answer).await;
            }
        };
        tokio::select! {
            ended = beat => ended,
            ended = answer => ended,
        }
    }

    fn digests(&self, number: usize, epoch: u64) -> Outgoing {
        let compute = || {
            let mut disks = vec![Digest::default(); self.disks as usize];
            self.replicas(number).for_each(|(disk, replica)| disks[disk as usize].add(&replica));
            disks.iter().map(Into::into).collect()
        };
        let disks = self.nodes[number].digests.lock().unwrap().get_or_insert_with(compute).clone();
        Outgoing::Digests(Digests { epoch, disks })
    }

    /// `None` if it is cut.
    async fn report(&self, number: usize, request: &SendReport, outbox: &Outbox) -> Option<Outgoing> {
        let mut disks = vec![([false; BUCKETS], Vec::new()); self.disks as usize];
        for DiskBuckets { disk, buckets } in &request.disks {
            buckets.iter().for_each(|&bucket| disks[*disk as usize].0[bucket as usize] = true);
        }
        for (disk, replica) in self.replicas(number) {
            let (asked, replicas) = &mut disks[disk as usize];
            replicas.extend(asked[bucket_of(replica.block().id)].then_some(replica));
        }
        for (disk, (_, replicas)) in (0..).zip(disks) {
            for (chunk, part) in digest::pack(disk, &replicas).zip(replicas.chunks(CHUNK_REPLICAS)) {
                if Some(self.chunks.fetch_add(1, Relaxed)) == self.cut_at_chunk {
                    return None;
                }
                self.reported.fetch_add(part.len() as u64, Relaxed);
                send(outbox, Outgoing::ReportChunk(chunk)).await;
            }
        }
        Some(Outgoing::ReportEnd(ReportEnd {}))
    }

    fn delete(&self, number: usize, order: &DeleteReplicas) -> Outgoing {
        let mut changes = Vec::new();
        for id in &order.block_ids {
            let index = self.blocks.binary_search_by_key(id, |block| block.id.0).unwrap();
            if self.nodes[number].gone.lock().unwrap().insert(index as u32) {
                let block = self.blocks[index];
                let replica = Some(Replica::new(block, ReplicaStatus::Deleted).into());
                changes.push(ReplicaChange { disk: self.disk_of(block), replica });
            }
        }
        self.nodes[number].digests.lock().unwrap().take();
        self.deleted.fetch_add(changes.len() as u64, Relaxed);
        Outgoing::Changes(ReplicaChanges { changes })
    }

    async fn copy(&self, order: &CopyReplica) -> Outgoing {
        let index = self.blocks.binary_search_by_key(&order.block_id, |block| block.id.0).unwrap();
        let block = self.blocks[index];
        let replica = Some(Replica::new(block, ReplicaStatus::Finalized).into());
        for target in &order.targets {
            let target = &self.nodes[target.address.as_ref().unwrap().uuid.parse::<usize>().unwrap()];
            target.held.lock().unwrap().push(index as u32);
            target.digests.lock().unwrap().take();
            self.copied.fetch_add(1, Relaxed);
            let outbox = target.outbox.lock().unwrap().as_ref().and_then(mpsc::WeakSender::upgrade);
            if let Some(outbox) = outbox {
                let changes = vec![ReplicaChange { disk: self.disk_of(block), replica }];
                send(&outbox, Outgoing::Changes(ReplicaChanges { changes })).await;
            }
        }
        Outgoing::CopyResult(CopyResult { block_id: order.block_id, error: String::new() })
    }
}
