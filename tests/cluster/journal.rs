//! The journal through freezes, laggards and emptied nodes, and the NameNodes' agreement on what it holds.

use std::{fs, thread, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use rustix::process::Signal;
use staddle_client::{Client, ClientError, Rename};
use staddle_proto::hadoop::*;
use staddle_rpc::{Connection, exception, protocol};

use crate::{
    files::{self, paths},
    harness::{Cluster, Node, block_on, wait_until},
    witness::{BusyClient, SEGMENT, size},
};

const SHORT_TIMEOUTS: &str = "-D staddle.journal.quorum.timeout=1s -D ipc.client.rpc-timeout.ms=2000";

/// Freezes `nodes` until `meanwhile` is done, and for the whole length of a freeze.
fn freeze(nodes: &[Node], meanwhile: impl FnOnce()) {
    let length = Duration::from_secs(size("STADDLE_FREEZE_SECONDS", 2) as u64);
    nodes.iter().for_each(|node| node.signal(Signal::STOP));
    thread::scope(|scope| {
        scope.spawn(|| thread::sleep(length));
        meanwhile();
    });
    nodes.iter().for_each(|node| node.signal(Signal::CONT));
}

#[test]
fn a_frozen_active_is_deposed_and_rejoins_as_a_standby() {
    let cluster = Cluster::start(SHORT_TIMEOUTS);
    let (pids, active, standby) = (cluster.pids(), cluster.in_state("active"), cluster.in_state("standby"));
    let busy = BusyClient::start(&cluster, "/busy");
    freeze(std::slice::from_ref(&active), || busy.await_progress());
    assert_eq!(cluster.in_state("standby").name, active.name);
    assert_eq!(cluster.in_state("active").name, standby.name);
    assert_eq!(busy.finish(&cluster), []);
    assert_eq!(cluster.pids(), pids);

    // Whatever it had applied and not committed is gone from it.
    let tree = cluster.tree();
    cluster.fail_over();
    assert_eq!(cluster.tree(), tree);
}

#[test]
fn a_frozen_majority_of_journalnodes_loses_nothing_and_stops_nobody() {
    let cluster = Cluster::start(SHORT_TIMEOUTS);
    let (pids, active) = (cluster.pids(), cluster.in_state("active"));
    let busy = BusyClient::start(&cluster, "/busy");
    freeze(&[cluster.node("jn1"), cluster.node("jn3")], || {
        wait_until("the active to miss them", || active.times_logged("the journal has no majority") > 0);
    });
    // Which of the calls in between outlast the client's patience depends on the length of the freeze.
    let errors = busy.finish(&cluster);
    assert!(errors.iter().all(|error| error.to_string().contains("no NameNode of")), "{errors:?}");
    cluster.in_state("standby");
    assert_eq!(cluster.pids(), pids);
}

#[test]
fn an_emptied_journalnode_counts_only_once_it_has_refilled() {
    let cluster = Cluster::start("");
    let written = paths("/before", 0..10);
    cluster.kill(&["jn3"]);
    cluster.write(&written);

    // If the empty node counted, it and the stale one would elect a writer without those files.
    cluster.kill(&["nn1", "nn2", "jn1", "jn2"]);
    fs::remove_dir_all(cluster.node("jn1").dir).unwrap();
    cluster.command("start jn1 jn3").success();
    thread::scope(|scope| {
        scope.spawn(|| cluster.command("start nn1 nn2").success());
        for name in ["nn1", "nn2"] {
            cluster.node(name).await_trouble("it holds no cluster");
        }
        cluster.command("start jn2").success();
    });

    let busy = BusyClient::start(&cluster, "/busy");
    cluster.node("jn1").await_health();
    cluster.kill(&["jn2"]);
    assert_eq!(busy.finish(&cluster), []);
    cluster.fail_over();
    cluster.assert_holds(&written);
}

#[test]
fn a_journalnode_that_fell_behind_carries_a_failover() {
    // The writer keeps nothing in memory, so the laggard is fed from its peer's disk.
    let cluster = Cluster::start("-D staddle.journal.retained.size=0 -D staddle.journalnode.segment.size=4k");
    let written = paths("/missed", 0..50);
    cluster.kill(&["jn1"]);
    cluster.write(&written);
    cluster.command("start jn1").success();
    cluster.fail_over_without(&["jn2"]);
    cluster.assert_holds(&written);
}

#[test]
fn an_acknowledged_edit_whose_sector_was_zeroed_on_one_node_is_waited_for() {
    let cluster = Cluster::start("-D staddle.journal.quorum.timeout=1s");
    cluster.roll_edits();
    cluster.kill(&["jn3"]);
    let (first, jn1) = (cluster.roll_edits(), cluster.node("jn1"));
    cluster.staddle("fs -mkdir /acknowledged").success();
    cluster.kill(&["nn1", "nn2", "jn1", "jn2"]);
    // Without the roll record too, this log looks just like jn3's.
    let segment = jn1.file(&format!("{SEGMENT}{first:019}"));
    let mut bytes = fs::read(&segment).unwrap();
    bytes[..512].fill(0);
    fs::write(segment, bytes).unwrap();

    cluster.command("start jn1 jn3 nn1 nn2").success();
    let namenodes = [cluster.node("nn1"), cluster.node("nn2")];
    wait_until("an election to fail", || {
        namenodes.iter().any(|node| node.times_logged("cannot become active") > 0)
    });
    cluster.command("start").success();
    assert!(cluster.exists("/acknowledged"));
}

#[test]
fn random_operations_leave_every_namenode_identical_and_failed_ones_change_nothing() {
    let cluster = Cluster::start("-D dfs.namenode.checkpoint.txns=60");
    let (client, seed) = (cluster.client(), size("STADDLE_SEED", 1));
    println!("STADDLE_SEED={seed}");
    let (mut random, mut failures, mut tree) = (StdRng::seed_from_u64(seed as u64), 0, cluster.tree());
    for _ in 0..200 {
        let mut path = || -> String {
            (0..random.random_range(1..4)).map(|_| ["/a", "/b", "/c"][random.random_range(0..3)]).collect()
        };
        let (path, other, number) = (path(), path(), random.random_range(1..0o777_u16));
        let operation = random.random_range(0..20);
        let (root, snapshot) = (path[..2].to_owned(), format!("s{}", number % 2));
        let outcome = block_on(async {
            match operation {
                0..3 => client.mkdirs(&path, 0o755).await,
                3..6 => files::write(&client, &path, None).await,
                6..8 => client.rename(&path, &other, Rename::overwriting(number % 2 == 0)).await,
                8 => client.delete(&path, number % 2 == 0).await.map(drop),
                9 => client.set_mode(&path, number).await,
                10 => client.set_owner(&path, &format!("user{number}"), "group").await,
                11 => client.set_times(&path, number.into(), 7).await,
                12 => {
                    let entry = AclEntryProto {
                        permissions: 5,
                        name: Some(format!("user{number}")),
                        ..Default::default()
                    };
                    change(
                        &client,
                        "modifyAclEntries",
                        ModifyAclEntriesRequestProto { src: path.clone(), acl_spec: vec![entry] },
                    )
                    .await
                }
                13 => {
                    let x_attr = Some(XAttrProto { name: format!("a{number}"), ..Default::default() });
                    change(
                        &client,
                        "setXAttr",
                        SetXAttrRequestProto { src: path.clone(), x_attr, flag: Some(1) },
                    )
                    .await
                }
                14 => {
                    let (path, namespace_quota) = (path.clone(), u64::from(number % 20 + 1));
                    let request = SetQuotaRequestProto {
                        path,
                        namespace_quota,
                        storagespace_quota: u64::MAX,
                        storage_type: None,
                    };
                    change(&client, "setQuota", request).await
                }
                15 | 16 => {
                    change(&client, "allowSnapshot", AllowSnapshotRequestProto { snapshot_root: root }).await
                }
                17 | 18 => {
                    change(
                        &client,
                        "createSnapshot",
                        CreateSnapshotRequestProto { snapshot_root: root, snapshot_name: Some(snapshot) },
                    )
                    .await
                }
                _ => {
                    change(
                        &client,
                        "deleteSnapshot",
                        DeleteSnapshotRequestProto { snapshot_root: root, snapshot_name: snapshot },
                    )
                    .await
                }
            }
        });
        let before = std::mem::replace(&mut tree, cluster.tree());
        if let Err(error) = outcome {
            assert!(matches!(error, ClientError::Remote(_)), "{error}");
            assert_eq!(tree, before, "operation {operation} on {path} failed with {error}");
            failures += 1;
        }
    }
    assert!((10..190).contains(&failures), "{failures} operations failed");

    let unlisted = || {
        let of_path = |src: &String| {
            let (path, src) = (src.clone(), src.clone());
            block_on(async {
                let usage: GetQuotaUsageResponseProto =
                    client.call("getQuotaUsage", &GetQuotaUsageRequestProto { path }).await.unwrap();
                let acl: GetAclStatusResponseProto = client
                    .call("getAclStatus", &GetAclStatusRequestProto { src: src.clone() })
                    .await
                    .unwrap();
                let xattrs: ListXAttrsResponseProto =
                    client.call("listXAttrs", &ListXAttrsRequestProto { src }).await.unwrap();
                (usage.usage.quota, acl, xattrs)
            })
        };
        tree.keys().map(of_path).collect::<Vec<_>>()
    };
    let attributes = unlisted();

    // The standby, then the old active after its restart, then one that starts with every other process.
    for _ in 0..2 {
        cluster.fail_over();
        assert_eq!((&cluster.tree(), &unlisted()), (&tree, &attributes));
    }
    cluster.kill_all();
    cluster.command("start").success();
    assert_eq!((&cluster.tree(), &unlisted()), (&tree, &attributes));
}

async fn change(
    client: &Client,
    method: &'static str,
    request: impl prost::Message,
) -> Result<(), ClientError> {
    client.call::<_, Empty>(method, &request).await.map(drop)
}

#[test]
fn rolling_the_edits_starts_a_segment_on_every_journalnode_for_the_superuser_alone() {
    let cluster = Cluster::start("");
    let first = cluster.roll_edits();
    for node in ["jn1", "jn2", "jn3"].map(|name| cluster.node(name)) {
        wait_until("the new segment", || node.txids(SEGMENT).pop() == Some(first));
    }
    let alice =
        block_on(Connection::open(cluster.in_state("active").rpc(), protocol::CLIENT, "alice")).unwrap();
    let refusal = block_on(alice.call::<_, RollEditsResponseProto>("rollEdits", &Empty {}));
    assert!(refusal.as_ref().is_err_and(|error| error.is(exception::ACCESS_CONTROL)), "{refusal:?}");
    cluster.fail_over_without(&["jn1"]);
}

#[test]
fn a_namenode_and_a_journalnode_that_missed_the_one_checkpoint_get_it_later() {
    let cluster = Cluster::start("--namenodes 3 -D dfs.namenode.checkpoint.txns=20");
    let (absent, first) = (cluster.in_state("standby"), cluster.node("jn1").newest_image());
    cluster.kill(&[&absent.name, "jn3"]);
    let mut present = cluster.nodes();
    present.retain(|node| node.pid.is_some() && ["namenode", "journalnode"].contains(&node.role.as_str()));
    (0..20).for_each(|_| cluster.change());
    wait_until("the checkpoint", || present.iter().all(|node| node.newest_image() > first));

    cluster.command("start").success();
    let made = present[0].newest_image();
    for node in [cluster.node("jn3"), absent] {
        wait_until("the image to be fetched", || node.newest_image() == made);
    }
    assert_eq!(cluster.nodes().iter().map(|node| node.times_logged("saved fsimage_")).sum::<usize>(), 1);
}
