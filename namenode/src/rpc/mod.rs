//! The NameNode's Hadoop RPC edge: messages in, operations, messages out.

mod absent;
mod attributes;
mod cluster;
mod datanodes;
mod events;
mod ha;
mod meta_info;
mod namespace;
mod snapshots;
mod upkeep;
mod users;
mod writes;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use prost::Message;
use staddle_config::Config;
use staddle_proto::TxId;
use staddle_proto::hadoop::Empty;
use staddle_rpc::{Call, CallError, Service, protocol};
use tokio::sync::{Mutex, mpsc};

use crate::audit::{Audited, Via};
use crate::blocks::Membership;
use crate::clock;
use crate::edits::CallKey;
use crate::events::Events;
use crate::ha::{COULD_LEAD, HOLDS_LEASE, Order, PROBE_PROTOCOL};
use crate::image::Checkpointer;
use crate::node::NameNode;
use crate::ops::{AclChange, Effect, Failure, Request};

/// Decoding can take a hundred times the bytes, and comes before any check of who asks.
const MAX_ARGUMENT_BYTES: usize = 256 << 10;
const MAX_CONCAT_BYTES: usize = 4 << 20;
/// Lists of DataNodes are walked under the lock.
const MAX_NAMED_DATANODES: usize = 1_024;

type Reply = Result<Bytes, CallError>;

pub struct Edge {
    pub node: Arc<NameNode>,
    pub membership: Arc<Membership>,
    pub orders: mpsc::Sender<Order>,
    pub checkpointer: Arc<Checkpointer>,
    pub automatic_failover: bool,
    pub events: Events,
    /// Locked during a refresh.
    pub config: Arc<Mutex<Config>>,
}

/// One call in progress.
struct Exchange<'a> {
    edge: &'a Edge,
    node: &'a NameNode,
    call: &'a Call,
    request: &'a Request,
}

impl Service for Edge {
    async fn call(self: Arc<Self>, call: Call) -> Reply {
        self.answer(&call, Via::Rpc).await
    }

    fn state_id(&self) -> Option<i64> {
        Some(self.node.shown.load(Ordering::SeqCst) as i64)
    }
}

impl Edge {
    /// Runs and audits a call, whichever way it came.
    pub async fn answer(&self, call: &Call, via: Via) -> Reply {
        let mut audited = None;
        if let Some(log) = &self.node.audit {
            if &*call.protocol == protocol::CLIENT {
                log.room().await;
            }
            audited = Some(Audited::new(log, call, via));
        }
        let reply = self.dispatch(call, audited.as_ref().map(|it| it.effect.clone())).await;
        audited.iter_mut().for_each(|audited| audited.finish(&reply));
        reply
    }

    async fn dispatch(&self, call: &Call, effect: Option<Arc<Effect>>) -> Reply {
        let limit = if &*call.method == "concat" { MAX_CONCAT_BYTES } else { MAX_ARGUMENT_BYTES };
        check_limit(call.arguments.len(), limit, "bytes of arguments")?;
        let id = u32::try_from(call.call_id).ok().filter(|_| call.retry_count >= 0);
        let request = Request {
            user: self.node.users.get(&call.caller.user, clock::now()).await,
            address: Some(call.caller.address.ip()),
            call: call.client_id.zip(id).map(|(client, id)| CallKey { client, id }),
            retry_count: call.retry_count.try_into().unwrap_or(0),
            seen: call.state_id.map(|id| TxId(id.max(0) as u64)),
            bytes: call.arguments.len(),
            effect,
        };
        if let Some(proxy) = &call.caller.real_user {
            self.node.users.check_proxy(proxy, &request.user, call.caller.address.ip())?;
        }
        let exchange = Exchange { edge: self, node: &self.node, call, request: &request };
        match (&*call.protocol, &*call.method) {
            (protocol::CLIENT, method) => exchange.client_protocol(method).await,
            (protocol::HA_SERVICE, method) => Box::pin(exchange.ha_protocol(method)).await,
            (protocol::GET_USER_MAPPINGS, "getGroupsForUser") => Box::pin(exchange.groups()).await,
            (protocol::REFRESH_USER_MAPPINGS, method) => Box::pin(exchange.refresh_protocol(method)).await,
            (protocol::NAMENODE, "versionRequest") => exchange.version(),
            (protocol::META_INFO, _) => meta_info::answer(call),
            (PROBE_PROTOCOL, HOLDS_LEASE) => exchange.holds_lease(),
            (PROBE_PROTOCOL, COULD_LEAD) => exchange.could_lead(),
            (protocol::GET_USER_MAPPINGS | protocol::NAMENODE | PROBE_PROTOCOL, _) => {
                Err(CallError::NoSuchMethod)
            }
            _ => Err(CallError::NoSuchProtocol),
        }
    }
}

