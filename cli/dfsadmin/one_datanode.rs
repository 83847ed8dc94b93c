//! The commands that go straight to one DataNode's RPC port.

use anyhow::{Result, bail};
use prost::Message;
use serde_json::{Value, json};
use staddle_proto::hadoop::*;
use staddle_rpc::protocol;

use super::{Admin, BadArguments, say};
use crate::fs::{
    describe_bytes,
    flags::{take_option, take_word},
};

/// `args` must be the DataNode's address alone.
async fn call<Response: Message + Default>(
    admin: &Admin,
    args: &[&str],
    method: &str,
    request: impl Message,
) -> Result<Response> {
    let [address] = args else { bail!(BadArguments) };
    admin.call_node(address, (protocol::CLIENT_DATANODE, method), &request).await
}

pub async fn info(admin: &Admin, args: &[&str]) -> Result<()> {
    let GetDatanodeInfoResponseProto { local_info } = call(admin, args, "getDatanodeInfo", Empty {}).await?;
    let DatanodeLocalInfoProto { software_version, config_version, uptime } = local_info;
    admin.show(
        format!("Uptime: {uptime}, Software version: {software_version}, Config version: {config_version}"),
        json!({ "uptime_seconds": uptime, "software_version": software_version }),
    )
}

pub async fn volumes(admin: &Admin, args: &[&str]) -> Result<()> {
    let GetVolumeReportResponseProto { volume_info } = call(admin, args, "getVolumeReport", Empty {}).await?;
    let size = |bytes| format!("{bytes}({})", describe_bytes(bytes));
    let (mut text, mut volumes) = (format!("Active Volumes : {}", volume_info.len()), Vec::<Value>::new());
    for volume in &volume_info {
        let storage_type = volume.storage_type().as_str_name();
        text += &format!(
            "\n\nDirectory: {}\nStorageType: {storage_type}\nCapacity Used: {}\nCapacity Left: {}\n\
             Capacity Reserved: {}\nReserved Space for Replicas: {}\nBlocks: {}",
            volume.path,
            size(volume.used_space),
            size(volume.free_space),
            size(volume.reserved_space),
            size(volume.reserved_space_for_replicas),
            volume.num_blocks,
        );
        volumes.push(json!({
            "directory": volume.path,
            "storage_type": storage_type,
            "used": volume.used_space,
            "remaining": volume.free_space,
            "reserved": volume.reserved_space,
            "reserved_for_replicas": volume.reserved_space_for_replicas,
            "blocks": volume.num_blocks,
        }));
    }
    admin.show(text, json!({ "volumes": volumes }))
}

pub async fn balancer_bandwidth(admin: &Admin, args: &[&str]) -> Result<()> {
    let GetBalancerBandwidthResponseProto { bandwidth } =
        call(admin, args, "getBalancerBandwidth", Empty {}).await?;
    let text = format!("Balancer bandwidth is {bandwidth} bytes per second.");
    admin.show(text, json!({ "bytes_per_second": bandwidth }))
}

pub async fn trigger_report(admin: &Admin, args: &[&str]) -> Result<()> {
    let mut words = args.iter().map(|arg| arg.to_string()).collect();
    let nn_address = take_option(&mut words, "-namenode")?;
    let incremental = take_word(&mut words, |word| word == "-incremental").is_some();
    let [address] = &words[..] else { bail!(BadArguments) };
    let target = nn_address.as_ref().map(|namenode| format!(" to namenode {namenode}")).unwrap_or_default();
    let request = TriggerBlockReportRequestProto { incremental, nn_address };
    let Empty {} = call(admin, &[address], "triggerBlockReport", request).await?;
    let kind = if incremental { "an incremental" } else { "a full" };
    say(format_args!("Triggering {kind} block report on {address}{target}."))
}

pub async fn refresh_namenodes(admin: &Admin, args: &[&str]) -> Result<()> {
    call(admin, args, "refreshNamenodes", Empty {}).await.map(|Empty {}| ())
}

pub async fn evict_writers(admin: &Admin, args: &[&str]) -> Result<()> {
    let Empty {} = call(admin, args, "evictWriters", Empty {}).await?;
    say(format_args!("Requested writer eviction to datanode {}", args[0]))
}

pub async fn shut_down(admin: &Admin, args: &[&str]) -> Result<()> {
    let for_upgrade = matches!(args, [_, word] if word.eq_ignore_ascii_case("upgrade"));
    let args = &args[..args.len() - usize::from(for_upgrade)];
    let Empty {} =
        call(admin, args, "shutdownDatanode", ShutdownDatanodeRequestProto { for_upgrade }).await?;
    say(format_args!("Submitted a shutdown request to datanode {}", args[0]))
}
