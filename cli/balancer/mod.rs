//! `staddle balancer`: evens out the DataNodes' use of their disks, round by round, with the output
//! and exit codes of Hadoop's Balancer. It sets the quotas; the active picks and moves the blocks.

mod options;
mod plan;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use staddle_client::Client;
use staddle_config::{Config, keys, parse_size};
use staddle_proto::hadoop::{DatanodeReportTypeProto, Empty, SetBalancerBandwidthRequestProto};
use staddle_proto::peer::{BalanceRequest, BalanceResponse};
use tokio::time::{sleep, timeout};

use crate::fs::describe_bytes;
use crate::{daemon::stop_signal, dfsadmin::datanodes, output::say};
use options::Options;
pub use options::USAGE;
use plan::Plan;

const POLL_PERIOD: Duration = Duration::from_millis(250);
const PROGRESS_PERIOD: Duration = Duration::from_secs(10);
/// The active forgets a silent balancer anyway.
const LEAVING_TIMEOUT: Duration = Duration::from_secs(2);
const HEADING: &str = "Time Stamp               Iteration#  Bytes Already Moved  Bytes Left To Move  \
                       Bytes Being Moved  NameNode";

/// With Hadoop's exit codes, as a shell sees them.
#[derive(Clone, Copy, Debug, thiserror::Error)]
enum Ending {
    #[error("The cluster is balanced")]
    Balanced = 0,
    #[error("Another Balancer is running")]
    AlreadyRunning = 255,
    #[error("No block can be moved")]
    NothingToMove = 254,
    #[error("No block has been moved for too many iterations")]
    NoProgress = 253,
    #[error("The balancer failed")]
    Failed = 252,
    #[error("The arguments are wrong")]
    BadArguments = 251,
    #[error("The balancer was interrupted")]
    Interrupted = 250,
}

pub async fn run(config: Config, arguments: Vec<String>) -> Result<ExitCode> {
    if arguments.iter().any(|word| crate::tools::is_help(word)) {
        return say(USAGE).map(|()| ExitCode::SUCCESS);
    }
    let options = match Options::parse(&arguments) {
        Ok(options) => options,
        Err(error) => {
            eprintln!("balancer: {error:#}\n{USAGE}");
            return Ok((Ending::BadArguments as u8).into());
        }
    };
    let started = Instant::now();
    let ending = balance(&config, &options).await.unwrap_or_else(|error| {
        error.downcast().unwrap_or_else(|error| {
            eprintln!("balancer: {error:#}");
            Ending::Failed
        })
    });
    say(format_args!(
        "{ending}. Exiting...\n{:<24} Balancing took {:.3} seconds",
        now(),
        started.elapsed().as_secs_f64()
    ))?;
    Ok((ending as u8).into())
}

/// Returns the bytes a second.
pub async fn set_bandwidth(client: &Client, text: &str) -> Result<i64> {
    let bandwidth = parse_size(text).and_then(|bytes| i64::try_from(bytes).ok()).filter(|bytes| *bytes >= 0);
    let bandwidth = bandwidth.with_context(|| format!("{text:?} is not a number of bytes, such as 50m"))?;
    client.call::<_, Empty>("setBalancerBandwidth", &SetBalancerBandwidthRequestProto { bandwidth }).await?;
    Ok(bandwidth)
}

async fn balance(config: &Config, options: &Options) -> Result<Ending> {
    let signalled = stop_signal()?;
    let client = Client::from_config(config)?;
    let mut balancer = Balancer { client, id: rand::random(), round: 0, moved_bytes: 0, moved_blocks: 0 };
    let ending = tokio::select! {
        ending = balancer.run(config, options) => ending,
        () = signalled => Ok(Ending::Interrupted),
    };
    _ = timeout(LEAVING_TIMEOUT, balancer.call(BalanceRequest { is_leaving: true, ..Default::default() }))
        .await;
    ending
}

struct Balancer {
    client: Client,
    id: u64,
    round: u64,
    /// In the rounds that have ended.
    moved_bytes: u64,
    moved_blocks: u64,
}

impl Balancer {
    async fn run(&mut self, config: &Config, options: &Options) -> Result<Ending> {
        let most_bytes = config.read(keys::BALANCER_MAX_SIZE_TO_MOVE)?;
        let heartbeat = config.read(keys::HEARTBEAT_INTERVAL)?;
        self.call(BalanceRequest::default()).await?;
        if let Some(bandwidth) = &options.bandwidth {
            set_bandwidth(&self.client, bandwidth).await?;
        }
        say(HEADING)?;
        let mut idle_rounds = 0;
        loop {
            // DataNodes tell of their space only in heartbeats.
            let waiting = Instant::now();
            while waiting.elapsed() < heartbeat * if self.round == 0 { 1 } else { 2 } {
                sleep(POLL_PERIOD).await;
                self.call(BalanceRequest::default()).await?;
            }
            let nodes = datanodes(&self.client, DatanodeReportTypeProto::Live).await?;
            let plan = Plan::new(&nodes, options, most_bytes, idle_rounds > 0);
            self.round += 1;
            if plan.bytes_left == 0 || plan.bytes_to_move() == 0 {
                self.print(plan.bytes_left, 0, &BalanceResponse::default())?;
                return Ok(if plan.bytes_left == 0 { Ending::Balanced } else { Ending::NothingToMove });
            }
            idle_rounds = if self.run_round(plan).await? { 0 } else { idle_rounds + 1 };
            if options.idle_rounds.is_some_and(|most| idle_rounds >= most.max(1)) {
                return Ok(Ending::NoProgress);
            }
        }
    }

    /// Says whether anything moved. A new active knows no round, so a failover ends it.
    async fn run_round(&mut self, plan: Plan) -> Result<bool> {
        let (left, moving, mut printed) = (plan.bytes_left, plan.bytes_to_move(), Instant::now());
        let start = BalanceRequest { sources: plan.sources, targets: plan.targets, ..Default::default() };
        let mut progress = self.call(start).await?;
        while !progress.is_round_over {
            sleep(POLL_PERIOD).await;
            let latest = self.call(BalanceRequest::default()).await?;
            progress = if latest.moved_blocks < progress.moved_blocks {
                BalanceResponse { is_round_over: true, ..progress }
            } else {
                latest
            };
            if printed.elapsed() >= PROGRESS_PERIOD {
                printed = Instant::now();
                self.print(left, moving, &progress)?;
            }
        }
        self.print(left, moving, &progress)?;
        self.moved_bytes += progress.moved_bytes;
        self.moved_blocks += progress.moved_blocks;
        Ok(progress.moved_blocks > 0)
    }

    async fn call(&self, request: BalanceRequest) -> Result<BalanceResponse> {
        let request = BalanceRequest { balancer: self.id, round: self.round, ..request };
        let response: BalanceResponse = self.client.call("balance", &request).await?;
        if response.is_taken { Err(Ending::AlreadyRunning.into()) } else { Ok(response) }
    }

    fn print(&self, left: u64, moving: u64, progress: &BalanceResponse) -> Result<()> {
        say(format_args!(
            "{:<24} {:>10}  {:>19}  {:>18}  {:>17}  {:>17}  hdfs://{}",
            now(),
            self.round - 1,
            describe_bytes(self.moved_bytes + progress.moved_bytes),
            describe_bytes(left),
            describe_bytes(moving),
            self.moved_blocks + progress.moved_blocks,
            self.client.nameservice().id
        ))
    }
}

fn now() -> String {
    jiff::Timestamp::now().strftime("%b %-d, %Y, %-I:%M:%S %p").to_string()
}
