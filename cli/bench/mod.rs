//! `staddle bench`: a load generator for any HDFS. It runs on one thread, speaks only Hadoop's protocols,
//! touches nothing outside a new directory, and stops at the first wrong answer.

mod args;
mod calls;
mod data;
mod home;
mod layout;
mod metadata;
mod meter;
mod plan;
mod report;
mod session;

use std::{cell::Cell, mem, pin::pin, process::ExitCode};

use anyhow::{Result, bail, ensure};
use staddle_client::Client;
use tokio::signal::unix::{SignalKind, signal};

pub use self::args::BenchArgs;
use self::{home::Home, report::HEADING, session::Session};
use crate::{daemon::raise_file_limit, options::Options, output::say};

pub fn run(mut options: Options, mut args: BenchArgs) -> Result<ExitCode> {
    args.check()?;
    options.overrides.settings.extend(mem::take(&mut args.overrides.settings));
    let config = options.load()?;
    raise_file_limit()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async { until_interrupted(&args, &Client::from_config(&config)?).await });
    // Dropping the runtime would wait for a blocked read of standard input.
    runtime.shutdown_background();
    outcome.map(|()| ExitCode::SUCCESS)
}

/// One signal ends the workload and removes the directory. A second one gives up on that.
async fn until_interrupted(args: &BenchArgs, client: &Client) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let interrupted = Cell::new(false);
    let mut work = pin!(async {
        let home = Home::create(client, args).await?;
        let measured = measure(args, client, &home, &interrupted).await;
        match (measured, home.remove().await) {
            (Err(error), Err(left)) => bail!("{error:#}; {left:#}"),
            (measured, removed) => measured.and(removed),
        }
    });
    loop {
        tokio::select! {
            outcome = &mut work => return outcome,
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        ensure!(
            !interrupted.replace(true),
            "interrupted twice: a bench-* directory may be left in {}",
            args.parent
        );
    }
}

async fn measure(args: &BenchArgs, client: &Client, home: &Home, interrupted: &Cell<bool>) -> Result<()> {
    home.furnish(args).await?;
    let mut session = Session::new(args, client, home, interrupted).await?;
    if !args.json {
        say(HEADING)?;
    }
    for workload in &args.workloads {
        let report = session.measure(*workload).await?;
        say(if args.json { serde_json::to_string(&report)? } else { report.table_line() })?;
        ensure!(!interrupted.get(), "interrupted");
    }
    Ok(())
}
