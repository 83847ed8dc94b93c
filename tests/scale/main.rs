//! A real NameNode with a generated namespace and simulated DataNodes. The tests print their figures.
//!
//! `STADDLE_SCALE_DATANODES`, `_BLOCKS` and `_REPLICAS` give the sizes, which are small by default.
//! `STADDLE_SCALE_FILES` is five million by default: the memory includes the program itself, so with
//! a million files or fewer it is printed, and then found too high.

mod datanode;
mod deletion;
mod probe;
mod processes;
mod seed;
mod site;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use staddle_proto::digest::CHUNK_REPLICAS;
use staddle_proto::hadoop::{SaveNamespaceRequestProto, SaveNamespaceResponseProto};

use datanode::{Fleet, address_of};
use processes::wait_for;
use site::{Site, size};

const MAX_BYTES_PER_FILE: u64 = 128;
const MAX_DATANODES_PER_RACK: usize = 40;
const MIN_RACKS: usize = 5;

#[tokio::test]
async fn memory_for_a_file_with_three_replicas_is_at_most_128_bytes() {
    let files = size("STADDLE_SCALE_FILES", 5_000_000);
    let (site, blocks) = Site::start(files, "").await;
    let fleet = Arc::new(Fleet::in_a_ring(blocks));
    fleet.start(&site.daemons.rpc, &site.daemons.trust());
    site.timed(&format!("{} replicas reported", 3 * files), site.wait_for_blocks(0)).await;
    assert_eq!(site.client.content_summary("/").await.unwrap().file_count, files);
    assert_eq!(fleet.copied.load(Relaxed), 0);

    let resident = site.namenode.resident_bytes();
    println!("resident: {} MiB, {:.1} bytes a file", resident >> 20, resident as f64 / files as f64);
    assert!(resident <= MAX_BYTES_PER_FILE * files);
}

#[tokio::test]
async fn the_reports_after_a_restart_and_the_loss_of_a_rack_are_absorbed() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let (datanodes, files) =
        (size("STADDLE_SCALE_DATANODES", 50) as usize, size("STADDLE_SCALE_BLOCKS", 10_000));
    assert!(maximum.is_none_or(|limit| limit > datanodes as u64 + 100), "raise the limit on open files");
    let per_rack = (datanodes / MIN_RACKS).clamp(2, MAX_DATANODES_PER_RACK);
    let (racks, datanodes) = (datanodes / per_rack, datanodes / per_rack * per_rack);
    let table: String =
        (0..datanodes).map(|node| format!("{} /r{}\n", address_of(node), node / per_rack)).collect();
    let (site, blocks) = Site::start(files, &table).await;

    let mut random = SmallRng::seed_from_u64(0);
    let fleet = Arc::new(Fleet::new(blocks, (datanodes, 4), |_| {
        let first = random.random_range(0..datanodes);
        let rack = (first / per_rack + random.random_range(1..racks)) % racks * per_rack;
        let second = random.random_range(0..per_rack);
        [first, rack + second, rack + (second + random.random_range(1..per_rack)) % per_rack]
    }));
    let tasks = fleet.start(&site.daemons.rpc, &site.daemons.trust());
    let reports = format!("{} replicas from {datanodes} DataNodes on {racks} racks", 3 * files);
    site.timed(&reports, site.wait_for_blocks(0)).await;
    assert_eq!(fleet.copied.load(Relaxed), 0);

    let lost: u64 = (0..per_rack).map(|node| fleet.held_by(node).len() as u64).sum();
    tasks[..per_rack].iter().for_each(|task| task.abort());
    let first_copy = wait_for("the first copy", async || fleet.copied.load(Relaxed) > 0);
    site.timed(&format!("a rack of {per_rack} falls silent, until the first copy"), first_copy).await;
    let repair = async {
        wait_for("the last copy", async || fleet.copied.load(Relaxed) >= lost).await;
        site.wait_for_blocks(0).await;
    };
    site.timed(&format!("{lost} replicas made again"), repair).await;

    // Each block's replicas, its first rack, and whether it is on another.
    let mut found = vec![(0u8, None, false); files as usize];
    for node in per_rack..datanodes {
        for block in fleet.held_by(node) {
            let ((replicas, first, is_spread), rack) = (&mut found[block as usize], (node / per_rack) as u16);
            *replicas += 1;
            *is_spread |= *first.get_or_insert(rack) != rack;
        }
    }
    assert_eq!(found.iter().position(|&(replicas, _, is_spread)| replicas != 3 || !is_spread), None);
}

#[tokio::test]
async fn a_huge_report_goes_in_chunks() {
    // Even the default is more than one message may hold.
    let replicas = size("STADDLE_SCALE_REPLICAS", 170_000);
    let (site, blocks) = Site::start(replicas, "").await;
    let fleet = Arc::new(Fleet::new(blocks, (1, 1), |_| [0]));
    fleet.start(&site.daemons.rpc, &site.daemons.trust());
    site.timed(&format!("{replicas} replicas from one DataNode"), site.wait_for_blocks(replicas)).await;
    assert!(fleet.chunks.load(Relaxed) as u64 >= replicas.div_ceil(CHUNK_REPLICAS as u64));
}

#[tokio::test]
async fn a_checkpoint_is_saved_beside_the_calls() {
    let files = size("STADDLE_SCALE_BLOCKS", 10_000);
    let (site, blocks) = Site::start(files, "").await;
    Arc::new(Fleet::in_a_ring(blocks)).start(&site.daemons.rpc, &site.daemons.trust());
    site.wait_for_blocks(0).await;
    site.client.mkdirs("/changed", 0o755).await.unwrap();
    let save = async {
        let answer: SaveNamespaceResponseProto =
            site.client.call("saveNamespace", &SaveNamespaceRequestProto::default()).await.unwrap();
        assert!(answer.saved());
    };
    site.timed(&format!("a checkpoint of {files} files on the active"), save).await;
}

#[tokio::test]
async fn a_many_disk_report_that_is_cut_midway_converges() {
    let (replicas, disks) = (24_000, 24);
    let (site, blocks) = Site::start(replicas, "").await;
    let mut fleet = Fleet::new(blocks, (1, disks), |_| [0]);
    fleet.cut_at_chunk = Some(disks as usize * 7 / 8);
    let fleet = Arc::new(fleet);
    fleet.start(&site.daemons.rpc, &site.daemons.trust());
    site.timed("a report of 24 disks, cut and resumed", site.wait_for_blocks(replicas)).await;
    assert!(fleet.streams.load(Relaxed) >= 2);
    println!("{} replicas were sent for {replicas}", fleet.reported.load(Relaxed));
}
