//! What a node makes of each state that its segments can be found in.

use std::sync::Arc;

use rand::{SeedableRng, rngs::SmallRng};
use staddle_disk::{Disk, DiskFile, SimulatedDisk};
use staddle_proto::{
    Epoch, TxId,
    peer::{JournalAppend, JournalCluster, JournalPosition, JournalPromise, to_journal::Request},
};

use super::acceptor::{Acceptor, AcceptorError};
use crate::{
    batch::{Draft, Kind},
    lease::Time,
};

/// A segment holds three frames, so five batches make a sealed segment and one being written.
const FRAME_BYTES: u64 = 1200;
const SEGMENT_BYTES: u64 = 4096;
const UNKNOWN: Option<u64> = Some(u64::MAX);

fn open(disk: &SimulatedDisk) -> Acceptor {
    Acceptor::open(Arc::new(disk.clone()), SEGMENT_BYTES, 7, Time::ZERO).unwrap()
}

fn append(txid: u64) -> Request {
    let mut draft = Draft { count: 1, ..Draft::new(Kind::Edits, TxId(txid), 0) };
    draft.bytes.resize(FRAME_BYTES as usize - 18, 1);
    let previous = Some(JournalPosition { epoch: (txid > 1).into(), txid: txid - 1 });
    let batches = vec![draft.seal(Epoch(1)).bytes];
    Request::Append(JournalAppend { epoch: 1, previous, batches, committed: 0, tip: 5 })
}

fn disk_with_five_batches() -> (SimulatedDisk, Vec<String>) {
    let disk = SimulatedDisk::default();
    let mut acceptor = open(&disk);
    let opening =
        [Request::Hello(JournalCluster::default()), Request::Promise(JournalPromise { epoch: 1, writer: 1 })];
    for request in opening.into_iter().chain((1..=5).map(append)) {
        acceptor.serve(vec![request], Time::ZERO).unwrap();
    }
    let segments = disk.list().unwrap().into_iter().filter(|name| name.starts_with("edits_")).collect();
    (disk, segments)
}

/// The last txid, and how far the log may have reached.
fn extent(acceptor: &Acceptor) -> (u64, Option<u64>) {
    let manifest = &acceptor.log.manifest;
    (acceptor.log.last().txid.0, manifest.lost_through.or(manifest.doubt_through).map(|lost| lost.txid))
}

fn check(segment: usize, harm: impl Fn(&dyn DiskFile) -> std::io::Result<()>, expected: (u64, Option<u64>)) {
    let (disk, segments) = disk_with_five_batches();
    harm(&*disk.open(&segments[segment]).unwrap()).unwrap();
    assert_eq!(extent(&open(&disk)), expected);
    let mut acceptor = open(&disk);
    assert_eq!(extent(&acceptor), expected, "after a second start");
    acceptor.serve((expected.0 + 1..=5).map(append).collect(), Time::ZERO).unwrap();
    assert_eq!(extent(&open(&disk)), (5, None), "after refilling");
}

#[test]
fn a_sector_of_zeros_in_the_last_write_leaves_it_in_doubt() {
    check(1, |file| file.write(1536, &[0; 512]), (4, Some(5)));
    check(1, |file| file.write(FRAME_BYTES, &[0; 1536 - FRAME_BYTES as usize]), (4, Some(5)));
}

#[test]
fn frames_that_left_no_trace_are_missed_all_the_same() {
    check(1, |file| file.write(FRAME_BYTES, &[0; FRAME_BYTES as usize]), (4, Some(5)));
    check(1, |file| file.write(0, &[0; SEGMENT_BYTES as usize]), (3, Some(5)));
    check(1, |file| file.write(0, &vec![0; file.size()? as usize]), (3, UNKNOWN));
}

#[test]
fn what_lies_beyond_the_intent_was_never_acknowledged() {
    check(1, |file| file.write(2 * FRAME_BYTES, &[9; 700]), (5, None));
}

#[test]
fn a_running_node_mends_its_manifests_and_misses_a_deleted_segment() {
    let (disk, segments) = disk_with_five_batches();
    let mut acceptor = open(&disk);
    for name in ["manifest_a", "manifest_b", &segments[1]] {
        disk.remove(name).unwrap();
    }
    assert!(matches!(acceptor.log.check_files(), Err(super::log::LogError::Damaged)));
    let restarted = open(&disk);
    assert_eq!((extent(&restarted), restarted.log.manifest.promised), ((3, Some(5)), 1));
}

#[test]
fn a_flipped_byte_in_the_last_frame_may_have_been_acknowledged() {
    check(1, |file| file.write(FRAME_BYTES + 600, &[9]), (4, Some(5)));
    check(1, |file| file.write(FRAME_BYTES + 20, &[9]), (4, Some(5)));
}

#[test]
fn a_zeroed_sector_that_a_later_frame_says_was_synced_is_damage() {
    check(1, |file| file.write(512, &[0; 512]), (3, Some(5)));
}

#[test]
fn a_bad_frame_in_a_sealed_segment_is_damage() {
    check(0, |file| file.write(2560, &[0; 512]), (2, Some(5)));
}

#[test]
fn a_short_segment_is_damage() {
    check(0, |file| file.truncate(FRAME_BYTES), (1, Some(5)));
    check(1, |file| file.truncate(FRAME_BYTES), (4, UNKNOWN));
}

#[test]
fn a_missing_segment_is_damage_and_the_later_ones_are_kept() {
    let (disk, segments) = disk_with_five_batches();
    disk.remove(&segments[0]).unwrap();
    assert_eq!(extent(&open(&disk)), (0, Some(5)));
    assert!(disk.list().unwrap().contains(&segments[1]));
}

#[test]
fn what_a_killed_process_left_unsynced_is_synced_before_it_counts() {
    for seed in 0..20 {
        let (disk, _) = disk_with_five_batches();
        let mut acceptor = open(&disk);
        disk.fail_after(1);
        assert!(acceptor.serve(vec![append(6)], Time::ZERO).unwrap_err().is_fatal());
        disk.recover();
        assert_eq!(extent(&open(&disk)), (6, None));
        disk.lose_power(&mut SmallRng::seed_from_u64(seed));
        assert_eq!(extent(&open(&disk)), (6, None));
    }
}

#[test]
fn a_gap_and_a_bad_checksum_are_refused() {
    let mut acceptor = open(&disk_with_five_batches().0);
    assert!(matches!(acceptor.serve(vec![append(7)], Time::ZERO), Err(AcceptorError::Mismatch)));
    let Request::Append(mut damaged) = append(6) else { unreachable!() };
    damaged.batches[0] = [&damaged.batches[0][..100], &[9], &damaged.batches[0][101..]].concat().into();
    let served = acceptor.serve(vec![Request::Append(damaged)], Time::ZERO);
    assert!(matches!(served, Err(AcceptorError::BadBatch)));
    assert_eq!(extent(&acceptor), (5, None));
}
