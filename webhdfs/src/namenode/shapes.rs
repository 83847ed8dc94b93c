//! Hadoop's response messages, as the JSON that its clients expect.

use std::{borrow::Cow, ops::Not};

use serde::Serialize;
use serde_json::{Map, Value, json};
use staddle_client::{notation, path};
use staddle_proto::{
    StoragePolicy,
    hadoop::{
        hdfs_file_status_proto::{FileType, Flags},
        *,
    },
};

/// How Hadoop writes a token whose four fields are empty. HTTP clients read through DataNodes, and need no other.
const EMPTY_TOKEN: &str = "AAAAAA";

/// Listings hold millions, so it borrows its text.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FileStatus<'a> {
    access_time: i64,
    #[serde(skip_serializing_if = "Not::not")]
    acl_bit: bool,
    block_size: u64,
    children_num: i32,
    file_id: u64,
    group: &'a str,
    length: u64,
    modification_time: i64,
    owner: &'a str,
    path_suffix: Cow<'a, str>,
    permission: String,
    replication: u32,
    #[serde(skip_serializing_if = "Not::not")]
    snapshot_enabled: bool,
    storage_policy: u32,
    r#type: &'static str,
}

impl<'a> From<&'a HdfsFileStatusProto> for FileStatus<'a> {
    fn from(status: &'a HdfsFileStatusProto) -> Self {
        Self {
            access_time: status.access_time.cast_signed(),
            acl_bit: status.flags() & Flags::HasAcl as u32 != 0,
            block_size: status.blocksize(),
            children_num: status.children_num(),
            file_id: status.file_id(),
            group: &status.group,
            length: status.length,
            modification_time: status.modification_time.cast_signed(),
            owner: &status.owner,
            path_suffix: text(&status.path),
            permission: octal(status.permission),
            replication: status.block_replication(),
            snapshot_enabled: status.flags() & Flags::SnapshotEnabled as u32 != 0,
            storage_policy: status.storage_policy(),
            r#type: if status.file_type() == FileType::IsDir { "DIRECTORY" } else { "FILE" },
        }
    }
}

fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

/// Without the bits above the sticky one, which repeat the flags for old clients.
fn octal(permission: FsPermissionProto) -> String {
    format!("{:o}", permission.perm & 0o1777)
}

fn type_names(types: &[i32]) -> Value {
    types
        .iter()
        .filter_map(|&kind| StorageTypeProto::try_from(kind).ok())
        .map(|kind| kind.as_str_name())
        .collect()
}

pub fn trash_root(path: &str, status: &HdfsFileStatusProto) -> Value {
    json!({
        "path": path,
        "length": status.length,
        "isdir": status.file_type() == FileType::IsDir,
        "block_replication": status.block_replication(),
        "blocksize": status.blocksize(),
        "modification_time": status.modification_time.cast_signed(),
        "access_time": status.access_time.cast_signed(),
        "permission": octal(status.permission),
        "owner": status.owner,
        "group": status.group,
    })
}

pub fn content_summary(summary: &ContentSummaryProto) -> Value {
    json!({ "ContentSummary": {
        "length": summary.length,
        "fileCount": summary.file_count,
        "directoryCount": summary.directory_count,
        "ecPolicy": summary.erasure_coding_policy(),
        "quota": summary.quota.cast_signed(),
        "spaceConsumed": summary.space_consumed,
        "spaceQuota": summary.space_quota.cast_signed(),
        "typeQuota": type_quotas(summary.type_quota_infos.as_ref()),
        "snapshotLength": summary.snapshot_length(),
        "snapshotFileCount": summary.snapshot_file_count(),
        "snapshotDirectoryCount": summary.snapshot_directory_count(),
        "snapshotSpaceConsumed": summary.snapshot_space_consumed(),
    }})
}

