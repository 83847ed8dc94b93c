//! Nothing acknowledged is lost when JournalNodes, DataNodes or all the processes are killed.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use staddle_client::ClientError;
use staddle_proto::hadoop::{SetReplicationRequestProto, SetReplicationResponseProto};
use tokio::{task::JoinSet, time::timeout};

use crate::{
    files::{self, paths},
    harness::{Cluster, RUNTIME, block_on, wait_until},
};

const UNDER_REPLICATED: &str = "Under-replicated blocks";

#[test]
fn all_goes_on_with_any_one_journalnode_down() {
    let cluster = Cluster::start("");
    let mut written = Vec::new();
    for journalnode in ["jn1", "jn2", "jn3"] {
        cluster.kill(&[journalnode]);
        let files = paths(&format!("/without-{journalnode}"), 0..10);
        cluster.write(&files);
        written.extend(files);
        cluster.fail_over();
        cluster.assert_holds(&written);
        cluster.command(&format!("start {journalnode}")).success();
    }
}

#[test]
fn no_write_is_acknowledged_with_two_journalnodes_down() {
    let cluster = Cluster::start("-D staddle.journal.quorum.timeout=2s");
    let (before, after) = (paths("/before", 0..5), paths("/after", 0..5));
    cluster.write(&before);
    let pids = cluster.pids();
    cluster.kill(&["jn1", "jn3"]);

    // Long enough for the active to hold the call, give up, and be asked again. A slow machine cannot fail this.
    let client = cluster.client();
    let outcome = block_on(async { timeout(Duration::from_secs(8), client.mkdirs("/lonely", 0o755)).await });
    assert!(matches!(outcome, Err(_) | Ok(Err(ClientError::Unavailable { .. }))), "{outcome:?}");

    cluster.command("start jn3").success();
    cluster.write(&after);
    cluster.assert_holds(&[before, after].concat());
    let unchanged = pids.iter().zip(cluster.pids()).filter(|&(old, new)| *old == new).count();
    assert_eq!(unchanged, pids.len() - 2, "a node that was not killed has exited");
}

#[test]
fn every_acknowledged_file_survives_killing_every_process() {
    let cluster = Cluster::start("");
    let acknowledged = Arc::new(Mutex::new(Vec::new()));
    for round in 1..=3 {
        let mut writers = JoinSet::new();
        for writer in 0..4 {
            let (client, acknowledged) = (cluster.client(), acknowledged.clone());
            let keep_writing = async move {
                for path in paths(&format!("/round{round}/writer{writer}"), 0..10_000) {
                    files::write(&client, &path, None).await?;
                    acknowledged.lock().unwrap().push(path);
                }
                Ok::<(), ClientError>(())
            };
            writers.spawn_on(keep_writing, RUNTIME.handle());
        }
        let goal = acknowledged.lock().unwrap().len() + 40;
        wait_until("files to be written", || {
            assert!(writers.try_join_next().map(|ended| ended.unwrap().unwrap()).is_none());
            acknowledged.lock().unwrap().len() >= goal
        });
        cluster.kill_all();
        block_on(writers.shutdown());

        cluster.command("start").success();
        let acknowledged = acknowledged.lock().unwrap().clone();
        cluster.assert_holds(&acknowledged);
        assert!(cluster.fsck_figure("/", "Total files") >= acknowledged.len());
    }
}

#[test]
fn a_dead_datanodes_blocks_are_copied_to_the_others() {
    let cluster = Cluster::start(
        "--datanodes 4 -D dfs.heartbeat.interval=300ms -D dfs.namenode.heartbeat.recheck-interval=500",
    );
    let (client, files) = (cluster.client(), paths("/three", 0..30));
    cluster.write(&files);
    // Repair is too quick to be caught for sure. This file cannot be repaired, so it shows the state in between.
    block_on(files::write(&client, "/four", Some(4))).unwrap();
    wait_until("every replica to be reported", || cluster.fsck_figure("/", UNDER_REPLICATED) == 0);

    cluster.kill(&["dn2"]);
    cluster.await_datanodes(3);
    wait_until("the loss to show", || cluster.fsck_figure("/four", UNDER_REPLICATED) == 1);
    let request = SetReplicationRequestProto { src: "/four".into(), replication: 3 };
    assert!(
        block_on(client.call::<_, SetReplicationResponseProto>("setReplication", &request)).unwrap().result
    );
    wait_until("the repair", || cluster.fsck_figure("/", UNDER_REPLICATED) == 0);

    // Three replicas on three DataNodes: any one of them now has everything.
    cluster.kill(&["dn1", "dn3"]);
    cluster.assert_holds(&files);
}
