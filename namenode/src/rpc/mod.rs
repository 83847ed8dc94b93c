//! The NameNode's Hadoop RPC edge: messages in, operations, messages out.

mod absent;
mod attributes;
mod cluster;
mod datanodes;
mod events;
mod foresight;
mod ha;
mod meta_info;
mod namespace;
mod reconfiguration;
mod snapshots;
mod tokens;
mod upkeep;
mod users;
mod writes;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt, ready};
use prost::Message;
pub use reconfiguration::reconfiguration;
use staddle_config::{BlockSettings, Config, Reconfiguration};
use staddle_proto::TxId;
use staddle_proto::fields::Fields;
use staddle_proto::hadoop::{DatanodeInfoProto, Empty};
use staddle_rpc::audit::Refused;
use staddle_rpc::{
    Authentication, Call, CallError, Caller, Refusal, RemoteError, Service, TokenHolder, Upcoming, exception,
    protocol,
};
use tokio::sync::{Mutex, mpsc};

use crate::audit::{Audited, Via};
use crate::blocks::Membership;
use crate::edits::CallKey;
use crate::events::Events;
use crate::ha::{Order, PROBE_PROTOCOL};
use crate::image::Checkpointer;
use crate::monitor::{Metered, Monitor};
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
    pub monitor: Arc<Monitor>,
    /// Locked during a refresh.
    pub config: Arc<Mutex<Config>>,
    pub reconfiguration: Arc<Reconfiguration<BlockSettings>>,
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

    fn foresee(&self, upcoming: Upcoming<'_>) {
        foresight::foresee(&self.node, upcoming);
    }

    fn state_id(&self) -> Option<i64> {
        Some(self.node.shown.load(Ordering::SeqCst) as i64)
    }

    fn takes_tokens(&self) -> bool {
        self.node.issues_tokens()
    }

    /// Each call is admitted by itself.
    async fn admit(&self, _: &Caller, _: &str) -> Result<(), RemoteError> {
        Ok(())
    }

    async fn token(&self, identifier: &[u8]) -> Result<TokenHolder, RemoteError> {
        self.token_holder(identifier).await
    }

    fn refused(&self, refusal: &Refusal) {
        // These only send the client on.
        let is_referral = [exception::STANDBY, exception::RETRIABLE].contains(&&*refusal.error.class);
        let Some(log) = self.node.audit.as_ref().filter(|_| !is_referral) else { return };
        let is_peer = matches!(refusal.method, "CERTIFICATE" | "SECRET");
        let refused = Refused {
            address: refusal.address,
            user: refusal.user.as_deref(),
            method: refusal.method,
            command: "authenticate",
            source: None,
            reason: &refusal.error.message,
        };
        log.record_refusal(&refused, if is_peer { Via::Peer } else { Via::Rpc });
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
        let reply = self.dispatch(call, via, audited.as_ref().map(|it| it.effect.clone())).await;
        audited.iter_mut().for_each(|audited| audited.finish(&reply));
        reply
    }

    async fn dispatch(&self, call: &Call, via: Via, effect: Option<Arc<Effect>>) -> Reply {
        let limit = if &*call.method == "concat" { MAX_CONCAT_BYTES } else { MAX_ARGUMENT_BYTES };
        check_limit(call.arguments.len(), limit, "bytes of arguments")?;
        let id = u32::try_from(call.call_id).ok().filter(|_| call.retry_count >= 0);
        let user = match via {
            Via::Internal => self.node.own_request.user.clone(),
            _ => self.node.users.admit(&call.caller, &call.protocol).await?,
        };
        let request = Request {
            user,
            address: Some(call.caller.address.ip()),
            call: call.client_id.zip(id).map(|(client, id)| CallKey { client, id }),
            retry_count: call.retry_count.try_into().unwrap_or(0),
            seen: call.state_id.map(|id| TxId(id.max(0) as u64)),
            bytes: held_bytes(call),
            effect,
        };
        let exchange = Exchange { edge: self, node: &self.node, call, request: &request };
        match (&*call.protocol, &*call.method) {
            (protocol::CLIENT, method) => Metered::begin(method).end(exchange.client_protocol(method).await),
            (protocol::GET_USER_MAPPINGS, "getGroupsForUser") => Box::pin(exchange.groups()).await,
            (protocol::META_INFO, _) => meta_info::answer(call),
            // A job's token is no credential for failover, least of all at a standby that may not know it is cancelled.
            (other, _) if matches!(call.caller.authentication, Authentication::Token { .. }) => {
                Err(Failure::AccessDenied.because(format!("{other} takes no delegation token")).into())
            }
            (protocol::HA_SERVICE, method) => Box::pin(exchange.ha_protocol(method)).await,
            (protocol::REFRESH_USER_MAPPINGS, method) => Box::pin(exchange.refresh_mappings(method)).await,
            (protocol::REFRESH_AUTHORIZATION, "refreshServiceAcl") => {
                Box::pin(exchange.refresh_service_acls()).await
            }
            (protocol::RECONFIGURATION, method) => Box::pin(exchange.reconfiguration_protocol(method)).await,
            (protocol::NAMENODE, "versionRequest") => exchange.version(),
            (PROBE_PROTOCOL, method) => Box::pin(exchange.probe_protocol(method)).await,
            (protocol::REFRESH_CALL_QUEUE, _) => exchange.refresh_call_queue(),
            (protocol::GENERIC_REFRESH, _) => exchange.generic_refresh(),
            (protocol::GET_USER_MAPPINGS | protocol::NAMENODE | protocol::REFRESH_AUTHORIZATION, _) => {
                Err(CallError::NoSuchMethod)
            }
            _ => Err(CallError::NoSuchProtocol),
        }
    }
}

