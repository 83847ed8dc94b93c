//! Commits edits through three JournalNode processes over loopback, with every batch synced. Each edit in flight
//! is a task that appends and then waits, as a call to the NameNode does.

use std::{
    fs::File,
    net::TcpListener,
    os::unix::fs::FileExt,
    path::Path,
    process::{Child, Command},
    time::{Duration, Instant},
};

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use staddle_config::{Config, keys};
use staddle_journalnode::{Journal, JournalSettings, Writer};
use staddle_proto::ClusterIdentity;
use staddle_rpc::peer::Trust;
use tokio::{runtime::Runtime, task::JoinSet};

const EDIT: [u8; 80] = [7; 80];
const START_TIMEOUT: Duration = Duration::from_secs(30);

struct JournalNode {
    address: String,
    process: Child,
}

impl JournalNode {
    fn start(directory: &Path, secret: &str) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let process = Command::new(env!("CARGO_BIN_EXE_staddle"))
            .arg("journalnode")
            .args(["-D", &format!("dfs.journalnode.edits.dir={}", directory.display())])
            .args(["-D", &format!("dfs.journalnode.rpc-address={address}")])
            .args(["-D", "dfs.journalnode.http-address=127.0.0.1:0"])
            .args(["-D", &format!("{}={secret}", keys::CLUSTER_SECRET_FILE.name())])
            .env_remove("HADOOP_CONF_DIR")
            .current_dir(directory.parent().unwrap())
            .spawn()
            .unwrap();
        Self { address, process }
    }
}

impl Drop for JournalNode {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

async fn create(nodes: &[JournalNode], secret: &str, image: &Path) -> Journal {
    let trust =
        Trust::from_config(&Config::from_pairs([(keys::CLUSTER_SECRET_FILE.name(), secret)])).unwrap();
    let addresses = nodes.iter().map(|node| node.address.clone()).collect();
    let journal = Journal::new(addresses, JournalSettings::default(), trust);
    let started = Instant::now();
    while let Err(error) = journal.open_or_create(ClusterIdentity::default(), image).await {
        assert!(started.elapsed() < START_TIMEOUT, "{error}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    journal
}

/// Each of `in_flight` tasks commits `rounds` edits, one after the other.
async fn commit(writer: &Writer, in_flight: u64, rounds: u64) -> Duration {
    let started = Instant::now();
    let caller = |writer: Writer| async move {
        for _ in 0..rounds {
            writer.admit().unwrap();
            writer.settled(writer.append(|bytes| bytes.extend_from_slice(&EDIT))).await.unwrap();
        }
    };
    (0..in_flight).map(|_| caller(writer.clone())).collect::<JoinSet<_>>().join_all().await;
    started.elapsed()
}

fn benchmarks(criterion: &mut Criterion) {
    // Beside the build, because the system's temporary directory may be memory, where a sync is free.
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut group = criterion.benchmark_group("commit");
    group.sample_size(20).warm_up_time(Duration::from_secs(1)).measurement_time(Duration::from_secs(4));

    let probe = File::create(root.path().join("probe")).unwrap();
    group.bench_function("the disk's own fdatasync", |bencher| {
        bencher.iter(|| probe.write_all_at(&EDIT, 0).and_then(|()| probe.sync_data()).unwrap());
    });

    let runtime = Runtime::new().unwrap();
    let secret = root.path().join("secret").display().to_string();
    let nodes = ["jn1", "jn2", "jn3"].map(|name| JournalNode::start(&root.path().join(name), &secret));
    let image = root.path().join("image");
    File::create(&image).unwrap();
    let journal = runtime.block_on(create(&nodes, &secret, &image));
    let writer = runtime.block_on(journal.become_writer()).unwrap();
    for in_flight in [1, 64, 4096] {
        group.throughput(Throughput::Elements(in_flight));
        group.bench_function(BenchmarkId::new("edits in flight", in_flight), |bencher| {
            bencher.iter_custom(|rounds| {
                let elapsed = runtime.block_on(commit(&writer, in_flight, rounds));
                // An empty checkpoint, outside the timing, lets the nodes purge and keeps the disk from filling.
                runtime.block_on(journal.put_image(writer.committed(), &image)).unwrap();
                elapsed
            });
        });
    }
    group.finish();
}

criterion_group!(benches, benchmarks);
criterion_main!(benches);
