//! Snapshots and tallies: at random against a model, and in trees too large for one slice.

mod bounds;
mod charges;
mod model;
mod random;

use staddle_namenode::edits::{Edit, Pipeline, Record};
use staddle_namenode::namespace::BlockCatalog;
use staddle_namenode::ops::{Comparison, DIFF_START, Failure, Writing, diff_report, extend_diff};
use staddle_namenode::synthetic::Workload;
use staddle_proto::hadoop::{SnapshotDiffReportCursorProto, SnapshotDiffReportListingProto};

use crate::{Active, failure, image_of, new_file};

/// For the edits whose operations need DataNodes.
fn apply(tx: &mut Writing<'_>, edit: Edit<'_>) {
    let record = Record { time: tx.time, call: None, edit, scene: Default::default() };
    tx.state.apply((tx.log)(&record), &record);
}

/// Makes a closed file of so many blocks, each of 100 bytes.
fn write_file(active: &mut Active, path: &str, blocks: usize) {
    active.run(|tx| {
        tx.create(&new_file(path, "c", false)).unwrap();
        let file = tx.state.namespace().last_inode_id();
        for index in 0..blocks {
            let namespace = tx.state.namespace();
            let (id, stamp) = (namespace.last_block_id().next(), namespace.last_stamp().next());
            let previous_length = (index > 0).then_some(100);
            apply(tx, Edit::AddBlock { file, previous_length, id, stamp, pipeline: Pipeline::new() });
        }
        let last_block = Some((tx.state.namespace().last_stamp(), 100));
        apply(tx, Edit::Close { file, last_block });
    });
}

/// The report's lines, found `room` changes at a time.
fn diff(active: &mut Active, path: &str, from: &str, to: &str, room: usize) -> Vec<String> {
    let start = SnapshotDiffReportCursorProto { index: DIFF_START, ..Default::default() };
    let mut listing = SnapshotDiffReportListingProto { cursor: Some(start), ..Default::default() };
    loop {
        let cursor = listing.cursor.as_ref().unwrap();
        let slice = active.run(|tx| tx.read().diff_slice(Comparison { path, from, to }, cursor, room));
        if extend_diff(&mut listing, slice.unwrap()) {
            break;
        }
    }
    let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
    let lines = diff_report(listing).into_iter().map(|entry| {
        let target = entry.target_path.map(|target| format!(" {}", text(&target)));
        format!("{} {}{}", entry.modification_label, text(&entry.fullpath), target.unwrap_or_default())
    });
    lines.collect()
}

/// `/d0` with 3,000 files, and the snapshot `s` of the root.
fn large_tree() -> Active {
    let mut active = Active::new(Workload { files: 3_000, files_per_directory: 3_000 }.ledger());
    active.run(|tx| tx.allow_snapshot("/")).unwrap();
    active.run(|tx| tx.create_snapshot("/", "s")).unwrap();
    active
}

#[test]
fn a_snapshot_and_a_deleted_tree_in_it_cost_nothing_for_each_file() {
    let size = image_of(&Workload { files: 3_000, files_per_directory: 3_000 }.ledger()).len();
    let mut active = large_tree();
    let before = model::copy(active.state.namespace(), active.state.namespace().root());
    active.run(|tx| tx.create(&new_file("/d0/later", "c", false))).unwrap();
    assert_eq!(active.run(|tx| tx.delete("/d0", true)), Ok(true));
    assert!(active.state.namespace().has_garbage(), "it is swept in slices");
    active.state.reclaim_steps(usize::MAX);
    assert!(image_of(&active.state.ledger).len() < size + 2_000);
    let namespace = active.state.namespace();
    assert_eq!(model::copy(namespace, namespace.root().snapshot(b"s").unwrap()), before);
    assert_eq!((namespace.inode_count(), namespace.root().tally().retained().files), (3_002, 3_000));

    active.run(|tx| tx.delete_snapshot("/", "s")).unwrap();
    assert!(active.state.namespace().block_count() > 2_000, "it is freed in slices");
    active.state.reclaim_steps(usize::MAX);
    let namespace = active.state.namespace();
    assert_eq!(
        (namespace.inode_count(), namespace.block_count(), namespace.side_counts()),
        (1, 0, [1, 1, 0])
    );
}

#[test]
fn a_large_directory_is_compared_in_slices() {
    let mut active = large_tree();
    let [gone, changed] = [7, 2_999].map(|number| format!("d0/{}", Workload::file_name(number)));
    active.run(|tx| tx.delete(&format!("/{gone}"), false)).unwrap();
    active.run(|tx| tx.set_permission(&format!("/{changed}"), 0o600)).unwrap();
    active.run(|tx| tx.mkdirs("/d0/new", 0o755, false)).unwrap();
    let expected = ["M d0".into(), "+ d0/new".into(), format!("- {gone}"), format!("M {changed}")];
    assert_eq!(diff(&mut active, "/", "s", "", 1_000), expected);
    assert_eq!(diff(&mut active, "/d0", "", "s", 1_000)[..2], ["M ", "- new"]);
}

#[test]
fn snapshots_past_a_limit_are_refused_and_made_names_differ() {
    let mut active = Active::new(Workload::start());
    for path in ["/a", "/b"] {
        active.run(|tx| tx.mkdirs(path, 0o755, false).and_then(|()| tx.allow_snapshot(path))).unwrap();
    }
    let twins =
        active.run(|tx| [tx.create_snapshot("/a", ""), tx.create_snapshot("/a", "")]).map(Result::unwrap);
    assert_eq!(twins, ["/a/.snapshot/s20270115-080000.003", "/a/.snapshot/s20270115-080000.004"]);
    for (path, room) in [("/a", 4), ("/b", 1)] {
        (0..room).for_each(|_| drop(active.run(|tx| tx.create_snapshot(path, "")).unwrap()));
        assert_eq!(failure(active.run(|tx| tx.create_snapshot(path, ""))), Failure::Snapshot);
    }
}

#[test]
fn a_path_by_inode_makes_neither_a_deeper_tree_nor_a_forbidden_name() {
    let mut active = Active::new(Workload::start());
    active.run(|tx| tx.mkdirs(&"/n".repeat(1_000), 0o755, true)).unwrap();
    let leaf = format!("/.reserved/.inodes/{}", active.state.namespace().last_inode_id());
    assert_eq!(failure(active.run(|tx| tx.mkdirs(&format!("{leaf}/n"), 0o755, true))), Failure::Io);
    active.run(|tx| tx.mkdirs("/into", 0o755, true)).unwrap();
    assert_eq!(active.run(|tx| tx.rename(&format!("/{leaf}/../."), "/into")), Ok(true));
    assert!(active.state.namespace().root().child(b"into").unwrap().child(b"n").is_some());
}
