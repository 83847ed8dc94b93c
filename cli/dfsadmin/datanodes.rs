//! `-refreshNodes`, `-printTopology`, `-listOpenFiles` and `-setBalancerBandwidth`.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use staddle_client::{Client, path};
use staddle_proto::hadoop::{datanode_info_proto::AdminState, *};

use super::{Admin, BadArguments, admin::say_json, say};
use crate::balancer::set_bandwidth;

pub async fn refresh_nodes(admin: &Admin, args: &[&str]) -> Result<()> {
    ensure!(args.is_empty(), BadArguments);
    admin
        .on_each_namenode("Refresh nodes", async |target| {
            target.client.call::<_, Empty>("refreshNodes", &Empty {}).await?;
            Ok(target.line("Refresh nodes successful", "for"))
        })
        .await
}

pub async fn datanodes(client: &Client, kind: DatanodeReportTypeProto) -> Result<Vec<DatanodeInfoProto>> {
    let request = GetDatanodeReportRequestProto { r#type: kind.into() };
    let mut nodes = client.call::<_, GetDatanodeReportResponseProto>("getDatanodeReport", &request).await?.di;
    nodes.sort_by_cached_key(name);
    Ok(nodes)
}

/// `ip:port`, and the host name if it has one.
pub fn name(node: &DatanodeInfoProto) -> String {
    let DatanodeIdProto { ip_addr, xfer_port, host_name, .. } = &node.id;
    let known_as = if host_name == ip_addr { String::new() } else { format!(" ({host_name})") };
    format!("{ip_addr}:{xfer_port}{known_as}")
}

pub async fn print_topology(admin: &Admin, args: &[&str]) -> Result<()> {
    ensure!(args.is_empty(), BadArguments);
    let mut racks = BTreeMap::<String, (String, Vec<Value>)>::new();
    for node in datanodes(&admin.client, DatanodeReportTypeProto::All).await? {
        let state = match node.admin_state() {
            AdminState::Normal => "In Service",
            AdminState::DecommissionInprogress => "Decommission In Progress",
            AdminState::Decommissioned => "Decommissioned",
            AdminState::EnteringMaintenance => "Entering Maintenance",
            AdminState::InMaintenance => "In Maintenance",
        };
        let (lines, nodes) = racks.entry(node.location().into()).or_default();
        *lines += &format!("   {} {state}\n", name(&node));
        nodes.push(datanode_json(&node));
    }
    if admin.wants_json {
        let racks = racks.iter().map(|(rack, (_, nodes))| json!({ "rack": rack, "datanodes": nodes }));
        return say_json(json!({ "racks": Value::from_iter(racks) }));
    }
    racks.into_iter().try_for_each(|(rack, (lines, _))| say(format_args!("Rack: {rack}\n{lines}")))
}

pub fn datanode_json(node: &DatanodeInfoProto) -> Value {
    let state = match node.admin_state() {
        AdminState::Normal => "in_service",
        AdminState::DecommissionInprogress => "decommissioning",
        AdminState::Decommissioned => "decommissioned",
        AdminState::EnteringMaintenance => "entering_maintenance",
        AdminState::InMaintenance => "in_maintenance",
    };
    json!({
        "uuid": node.id.datanode_uuid,
        "ip": node.id.ip_addr,
        "host_name": node.id.host_name,
        "transfer_port": node.id.xfer_port,
        "ipc_port": node.id.ipc_port,
        "http_port": node.id.info_port,
        "rack": node.location(),
        "state": state,
        "capacity": node.capacity(),
        "used": node.dfs_used(),
        "non_dfs_used": node.non_dfs_used(),
        "remaining": node.remaining(),
        "transfers": node.xceiver_count(),
        "blocks": node.num_blocks(),
        "last_contact": node.last_update(),
        "last_block_report": node.last_block_report_time.filter(|&time| time != 0),
    })
}

pub async fn list_open_files(admin: &Admin, args: &[&str]) -> Result<()> {
    let (mut kind, mut under, mut words) = (OpenFilesTypeProto::AllOpenFiles, "/", args.iter());
    while let Some(&word) = words.next() {
        match word {
            "-blockingDecommission" => kind = OpenFilesTypeProto::BlockingDecommission,
            "-path" => under = words.next().ok_or(BadArguments)?,
            _ => bail!(BadArguments),
        }
    }
    let under = path::resolve(&admin.client.home(), path::Uri::parse(under).path);
    let files = open_files(&admin.client, kind, &under).await?;
    admin.show(open_files_table(&files), json!({ "open_files": open_files_json(&files) }))
}

pub async fn open_files(
    client: &Client,
    kind: OpenFilesTypeProto,
    under: &str,
) -> Result<Vec<OpenFilesBatchResponseProto>> {
    let mut files = Vec::<OpenFilesBatchResponseProto>::new();
    loop {
        let id = files.last().map_or(0, |file| file.id);
        let request = ListOpenFilesRequestProto { id, types: vec![kind.into()], path: Some(under.into()) };
        let page: ListOpenFilesResponseProto = client.call("listOpenFiles", &request).await?;
        let is_last = !page.has_more || page.entries.is_empty();
        files.extend(page.entries);
        if is_last {
            return Ok(files);
        }
    }
}

pub fn open_files_json(files: &[OpenFilesBatchResponseProto]) -> Value {
    let describe = |it: &OpenFilesBatchResponseProto| json!({ "id": it.id, "path": it.path, "client_name": it.client_name, "client_host": it.client_machine });
    files.iter().map(describe).collect()
}

pub fn open_files_table(files: &[OpenFilesBatchResponseProto]) -> String {
    let heading = format!("{:<20}\t{:<20}\tOpen File Path", "Client Host", "Client Name");
    files.iter().fold(heading, |table, it| {
        table + &format!("\n{:<20}\t{:<20}\t{:>20}", it.client_machine, it.client_name, it.path)
    })
}

pub async fn set_balancer_bandwidth(admin: &Admin, args: &[&str]) -> Result<()> {
    let [bandwidth] = args else { bail!(BadArguments) };
    say(format_args!("Balancer bandwidth is set to {}", set_bandwidth(&admin.client, bandwidth).await?))
}
