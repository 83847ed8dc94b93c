//! `staddle import`, and what `cluster start --import` shares with it: the report and the progress.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
    sync::{
        atomic::Ordering::Relaxed,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use indicatif::HumanBytes;
use staddle_import::{Job, Progress, Request, Site, image::ImageError};

use crate::output::say;

const TERMINAL_PERIOD: Duration = Duration::from_millis(200);
const LOG_PERIOD: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct ImportArgs {
    /// Write nothing, and say what would stop the import; also takes an fsimage file
    #[arg(long)]
    check: bool,
    /// The name directories are not the last active's, or are new: their NameNode joins the cluster
    #[arg(long)]
    standby: bool,
    /// The block pool to take, if the data directories have several
    #[arg(long, value_name = "ID")]
    pool: Option<String>,
    /// This host's name, journal and data directories
    #[arg(value_name = "DIR", required = true)]
    directories: Vec<PathBuf>,
}

pub fn run(ImportArgs { check, standby, pool, mut directories }: ImportArgs) -> Result<ExitCode> {
    for image in directories.extract_if(.., |path| check && path.is_file()) {
        staddle_import::check_image(&image).inspect_err(list_findings)?.iter().try_for_each(say)?;
    }
    let site = read(Request { directories: &directories, pool: pool.as_deref(), is_standby: standby })?;
    let jobs = unfinished(site.jobs_in_place()?)?;
    if check {
        jobs.iter().try_for_each(|job| say(format!("{:?} would be {}", job.target, job.describe())))?;
        say("Nothing stops the import.")?;
    } else {
        write(&jobs)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes nothing.
pub fn read(request: Request<'_>) -> Result<Site> {
    let site = Site::read(request).inspect_err(list_findings)?;
    site.summary().map_or(Ok(()), say)?;
    site.notes.iter().try_for_each(|note| say(format!("Note: {note}")))?;
    Ok(site)
}

pub fn unfinished(jobs: Vec<Job<'_>>) -> Result<Vec<Job<'_>>> {
    let mut unfinished = Vec::new();
    for job in jobs {
        match job.is_done()? {
            true => say(format!("{:?} was imported before, and stays as it is", job.target))?,
            false => unfinished.push(job),
        }
    }
    Ok(unfinished)
}

pub fn write(jobs: &[Job<'_>]) -> Result<()> {
    let (replicas, bytes) =
        jobs.iter().map(Job::size).fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1));
    let (progress, (running, ended)) = (Progress::default(), mpsc::channel::<()>());
    thread::scope(|scope| {
        let progress = &progress;
        scope.spawn(move || show(progress, replicas, bytes, &ended));
        let _running = running;
        staddle_import::run(jobs, progress)
    })?;
    jobs.iter().try_for_each(|job| say(format!("{:?} is {}", job.target, job.describe())))?;
    if replicas > 0 {
        let copied = progress.copied.into_inner();
        say(format!(
            "{} replicas are linked and {copied} copied, {} in all",
            replicas - copied,
            HumanBytes(bytes)
        ))?;
    }
    Ok(())
}

/// One line that is rewritten on a terminal, or a new one now and then.
fn show(progress: &Progress, replicas: u64, bytes: u64, ended: &mpsc::Receiver<()>) {
    let (period, end) =
        if io::stderr().is_terminal() { (TERMINAL_PERIOD, "\x1b[K\r") } else { (LOG_PERIOD, "\n") };
    while replicas > 0 && ended.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
        let (done, done_bytes) = (progress.replicas.load(Relaxed), HumanBytes(progress.bytes.load(Relaxed)));
        drop(write!(
            io::stderr(),
            "{done} of {replicas} replicas, {done_bytes} of {}{end}",
            HumanBytes(bytes)
        ));
    }
}

/// An error is one line, and these need many.
fn list_findings(error: &anyhow::Error) {
    if let Some(ImageError::Lacking(findings)) = error.downcast_ref() {
        findings.iter().for_each(|finding| eprintln!("Staddle cannot take over {finding}"));
    }
}