impl Exchange<'_> {
    /// Each method has a future of its own size, so the common calls do not copy the largest one.
    fn client_protocol<'a>(&'a self, method: &'a str) -> BoxFuture<'a, Reply> {
        match method {
            "getFileInfo" | "getFileLinkInfo" => self.file_info().boxed(),
            "getLocatedFileInfo" => self.located_file_info().boxed(),
            "getBlockLocations" => self.block_locations().boxed(),
            "getListing" => self.listing().boxed(),
            "getContentSummary" => self.content_summary().boxed(),
            "getQuotaUsage" => self.quota_usage().boxed(),
            "getPreferredBlockSize" => self.preferred_block_size().boxed(),
            "getEnclosingRoot" => self.enclosing_root().boxed(),
            "checkAccess" => self.check_access().boxed(),
            "mkdirs" => self.mkdirs().boxed(),
            "rename" => self.rename().boxed(),
            "rename2" => self.rename2().boxed(),
            "delete" => self.delete().boxed(),
            "setPermission" => self.set_permission().boxed(),
            "setOwner" => self.set_owner().boxed(),
            "setTimes" => self.set_times().boxed(),
            "setReplication" => self.set_replication().boxed(),

            "modifyAclEntries" => self.change_acl(|spec| AclChange::Modify(spec)).boxed(),
            "removeAclEntries" => self.change_acl(|spec| AclChange::RemoveEntries(spec)).boxed(),
            "setAcl" => self.change_acl(|spec| AclChange::Set(spec)).boxed(),
            "removeDefaultAcl" => self.change_acl(|_| AclChange::RemoveDefault).boxed(),
            "removeAcl" => self.change_acl(|_| AclChange::Remove).boxed(),
            "getAclStatus" => self.acl_status().boxed(),
            "setXAttr" => self.set_xattr().boxed(),
            "removeXAttr" => self.remove_xattr().boxed(),
            "getXAttrs" => self.xattrs().boxed(),
            "listXAttrs" => self.list_xattrs().boxed(),
            "setStoragePolicy" => self.set_storage_policy().boxed(),
            "unsetStoragePolicy" => self.unset_storage_policy().boxed(),
            "getStoragePolicy" => self.storage_policy().boxed(),
            "getStoragePolicies" => self.storage_policies().boxed(),
            "satisfyStoragePolicy" => self.satisfy_storage_policy().boxed(),
            "getDatanodeStorageReport" => ready(self.datanode_storage_report()).boxed(),
            "getBatchedListing" => self.batched_listing().boxed(),

            "setQuota" => self.set_quota().boxed(),
            "allowSnapshot" => self.allow_snapshot().boxed(),
            "disallowSnapshot" => self.disallow_snapshot().boxed(),
            "createSnapshot" => self.create_snapshot().boxed(),
            "renameSnapshot" => self.rename_snapshot().boxed(),
            "deleteSnapshot" => self.delete_snapshot().boxed(),
            "getSnapshottableDirListing" => self.snapshottable_directories().boxed(),
            "getSnapshotListing" => self.snapshot_listing().boxed(),
            "getSnapshotDiffReport" => self.snapshot_diff().boxed(),
            "getSnapshotDiffReportListing" => self.snapshot_diff_listing().boxed(),

            "create" => self.create().boxed(),
            "append" => self.append().boxed(),
            "addBlock" => self.add_block().boxed(),
            "abandonBlock" => self.abandon_block().boxed(),
            "getAdditionalDatanode" => self.additional_datanode().boxed(),
            "updateBlockForPipeline" => self.update_block_for_pipeline().boxed(),
            "updatePipeline" => self.update_pipeline().boxed(),
            "fsync" => self.fsync().boxed(),
            "complete" => self.complete().boxed(),
            "truncate" => self.truncate().boxed(),
            "concat" => self.concat().boxed(),
            "renewLease" => self.renew_lease().boxed(),
            "recoverLease" => self.recover_lease().boxed(),
            "releaseHeldFile" => self.release_held_file().boxed(),
            "deleteHeldFile" => self.delete_held_file().boxed(),
            "isFileClosed" => self.is_file_closed().boxed(),

            "getDelegationToken" => self.get_token().boxed(),
            "renewDelegationToken" => self.renew_token().boxed(),
            "cancelDelegationToken" => self.cancel_token().boxed(),
            "getDataEncryptionKey" => self.data_encryption_key().boxed(),

            "getServerDefaults" => self.server_defaults().boxed(),
            "getFsStats" => self.fs_stats().boxed(),
            "getDatanodeReport" => self.datanode_report().boxed(),
            "getFsReplicatedBlockStats" => self.replicated_block_stats().boxed(),
            "getFsECBlockGroupStats" => self.block_group_stats().boxed(),
            "getSlowDatanodeReport" => self.slow_datanodes().boxed(),
            "refreshNodes" => self.refresh_nodes().boxed(),
            "listOpenFiles" => self.open_files().boxed(),
            "setBalancerBandwidth" => self.set_balancer_bandwidth().boxed(),
            "balance" => self.balance().boxed(),
            "reportBadBlocks" => self.report_bad_blocks().boxed(),
            "setSafeMode" => self.set_safe_mode().boxed(),
            "saveNamespace" => self.save_namespace().boxed(),
            "rollEdits" => self.roll_edits().boxed(),
            "msync" => self.node.sync(self.request).map(|synced| synced.and_then(empty)).boxed(),
            "getHAServiceState" => ready(self.ha_service_state()).boxed(),
            "getCurrentEditLogTxid" => self.current_txid().boxed(),
            "getEditsFromTxid" => self.edits_from_txid().boxed(),
            "listCorruptFileBlocks" => self.corrupt_file_blocks().boxed(),
            "metaSave" => self.meta_save().boxed(),
            "restoreFailedStorage" => ready(self.restore_failed_storage()).boxed(),
            "upgradeStatus" | "finalizeUpgrade" | "rollingUpgrade" => self.upgrade(method).boxed(),
            _ => self.absent_feature(method).boxed(),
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

/// What a call may occupy while it waits. An entry of a list takes two bytes to send, and hundreds once decoded.
fn held_bytes(call: &Call) -> usize {
    let most_entries = call.arguments.len() / 2;
    let entries = match &*call.method {
        "addBlock"
        | "getAdditionalDatanode"
        | "updatePipeline"
        | "concat"
        | "getBatchedListing"
        | "getXAttrs"
        | "setAcl"
        | "modifyAclEntries"
        | "removeAclEntries"
        | "removeDefaultAcl"
        | "removeAcl" => {
            let mut fields = Fields(&call.arguments);
            let mut each = std::iter::from_fn(|| fields.read().transpose());
            each.try_fold(0, |count, field| field.map(|_| count + 1)).unwrap_or(most_entries)
        }
        // Its lists are nested.
        "reportBadBlocks" => most_entries,
        _ => 0,
    };
    call.arguments.len() + entries * size_of::<DatanodeInfoProto>()
}

fn check_datanodes(count: usize) -> Result<(), CallError> {
    check_limit(count, MAX_NAMED_DATANODES, "DataNodes")
}

fn empty((): ()) -> Reply {
    reply(Empty {})
}
