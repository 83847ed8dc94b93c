//! What surrounds every daemon: its runtime, its log, its limits and its signals.

use std::{
    cell::Cell,
    io,
    num::NonZero,
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use staddle_config::{Config, keys};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{hosts::supervisor, log, options::Options};

const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
const MEMORY_RETURN_PERIOD: Duration = Duration::from_secs(1);

pub fn all_cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

/// The other half of the cores serves DataNodes. More threads than that only wait for the one lock, and pass
/// the namespace between their caches.
pub fn namenode_threads(config: &Config) -> Result<usize> {
    Ok(config.given(keys::NAMENODE_THREADS)?.unwrap_or_else(|| all_cores().div_ceil(2)))
}

/// Runs `daemon` until it fails or SIGTERM or SIGINT stops it.
pub fn run(
    role: &'static str,
    options: &Options,
    threads: impl FnOnce(&Config) -> Result<usize>,
    daemon: impl AsyncFnOnce(Config, CancellationToken) -> Result<()>,
) -> Result<ExitCode> {
    let config = options.load()?;
    let log = log::Settings::from_config(&config)?;
    log.start(role);
    config.refuse_lacking_protection()?;
    config.refuse_misplaced_storage()?;
    crate::getconf::log_oversights(&config);
    raise_file_limit()?;
    supervisor::follow()?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads(&config)?)
        .on_thread_park(return_freed_memory)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        let shutdown = CancellationToken::new();
        tokio::select! {
            biased;
            outcome = stop_on_signal(&shutdown) => outcome,
            outcome = daemon(config, shutdown.clone()) => outcome,
        }
    });
    // Whatever was acknowledged is on disk already, so blocked threads need not be waited for.
    runtime.shutdown_background();
    match outcome {
        Err(error) if log.is_json => {
            tracing::error!("{error:#}");
            Ok(ExitCode::FAILURE)
        }
        outcome => outcome.map(|()| ExitCode::SUCCESS),
    }
}

pub fn raise_file_limit() -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
        .context("cannot raise the open-file limit")
}

/// Catches SIGTERM and SIGINT from now on. The future ends at the first.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
    })
}

/// Returns only if the daemon outlasts the time that it has to stop.
async fn stop_on_signal(shutdown: &CancellationToken) -> Result<()> {
    stop_signal()?.await;
    shutdown.cancel();
    tokio::time::sleep(SHUTDOWN_TIMEOUT).await;
    bail!("still busy {SHUTDOWN_TIMEOUT:?} after the signal to stop; exiting anyway")
}

/// mimalloc hands pages back only while it is being called, which an idle daemon would put off.
fn return_freed_memory() {
    thread_local!(static LAST: Cell<Instant> = Cell::new(Instant::now()));
    if LAST.get().elapsed() >= MEMORY_RETURN_PERIOD {
        LAST.set(Instant::now());
        mimalloc::collect(false);
    }
}
