//! Pipelines and copies between DataNodes, with pipes in place of sockets and threads.

use std::{collections::VecDeque, pin::pin, rc::Rc, time::Duration};

use staddle_datanode::{
    files::Piece,
    replica::{
        Replica, State,
        admission::{Stage, WriteRequest},
    },
    store::Durability,
};
use staddle_proto::{Block, checksum::Checksum};

use super::{
    Sabotage,
    cluster::{Cluster, SETTINGS},
    datanode::DataNode,
};
use crate::engine::{Process, Receiver, Sender, pipe};

const TIMEOUT_STEP: Duration = Duration::from_secs(5);
const COPY_PACKET_BYTES: usize = 1_024;

pub struct Packet {
    pub offset: u64,
    pub data: Vec<u8>,
    pub sums: Vec<u8>,
    pub durability: Durability,
}

impl Packet {
    pub fn new(checksum: Checksum, offset: u64, data: &[u8], durability: Durability) -> Rc<Self> {
        let mut sums = vec![0; checksum.sums_bytes(data.len() as u64) as usize];
        checksum.compute(data, &mut sums);
        Rc::new(Self { offset, data: data.to_vec(), sums, durability })
    }

    pub fn end(&self) -> u64 {
        self.offset + self.data.len() as u64
    }
}

/// An error is the position of the DataNode at fault.
pub type Ack = Result<(), usize>;

/// The first ack is for the set-up, and each later one for a packet.
pub struct Pipeline {
    pub packets: Sender<Rc<Packet>>,
    acks: Receiver<Ack>,
    timeout: Duration,
}

impl Pipeline {
    pub fn connect(
        cluster: &Rc<Cluster>,
        from: &Process,
        request: &WriteRequest,
        targets: &[u32],
    ) -> Option<Self> {
        let (&first, rest) = targets.split_first()?;
        let (cluster, node, request, rest) =
            (cluster.clone(), cluster.datanode(first), request.clone(), rest.to_vec());
        let (packets, incoming) = pipe(from.machine(), node.process.machine());
        let acks = from.request(&node.process.clone(), |acks| async move {
            if let Err(position) = receive(&cluster, &node, &request, &rest, incoming, &acks).await {
                acks.send(Err(position));
            }
        });
        Some(Self {
            packets,
            acks,
            timeout: SETTINGS.datanode.socket_timeout + TIMEOUT_STEP * targets.len() as u32,
        })
    }

    pub async fn ack(&self, waiter: &Process) -> Ack {
        waiter.timeout(self.timeout, self.acks.receive()).await.and_then(Result::ok).unwrap_or(Err(0))
    }
}

async fn receive(
    cluster: &Rc<Cluster>,
    node: &DataNode,
    request: &WriteRequest,
    targets: &[u32],
    incoming: Receiver<Rc<Packet>>,
    acks: &Sender<Ack>,
) -> Ack {
    let process = &node.process;
    let downstream = Pipeline::connect(cluster, process, request, targets);
    let below = async || match &downstream {
        Some(downstream) => downstream.ack(process).await.map_err(|position| position + 1),
        None => Ok(()),
    };
    let refuse = |error| {
        process.trace(format_args!("block {}: {error}", request.block.id));
        0_usize
    };
    process.trace(format_args!("{request:?}"));
    let mut writer = node.work(cluster, || node.store.write(request)).await.map_err(refuse)?;
    below().await?;
    acks.send(Ok(()));

    let (mut unacked, mut is_open) = (VecDeque::new(), request.stage != Stage::ResumeClose);
    while is_open || !unacked.is_empty() {
        let mut silence = pin!(process.sleep(SETTINGS.datanode.socket_timeout));
        tokio::select! {
            biased;
            ack = below(), if !unacked.is_empty() => {
                ack?;
                writer.acknowledge(unacked.pop_front().expect("an ack was awaited"));
                acks.send(Ok(()));
            }
            packet = incoming.receive(), if is_open => {
                let Ok(packet) = packet else { break };
                downstream.iter().for_each(|downstream| downstream.packets.send(packet.clone()));
                let Packet { offset, ref data, ref sums, durability } = *packet;
                let pieces = [Piece { offset, data, sums, checksum: request.checksum }];
                node.work(cluster, || writer.append(&pieces, durability)).await.map_err(refuse)?;
                unacked.push_back(packet.end());
                is_open = !matches!(durability, Durability::Closed(_));
            }
            () = &mut silence, if unacked.is_empty() => break,
        }
    }
    Ok(())
}

/// Copies the replica as it is, if it is `wanted`, and verifies it on the way.
pub async fn copy(
    cluster: &Rc<Cluster>,
    node: &DataNode,
    Block { id, stamp, .. }: Block,
    targets: Vec<u32>,
    wanted: impl FnOnce(&Replica) -> bool,
) -> Option<()> {
    node.process.trace(format_args!("copies {id} to {targets:?}"));
    let opened = node.work(cluster, || node.store.read(id, stamp)).await;
    let (replica, reader) = opened.ok().filter(|(replica, _)| wanted(replica) && !replica.corrupt)?;
    let (checksum, length) = (reader.checksum(), reader.length());
    let stage = if replica.state == State::Finalized { Stage::CopyFinalized } else { Stage::CopyOpen };
    let block = Block { id, stamp: replica.stamp, length };
    let request = WriteRequest {
        stage,
        block,
        new_stamp: block.stamp,
        expected: 0..=0,
        checksum,
        is_alone: false,
        storage_type: None,
    };
    let pipeline = Pipeline::connect(cluster, &node.process, &request, &targets)?;
    pipeline.ack(&node.process).await.ok()?;
    for window in reader.windows(COPY_PACKET_BYTES) {
        let mut bytes = Vec::new();
        let read = || match cluster.sabotage {
            Some(Sabotage::UnverifiedCopy) => Ok(reader.read_data(window.clone(), &mut bytes)?),
            _ => node.store.note_damage(id, &replica, reader.read_verified(window.clone(), &mut bytes)),
        };
        node.work(cluster, read)
            .await
            .inspect_err(|_| node.process.note("DataNode: a copy found damage"))
            .ok()?;
        let data = &bytes[bytes.len() - (window.end - window.start) as usize..];
        pipeline.packets.send(Packet::new(checksum, window.start, data, Durability::Written));
    }
    pipeline.packets.send(Packet::new(checksum, length, &[], Durability::Closed(length)));
    for _ in 0..=reader.windows(COPY_PACKET_BYTES).count() {
        pipeline.ack(&node.process).await.ok()?;
    }
    Some(())
}
