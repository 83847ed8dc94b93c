//! Which calls are audited, and under which of HDFS's names.
//!
//! As in HDFS, a call is logged if it succeeds or is denied, and not if it fails for another reason. Every
//! denial is logged, also of a call whose success is not.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use staddle_proto::hadoop::*;
use staddle_rpc::{Call, CallError, exception, protocol};
use staddle_security::delegation::Identifier;

use super::{AuditLog, Entry, Via, excerpt};
use crate::ops::{Effect, quota_command};

/// A call under way. If it takes effect, it is logged even when its caller hangs up before the answer.
pub struct Audited<'a> {
    log: &'a AuditLog,
    call: &'a Call,
    via: Via,
    pub effect: Arc<Effect>,
    is_logged: bool,
}

struct Command {
    name: Cow<'static, str>,
    source: Option<String>,
    destination: Option<String>,
    shows_permissions: bool,
}

impl<'a> Audited<'a> {
    pub fn new(log: &'a AuditLog, call: &'a Call, via: Via) -> Self {
        Self { log, call, via, effect: Arc::default(), is_logged: false }
    }

    pub fn finish(&mut self, reply: &Result<Bytes, CallError>) {
        let said_no = |answer| RenameResponseProto::decode(answer).is_ok_and(|answer| !answer.result);
        match (reply, &*self.call.method) {
            (Ok(answer), "rename" | "setReplication") if said_no(&answer[..]) => {}
            (Ok(answer), "delete") => self.write(!said_no(&answer[..]), None),
            (Ok(answer), _) => self.write(true, Some(answer)),
            (Err(CallError::Remote(error)), _) if is_denial(&error.class) => self.write(false, None),
            // Hadoop's refusal of a caller without Kerberos.
            (Err(CallError::Remote(error)), "getDelegationToken" | "renewDelegationToken")
                if error.class == exception::IO =>
            {
                self.write(false, None)
            }
            _ => {}
        }
    }

    fn write(&mut self, allowed: bool, answer: Option<&[u8]>) {
        self.is_logged = true;
        let Self { log, call, via, effect, .. } = &*self;
        // Only ClientProtocol's calls wait for room in the log, since failover must not.
        if !allowed && &*call.protocol != protocol::CLIENT && !log.allows_refusal_of(call.caller.address.ip())
        {
            return;
        }
        let record = |allowed, command: Command| {
            log.record(&Entry {
                allowed,
                caller: &call.caller,
                command: &command.name,
                source: command.source.as_deref(),
                destination: command.destination.as_deref(),
                permissions: effect.get().and_then(Option::as_deref).filter(|_| command.shows_permissions),
                via: *via,
                context: call.context.as_deref(),
            });
        };
        if &*call.method == "getBatchedListing" {
            for (allowed, path) in listed_paths(call, answer) {
                record(allowed, Command::new("listStatus").on(path));
            }
        } else if let Ok(Some(command)) = describe(call, answer) {
            record(allowed, command);
        } else if !allowed {
            record(allowed, Command::new(excerpt(&call.method).to_owned()));
        }
    }
}

impl Drop for Audited<'_> {
    fn drop(&mut self) {
        if !self.is_logged && self.effect.get().is_some() {
            self.write(true, None);
        }
    }
}

impl Command {
    fn new(name: impl Into<Cow<'static, str>>) -> Self {
        Self { name: name.into(), source: None, destination: None, shows_permissions: false }
    }

    fn on(self, source: String) -> Self {
        Self { source: Some(source), ..self }
    }

    fn on_token(self, token: &TokenProto) -> Self {
        Self { source: Identifier::decode(&token.identifier).ok().map(|it| it.to_string()), ..self }
    }

    fn to(self, destination: String) -> Self {
        Self { destination: Some(destination), ..self }
    }

    fn with_permissions(self) -> Self {
        Self { shows_permissions: true, ..self }
    }
}

fn is_denial(class: &str) -> bool {
    [exception::ACCESS_CONTROL, exception::AUTHORIZATION, exception::INVALID_TOKEN].contains(&class)
}

/// The paths that one page of a batched listing showed or denied. A call that was denied as a whole has
/// passed no limit on its paths, so its first stands for all.
fn listed_paths(call: &Call, answer: Option<&[u8]>) -> Vec<(bool, String)> {
    let paths = call.decode::<GetBatchedListingRequestProto>().unwrap_or_default().paths;
    let Some(answer) = answer else { return paths.into_iter().take(1).map(|path| (false, path)).collect() };
    let listings = GetBatchedListingResponseProto::decode(answer).unwrap_or_default().listings;
    listings
        .iter()
        .filter(|listing| listing.exception.as_ref().is_none_or(|error| is_denial(&error.class_name)))
        .map(|listing| (listing.exception.is_none(), paths[listing.parent_idx as usize].clone()))
        .collect()
}

