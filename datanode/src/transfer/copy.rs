//! Copies a replica to other DataNodes as an ordinary pipelined write. Every byte is verified before it is
//! sent, so damage is found here, and reported, instead of being blamed on a target.

use std::{sync::Arc, thread, time::Instant};

use staddle_proto::{
    Block, BlockId,
    hadoop::{
        BaseHeaderProto, BlockOpResponseProto, ClientOperationHeaderProto, DatanodeInfoProto,
        ExtendedBlockProto, OpTransferBlockProto, OpWriteBlockProto, TokenProto,
        op_write_block_proto::BlockConstructionStage as WireStage,
    },
    packet::{Ack, PacketHeader},
};
use tokio::sync::oneshot;

use super::{Connection, TransferError, downstream::Downstream, error::ForBlock};
use crate::{
    files::ReplicaReader,
    node::Node,
    replica::{Refusal, Replica, State},
    throttle::Throttle,
};

const PACKET_BYTES: usize = 256 << 10;
const MAX_UNACKED_PACKETS: i64 = 32;

/// Where a replica is to go.
pub struct Order {
    /// In pipeline order.
    pub targets: Vec<DatanodeInfoProto>,
    /// The type of disk that each is to use.
    pub storage_types: Vec<i32>,
    /// What lets them take it.
    pub token: Option<TokenProto>,
}

/// Copies exactly this finalized replica, as a NameNode ordered.
pub async fn copy_finalized(
    node: Arc<Node>,
    block: Block,
    order: Order,
    balancing: bool,
) -> Result<(), String> {
    let copy = move |node: &Node| {
        let throttle = if balancing { &node.balance_throttle } else { &node.repair_throttle };
        let (replica, reader) = node.store.read(block.id, block.stamp).for_block(block.id)?;
        replica.check_is(block).for_block(block.id)?;
        send(node, block.id, &replica, &reader, order, throttle)
    };
    let ((done, result), shared) = (oneshot::channel(), node.clone());
    node.threads.spawn(None, move || _ = done.send(copy(&shared))).map_err(|error| error.to_string())?;
    result.await.expect("a panic stops the process").map_err(|error| error.to_string())
}

/// Copies the replica as it is, open or not, to the DataNode that a client is adding to its pipeline.
pub fn serve(
    node: &Node,
    request: OpTransferBlockProto,
    connection: &Connection,
) -> Result<(), TransferError> {
    let BaseHeaderProto { block: named, token } = request.header.base_header;
    let id = BlockId(named.block_id);
    let block = node.store.block(&named).for_block(id)?;
    let (replica, reader) = node.store.read(id, block.stamp).for_block(id)?;
    // A restart may have cost it flushed bytes, and the target would vouch for having them all.
    if reader.length() < block.length {
        return Err(Refusal::TooShort { length: reader.length(), needed: block.length }).for_block(id);
    }
    let order = Order { targets: request.targets, storage_types: request.target_storage_types, token };
    // A writer is waiting, so nothing slows this one.
    send(node, id, &replica, &reader, order, &Throttle::new(0))?;
    Ok(connection.respond(&BlockOpResponseProto::default())?)
}

/// Returns once every target has the replica on its disk.
fn send(
    node: &Node,
    id: BlockId,
    replica: &Replica,
    reader: &ReplicaReader,
    Order { targets, storage_types, token }: Order,
    throttle: &Throttle,
) -> Result<(), TransferError> {
    if replica.corrupt {
        return Err(Refusal::Corrupt).for_block(id);
    }
    let block = ExtendedBlockProto {
        pool_id: node.store.pool().to_owned(),
        block_id: id.0,
        generation_stamp: replica.stamp.0,
        num_bytes: Some(reader.length()),
    };
    let stage =
        if replica.state == State::Finalized { WireStage::TransferFinalized } else { WireStage::TransferRbw };
    let request = OpWriteBlockProto {
        header: ClientOperationHeaderProto {
            base_header: BaseHeaderProto { block, token },
            client_name: String::new(),
        },
        pipeline_size: targets.len() as u32,
        targets,
        target_storage_types: storage_types,
        stage: stage.into(),
        requested_checksum: reader.checksum().into(),
        ..Default::default()
    };
    let downstream = Downstream::connect(node, request)?;
    let mut downstream = downstream.ok_or_else(|| TransferError::Invalid("a copy needs a target".into()))?;
    downstream.confirm(node)?;

    let (mut out, mut seqno) = (Vec::new(), 0);
    let from = |start| reader.window(start, throttle.step_bytes(PACKET_BYTES), reader.length());
    let mut next = Some(0);
    while let Some(window) = next.map(from) {
        next = Some(window.end).filter(|_| !window.is_empty());
        let data_bytes = window.end - window.start;
        thread::sleep(throttle.draw(data_bytes, Instant::now()));
        let header = PacketHeader { offset: window.start, seqno, last: window.is_empty(), sync: false };
        out.clear();
        header.encode(reader.checksum().sums_bytes(data_bytes) as usize, data_bytes as usize, &mut out);
        if !header.last {
            node.store.note_damage(id, replica, reader.read_verified(window, &mut out)).for_block(id)?;
        }
        downstream.connection.send(&out).map_err(|error| downstream.blame(0, error))?;
        seqno += 1;
        if seqno > MAX_UNACKED_PACKETS {
            receive_ack(&mut downstream)?;
        }
    }
    (0..seqno.min(MAX_UNACKED_PACKETS)).try_for_each(|_| receive_ack(&mut downstream))?;
    downstream.release(node);
    Ok(())
}

fn receive_ack(downstream: &mut Downstream) -> Result<(), TransferError> {
    let ack = downstream.connection.receive(Ack::parse).map_err(|error| downstream.blame(0, error))?;
    downstream.check(&ack)
}
