//! `-report`: the cluster's space and blocks, and its DataNodes by state.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use staddle_client::Client;
use staddle_namenode::blocks::DEFAULT_RACK;
use staddle_proto::hadoop::{DatanodeReportTypeProto as Kind, datanode_info_proto::AdminState, *};

use super::datanodes::{datanode_json, datanodes, name, open_files, open_files_json, open_files_table};
use super::{Admin, BadArguments, admin::java_date};
use crate::fs::describe_bytes;

/// Each flag, its title, its key in JSON, and its kind. Slow DataNodes have a call of their own.
const SECTIONS: [(&str, &str, &str, Option<Kind>); 6] = [
    ("-live", "Live", "live", Some(Kind::Live)),
    ("-dead", "Dead", "dead", Some(Kind::Dead)),
    ("-decommissioning", "Decommissioning", "decommissioning", Some(Kind::Decommissioning)),
    ("-enteringmaintenance", "Entering maintenance", "entering_maintenance", Some(Kind::EnteringMaintenance)),
    ("-inmaintenance", "In maintenance", "in_maintenance", Some(Kind::InMaintenance)),
    ("-slownodes", "Slow", "slow", None),
];

pub async fn run(admin: &Admin, args: &[&str]) -> Result<()> {
    ensure!(args.iter().all(|arg| SECTIONS.iter().any(|(flag, ..)| flag == arg)), BadArguments);
    let client = &admin.client;
    let (mut text, mut json) = totals(client).await?;
    for (flag, title, key, kind) in
        SECTIONS.into_iter().filter(|(flag, ..)| args.is_empty() || args.contains(flag))
    {
        let nodes = match kind {
            Some(kind) => datanodes(client, kind).await?,
            // Its answer has the same one field.
            None => {
                client.call::<_, GetDatanodeReportResponseProto>("getSlowDatanodeReport", &Empty {}).await?.di
            }
        };
        if !nodes.is_empty() || args.contains(&flag) {
            text += &format!("\n{title} datanodes ({}):\n", nodes.len());
        }
        text.extend(nodes.iter().map(|node| format!("\n{}", describe(node))));
        json["datanodes"][key] = nodes.iter().map(datanode_json).collect();
        if kind == Some(Kind::Decommissioning) && !nodes.is_empty() {
            let files = open_files(client, OpenFilesTypeProto::BlockingDecommission, "/").await?;
            let table = open_files_table(&files);
            text += &format!("\nOpen files that block the decommission ({}):\n{table}", files.len());
            json["blocking_open_files"] = open_files_json(&files);
        }
    }
    admin.show(text, json)
}

async fn totals(client: &Client) -> Result<(String, Value)> {
    let space: GetFsStatsResponseProto = client.call("getFsStats", &Empty {}).await?;
    let blocks: GetFsReplicatedBlockStatsResponseProto =
        client.call("getFsReplicatedBlockStats", &Empty {}).await?;
    let request =
        SetSafeModeRequestProto { action: SafeModeActionProto::SafemodeGet.into(), checked: Some(true) };
    let in_safe_mode = client.call::<_, SetSafeModeResponseProto>("setSafeMode", &request).await?.result;
    let present = space.used.saturating_add(space.remaining);
    let text = format!(
        "{}Configured Capacity: {}\nPresent Capacity: {}\nDFS Remaining: {}\nDFS Used: {}\nDFS Used%: {}\n\
         Replicated Blocks:\n\tUnder replicated blocks: {}\n\tBlocks with corrupt replicas: {}\n\
         \tMissing blocks: {}\n\tMissing blocks (with replication factor 1): {}\n\tBadly Distributed Blocks: {}\n\
         \tLow redundancy blocks with highest priority to recover: {}\n\tPending deletion blocks: {}\n\n{}",
        if in_safe_mode { "Safe mode is ON\n" } else { "" },
        size(space.capacity),
        size(present),
        size(space.remaining),
        size(space.used),
        percent(space.used, present),
        blocks.low_redundancy,
        blocks.corrupt_blocks,
        blocks.missing_blocks,
        blocks.missing_repl_one_blocks,
        blocks.badly_distributed_blocks(),
        blocks.highest_prio_low_redundancy_blocks(),
        blocks.pending_deletion_blocks,
        "-".repeat(49),
    );
    let json = json!({
        "safe_mode": in_safe_mode,
        "capacity": space.capacity,
        "present_capacity": present,
        "remaining": space.remaining,
        "used": space.used,
        "blocks": {
            "under_replicated": blocks.low_redundancy,
            "with_corrupt_replicas": blocks.corrupt_blocks,
            "missing": blocks.missing_blocks,
            "missing_with_replication_one": blocks.missing_repl_one_blocks,
            "badly_distributed": blocks.badly_distributed_blocks(),
            "highest_priority": blocks.highest_prio_low_redundancy_blocks(),
            "pending_deletion": blocks.pending_deletion_blocks,
        },
    });
    Ok((text, json))
}

fn describe(node: &DatanodeInfoProto) -> String {
    let rack =
        if node.location() == DEFAULT_RACK { String::new() } else { format!("Rack: {}\n", node.location()) };
    let state = match node.admin_state() {
        AdminState::Normal => "Normal",
        AdminState::DecommissionInprogress => "Decommission in progress",
        AdminState::Decommissioned => "Decommissioned",
        AdminState::EnteringMaintenance => "Entering maintenance",
        AdminState::InMaintenance => "In maintenance",
    };
    let reported = node.last_block_report_time.filter(|&time| time != 0);
    format!(
        "Name: {}\nHostname: {}\n{rack}Decommission Status : {state}\nConfigured Capacity: {}\nDFS Used: {}\n\
         Non DFS Used: {}\nDFS Remaining: {}\nDFS Used%: {}\nDFS Remaining%: {}\nXceivers: {}\n\
         Last contact: {}\nLast Block Report: {}\nNum of Blocks: {}\n\n",
        name(node),
        node.id.host_name,
        size(node.capacity()),
        size(node.dfs_used()),
        size(node.non_dfs_used()),
        size(node.remaining()),
        percent(node.dfs_used(), node.capacity()),
        percent(node.remaining(), node.capacity()),
        node.xceiver_count(),
        java_date(node.last_update()),
        reported.map_or_else(|| "Never".into(), java_date),
        node.num_blocks(),
    )
}

fn size(bytes: u64) -> String {
    format!("{bytes} ({})", describe_bytes(bytes))
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.2}%", part as f64 * 100.0 / whole.max(1) as f64)
}
