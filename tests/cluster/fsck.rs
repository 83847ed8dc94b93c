//! fsck's page: what it lists, whom it refuses, and its verdict on lost blocks.

use futures::TryStreamExt;
use staddle_client::CreateOptions;
use staddle_config::login_name;

use crate::files::write;
use crate::harness::{Cluster, block_on, wait_until};

fn page(address: &str, query: &str) -> anyhow::Result<String> {
    block_on(async {
        let pieces: Vec<_> =
            staddle_rpc::http::get(address, &format!("/fsck?{query}")).await?.try_collect().await?;
        Ok(String::from_utf8(pieces.concat())?)
    })
}

#[track_caller]
fn assert_has(report: &str, parts: &[&str]) {
    for part in parts {
        assert!(report.contains(part), "{part:?} is not in:\n{report}");
    }
}

#[test]
fn it_lists_files_blocks_and_locations_and_refuses_what_it_must() {
    let cluster = Cluster::start("");
    let client = cluster.client();
    cluster.write(&["/d/closed".into()]);
    let _open =
        block_on(client.create("/d/open", CreateOptions { replication: None, overwrite: false })).unwrap();
    wait_until("every replica", || cluster.fsck_figure("/d", "Under-replicated blocks") == 0);

    let report = cluster.staddle("fsck /d -files -blocks -locations").success();
    let listed = "/d <dir>\n/d/closed 900 bytes, replicated: replication=3, 1 block(s):  OK\n0. BP-";
    assert_has(
        &report,
        &[listed, " len=900 Live_repl=3  [", "Total files:\t1 (Files currently being written: 1)"],
    );
    assert_eq!(report.matches("DatanodeInfoWithStorage[127.0.0.1:").count(), 3);
    let report = cluster.staddle("fsck /d -openforwrite").success();
    assert_has(
        &report,
        &["/d/open 0 bytes, replicated: replication=3, 0 block(s), OPENFORWRITE: ", "Total files:\t2\n"],
    );

    let refused = cluster.staddle("fsck /d -list-corruptfileblocks -upgradedomains");
    assert!(refused.code != Some(0) && format!("{refused:?}").contains("is unsupported"), "{refused:?}");

    let (active, standby) = (cluster.in_state("active"), cluster.in_state("standby"));
    let denied = page(active.http(), "ugi=stranger&files=1&path=/").unwrap();
    assert_has(&denied, &["user stranger. Superuser privilege is required", "Fsck on path '/' FAILED\n"]);
    assert!(!denied.contains("closed"), "{denied}");
    let absent = format!("ugi={},group&path=/none", login_name());
    assert_has(&page(active.http(), &absent).unwrap(), &["Path '/none' does not exist\n"]);
    let unknown = format!("user.name={}&other=1&path=/", login_name());
    assert_has(&page(active.http(), "other=1&path=/").unwrap(), &["Superuser privilege is required"]);
    assert_has(&page(active.http(), &unknown).unwrap(), &["\"other\" is unsupported", "FAILED\n"]);
    assert_has(&format!("{:#}", page(standby.http(), "path=/").unwrap_err()), &["403"]);

    let image = format!("/imagetransfer?getimage=1&txid=latest&user.name={}", login_name());
    let refusal = block_on(staddle_rpc::http::get(active.http(), &image)).err().unwrap();
    assert_has(&refusal.to_string(), &["403", "or to a superuser under Kerberos"]);
}

#[test]
fn it_names_the_files_whose_blocks_are_lost() {
    let timers = "-D dfs.heartbeat.interval=200ms -D dfs.namenode.heartbeat.recheck-interval=500";
    let cluster = Cluster::start(&format!("--datanodes 1 {timers}"));
    block_on(write(&cluster.client(), "/lost", Some(2))).unwrap();
    assert_has(
        &cluster.staddle("fsck /").success(),
        &["/lost:  Under replicated BP-", "Target Replicas is 2 but found 1"],
    );
    assert_has(&cluster.staddle("fsck / -list-corruptfileblocks").success(), &["has 0 CORRUPT blocks"]);

    cluster.kill(&["dn1"]);
    wait_until("the loss to show", || cluster.staddle("fsck /").code == Some(1));
    let expected =
        ["/lost: MISSING 1 blocks of total size 500 B.", "CORRUPT FILES:\t1", "path '/' is CORRUPT\n"];
    assert_has(&cluster.staddle("fsck /").out, &expected);
    assert_has(
        &cluster.staddle("fsck / -list-corruptfileblocks").out,
        &["\t/lost\n", "has 1 CORRUPT blocks"],
    );

    cluster.command("start dn1").success();
    wait_until("the block to come back", || cluster.staddle("fsck /").code == Some(0));
}
