//! `-report`: the cluster's space and blocks, and its DataNodes by state.

use anyhow::{Result, ensure};
use staddle_namenode::blocks::DEFAULT_RACK;
use staddle_proto::hadoop::{datanode_info_proto::AdminState, *};

use super::datanodes::{datanodes, name, open_files, print_open_files};
use super::{Admin, BadArguments, admin::say};
use crate::fs::describe_bytes;

const SECTIONS: [(&str, &str, DatanodeReportTypeProto); 5] = [
    ("-live", "Live", DatanodeReportTypeProto::Live),
    ("-dead", "Dead", DatanodeReportTypeProto::Dead),
    ("-decommissioning", "Decommissioning", DatanodeReportTypeProto::Decommissioning),
    ("-enteringmaintenance", "Entering maintenance", DatanodeReportTypeProto::EnteringMaintenance),
    ("-inmaintenance", "In maintenance", DatanodeReportTypeProto::InMaintenance),
];

pub async fn run(admin: &Admin, args: &[&str]) -> Result<()> {
    ensure!(args.iter().all(|arg| SECTIONS.iter().any(|(flag, ..)| flag == arg)), BadArguments);
    print_totals(admin).await?;
    for (flag, title, kind) in
        SECTIONS.into_iter().filter(|(flag, ..)| args.is_empty() || args.contains(flag))
    {
        let nodes = datanodes(&admin.client, kind).await?;
        if !nodes.is_empty() || args.contains(&flag) {
            say(format_args!("{title} datanodes ({}):\n", nodes.len()))?;
        }
        nodes.iter().try_for_each(|node| say(describe(node)))?;
        if kind == DatanodeReportTypeProto::Decommissioning && !nodes.is_empty() {
            let files = open_files(&admin.client, OpenFilesTypeProto::BlockingDecommission, "/").await?;
            say(format_args!("Open files that block the decommission ({}):", files.len()))?;
            print_open_files(&files)?;
        }
    }
    Ok(())
}

async fn print_totals(admin: &Admin) -> Result<()> {
    let client = &admin.client;
    let space: GetFsStatsResponseProto = client.call("getFsStats", &Empty {}).await?;
    let blocks: GetFsReplicatedBlockStatsResponseProto =
        client.call("getFsReplicatedBlockStats", &Empty {}).await?;
    let request =
        SetSafeModeRequestProto { action: SafeModeActionProto::SafemodeGet.into(), checked: Some(true) };
    if client.call::<_, SetSafeModeResponseProto>("setSafeMode", &request).await?.result {
        say("Safe mode is ON")?;
    }
    let present = space.used.saturating_add(space.remaining);
    say(format_args!(
        "Configured Capacity: {}\nPresent Capacity: {}\nDFS Remaining: {}\nDFS Used: {}\nDFS Used%: {}\n\
         Replicated Blocks:\n\tUnder replicated blocks: {}\n\tBlocks with corrupt replicas: {}\n\
         \tMissing blocks: {}\n\tMissing blocks (with replication factor 1): {}\n\tBadly Distributed Blocks: {}\n\
         \tLow redundancy blocks with highest priority to recover: {}\n\tPending deletion blocks: {}\n\n{}",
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
    ))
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
    let contact = jiff::Timestamp::from_millisecond(node.last_update().cast_signed()).unwrap_or_default();
    format!(
        "Name: {}\nHostname: {}\n{rack}Decommission Status : {state}\nConfigured Capacity: {}\nDFS Used: {}\n\
         Non DFS Used: {}\nDFS Remaining: {}\nDFS Used%: {}\nDFS Remaining%: {}\nXceivers: {}\n\
         Last contact: {}\nNum of Blocks: {}\n\n",
        name(node),
        node.id.host_name,
        size(node.capacity()),
        size(node.dfs_used()),
        size(node.non_dfs_used()),
        size(node.remaining()),
        percent(node.dfs_used(), node.capacity()),
        percent(node.remaining(), node.capacity()),
        node.xceiver_count(),
        contact.strftime("%a %b %d %H:%M:%S UTC %Y"),
        node.num_blocks(),
    )
}

fn size(bytes: u64) -> String {
    format!("{bytes} ({})", describe_bytes(bytes))
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.2}%", part as f64 * 100.0 / whole.max(1) as f64)
}
