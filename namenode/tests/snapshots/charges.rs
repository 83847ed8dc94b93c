//! What a renamed tree counts for in the place that it left.

use staddle_namenode::edits::{Edit, Pipeline};
use staddle_namenode::namespace::BlockCatalog;
use staddle_namenode::ops::{Failure, QUOTA_KEPT};
use staddle_namenode::synthetic::Workload;

use super::random::at;
use super::{apply, write_file};
use crate::{Active, failure};

/// `/a/d/f` with 100 bytes in three replicas, in the snapshot `s0` of `/a`.
fn held_file() -> Active {
    let mut active = Active::new(Workload::start());
    write_file(&mut active, "/a/d/f", 1);
    active.run(|tx| tx.allow_snapshot("/a").and_then(|()| tx.create_snapshot("/a", "s0"))).unwrap();
    active
}

/// Of `/a`, and of the root.
fn space(active: &mut Active) -> [u64; 2] {
    active.state.reclaim_steps(usize::MAX);
    ["/a", "/"].map(|path| at(active.state.namespace(), path).tally().total().space)
}

#[test]
fn what_only_an_older_snapshot_holds_counts_after_a_rename_and_a_delete() {
    for (is_truncated, target) in [(false, "/a/e"), (true, "/a/e"), (false, "/out"), (true, "/out")] {
        let mut active = held_file();
        let file = at(active.state.namespace(), "/a/d/f").id();
        active.run(|tx| match is_truncated {
            true => apply(tx, Edit::Truncate { file, kept_blocks: 0, cut: None, copy: None }),
            false => assert_eq!(tx.delete("/a/d/f", false), Ok(true)),
        });
        active.run(|tx| tx.create_snapshot("/a", "s1")).unwrap();
        assert_eq!(active.run(|tx| tx.rename("/a/d", target)), Ok(true));
        assert_eq!(space(&mut active), [if target == "/out" { 300 } else { 600 }, 600]);
        assert_eq!(active.run(|tx| tx.delete(target, true)), Ok(true));
        assert_eq!(space(&mut active), [300, 300]);

        write_file(&mut active, "/other", 1);
        active.run(|tx| tx.set_quota("/a", QUOTA_KEPT, 599, None)).unwrap();
        assert_eq!(failure(active.run(|tx| tx.rename("/other", "/a"))), Failure::SpaceQuota);
        active.run(|tx| tx.delete_snapshot("/a", "s0")).unwrap();
        assert_eq!(space(&mut active), [0, 300]);
    }
}

#[test]
fn a_charge_for_a_moved_tree_falls_with_its_oldest_snapshot() {
    let mut active = held_file();
    active.run(|tx| tx.delete("/a/d/f", false).and_then(|_| tx.create_snapshot("/a", "s1"))).unwrap();
    active.run(|tx| tx.rename("/a/d", "/out").and_then(|_| tx.delete_snapshot("/a", "s0"))).unwrap();
    assert_eq!(space(&mut active), [0, 0]);
}

#[test]
fn a_held_block_that_grew_after_a_rename_counts_whole_once_deleted() {
    let mut active = held_file();
    let (file, stamp) = (at(active.state.namespace(), "/a/d/f").id(), active.state.namespace().last_stamp());
    active.run(|tx| {
        assert_eq!(tx.rename("/a/d", "/a/e"), Ok(true));
        apply(tx, Edit::Append { file, holder: "c", reopened_on: Some(Pipeline::new()) });
        apply(tx, Edit::Close { file, last_block: Some((stamp, 1_000)) });
        assert_eq!(tx.delete("/a/e", true), Ok(true));
    });
    assert_eq!(space(&mut active), [3_000, 3_000]);
}

#[test]
fn a_tree_that_was_turned_upside_down_and_deleted_counts_once() {
    let mut active = held_file();
    active
        .run(|tx| tx.mkdirs("/a/d/below", 0o755, false).and_then(|()| tx.create_snapshot("/a", "s1")))
        .unwrap();
    for (from, to) in [("/a/d/below", "/a/above"), ("/a/d", "/a/above")] {
        assert_eq!(active.run(|tx| tx.rename(from, to)), Ok(true));
    }
    assert_eq!(active.run(|tx| tx.delete("/a/above", true)), Ok(true));
    assert_eq!(space(&mut active), [300, 300]);
    assert_eq!(active.state.namespace().root().tally().retained().directories, 2);
}
