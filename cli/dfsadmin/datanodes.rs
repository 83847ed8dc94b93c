//! `-refreshNodes`, `-printTopology`, `-listOpenFiles` and `-setBalancerBandwidth`.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use staddle_client::{Client, path};
use staddle_proto::hadoop::{datanode_info_proto::AdminState, *};

use super::{Admin, BadArguments, admin::say};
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
    let mut racks = BTreeMap::<String, String>::new();
    for node in datanodes(&admin.client, DatanodeReportTypeProto::All).await? {
        let state = match node.admin_state() {
            AdminState::Normal => "In Service",
            AdminState::DecommissionInprogress => "Decommission In Progress",
            AdminState::Decommissioned => "Decommissioned",
            AdminState::EnteringMaintenance => "Entering Maintenance",
            AdminState::InMaintenance => "In Maintenance",
        };
        *racks.entry(node.location().into()).or_default() += &format!("   {} {state}\n", name(&node));
    }
    racks.into_iter().try_for_each(|(rack, nodes)| say(format_args!("Rack: {rack}\n{nodes}")))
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
    print_open_files(&open_files(&admin.client, kind, &under).await?)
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

pub fn print_open_files(files: &[OpenFilesBatchResponseProto]) -> Result<()> {
    say(format_args!("{:<20}\t{:<20}\tOpen File Path", "Client Host", "Client Name"))?;
    files.iter().try_for_each(|it| {
        say(format_args!("{:<20}\t{:<20}\t{:>20}", it.client_machine, it.client_name, it.path))
    })
}

pub async fn set_balancer_bandwidth(admin: &Admin, args: &[&str]) -> Result<()> {
    let [bandwidth] = args else { bail!(BadArguments) };
    say(format_args!("Balancer bandwidth is set to {}", set_bandwidth(&admin.client, bandwidth).await?))
}