pub fn quota_usage(usage: &QuotaUsageProto) -> Value {
    json!({ "QuotaUsage": {
        "fileAndDirectoryCount": usage.file_and_directory_count,
        "quota": usage.quota.cast_signed(),
        "spaceConsumed": usage.space_consumed,
        "spaceQuota": usage.space_quota.cast_signed(),
        "typeQuota": type_quotas(usage.type_quota_infos.as_ref()),
    }})
}

fn type_quotas(infos: Option<&StorageTypeQuotaInfosProto>) -> Map<String, Value> {
    let set =
        infos.iter().flat_map(|infos| &infos.type_quota_info).filter(|info| info.quota.cast_signed() >= 0);
    set.map(|info| {
        (info.r#type().as_str_name().into(), json!({ "quota": info.quota, "consumed": info.consumed }))
    })
    .collect()
}

pub fn located_blocks(located: &LocatedBlocksProto) -> Value {
    json!({ "LocatedBlocks": {
        "fileLength": located.file_length,
        "isUnderConstruction": located.under_construction,
        "locatedBlocks": Value::from_iter(located.blocks.iter().map(located_block)),
        "lastLocatedBlock": located.last_block.as_ref().map(located_block),
        "isLastBlockComplete": located.is_last_block_complete,
    }})
}

fn located_block(located: &LocatedBlockProto) -> Value {
    let block = &located.b;
    json!({
        "blockToken": { "urlString": EMPTY_TOKEN },
        "isCorrupt": located.corrupt,
        "startOffset": located.offset,
        "block": {
            "blockPoolId": block.pool_id,
            "blockId": block.block_id,
            "numBytes": block.num_bytes(),
            "generationStamp": block.generation_stamp,
        },
        "storageTypes": type_names(&located.storage_types),
        "locations": Value::from_iter(located.locs.iter().map(datanode)),
        "cachedLocations": [],
    })
}

fn datanode(node: &DatanodeInfoProto) -> Value {
    let id = &node.id;
    json!({
        "ipAddr": id.ip_addr,
        "name": data_address(node),
        "hostName": id.host_name,
        "storageID": id.datanode_uuid,
        "xferPort": id.xfer_port,
        "infoPort": id.info_port,
        "infoSecurePort": id.info_secure_port(),
        "ipcPort": id.ipc_port,
        "capacity": node.capacity(),
        "dfsUsed": node.dfs_used(),
        "remaining": node.remaining(),
        "blockPoolUsed": node.block_pool_used(),
        "cacheCapacity": 0,
        "cacheUsed": 0,
        "lastUpdate": node.last_update(),
        "lastUpdateMonotonic": node.last_update_monotonic(),
        "xceiverCount": node.xceiver_count(),
        "networkLocation": node.location(),
        "adminState": node.admin_state().as_str_name(),
        "lastBlockReportTime": 0,
        "lastBlockReportMonotonic": 0,
    })
}

fn data_address(node: &DatanodeInfoProto) -> String {
    format!("{}:{}", node.id.ip_addr, node.id.xfer_port)
}

pub fn block_locations(located: &LocatedBlocksProto) -> Value {
    let locations = located.blocks.iter().map(|block| {
        let each = |show: fn(&DatanodeInfoProto) -> String| Value::from_iter(block.locs.iter().map(show));
        json!({
            "length": block.b.num_bytes(),
            "offset": block.offset,
            "corrupt": block.corrupt,
            "storageTypes": type_names(&block.storage_types),
            "cachedHosts": [],
            "hosts": each(|node| node.id.host_name.clone()),
            "names": each(data_address),
            "topologyPaths": each(|node| path::join(node.location(), &data_address(node))),
        })
    });
    json!({ "BlockLocations": { "BlockLocation": Value::from_iter(locations) } })
}

pub fn acl_status(status: &AclStatusProto) -> Value {
    json!({ "AclStatus": {
        "owner": status.owner,
        "group": status.group,
        "stickyBit": status.sticky,
        "entries": Value::from_iter(status.entries.iter().map(notation::acl_entry_string)),
        "permission": status.permission.map(octal),
    }})
}

pub fn storage_policy(policy: &BlockStoragePolicyProto) -> Value {
    let names =
        |types: Option<&StorageTypesProto>| type_names(types.map_or(&[], |types| &types.storage_types));
    json!({
        "id": policy.policy_id,
        "name": policy.name,
        "storageTypes": names(Some(&policy.creation_policy)),
        "creationFallbacks": names(policy.creation_fallback_policy.as_ref()),
        "replicationFallbacks": names(policy.replication_fallback_policy.as_ref()),
        "copyOnCreateFile": policy.policy_id == u32::from(StoragePolicy::LAZY_PERSIST.id),
    })
}

pub fn server_defaults(defaults: &FsServerDefaultsProto) -> Value {
    json!({ "FsServerDefaults": {
        "blockSize": defaults.block_size,
        "bytesPerChecksum": defaults.bytes_per_checksum,
        "writePacketSize": defaults.write_packet_size,
        "replication": defaults.replication,
        "fileBufferSize": defaults.file_buffer_size,
        "encryptDataTransfer": defaults.encrypt_data_transfer(),
        "trashInterval": defaults.trash_interval(),
        "checksumType": defaults.checksum_type() as i32,
        "keyProviderUri": defaults.key_provider_uri(),
        "defaultStoragePolicyId": defaults.policy_id(),
    }})
}

pub fn diff_report(report: &SnapshotDiffReportProto) -> Value {
    let entries = report.diff_report_entries.iter().map(|entry| {
        let kind = match entry.modification_label.as_str() {
            "+" => "CREATE",
            "-" => "DELETE",
            "R" => "RENAME",
            _ => "MODIFY",
        };
        with_target(
            json!({ "type": kind, "sourcePath": text(&entry.fullpath) }),
            entry.target_path.as_deref(),
        )
    });
    json!({ "SnapshotDiffReport": {
        "snapshotRoot": report.snapshot_root,
        "fromSnapshot": report.from_snapshot,
        "toSnapshot": report.to_snapshot,
        "diffList": Value::from_iter(entries),
    }})
}

pub fn diff_listing(report: &SnapshotDiffReportListingProto) -> Value {
    let entry = |entry: &SnapshotDiffReportListingEntryProto| {
        let shown = json!({
            "dirId": entry.dir_id,
            "fileId": entry.file_id(),
            "sourcePath": text(&entry.fullpath),
            "isReference": entry.is_reference,
        });
        with_target(shown, entry.target_path.as_deref())
    };
    let cursor = report.cursor.clone().unwrap_or_default();
    json!({ "SnapshotDiffReportListing": {
        "lastPath": text(&cursor.start_path),
        "lastIndex": cursor.index,
        "isFromEarlier": report.is_from_earlier,
        "modifyList": Value::from_iter(report.modified_entries.iter().map(entry)),
        "createList": Value::from_iter(report.created_entries.iter().map(entry)),
        "deleteList": Value::from_iter(report.deleted_entries.iter().map(entry)),
    }})
}

fn with_target(mut entry: Value, target: Option<&[u8]>) -> Value {
    if let Some(target) = target {
        entry["targetPath"] = text(target).into();
    }
    entry
}

pub fn snapshottable_directory(directory: &SnapshottableDirectoryStatusProto) -> Value {
    json!({
        "snapshotNumber": directory.snapshot_number,
        "snapshotQuota": directory.snapshot_quota,
        "parentFullPath": text(&directory.parent_fullpath),
        "dirStatus": FileStatus::from(&directory.dir_status),
    })
}

pub fn snapshot(snapshot: &SnapshotStatusProto) -> Value {
    let name = format!(".snapshot/{}", text(&snapshot.dir_status.path));
    json!({
        "snapshotID": snapshot.snapshot_id,
        "deletionStatus": if snapshot.is_deleted { "DELETED" } else { "ACTIVE" },
        "fullPath": path::join(&text(&snapshot.parent_fullpath), &name),
        "dirStatus": FileStatus::from(&snapshot.dir_status),
    })
}
