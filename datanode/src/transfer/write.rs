//! Sets up a write: the replica here, and the rest of the pipeline behind it.

use std::time::Duration;

use staddle_proto::{
    BlockId, GenStamp,
    checksum::Checksum,
    hadoop::{
        BlockOpResponseProto, DatanodeIdProto, OpWriteBlockProto, Status,
        op_write_block_proto::BlockConstructionStage as WireStage,
    },
    packet::{Ack, Op, encode_request, parse_delimited},
};

use super::{Connection, TransferError, error::ForBlock, pipeline};
use crate::{
    node::Node,
    replica::admission::{Stage, WriteRequest},
};

/// Each DataNode waits this much longer than the one after it, so the one next to a fault names it first.
const TIMEOUT_STEP: Duration = Duration::from_secs(5);
/// The highest replication that HDFS allows.
const MAX_PIPELINE_NODES: usize = 512;

/// The connection to the rest of a pipeline.
pub struct Downstream {
    pub connection: Connection,
    /// The `ip:port` of each DataNode in it, as clients name them.
    pub links: Vec<String>,
    pub timeout: Duration,
}

impl Downstream {
    /// Passes `request` to the first of its targets, without waiting for the reply. `None` if it has none.
    pub fn connect(node: &Node, mut request: OpWriteBlockProto) -> Result<Option<Self>, TransferError> {
        if request.targets.is_empty() {
            return Ok(None);
        }
        if request.targets.len() > MAX_PIPELINE_NODES {
            return Err(TransferError::Invalid(format!(
                "a pipeline has at most {MAX_PIPELINE_NODES} DataNodes"
            )));
        }
        let link =
            |id: &DatanodeIdProto| format!("{}:{}", id.ip_addr, id.xfer_port).escape_debug().to_string();
        let links: Vec<_> = request.targets.iter().map(|target| link(&target.id)).collect();
        let timeout = node.settings.socket_timeout + TIMEOUT_STEP * links.len() as u32;
        let next = request.targets.remove(0).id;
        let connect = || {
            let port = u16::try_from(next.xfer_port).map_err(std::io::Error::other)?;
            let connection =
                Connection::connect(node.host_of(&next.ip_addr, &next.host_name), port, timeout)?;
            connection.send(&encode_request(Op::WriteBlock, &request)).map(|()| connection)
        };
        match connect() {
            Ok(connection) => Ok(Some(Self { connection, links, timeout })),
            Err(error) => Err(TransferError::Downstream { link: links[0].clone(), cause: error.to_string() }),
        }
    }

    /// Waits until the rest of the pipeline is ready.
    pub fn confirm(&mut self) -> Result<(), TransferError> {
        let response: BlockOpResponseProto =
            self.connection.receive(parse_delimited).map_err(|error| self.blame(0, error))?;
        if response.status == Status::Success as i32 {
            return Ok(());
        }
        let position = self.links.iter().position(|link| link == response.first_bad_link());
        Err(self.blame(position.unwrap_or(0), response.message().escape_debug()))
    }

    /// The failure that `ack` reports, if any.
    pub fn check(&self, ack: &Ack) -> Result<(), TransferError> {
        let Some((position, status)) = ack.first_failure() else { return Ok(()) };
        Err(self.blame(position, format_args!("its ack says {}", status.as_str_name())))
    }

    /// The failure of the DataNode at `position`, the next one being 0.
    pub fn blame(&self, position: usize, cause: impl ToString) -> TransferError {
        let link = self.links.get(position).unwrap_or(&self.links[0]).clone();
        TransferError::Downstream { link, cause: cause.to_string() }
    }
}

pub fn serve(node: &Node, wire: OpWriteBlockProto, upstream: &mut Connection) -> Result<(), TransferError> {
    let request = interpret(node, &wire)?;
    // The DataNodes further down set up their replicas while this one does.
    let mut downstream = Downstream::connect(node, wire)?;
    let writer = node.store.write(&request).for_block(request.block.id)?;
    downstream.as_mut().map(Downstream::confirm).transpose()?;
    upstream.respond(&BlockOpResponseProto::default())?;
    if request.stage == Stage::ResumeClose {
        return Ok(());
    }
    pipeline::run(&request, writer, upstream, downstream).map_err(TransferError::streaming)
}

fn interpret(node: &Node, wire: &OpWriteBlockProto) -> Result<WriteRequest, TransferError> {
    let named = &wire.header.base_header.block;
    let block = node.store.block(named).for_block(BlockId(named.block_id))?;
    let stage = match WireStage::try_from(wire.stage) {
        Ok(WireStage::PipelineSetupCreate) => Stage::Create,
        Ok(WireStage::PipelineSetupAppend) => Stage::Append,
        Ok(WireStage::PipelineSetupAppendRecovery | WireStage::PipelineSetupStreamingRecovery) => {
            Stage::Resume
        }
        Ok(WireStage::PipelineCloseRecovery) => Stage::ResumeClose,
        Ok(WireStage::TransferFinalized) => Stage::CopyFinalized,
        Ok(WireStage::TransferRbw) => Stage::CopyOpen,
        Ok(WireStage::DataStreaming | WireStage::PipelineClose) | Err(_) => {
            return Err(TransferError::Invalid(format!("a write cannot start in stage {}", wire.stage)));
        }
    };
    Ok(WriteRequest {
        stage,
        block,
        // A new block comes with 0 here, or with its own stamp.
        new_stamp: block.stamp.max(GenStamp(wire.latest_generation_stamp)),
        expected: wire.min_bytes_rcvd..=wire.max_bytes_rcvd,
        checksum: Checksum::try_from(&wire.requested_checksum)?,
    })
}
