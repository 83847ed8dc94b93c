//! The runs: many seeds, one seed twice, and each sabotage.

use std::ops::Range;

use super::{Sabotage, faults::FAULTS, rule, world};
use crate::engine::{Violation, assert_replays, run_seeds, seeds};

const DEFAULT_SEEDS: Range<u64> = 0..200;
/// A run must show every event if it is this long, and every rare one if it is ten times as long.
const SEEDS_FOR_EVERY_EVENT: u64 = 200;
const SABOTAGE_SEEDS: Range<u64> = 0..2_000;

const EVENTS: &[&str] = &[
    "JournalNode: copied an image from a peer",
    "JournalNode: found a damaged image",
    "JournalNode: lost power",
    "JournalNode: purged segments",
    "JournalNode: stopped by a failed write",
    "JournalNode: told a writer of damage",
    "NameNode: loaded a JournalNode's image",
    "NameNode: loaded its own image",
    "NameNode: rebuilt, holding uncommitted edits",
    "NameNode: set a damaged image aside",
    "active: fenced",
    "active: stepped down",
    "call: answered from the retry cache",
    "call: change answered",
    "call: deleted a snapshot",
    "call: left in doubt",
    "call: read from an observer",
    "call: read from the active",
    "call: refused for a quota",
    "call: refused for full disks",
    "call: resent",
    "call: too new for the observer",
    "checkpoint: by a follower",
    "checkpoint: by the active",
    "checkpoint: failed",
    "creation: failed, or lost a race",
    "creation: succeeded",
    "daemon: kept down until clients were served",
    "journal: changed its members",
    "takeover: failed",
    "takeover: succeeded",
    "writer: lost its majority",
    "writer: read old edits for a lagging node",
    "writer: restarted a log behind the purge",
    "writer: took a longer list of nodes",
];

const RARE_EVENTS: &[&str] = &[
    "JournalNode: told a writer of a write in doubt",
    "NameNode: asked for the commit again",
    "NameNode: rebuilt, being behind the purge",
];

#[test]
fn no_seed_breaks_a_rule() {
    let totals = run_seeds(seeds(DEFAULT_SEEDS), |_| true, |process| world(process, None));
    let totals = totals.unwrap_or_else(|failure| panic!("{failure}"));
    println!("{totals}");
    let rare = RARE_EVENTS.iter().filter(|_| totals.get("seeds") >= 10 * SEEDS_FOR_EVERY_EVENT);
    let events = EVENTS.iter().chain(rare).copied().chain(FAULTS.iter().map(|((name, _), _)| *name));
    let missing: Vec<_> = events.filter(|event| totals.get(event) == 0).collect();
    assert!(missing.is_empty() || totals.get("seeds") < SEEDS_FOR_EVERY_EVENT, "never happened: {missing:?}");
}

#[test]
fn a_seed_replays_exactly() {
    assert_replays(0..4, |process| world(process, None));
}

#[test]
fn each_sabotage_is_found() {
    for (sabotage, rule) in [
        (Sabotage::Sync, rule::DURABILITY),
        (Sabotage::EpochCheck, rule::ONE_WRITER),
        (Sabotage::ReadLease, rule::FRESH_READS),
        (Sabotage::LeaseWait, rule::ONE_WRITER),
        (Sabotage::EmptiedNode, rule::DURABILITY),
        (Sabotage::RetryCache, rule::ONE_EFFECT),
        (Sabotage::Rebuild, rule::SAME_STATE),
        (Sabotage::StateId, rule::FRESH_READS),
    ] {
        let matters = |violation: &Violation| violation.rule == rule;
        let Err(failure) = run_seeds(SABOTAGE_SEEDS, matters, |process| world(process, Some(sabotage)))
        else {
            panic!("no seed breaks the rule {rule:?} under {sabotage:?}");
        };
        println!(
            "{sabotage:?}: seed {} breaks the rule {rule:?}: {}",
            failure.seed, failure.violation.detail
        );
    }
}
