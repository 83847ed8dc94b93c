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
        let Some(added) = candidate(file, located, excluded).await? else { break };
        match copy(file, located, &located.locs[attempt % left], &added).await {
            Ok(()) => {
                located.locs.push(added.node);
                located.storage_i_ds.push(added.storage_id);
                located.storage_types.push(added.storage_type);
                return Ok(());
            }
            Err(failure) => {
                cause = format!("the copy to {} failed: {failure}", datanode::name(&added.node));
                excluded.add(added.node, failure);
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

struct Candidate {
    node: DatanodeInfoProto,
    storage_id: String,
    storage_type: i32,
    /// Allows the copy.
    token: TokenProto,
}

async fn candidate(
    file: &OpenFile,
    located: &LocatedBlockProto,
    excluded: &mut Exclusions,
) -> Result<Option<Candidate>, ClientError> {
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
    let LocatedBlockProto { locs, storage_i_ds, storage_types, block_token: token, .. } = block;
    let added = locs.into_iter().zip(storage_i_ds).zip(storage_types).find(|((node, _), _)| is_new(node));
    Ok(added.map(|((node, storage_id), storage_type)| Candidate { node, storage_id, storage_type, token }))
}

async fn copy(
    file: &OpenFile,
    located: &LocatedBlockProto,
    source: &DatanodeInfoProto,
    target: &Candidate,
) -> Result<(), String> {
    let settings = file.client.settings();
    let request = OpTransferBlockProto {
        header: datanode::operation_header(&file.client, located.b.clone(), &target.token),
        targets: vec![target.node.clone()],
        target_storage_types: vec![target.storage_type],
    };
    let limit = settings.datanode_timeout * COPY_TIMEOUTS;
    let opened = Link::open(
        &file.client,
        source,
        (Op::TransferBlock, &request, &target.token),
        REPLY_READ_BYTES,
        limit,
    )
    .await;
    let (_, reply) = opened.map_err(|error| error.to_string())?;
    if reply.status == Status::Success as i32 { Ok(()) } else { Err(datanode::refusal(&reply).to_string()) }
}
