//! Checkpoints bound the journal, and a NameNode starts from an image and the edits after it.

use std::fs;

use crate::{
    files::paths,
    harness::{Cluster, wait_until},
    witness::{IMAGE, SEGMENT},
};

const FREQUENT_CHECKPOINTS: &str =
    "-D dfs.namenode.checkpoint.txns=50 -D staddle.journalnode.segment.size=4k";

/// Writes files until every JournalNode has purged the edits of the first ones, and returns them all.
fn write_until_purged(cluster: &Cluster) -> Vec<String> {
    let journalnodes: Vec<_> =
        cluster.nodes().into_iter().filter(|node| node.role == "journalnode").collect();
    let mut written = paths("/early", 0..10);
    cluster.write(&written);
    let last_segment = journalnodes.iter().filter_map(|node| node.txids(SEGMENT).pop()).max().unwrap();
    wait_until("the journal to be purged", || {
        let more = paths("/later", written.len()..written.len() + 2);
        cluster.write(&more);
        written.extend(more);
        journalnodes.iter().all(|node| node.txids(SEGMENT).first() > Some(&last_segment))
    });
    written
}

#[test]
fn a_restart_reads_the_image_and_then_the_journal() {
    let cluster = Cluster::start(FREQUENT_CHECKPOINTS);
    let mut written = write_until_purged(&cluster);
    cluster.command("stop").success();

    // From here on no checkpoint is due, so these changes are in the journal alone.
    cluster.command("start -D dfs.namenode.checkpoint.txns=1000000").success();
    let recent = paths("/recent", 0..5);
    cluster.write(&recent);
    cluster.staddle(&format!("fs -rm {}", written.remove(0))).success();
    written.extend(recent);
    let listing = cluster.staddle("fs -ls -R /").success();

    cluster.kill_all();
    cluster.command("start").success();
    for _ in 0..2 {
        assert_eq!(cluster.staddle("fs -ls -R /").success(), listing);
        cluster.assert_holds(&written);
        assert_eq!(cluster.fsck_figure("/", "Total files"), written.len());
        cluster.fail_over();
    }
}

#[test]
fn the_period_makes_a_checkpoint_that_reaches_every_node() {
    let cluster = Cluster::start("-D dfs.namenode.checkpoint.period=1");
    let mut keepers = cluster.nodes();
    keepers.retain(|node| ["namenode", "journalnode"].contains(&node.role.as_str()));
    let newest = keepers.iter().filter_map(|node| node.txids(IMAGE).pop()).max();
    cluster.write(&paths("", 0..1));
    wait_until("a newer image everywhere", || keepers.iter().all(|node| node.txids(IMAGE).pop() > newest));
}

#[test]
fn a_lone_active_bounds_the_journal_and_its_standby_catches_up_from_an_image() {
    let cluster = Cluster::start(FREQUENT_CHECKPOINTS);
    let (active, standby, jn1) =
        (cluster.in_state("active"), cluster.in_state("standby"), cluster.node("jn1"));
    cluster.kill(&[&standby.name]);
    let written = write_until_purged(&cluster);
    assert!(active.times_logged("saved fsimage_") >= 2);
    wait_until("no more than two images, and the edits since", || {
        let (images, segments) = (jn1.txids(IMAGE), jn1.txids(SEGMENT));
        images.len() <= 2 && segments.iter().filter(|&&first| first <= images[0]).count() <= 1
    });

    let (tree, stale) = (cluster.tree(), standby.newest_image());
    cluster.command(&format!("start {}", standby.name)).success();
    assert!(standby.newest_image() > stale);
    cluster.fail_over();
    assert_eq!(cluster.tree(), tree);
    cluster.assert_holds(&written);
}

#[test]
fn namenodes_with_emptied_directories_refill_from_the_journalnodes() {
    let cluster = Cluster::start(FREQUENT_CHECKPOINTS);
    let written = write_until_purged(&cluster);
    let listing = cluster.staddle("fs -ls -R /").success();

    let standby = cluster.in_state("standby");
    cluster.kill(&[&standby.name]);
    fs::remove_dir_all(&standby.dir).unwrap();
    cluster.command(&format!("start {}", standby.name)).success();
    cluster.fail_over();
    assert_eq!(cluster.staddle("fs -ls -R /").success(), listing);

    cluster.kill(&["nn1", "nn2"]);
    for name in ["nn1", "nn2"] {
        fs::remove_dir_all(cluster.node(name).dir).unwrap();
    }
    cluster.command("start").success();
    assert_eq!(cluster.staddle("fs -ls -R /").success(), listing);
    cluster.assert_holds(&written);
}
