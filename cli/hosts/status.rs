//! `staddle status`: asks every daemon in the site files, and says whether the cluster is whole.

use std::{
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use futures::{StreamExt, stream};
use prost::Message;
use serde::Serialize;
use staddle_client::Client;
use staddle_proto::hadoop::{
    DatanodeInfoProto, DatanodeReportTypeProto, Empty, GetDatanodeReportRequestProto,
    GetDatanodeReportResponseProto, GetFsReplicatedBlockStatsResponseProto,
};
use staddle_rpc::http::HttpClient;
use tokio::time::{Instant, sleep, timeout};

use super::roster::{self, Daemon};
use crate::{
    cluster::Role,
    options::{Options, Overrides},
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_PROBES_AT_ONCE: usize = 256;
const POLL_PERIOD: Duration = Duration::from_millis(100);
const READY_STATES: [&str; 4] = ["up", "active", "standby", "observer"];

#[derive(Args)]
pub struct StatusArgs {
    /// First wait until the cluster is whole, for this long at most
    #[arg(long, value_name = "SECONDS", num_args = 0..=1, default_missing_value = "300")]
    wait: Option<u32>,
    /// Print {"whole": ..., "problems": [...], "daemons": [...]}
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    overrides: Overrides,
}

#[derive(Serialize)]
struct Report {
    whole: bool,
    problems: Vec<String>,
    daemons: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    daemon: Daemon,
    state: String,
    detail: Option<String>,
}

pub async fn run(options: Options, args: StatusArgs) -> Result<ExitCode> {
    let options = options.with(args.overrides);
    let config = options.load()?;
    let (daemons, client) = (roster::read(&options, &config)?, Client::from_config(&config)?);
    let web = HttpClient::from_config(&config)?;
    let deadline = Instant::now() + Duration::from_secs(args.wait.unwrap_or(0).into());
    let mut report = survey(&daemons, &client, &web).await;
    while !report.whole && Instant::now() < deadline {
        sleep(POLL_PERIOD).await;
        report = survey(&daemons, &client, &web).await;
    }
    match args.json {
        true => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&report)?)?,
        false => print(&report)?,
    }
    Ok(if report.whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn survey(daemons: &[Daemon], client: &Client, web: &HttpClient) -> Report {
    let (mut rows, mut problems) = (probe_all(daemons.to_vec(), web).await, Vec::new());
    if rows.iter().any(|row| row.state == "active") {
        problems.extend(check_blocks(client).await.err());
        if daemons.iter().all(|daemon| daemon.role != Role::DataNode) {
            match registered_datanodes(client, web).await {
                Ok(datanodes) => rows.extend(probe_all(datanodes, web).await),
                Err(problem) => problems.push(problem),
            }
        }
    } else {
        problems.push("no NameNode is active".to_owned());
    }
    let unready = rows.iter().filter(|row| row.detail.is_some() || !READY_STATES.contains(&&*row.state));
    let blame =
        |Row { daemon, .. }: &Row| format!("the {} on {} is not ready", daemon.role.command(), daemon.host);
    let problems: Vec<_> = unready.map(blame).chain(problems).collect();
    Report { whole: problems.is_empty(), problems, daemons: rows }
}

async fn probe_all(daemons: Vec<Daemon>, web: &HttpClient) -> Vec<Row> {
    stream::iter(daemons).map(|daemon| probe(daemon, web)).buffered(MAX_PROBES_AT_ONCE).collect().await
}

async fn probe(daemon: Daemon, web: &HttpClient) -> Row {
    let (state, detail) = match timeout(PROBE_TIMEOUT, web.status(&daemon.http)).await {
        Ok(Ok(status)) => (status.state, status.detail),
        Ok(Err(error)) => ("down".to_owned(), Some(error.root_cause().to_string())),
        Err(_) => ("unresponsive".to_owned(), None),
    };
    Row { daemon, state, detail }
}

/// Blocks that are merely short of replicas do not count: a busy cluster always has some.
async fn check_blocks(client: &Client) -> Result<(), String> {
    let blocks: GetFsReplicatedBlockStatsResponseProto =
        ask(client, "getFsReplicatedBlockStats", &Empty {}).await?;
    match (blocks.missing_blocks, blocks.highest_prio_low_redundancy_blocks()) {
        (0, 0) => Ok(()),
        (missing, last) => Err(format!("blocks missing: {missing}, down to their last replica: {last}")),
    }
}

/// For a site that does not list them. One that has stopped is among these until it counts as dead.
async fn registered_datanodes(client: &Client, web: &HttpClient) -> Result<Vec<Daemon>, String> {
    let request = GetDatanodeReportRequestProto { r#type: DatanodeReportTypeProto::Live.into() };
    let report: GetDatanodeReportResponseProto = ask(client, "getDatanodeReport", &request).await?;
    let daemons = report.di.into_iter().map(|DatanodeInfoProto { id, .. }| {
        // A certificate has its host's name, and may lack its address.
        let (host, port) = match web.scheme() {
            "https" => (&id.host_name, id.info_secure_port()),
            _ => (&id.ip_addr, id.info_port),
        };
        let http = format!("{}:{port}", roster::bracketed(host));
        Daemon { role: Role::DataNode, http, host: id.host_name }
    });
    Ok(daemons.collect())
}

async fn ask<Answer: Message + Default>(
    client: &Client,
    method: &str,
    request: &impl Message,
) -> Result<Answer, String> {
    match timeout(PROBE_TIMEOUT, client.call(method, request)).await {
        Ok(answer) => answer.map_err(|error| format!("{method} failed: {error}")),
        Err(_) => Err(format!("the active NameNode did not answer {method} in time")),
    }
}

fn print(report: &Report) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let width = report.daemons.iter().map(|row| row.daemon.host.len()).fold("HOST".len(), usize::max) + 2;
    let mut line = |daemon: &str, host: &str, state: &str, detail: &str| {
        let text = format!("{daemon:<13}{host:<width$}{state:<14}{detail}").replace(char::is_control, " ");
        writeln!(out, "{}", text.trim_end())
    };
    line("DAEMON", "HOST", "STATE", "")?;
    for row in &report.daemons {
        line(
            row.daemon.role.command(),
            &row.daemon.host,
            &row.state,
            row.detail.as_deref().unwrap_or_default(),
        )?;
    }
    match report.whole {
        true => writeln!(out, "\nThe cluster is whole."),
        false => writeln!(out, "\nThe cluster is not whole: {}.", report.problems.join("; ")),
    }
}
