//! Takes each workload through its parts: making the files that it needs, warming up, and the timed part.

use std::{cell::Cell, ops::Range};

use anyhow::{Result, ensure};
use staddle_client::Client;
use tokio::io::{AsyncBufReadExt, BufReader, Stdin, stdin};

use super::{
    args::{BenchArgs, Workload},
    data::{self, Transfer},
    home::Home,
    layout::Layout,
    metadata::Callers,
    meter::{Limit, Measured, Meter},
    plan::{Plan, Task},
    report::Report,
    say,
};

/// How many of the small files are written at once, before the workloads that read them.
const PREPARING_STREAMS: usize = 16;
/// A delete is one call and a create two, so files must be made for longer than they are deleted.
const CREATE_TIME_PER_DELETE_TIME: u32 = 2;

enum Job {
    Calls(Task),
    Streams(Transfer),
}

pub struct Session<'a> {
    args: &'a BenchArgs,
    client: &'a Client,
    home: &'a Home,
    interrupted: &'a Cell<bool>,
    input: BufReader<Stdin>,
    layout: Layout,
    callers: Callers,
    plan: Plan,
    /// The first number that no file has had.
    unused: u64,
    has_files: bool,
    small_files: Option<Range<u64>>,
    large_file: Option<u64>,
}

impl<'a> Session<'a> {
    pub async fn new(
        args: &'a BenchArgs,
        client: &'a Client,
        home: &'a Home,
        interrupted: &'a Cell<bool>,
    ) -> Result<Self> {
        Ok(Self {
            args,
            client,
            home,
            interrupted,
            input: BufReader::new(stdin()),
            layout: Layout::new(&home.path, args),
            callers: Callers::connect(client, args).await?,
            plan: Plan::new(args.files, args.random),
            unused: args.files,
            has_files: false,
            small_files: None,
            large_file: None,
        })
    }

    pub async fn measure(&mut self, workload: Workload) -> Result<Report> {
        if !self.args.warm_up.is_zero() {
            let (job, limit) = self.prepare(workload, Limit::time(self.args.warm_up)).await?;
            self.run(&job, limit).await?;
        }
        let (job, limit) = self.prepare(workload, self.args.limit()).await?;
        ensure!(!self.interrupted.get(), "interrupted");
        if self.args.snapshots {
            self.home.take_snapshot().await?;
        }
        self.pause("start").await?;
        let measured = self.run(&job, limit).await?;
        self.pause("stop").await?;
        let bytes_each = if let Job::Streams(transfer) = job { transfer.bytes_each() } else { 0 };
        Ok(Report::new(workload, &measured, bytes_each))
    }

    async fn pause(&mut self, word: &str) -> Result<()> {
        if self.args.pause {
            say(word)?;
            ensure!(self.input.read_line(&mut String::new()).await? > 0, "--pause found the input closed");
        }
        Ok(())
    }

    async fn prepare(&mut self, workload: Workload, mut limit: Limit) -> Result<(Job, Limit)> {
        use Workload::*;
        if matches!(workload, Rename | GetFileInfo | Listing | Mix) && !self.has_files {
            self.create_files(0, Limit::count(self.args.files)).await?;
            self.has_files = true;
        }
        let fresh = self.unused;
        let job = match workload {
            Mkdirs => Job::Calls(Task::Mkdirs(fresh)),
            Create => Job::Calls(Task::Create(fresh)),
            Rename => Job::Calls(Task::Rename),
            Delete => {
                let time = limit.time.saturating_mul(CREATE_TIME_PER_DELETE_TIME);
                limit.count = self.create_files(fresh, Limit { time, ..limit }).await?;
                self.unused += limit.count;
                Job::Calls(Task::Delete(fresh))
            }
            GetFileInfo => Job::Calls(Task::GetFileInfo),
            GetBlockLocations => Job::Calls(Task::GetBlockLocations(self.small_files().await?)),
            Listing => {
                Job::Calls(Task::Listing { directories: self.layout.full_directories(self.args.files) })
            }
            Mix => Job::Calls(Task::Mix(fresh)),
            Churn => Job::Calls(Task::Churn(fresh)),
            SmallWrite => Job::Streams(Transfer::SmallWrite(fresh)),
            SmallRead => Job::Streams(Transfer::SmallRead(self.small_files().await?)),
            LargeWrite => Job::Streams(Transfer::LargeWrite(fresh)),
            LargeRead => Job::Streams(Transfer::LargeRead(self.large_file().await?)),
            RandomRead => Job::Streams(Transfer::RandomRead(self.large_file().await?)),
            Hflush => Job::Streams(Transfer::Hflush(fresh)),
            Hsync => Job::Streams(Transfer::Hsync(fresh)),
        };
        Ok((job, limit))
    }

    async fn run(&mut self, job: &Job, limit: Limit) -> Result<Measured> {
        let (measured, numbers_used) = match job {
            Job::Calls(task) => {
                let measured = self.call(task, limit, false).await?;
                let makes_files =
                    matches!(task, Task::Mkdirs(_) | Task::Create(_) | Task::Churn(_) | Task::Mix(_));
                let used = if makes_files { measured.nanoseconds.len() } else { 0 };
                (measured, used)
            }
            Job::Streams(transfer) => {
                let measured = self.transfer(transfer, limit, self.args.streams()).await?;
                let used = measured.nanoseconds.len().max(self.args.streams() as u64);
                (measured, used)
            }
        };
        self.unused += numbers_used;
        Ok(measured)
    }

    async fn call(&mut self, task: &Task, limit: Limit, preparing: bool) -> Result<Measured> {
        let meter = Meter::start(limit, self.interrupted);
        self.callers.run(task, &mut self.plan, &self.layout, &meter, preparing).await;
        meter.finish()
    }

    async fn transfer(&self, transfer: &Transfer, limit: Limit, streams: usize) -> Result<Measured> {
        let meter = Meter::start(limit, self.interrupted);
        data::run(transfer, streams, self.client, &self.layout, &meter).await;
        meter.finish()
    }

    /// Returns how many were made. A timed making goes at the pace of the deletes that follow it.
    async fn create_files(&mut self, first: u64, limit: Limit) -> Result<u64> {
        Ok(self.call(&Task::Create(first), limit, limit.count < u64::MAX).await?.nanoseconds.len())
    }

    async fn small_files(&mut self) -> Result<Range<u64>> {
        if let Some(files) = &self.small_files {
            return Ok(files.clone());
        }
        let (first, count) = (self.unused, self.args.small_files);
        self.transfer(&Transfer::SmallWrite(first), Limit::count(count), PREPARING_STREAMS).await?;
        self.unused += count;
        Ok(self.small_files.insert(first..first + count).clone())
    }

    async fn large_file(&mut self) -> Result<u64> {
        if let Some(file) = self.large_file {
            return Ok(file);
        }
        let file = self.unused;
        self.transfer(&Transfer::LargeWrite(file), Limit::count(self.args.mebibytes), 1).await?;
        self.unused += 1;
        Ok(*self.large_file.insert(file))
    }
}
