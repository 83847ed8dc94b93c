//! No call holds the lock for long, builds a tree of any depth, or shows what its caller may not see.

use bytes::Bytes;
use prost::Message;
use staddle_namenode::ops::{Comparison, DIFF_START, Failure, Fault, Outcome, Reading, RenameOptions, Scans};
use staddle_namenode::synthetic::Workload;
use staddle_proto::hadoop::{
    GetBatchedListingResponseProto, GetListingResponseProto, SnapshotDiffReportCursorProto,
};

use super::{large_tree, write_file};
use crate::{Active, failure};

/// Runs a listing to its end, and says in how many slices.
fn in_slices<T>(active: &mut Active, list: impl Fn(Reading<'_>, &Scans) -> Outcome<T>) -> (T, usize) {
    let scans = Scans::default();
    let slice = |slices| match active.run(|tx| list(Reading { is_changing: false, ..tx.read() }, &scans)) {
        Err(Fault::Unfinished) => None,
        outcome => Some((outcome.unwrap(), slices)),
    };
    (1..100).find_map(slice).unwrap()
}

/// A page's names, how many remain, and the slices.
fn page(active: &mut Active, path: &str, after: &str) -> (Vec<Bytes>, u32, usize) {
    let (page, slices) = in_slices(active, |view, scans| view.listing(path, after.as_bytes(), false, scans));
    let page = GetListingResponseProto::decode(Bytes::from(page)).unwrap().dir_list.unwrap();
    (page.partial_listing.into_iter().map(|it| it.path).collect(), page.remaining_entries, slices)
}

#[test]
fn a_listing_in_a_snapshot_passes_over_later_names_in_slices() {
    let mut active = Active::with_directory_limits(Workload::start(), "20000", "3");
    let mkdirs = |active: &mut Active, path: &str| active.run(|tx| tx.mkdirs(path, 0o755, true)).unwrap();
    mkdirs(&mut active, "/d");
    active.run(|tx| tx.allow_snapshot("/d").and_then(|()| tx.create_snapshot("/d", "empty"))).unwrap();
    for (paths, snapshot) in [(["/d/a", "/d/z"], "two"), (["/d/b", "/d/y"], "s")] {
        paths.into_iter().for_each(|path| mkdirs(&mut active, path));
        active.run(|tx| tx.create_snapshot("/d", snapshot)).unwrap();
    }
    active.run(|tx| tx.delete("/d/y", false)).unwrap();
    (0..13_000).for_each(|number| mkdirs(&mut active, &format!("/d/later{number}")));

    assert_eq!(page(&mut active, "/d/.snapshot/empty", ""), (vec![], 0, 1));
    assert_eq!(page(&mut active, "/d/.snapshot/s", ""), (vec!["a".into(), "b".into(), "y".into()], 1, 2));
    assert_eq!(page(&mut active, "/d/.snapshot/s", "b"), (vec!["y".into(), "z".into()], 0, 2));
    assert_eq!(page(&mut active, "/d", ""), (vec!["a".into(), "b".into(), "later0".into()], 13_000, 1));

    // The paths of a batch share each slice.
    let paths = ["/d/.snapshot/two".into(), "/d/.snapshot/s".into()];
    let (batch, slices) =
        in_slices(&mut active, |view, scans| view.batched_listing(&paths, b"", false, scans));
    let batch = GetBatchedListingResponseProto::decode(Bytes::from(batch)).unwrap();
    let counts: Vec<_> = batch.listings.iter().map(|it| it.partial_listing.len()).collect();
    assert_eq!((counts, batch.has_more, slices), (vec![2, 3], true, 4));
}

#[test]
fn stacked_renames_stop_at_the_limit_of_depth() {
    let mut active = Active::new(Workload::start());
    let mut stack = |from: &str, top: &str, levels: usize| {
        let into = format!("{top}{}", "/n".repeat(levels - 1));
        active.run(|tx| tx.mkdirs(&into, 0o755, true).and_then(|()| tx.rename(from, &into)))
    };
    assert_eq!(stack("/missing", "/t0", 512), Ok(false));
    for top in 1..8 {
        assert_eq!(stack(&format!("/t{}", top - 1), &format!("/t{top}"), 512), Ok(true));
    }
    let message =
        "Cannot move /t7 into /t8: it has had 4096 levels of directories, and the limit of depth is 4096";
    assert_eq!(stack("/t7", "/t8", 1), Err(Failure::Io.because(message)));
    assert_eq!(failure(active.run(|tx| tx.rename2("/t7", "/t8/n", RenameOptions::default()))), Failure::Io);

    assert_eq!(active.run(|tx| tx.rename("/t7", "/level")), Ok(true));
    assert_eq!(active.run(|tx| tx.rename("/level/n", "/t8")), Ok(true));
    assert_eq!(active.run(|tx| tx.rename("/level", "/t8/n")), Ok(true), "it is no longer deep");
}

#[test]
fn a_sweep_counts_the_blocks_that_it_goes_through() {
    let mut active = Active::new(Workload::start());
    active.state.ledger.namespace.reclaim_only_when_asked();
    let paths: Vec<_> = (0..10).map(|number| format!("/d/f{number}")).collect();
    paths.iter().for_each(|path| write_file(&mut active, path, 100));
    active.run(|tx| tx.allow_snapshot("/").and_then(|()| tx.create_snapshot("/", "s"))).unwrap();
    // The snapshot no longer sees the files as they are, so the sweep empties each, and drops a replica.
    paths.iter().for_each(|path| assert_eq!(active.run(|tx| tx.set_replication(path, 4)), Ok(true)));
    active.run(|tx| tx.delete("/d", true)).unwrap();
    for swept in 1..=10 {
        active.state.reclaim_steps(50);
        assert_eq!(active.state.namespace().root().tally().total().space, (40 - swept) * 100 * 100);
    }
}

#[test]
fn a_difference_does_not_follow_a_directory_behind_a_closed_one() {
    let mut active = large_tree();
    active
        .run(|tx| tx.mkdirs("/open/d", 0o755, true).and_then(|()| tx.create_snapshot("/", "open")))
        .unwrap();
    active
        .run(|tx| tx.mkdirs("/closed", 0o700, true).and_then(|()| tx.rename("/open/d", "/closed")))
        .unwrap();
    active.run(|tx| tx.mkdirs("/closed/d/secret", 0o755, true)).unwrap();
    let start = SnapshotDiffReportCursorProto { index: DIFF_START, ..Default::default() };
    let refusal = |active: &mut Active, path, from, to| {
        failure(active.as_user("ann", |tx| {
            Reading { is_changing: false, ..tx.read() }.diff_slice(Comparison { path, from, to }, &start, 10)
        }))
    };
    assert_eq!(refusal(&mut active, "/.snapshot/open/open/d", "open", ""), Failure::Snapshot);

    active.run(|tx| tx.create_snapshot("/", "closed")).unwrap();
    active
        .run(|tx| tx.delete("/closed/d/secret", true).and_then(|_| tx.rename("/closed/d", "/open")))
        .unwrap();
    for (from, to) in [("open", "closed"), ("closed", "open"), ("closed", "")] {
        assert_eq!(refusal(&mut active, "/open/d", from, to), Failure::AccessDenied);
    }
}
