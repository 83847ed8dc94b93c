//! `staddle status`: asks every daemon in the site files, and says whether the cluster is whole.

use std::{
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use futures::{StreamExt, stream};
use serde::Serialize;
use staddle_client::Client;
use staddle_proto::hadoop::{Empty, GetFsReplicatedBlockStatsResponseProto};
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
struct Report<'a> {
    whole: bool,
    problems: Vec<String>,
    daemons: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    role: Role,
    host: &'a str,
    http: &'a str,
    state: String,
    detail: Option<String>,
}

pub async fn run(options: Options, args: StatusArgs) -> Result<ExitCode> {
    let options = options.with(args.overrides);
    let config = options.load()?;
    let (daemons, client) = (roster::read(&options, &config)?, Client::from_config(&config)?);
    let deadline = Instant::now() + Duration::from_secs(args.wait.unwrap_or(0).into());
    let mut report = survey(&daemons, &client).await;
    while !report.whole && Instant::now() < deadline {
        sleep(POLL_PERIOD).await;
        report = survey(&daemons, &client).await;
    }
    match args.json {
        true => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&report)?)?,
        false => print(&report)?,
    }
    Ok(if report.whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn survey<'a>(daemons: &'a [Daemon], client: &Client) -> Report<'a> {
    let rows: Vec<_> = stream::iter(daemons).map(probe).buffered(MAX_PROBES_AT_ONCE).collect().await;
    let unready = rows.iter().filter(|row| row.detail.is_some() || !READY_STATES.contains(&&*row.state));
    let mut problems: Vec<_> =
        unready.map(|row| format!("the {} on {} is not ready", row.role.command(), row.host)).collect();
    match rows.iter().any(|row| row.state == "active") {
        true => problems.extend(block_problem(client).await),
        false => problems.push("no NameNode is active".to_owned()),
    }
    Report { whole: problems.is_empty(), problems, daemons: rows }
}

async fn probe(Daemon { role, host, http }: &Daemon) -> Row<'_> {
    let (state, detail) = match timeout(PROBE_TIMEOUT, staddle_rpc::status::fetch(http)).await {
        Ok(Ok(status)) => (status.state, status.detail),
        Ok(Err(error)) => ("down".to_owned(), Some(error.root_cause().to_string())),
        Err(_) => ("unresponsive".to_owned(), None),
    };
    Row { role: *role, host, http, state, detail }
}

/// Blocks that are merely short of replicas do not count: a busy cluster always has some.
async fn block_problem(client: &Client) -> Option<String> {
    let ask =
        client.call::<_, GetFsReplicatedBlockStatsResponseProto>("getFsReplicatedBlockStats", &Empty {});
    match timeout(PROBE_TIMEOUT, ask).await {
        Ok(Ok(blocks)) => match (blocks.missing_blocks, blocks.highest_prio_low_redundancy_blocks()) {
            (0, 0) => None,
            (missing, last) => Some(format!("blocks missing: {missing}, down to their last replica: {last}")),
        },
        Ok(Err(error)) => Some(format!("the active NameNode did not count its blocks: {error}")),
        Err(_) => Some("the active NameNode did not count its blocks in time".to_owned()),
    }
}

fn print(report: &Report) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let width = report.daemons.iter().map(|row| row.host.len()).fold("HOST".len(), usize::max) + 2;
    let mut line = |daemon: &str, host: &str, state: &str, detail: &str| {
        let text = format!("{daemon:<13}{host:<width$}{state:<14}{detail}").replace(char::is_control, " ");
        writeln!(out, "{}", text.trim_end())
    };
    line("DAEMON", "HOST", "STATE", "")?;
    for row in &report.daemons {
        line(row.role.command(), row.host, &row.state, row.detail.as_deref().unwrap_or_default())?;
    }
    match report.whole {
        true => writeln!(out, "\nThe cluster is whole."),
        false => writeln!(out, "\nThe cluster is not whole: {}.", report.problems.join("; ")),
    }
}
