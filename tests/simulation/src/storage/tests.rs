//! The runs: many seeds, one seed twice, and each sabotage.

use std::ops::Range;

use super::{Sabotage, faults::FAULTS, rule, world};
use crate::engine::{Violation, assert_replays, run_seeds, seeds};

const DEFAULT_SEEDS: Range<u64> = 0..100;
/// A shorter run may miss a rare event by chance.
const SEEDS_FOR_RARE_EVENTS: u64 = 2_000;
const SABOTAGE_SEEDS: Range<u64> = 0..2_000;

const EVENTS: &[&str] = &[
    "DataNode: ended between two changes to its disk",
    "DataNode: gave up a disk",
    "DataNode: lost power while starting",
    "DataNode: restarted with an open replica",
    "DataNode: seen to be dead",
    "DataNode: the scanner found damage",
    "NameNode: rebuilt, holding uncommitted edits",
    "NameNode: stepped down",
    "NameNode: took over",
    "block recovery: failed",
    "block recovery: found no byte",
    "block recovery: succeeded",
    "block recovery: truncated",
    "end: files read back",
    "end: replicas verified on disk",
    "file: deleted",
    "file: given another replication",
    "file: opened for append",
    "file: truncated",
    "lease: recovered on request",
    "lease: taken after the soft limit",
    "order: delete a removed block",
    "order: delete a surplus or bad replica",
    "pipeline: recovered while being created",
    "pipeline: recovered while streaming",
    "pipeline: replaced a DataNode",
    "pipeline: set up for an append",
    "reader: asked for the length of an open block",
    "reader: failed",
    "reader: read a file",
    "reader: reported a bad replica",
    "repair: a copy failed",
    "repair: copied",
    "report: asked for, since digests differed",
    "writer: abandoned a block",
    "writer: appended under the old stamp, as Go does",
    "writer: closed its file",
    "writer: died",
    "writer: gave up",
    "writer: hflush returned",
    "writer: hsync returned",
];
const RARE_EVENTS: &[&str] = &[
    "DataNode: a copy found damage",
    "DataNode: found a block on two disks",
    "lease: left to the hard limit",
    "order: dropped for its epoch",
    "pipeline: recovered while closing",
];

#[test]
fn no_seed_breaks_a_rule() {
    let totals = run_seeds(seeds(DEFAULT_SEEDS), |_| true, |process| world(process, None));
    let totals = totals.unwrap_or_else(|failure| panic!("{failure}"));
    println!("{totals}");
    let rare = if totals.get("seeds") < SEEDS_FOR_RARE_EVENTS { &[] } else { RARE_EVENTS };
    let events = EVENTS.iter().chain(rare).copied().chain(FAULTS.iter().map(|((name, _), _)| *name));
    let missing: Vec<_> = events.filter(|event| totals.get(event) == 0).collect();
    assert!(missing.is_empty() || totals.get("seeds") < DEFAULT_SEEDS.end, "never happened: {missing:?}");
}

#[test]
fn a_seed_replays_exactly() {
    assert_replays(0..6, |process| world(process, None));
}

#[test]
fn each_sabotage_is_found() {
    for (sabotage, rule) in [
        (Sabotage::Sync, rule::DURABILITY),
        (Sabotage::ShortestReplica, rule::DURABILITY),
        (Sabotage::UnverifiedCopy, rule::RIGHT_BYTES),
        (Sabotage::Deletion, rule::TARGET),
    ] {
        let matters = |violation: &Violation| violation.rule == rule;
        let Err(failure) = run_seeds(SABOTAGE_SEEDS, matters, |process| world(process, Some(sabotage)))
        else {
            panic!("no seed breaks the rule {rule:?} under {sabotage:?}");
        };
        println!("{sabotage:?}: {failure}");
    }
}
