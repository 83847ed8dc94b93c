//! DataNodes that store nothing, and speak the real protocol about a share of the blocks.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::stream;
use staddle_proto::Block;
use staddle_proto::digest::{self, BUCKETS, Digest, Replica, bucket_of};
use staddle_proto::peer::block_service_client::BlockServiceClient;
use staddle_proto::peer::from_data_node::Message as Outgoing;
use staddle_proto::peer::to_data_node::Message as Incoming;
use staddle_proto::peer::{
    DataNodeAddress, Digests, DiskBuckets, DiskUsage, FromDataNode, Heartbeat, Registration, ReplicaStatus,
    ReportEnd,
};
use tokio::sync::mpsc;

pub const DATANODES: u64 = 11;
const DISKS: u32 = 3;
const REPLICAS: u64 = 3;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
const MAX_QUEUED_MESSAGES: usize = 16;

/// Every block, by bucket.
pub struct Blocks {
    buckets: Vec<Vec<Block>>,
    /// By DataNode and disk. A real DataNode has them ready too.
    digests: [[OnceLock<Digest>; DISKS as usize]; DATANODES as usize],
}

impl Blocks {
    pub fn new(blocks: impl Iterator<Item = Block>) -> Self {
        let mut buckets = vec![Vec::new(); BUCKETS];
        blocks.for_each(|block| buckets[bucket_of(block.id)].push(block));
        Self { buckets, digests: Default::default() }
    }

    /// A block is on three neighbouring DataNodes.
    fn held(&self, datanode: u64, disk: u32, bucket: usize) -> impl Iterator<Item = Replica> {
        let is_here =
            move |id: u64| (id + datanode) % DATANODES < REPLICAS && id % u64::from(DISKS) == u64::from(disk);
        let blocks = self.buckets[bucket].iter().filter(move |block| is_here(block.id.0));
        blocks.map(|&block| Replica::new(block, ReplicaStatus::Finalized))
    }

    fn digest(&self, datanode: u64, disk: u32) -> &Digest {
        self.digests[datanode as usize][disk as usize].get_or_init(|| {
            let mut digest = Digest::default();
            (0..BUCKETS)
                .flat_map(|bucket| self.held(datanode, disk, bucket))
                .for_each(|replica| digest.add(&replica));
            digest
        })
    }
}

/// Runs until the stream ends. Every block is where it should be, so any command is a failure.
pub async fn run(number: u64, namenode: String, blocks: Arc<Blocks>) {
    let (outbox, mut queued) = mpsc::channel(MAX_QUEUED_MESSAGES);
    let send = async |message| _ = outbox.send(FromDataNode { message: Some(message) }).await;
    let address = DataNodeAddress { uuid: format!("simulated-{number}"), ..Default::default() };
    let storage_ids = (0..DISKS).map(|disk| format!("DS-{number}-{disk}")).collect();
    send(Outgoing::Registration(Registration { address: Some(address), storage_ids, ..Default::default() }))
        .await;
    let mut client = BlockServiceClient::new(staddle_rpc::peer::channel(&namenode));
    let outgoing = stream::poll_fn(move |context| queued.poll_recv(context));
    let Ok(mut incoming) = client.attach(outgoing).await.map(|answer| answer.into_inner()) else { return };

    let beat = async {
        let disks = vec![DiskUsage { capacity: 1 << 44, used: 1 << 43, remaining: 1 << 43 }; DISKS as usize];
        loop {
            send(Outgoing::Heartbeat(Heartbeat { disks: disks.clone(), transfers: 0 })).await;
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        }
    };
    let answer = async {
        while let Ok(Some(request)) = incoming.message().await {
            match request.message.unwrap() {
                Incoming::Registered(_) => {}
                Incoming::SendDigests(_) => {
                    let disks = (0..DISKS).map(|disk| blocks.digest(number, disk).into()).collect();
                    send(Outgoing::Digests(Digests { epoch: request.epoch, disks })).await;
                }
                Incoming::SendReport(report) => {
                    for DiskBuckets { disk, buckets } in report.disks {
                        for bucket in buckets {
                            let replicas: Vec<_> = blocks.held(number, disk, bucket as usize).collect();
                            for chunk in digest::pack(disk, &replicas) {
                                send(Outgoing::ReportChunk(chunk)).await;
                            }
                        }
                    }
                    send(Outgoing::ReportEnd(ReportEnd {})).await;
                }
                command => panic!("DataNode {number} was sent {command:?}"),
            }
        }
    };
    tokio::select! {
        () = beat => {}
        () = answer => {}
    }
}
