//! All that a client can learn of a cluster's files, as a line of JSON for each path, with those in snapshots.
//! A key that `oiv -p JSON` has too means the same there.

use prost::Message;
use serde_json::{Value, json};
use staddle_client::{
    Client,
    notation::{Encoding, acl_entry_string, attribute_name},
};
use staddle_proto::{
    checksum::Checksum,
    hadoop::{
        hdfs_file_status_proto::{FileType, Flags},
        *,
    },
};

use crate::harness::block_on;

pub fn of(client: &Client) -> Vec<Value> {
    let mut lines = Vec::new();
    add_tree(client, "/", &mut lines);
    lines
}

pub fn is_closed(client: &Client, path: &str) -> bool {
    ask::<IsFileClosedResponseProto>(client, "isFileClosed", path).result
}

/// For the calls whose request starts with the path, and needs no more.
fn ask<Response: Message + Default>(client: &Client, method: &str, path: &str) -> Response {
    block_on(client.call(method, &GetFileInfoRequestProto { src: path.into() })).unwrap()
}

fn add_tree(client: &Client, path: &str, lines: &mut Vec<Value>) {
    let status = ask::<GetFileInfoResponseProto>(client, "getFileInfo", path).fs.unwrap();
    let acl = ask::<GetAclStatusResponseProto>(client, "getAclStatus", path).result.entries;
    let xattrs = ask::<GetXAttrsResponseProto>(client, "getXAttrs", path).x_attrs;
    let xattr =
        |it: &XAttrProto| json!({ "name": attribute_name(it), "value": Encoding::Hex.encode(it.value()) });
    let is_directory = status.file_type() == FileType::IsDir;
    let mut line = if is_directory { directory(client, path) } else { file(client, path, &status) };
    let common = json!({
        "path": path,
        "id": status.file_id(),
        "is_directory": is_directory,
        "owner": status.owner,
        "group": status.group,
        "mode": format!("{:04o}", status.permission.perm & 0o1777),
        "modified": status.modification_time,
        "acl_entries": Value::from_iter(acl.iter().map(acl_entry_string)),
        "xattrs": Value::from_iter(xattrs.iter().map(xattr)),
        "policy_in_force": status.storage_policy(),
    });
    line.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
    lines.push(line);
    if is_directory {
        add_children(client, path, lines);
    }
    if status.flags() & Flags::SnapshotEnabled as u32 != 0 && path != "/" {
        add_children(client, &format!("{path}/.snapshot"), lines);
    }
}

fn add_children(client: &Client, path: &str, lines: &mut Vec<Value>) {
    let mut listing = client.list(path);
    while let Some(page) = block_on(listing.next_page()).unwrap() {
        page.iter().for_each(|child| add_tree(client, &staddle_client::path::join(path, &child.name), lines));
    }
}

fn directory(client: &Client, path: &str) -> Value {
    let usage = ask::<GetQuotaUsageResponseProto>(client, "getQuotaUsage", path).usage;
    let by_type = usage.type_quota_infos.unwrap_or_default().type_quota_info;
    let by_type =
        by_type.iter().map(|it| json!([it.r#type().as_str_name(), it.consumed, it.quota.cast_signed()]));
    json!({
        "names_and_quota": [usage.file_and_directory_count, usage.quota.cast_signed()],
        "space_and_quota": [usage.space_consumed, usage.space_quota.cast_signed()],
        "types_and_quotas": Value::from_iter(by_type),
    })
}

fn file(client: &Client, path: &str, status: &HdfsFileStatusProto) -> Value {
    let (mut reader, mut bytes) = (block_on(client.open(path)).unwrap(), Vec::new());
    while let Some(piece) = block_on(reader.read()).unwrap() {
        bytes.extend(piece);
    }
    json!({
        "accessed": status.access_time,
        "length": status.length,
        "replication": status.block_replication(),
        "block_size": status.blocksize(),
        "is_closed": is_closed(client, path),
        "bytes_read": bytes.len(),
        "crc": Checksum::DEFAULT.crc(&bytes),
    })
}
