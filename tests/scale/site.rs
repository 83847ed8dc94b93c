//! A NameNode that has just loaded a generated namespace, and a client that times it.

use std::time::Instant;

use staddle_client::Client;
use staddle_namenode::synthetic::Workload;
use staddle_proto::Block;
use staddle_proto::hadoop::{Empty, GetFsStatsResponseProto};
use staddle_rpc::status;
use tempfile::TempDir;

use crate::probe::Probe;
use crate::processes::{Daemons, Process, wait_for};
use crate::seed::{FILES_PER_DIRECTORY, create_journal};

pub fn size(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().expect(variable))
}

pub struct Site {
    pub namenode: Process,
    _journalnode: Process,
    pub daemons: Daemons,
    pub client: Client,
    files: u64,
    pub root: TempDir,
}

impl Site {
    /// With files of one block each, and `racks` as its table of racks. Returns the blocks too.
    pub async fn start(files: u64, racks: &str) -> (Self, Vec<Block>) {
        // Beside the build, because the system's temporary directory may be memory.
        let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let image = root.path().join("image");
        std::fs::write(root.path().join("racks"), racks).unwrap();
        let daemons = Daemons::new(root.path());
        let journalnode = daemons.start("journalnode");
        let blocks = create_journal(vec![daemons.journal.clone()], daemons.trust(), files, &image).await;

        let started = Instant::now();
        let namenode = daemons.start("namenode");
        let status = async || status::fetch(&daemons.http).await.ok();
        wait_for("the image to load", async || status().await.is_some_and(|it| it.state == "active")).await;
        println!(
            "{files} files, in an image of {} MiB: active after {:.2?} (fetching it included), in {} MiB",
            image.metadata().unwrap().len() >> 20,
            started.elapsed(),
            namenode.resident_bytes() >> 20
        );
        let unreported = format!("0 of {files} are reported");
        wait_for(&unreported, async || {
            status().await.and_then(|it| it.detail).is_some_and(|it| it.contains(&unreported))
        })
        .await;
        let client = Client::from_config(&daemons.config()).unwrap();
        (Self { namenode, _journalnode: journalnode, daemons, client, files, root }, blocks)
    }

    /// Until safe mode is over, no block is missing, and exactly this many are short of replicas.
    pub async fn wait_for_blocks(&self, under_replicated: u64) {
        wait_for("the replicas to be known", async || {
            let stats: GetFsStatsResponseProto = self.client.call("getFsStats", &Empty {}).await.unwrap();
            (stats.missing_blocks, stats.under_replicated) == (0, under_replicated)
        })
        .await;
        let status = async || status::fetch(&self.daemons.http).await.ok();
        wait_for("safe mode to end", async || status().await.is_some_and(|it| it.detail.is_none())).await;
    }

    /// Runs `work` while one client on a thread of its own calls getFileInfo, and prints the figures.
    pub async fn timed(&self, what: &str, work: impl Future<Output = ()>) {
        let files = self.files;
        let probe = Probe::start(&self.daemons.rpc, move || {
            let file = rand::random_range(0..files);
            format!("/d{}/{}", file / FILES_PER_DIRECTORY, Workload::file_name(file))
        });
        let started = Instant::now();
        work.await;
        let (elapsed, resident) = (started.elapsed(), self.namenode.resident_bytes() >> 20);
        println!("{what}: {elapsed:.2?}, resident {resident} MiB; {}", probe.finish());
    }
}