impl Exchange<'_> {
    async fn client_protocol(&self, method: &str) -> Reply {
        match method {
            "getFileInfo" | "getFileLinkInfo" => self.file_info(false).await,
            "getLocatedFileInfo" => self.file_info(true).await,
            "getBlockLocations" => self.block_locations().await,
            "getListing" => self.listing().await,
            "getContentSummary" => Box::pin(self.content_summary()).await,
            "getQuotaUsage" => Box::pin(self.quota_usage()).await,
            "getPreferredBlockSize" => self.preferred_block_size().await,
            "getEnclosingRoot" => self.enclosing_root().await,
            "checkAccess" => self.check_access().await,
            "mkdirs" => self.mkdirs().await,
            "rename" => self.rename().await,
            "rename2" => self.rename2().await,
            "delete" => self.delete().await,
            "setPermission" => self.set_permission().await,
            "setOwner" => self.set_owner().await,
            "setTimes" => self.set_times().await,
            "setReplication" => self.set_replication().await,

            "modifyAclEntries" => self.change_acl(|spec| AclChange::Modify(spec)).await,
            "removeAclEntries" => self.change_acl(|spec| AclChange::RemoveEntries(spec)).await,
            "setAcl" => self.change_acl(|spec| AclChange::Set(spec)).await,
            "removeDefaultAcl" => self.change_acl(|_| AclChange::RemoveDefault).await,
            "removeAcl" => self.change_acl(|_| AclChange::Remove).await,
            "getAclStatus" => self.acl_status().await,
            "setXAttr" => self.set_xattr().await,
            "removeXAttr" => self.remove_xattr().await,
            "getXAttrs" => self.xattrs().await,
            "listXAttrs" => self.list_xattrs().await,
            "setStoragePolicy" => self.set_storage_policy().await,
            "unsetStoragePolicy" => self.unset_storage_policy().await,
            "getStoragePolicy" => self.storage_policy().await,
            "getStoragePolicies" => self.storage_policies().await,
            "satisfyStoragePolicy" => self.satisfy_storage_policy().await,
            "getDatanodeStorageReport" => self.datanode_storage_report(),
            "getBatchedListing" => self.batched_listing().await,

            "setQuota" => Box::pin(self.set_quota()).await,
            "allowSnapshot" => Box::pin(self.allow_snapshot()).await,
            "disallowSnapshot" => Box::pin(self.disallow_snapshot()).await,
            "createSnapshot" => Box::pin(self.create_snapshot()).await,
            "renameSnapshot" => Box::pin(self.rename_snapshot()).await,
            "deleteSnapshot" => Box::pin(self.delete_snapshot()).await,
            "getSnapshottableDirListing" => Box::pin(self.snapshottable_directories()).await,
            "getSnapshotListing" => Box::pin(self.snapshot_listing()).await,
            "getSnapshotDiffReport" => Box::pin(self.snapshot_diff()).await,
            "getSnapshotDiffReportListing" => Box::pin(self.snapshot_diff_listing()).await,

            "create" => self.create().await,
            "append" => self.append().await,
            "addBlock" => self.add_block().await,
            "abandonBlock" => self.abandon_block().await,
            "getAdditionalDatanode" => self.additional_datanode().await,
            "updateBlockForPipeline" => self.update_block_for_pipeline().await,
            "updatePipeline" => self.update_pipeline().await,
            "fsync" => self.fsync().await,
            "complete" => self.complete().await,
            "truncate" => self.truncate().await,
            "concat" => self.concat().await,
            "renewLease" => self.renew_lease().await,
            "recoverLease" => self.recover_lease().await,
            "isFileClosed" => self.is_file_closed().await,

            "getServerDefaults" => self.server_defaults().await,
            "getFsStats" => self.fs_stats().await,
            "getDatanodeReport" => self.datanode_report().await,
            "getFsReplicatedBlockStats" => self.replicated_block_stats().await,
            "getFsECBlockGroupStats" => self.block_group_stats().await,
            "getSlowDatanodeReport" => self.slow_datanodes().await,
            "refreshNodes" => Box::pin(self.refresh_nodes()).await,
            "listOpenFiles" => self.open_files().await,
            "setBalancerBandwidth" => self.set_balancer_bandwidth().await,
            "balance" => self.balance().await,
            "reportBadBlocks" => self.report_bad_blocks().await,
            "setSafeMode" => self.set_safe_mode().await,
            "saveNamespace" => Box::pin(self.save_namespace()).await,
            "rollEdits" => Box::pin(self.roll_edits()).await,
            "msync" => empty(self.node.sync(self.request).await?),
            "getHAServiceState" => self.ha_service_state(),
            "getCurrentEditLogTxid" => Box::pin(self.current_txid()).await,
            "getEditsFromTxid" => Box::pin(self.edits_from_txid()).await,
            "listCorruptFileBlocks" => Box::pin(self.corrupt_file_blocks()).await,
            "metaSave" => Box::pin(self.meta_save()).await,
            "restoreFailedStorage" => self.restore_failed_storage(),
            "upgradeStatus" | "finalizeUpgrade" | "rollingUpgrade" => Box::pin(self.upgrade(method)).await,
            _ => Box::pin(self.absent_feature(method)).await,
        }
    }
}

fn reply(message: impl Message) -> Reply {
    Ok(message.encode_to_vec().into())
}

fn check_limit(count: usize, limit: usize, what: &str) -> Result<(), CallError> {
    match count <= limit {
        true => Ok(()),
        false => Err(Failure::IllegalArgument
            .because(format!("The call has {count} {what}, and the limit is {limit}"))
            .into()),
    }
}

fn check_datanodes(count: usize) -> Result<(), CallError> {
    check_limit(count, MAX_NAMED_DATANODES, "DataNodes")
}

fn empty((): ()) -> Reply {
    reply(Empty {})
}
