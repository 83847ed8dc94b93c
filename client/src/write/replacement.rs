//! Keeps a pipeline at strength: when Hadoop's policy says so, a new DataNode gets a copy of the
//! block so far, and takes the place of one that failed.

use staddle_config::ReplacementPolicy;
use staddle_proto::{hadoop::*, packet::Op};

use super::{OpenFile, block::Exclusions};
use crate::{
    ClientError,
    datanode::{self, Link, REPLY_READ_BYTES},
};

const MAX_CANDIDATES: usize = 3;
/// The copy of a block gets this many times the silence that a DataNode is allowed.
const COPY_TIMEOUTS: u32 = 5;

/// Adds one DataNode to the pipeline of `located` if it needs one. Fails if it may not go on without.
pub(super) async fn reinforce(
    file: &OpenFile,
    located: &mut LocatedBlockProto,
    excluded: &mut Exclusions,
) -> Result<(), ClientError> {
    let (settings, left) = (file.client.settings().replacement, located.locs.len());
    let is_wanted = match settings.policy {
        ReplacementPolicy::Never => false,
        ReplacementPolicy::Default => {
            file.replication >= 3 && (left <= file.replication / 2 || file.has_promised_bytes)
        }
        ReplacementPolicy::Always => true,
    };
    if !is_wanted || left >= file.replication {
        return Ok(());
    }
    let mut cause = "no other DataNode is available".to_owned();
    for attempt in 0..MAX_CANDIDATES {
        let Some(((node, storage_id), storage_type)) = candidate(file, located, excluded).await? else {
            break;
        };
        match copy(file, located, &located.locs[attempt % left], &node, storage_type).await {
            Ok(()) => {
                located.locs.push(node);
                located.storage_i_ds.push(storage_id);
                located.storage_types.push(storage_type);
                return Ok(());
            }
            Err(failure) => {
                cause = format!("the copy to {} failed: {failure}", datanode::name(&node));
                excluded.add(node, failure);
            }
        }
    }
    if settings.best_effort || (1..=left).contains(&settings.min_replication) {
        return Ok(());
    }
    Err(file.failure(format!(
        "the pipeline has {left} of {} DataNodes, and {cause} \
         (dfs.client.block.write.replace-datanode-on-failure.best-effort lets a write go on)",
        file.replication
    )))
}

/// A DataNode, with the id and type of its disk.
async fn candidate(
    file: &OpenFile,
    located: &LocatedBlockProto,
    excluded: &mut Exclusions,
) -> Result<Option<((DatanodeInfoProto, String), i32)>, ClientError> {
    let request = GetAdditionalDatanodeRequestProto {
        src: file.path.clone(),
        blk: located.b.clone(),
        existings: located.locs.clone(),
        excludes: excluded.nodes(),
        num_additional_nodes: 1,
        client_name: file.client.name().into(),
        existing_storage_uuids: located.storage_i_ds.clone(),
        file_id: file.id,
    };
    let GetAdditionalDatanodeResponseProto { block } =
        file.client.call("getAdditionalDatanode", &request).await?;
    let is_new = |node: &DatanodeInfoProto| {
        located.locs.iter().all(|old| old.id.datanode_uuid != node.id.datanode_uuid)
    };
    Ok(block
        .locs
        .into_iter()
        .zip(block.storage_i_ds)
        .zip(block.storage_types)
        .find(|((node, _), _)| is_new(node)))
}

async fn copy(
    file: &OpenFile,
    located: &LocatedBlockProto,
    source: &DatanodeInfoProto,
    target: &DatanodeInfoProto,
    storage_type: i32,
) -> Result<(), String> {
    let settings = file.client.settings();
    let request = OpTransferBlockProto {
        header: datanode::operation_header(&file.client, located.b.clone()),
        targets: vec![target.clone()],
        target_storage_types: vec![storage_type],
    };
    let limit = settings.datanode_timeout * COPY_TIMEOUTS;
    let opened =
        Link::open(&file.client, source, (Op::TransferBlock, &request), REPLY_READ_BYTES, limit).await;
    let (_, reply) = opened.map_err(|error| error.to_string())?;
    if reply.status == Status::Success as i32 { Ok(()) } else { Err(datanode::refusal(&reply)) }
}