/// `None` for a call whose success HDFS does not audit.
fn describe(call: &Call, answer: Option<&[u8]>) -> Result<Option<Command>, CallError> {
    let method = &*call.method;
    // Every request about one path has it as its first field.
    let path = || call.decode::<GetFileInfoRequestProto>().map(|asked| asked.src);
    let own_name = || Command::new(method.to_owned());
    Ok(Some(match method {
        "getFileInfo" | "getFileLinkInfo" | "getLinkTarget" => Command::new("getfileinfo").on(path()?),
        "getBlockLocations" => Command::new("open").on(path()?),
        "getLocatedFileInfo" => {
            let asked: GetLocatedFileInfoRequestProto = call.decode()?;
            Command::new(if asked.need_block_token() { "open" } else { "getfileinfo" }).on(path()?)
        }
        "getListing" => Command::new("listStatus").on(path()?),
        "deleteHeldFile" => Command::new("delete").on(path()?),
        "getContentSummary" => Command::new("contentSummary").on(path()?),
        "getQuotaUsage" => Command::new("quotaUsage").on(path()?),
        "getSnapshotListing" => Command::new("ListSnapshot").on(path()?),
        "append"
        | "delete"
        | "setReplication"
        | "isFileClosed"
        | "checkAccess"
        | "getAclStatus"
        | "getXAttrs"
        | "listXAttrs"
        | "allowSnapshot"
        | "disallowSnapshot"
        | "getEZForPath"
        | "setErasureCodingPolicy"
        | "getErasureCodingPolicy" => own_name().on(path()?),
        "create"
        | "mkdirs"
        | "truncate"
        | "setPermission"
        | "setOwner"
        | "setTimes"
        | "setAcl"
        | "modifyAclEntries"
        | "removeAclEntries"
        | "removeDefaultAcl"
        | "removeAcl"
        | "setXAttr"
        | "removeXAttr"
        | "setStoragePolicy"
        | "unsetStoragePolicy"
        | "satisfyStoragePolicy" => own_name().on(path()?).with_permissions(),
        "rename" => {
            let RenameRequestProto { src, dst } = call.decode()?;
            own_name().on(src).to(dst).with_permissions()
        }
        "rename2" => {
            let asked: Rename2RequestProto = call.decode()?;
            let name = match (asked.overwrite_dest, asked.move_to_trash()) {
                (false, false) => "rename (options=[NONE])",
                (true, false) => "rename (options=[OVERWRITE])",
                (false, true) => "rename (options=[TO_TRASH])",
                (true, true) => "rename (options=[OVERWRITE, TO_TRASH])",
            };
            Command::new(name).on(asked.src).to(asked.dst).with_permissions()
        }
        "concat" => {
            let asked: ConcatRequestProto = call.decode()?;
            own_name().on(format!("[{}]", asked.srcs.join(", "))).to(asked.trg).with_permissions()
        }
        "setQuota" => {
            let asked: SetQuotaRequestProto = call.decode()?;
            let name = quota_command(asked.namespace_quota as i64, asked.storagespace_quota as i64);
            Command::new(name).on(asked.path)
        }
        "createSnapshot" => {
            let made = answer.and_then(|answer| CreateSnapshotResponseProto::decode(answer).ok());
            Command { destination: made.map(|made| made.snapshot_path), ..own_name().on(path()?) }
        }
        "deleteSnapshot" => {
            let asked: DeleteSnapshotRequestProto = call.decode()?;
            own_name().on(in_snapshot(&asked.snapshot_root, &asked.snapshot_name))
        }
        // These start with a directory and two snapshots' names.
        "renameSnapshot" | "getSnapshotDiffReport" | "getSnapshotDiffReportListing" => {
            let asked: RenameSnapshotRequestProto = call.decode()?;
            let command =
                if method == "renameSnapshot" { own_name() } else { Command::new("computeSnapshotDiff") };
            let path = |name| in_snapshot(&asked.snapshot_root, name);
            command.on(path(&asked.snapshot_old_name)).to(path(&asked.snapshot_new_name))
        }
        "getDelegationToken" => {
            let issued =
                answer.and_then(|answer| GetDelegationTokenResponseProto::decode(answer).ok()?.token);
            match (issued, answer) {
                (Some(token), _) => own_name().on_token(&token),
                (None, Some(_)) => return Ok(None),
                (None, None) => own_name(),
            }
        }
        "renewDelegationToken" | "cancelDelegationToken" => {
            own_name().on_token(&call.decode::<CancelDelegationTokenRequestProto>()?.token)
        }
        "getSnapshottableDirListing" => Command::new("listSnapshottableDirectory"),
        "getDatanodeReport" => Command::new("datanodeReport"),
        "getSlowDatanodeReport" => Command::new("slowDataNodesReport"),
        "rollEdits" => Command::new("rollEditLog"),
        "setSafeMode" => {
            Command::new(call.decode::<SetSafeModeRequestProto>()?.action().as_str_name().to_lowercase())
        }
        "restoreFailedStorage" => {
            Command::new(match &*call.decode::<RestoreFailedStorageRequestProto>()?.arg {
                "check" => "checkRestoreFailedStorage",
                "true" => "enableRestoreFailedStorage",
                _ => "disableRestoreFailedStorage",
            })
        }
        "getDatanodeStorageReport"
        | "saveNamespace"
        | "refreshNodes"
        | "setBalancerBandwidth"
        | "metaSave"
        | "finalizeUpgrade"
        | "listOpenFiles"
        | "reportBadBlocks"
        | "refreshUserToGroupsMappings"
        | "refreshSuperUserGroupsConfiguration"
        | "refreshServiceAcl"
        | "listCachePools"
        | "listCacheDirectives"
        | "listEncryptionZones"
        | "listReencryptionStatus"
        | "getErasureCodingPolicies"
        | "getErasureCodingCodecs"
        | "getECTopologyResultForPolicies" => own_name(),
        "listCorruptFileBlocks" if answer.is_none() => own_name().on(path()?),
        _ => return Ok(None),
    }))
}

/// An empty name means the directory as it is now.
fn in_snapshot(directory: &str, name: &str) -> String {
    match name {
        "" => directory.into(),
        _ => format!("{}/.snapshot/{name}", directory.trim_end_matches('/')),
    }
}
