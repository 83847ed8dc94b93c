//! Sets up a write: the replica here, and the rest of the pipeline behind it.

use staddle_proto::{
    BlockId, GenStamp,
    checksum::Checksum,
    hadoop::{
        BlockOpResponseProto, OpWriteBlockProto, op_write_block_proto::BlockConstructionStage as WireStage,
    },
};

use super::{Connection, TransferError, downstream::Downstream, error::ForBlock, pipeline};
use crate::{
    node::Node,
    replica::admission::{Stage, WriteRequest},
};

pub fn serve(node: &Node, wire: OpWriteBlockProto, upstream: &mut Connection) -> Result<(), TransferError> {
    let request = interpret(node, &wire)?;
    let _evictable = node.controls.enrol_writer(upstream.socket().clone());
    // The DataNodes further down set up their replicas while this one does.
    let mut downstream = Downstream::connect(node, wire)?;
    let mut writer = node.store.write(&request).for_block(request.block.id)?;
    if node.settings.drops_cache_behind_writes {
        writer.drop_cache_behind();
    }
    downstream.as_mut().map(|downstream| downstream.confirm(node)).transpose()?;
    upstream.respond(&BlockOpResponseProto::default())?;
    if request.stage != Stage::ResumeClose {
        let is_copy = matches!(request.stage, Stage::CopyFinalized | Stage::CopyOpen);
        let is_lone = request.is_alone && downstream.is_none() && !is_copy;
        let _lone = is_lone.then(|| node.drain.lone_writer(upstream.outlet.clone()));
        downstream =
            pipeline::run(&request, writer, upstream, downstream).map_err(TransferError::streaming)?;
    }
    if let Some(downstream) = downstream {
        downstream.release(node);
    }
    Ok(())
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
        is_alone: wire.pipeline_size <= 1,
        storage_type: wire.storage_type.map(|_| wire.storage_type()),
    })
}
