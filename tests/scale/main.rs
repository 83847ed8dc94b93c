//! What a file costs in a NameNode's resident memory, with its three replicas reported.
//!
//! `STADDLE_SCALE_FILES` overrides the number of files. The figure includes the program itself, so
//! with a million files or fewer it is printed, and then found too high.

mod datanode;
mod processes;
mod seed;

use std::time::Instant;

use staddle_client::Client;
use staddle_proto::hadoop::{Empty, GetFsStatsResponseProto};
use staddle_rpc::status;

use datanode::DATANODES;
use processes::{Daemons, wait_for};

const FILES: u64 = 5_000_000;
const MAX_BYTES_PER_FILE: u64 = 128;

#[tokio::test(flavor = "multi_thread")]
async fn a_file_with_three_replicas_costs_at_most_128_bytes() {
    let files = std::env::var("STADDLE_SCALE_FILES").map_or(FILES, |files| files.parse().unwrap());
    // Beside the build, because the system's temporary directory may be memory.
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let image = root.path().join("image");

    let daemons = Daemons::new(root.path());
    let _journalnode = daemons.start("journalnode");
    let blocks = seed::create_journal(vec![daemons.journal.clone()], files, &image).await;

    let started = Instant::now();
    let namenode = daemons.start("namenode");
    let status = async || status::fetch(&daemons.http).await.ok();
    wait_for("the image to load", async || status().await.is_some_and(|it| it.state == "active")).await;
    let (load_time, loaded_bytes) = (started.elapsed(), namenode.resident_bytes());
    let waiting_for = status().await.unwrap().detail.unwrap();
    assert!(waiting_for.contains(&format!("0 of {files} are reported")), "{waiting_for}");

    let started = Instant::now();
    for number in 0..DATANODES {
        tokio::spawn(datanode::run(number, daemons.rpc.clone(), blocks.clone()));
    }
    let client = Client::from_config(&daemons.config()).unwrap();
    wait_for("every replica to be known", async || {
        let stats: GetFsStatsResponseProto = client.call("getFsStats", &Empty {}).await.unwrap();
        stats.missing_blocks == 0 && stats.under_replicated == 0
    })
    .await;
    let report_time = started.elapsed();
    wait_for("safe mode to end", async || status().await.is_some_and(|it| it.detail.is_none())).await;
    assert_eq!(client.content_summary("/").await.unwrap().file_count, files);

    let resident = namenode.resident_bytes();
    let per_file = |bytes: u64| bytes as f64 / files as f64;
    println!("{files} files, in an image of {} MiB", image.metadata().unwrap().len() >> 20);
    println!(
        "active after {load_time:.2?} (fetching the image included), at {:.1} bytes a file",
        per_file(loaded_bytes)
    );
    println!("{} replicas from {DATANODES} DataNodes known after {report_time:.2?}", 3 * files);
    println!("resident: {} MiB, {:.1} bytes a file", resident >> 20, per_file(resident));
    assert!(resident <= MAX_BYTES_PER_FILE * files);
}
