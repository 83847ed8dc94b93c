//! How damage is found and marked.

use std::{fs, os::unix::fs::symlink};

use staddle_proto::peer::{
    DeleteReplicas, ReplicaStatus, ReportedReplica, VerifyReplica, from_data_node::Message as From,
    to_data_node::Message as To,
};

use crate::{
    client::{Client, contents, create},
    harness::{DataNode, NO_SCANNER, until},
    namenodes::{finalized, full_report},
};

const OFTEN: (&str, &str) = ("dfs.datanode.scan.period.hours", "50ms");

fn corrupt(id: u64) -> ReportedReplica {
    ReportedReplica { status: ReplicaStatus::Corrupt.into(), ..finalized(id, 0) }
}

#[tokio::test]
async fn the_scanner_finds_damage_and_its_marks_last_as_long_as_the_replicas() {
    let mut node = DataNode::start(&[OFTEN]).await;
    for id in 1..=4 {
        Client::put(&[&node], id, &contents(150_001)).await;
    }
    node.flip_byte("blk_1", 150_000);
    node.link.reported(1, ReplicaStatus::Corrupt).await;
    node.flip_byte("blk_2_1.meta", 100);
    node.link.reported(2, ReplicaStatus::Corrupt).await;
    fs::remove_file(node.file("blk_3_1.meta").unwrap()).unwrap();
    node.link.reported(3, ReplicaStatus::Corrupt).await;

    let mut node = DataNode::start_in(node.stop().await, &[NO_SCANNER]).await;
    assert_eq!(full_report(&mut node.link, 1).await, [corrupt(1), corrupt(2), finalized(4, 150_001)]);
    node.link.order(1, To::Delete(DeleteReplicas { block_ids: vec![], replicas: vec![corrupt(1)] })).await;
    node.link.reported(1, ReplicaStatus::Deleted).await;
    Client::put(&[&node], 1, &contents(10)).await;

    let mut node = DataNode::start_in(node.stop().await, &[NO_SCANNER]).await;
    assert_eq!(full_report(&mut node.link, 1).await, [finalized(1, 10), corrupt(2), finalized(4, 150_001)]);
}

#[tokio::test]
async fn what_a_reader_hangs_up_on_is_verified_between_passes_and_closing_keeps_the_mark() {
    let mut node = DataNode::start(&[]).await;
    let mut writer = Client::write(&[&node], create(1, 1)).await;
    writer.flush(0, &contents(300_000)).await;
    node.flip_byte("blk_1", 250_000);
    assert!(node.read(1, 1, 300_000).await.unwrap_err().contains("checksum"));
    node.link.reported(1, ReplicaStatus::Corrupt).await;
    writer.close(300_000).await;
    assert_eq!(full_report(&mut node.link, 1).await, [corrupt(1)]);
}

#[tokio::test]
async fn a_pass_goes_on_after_a_restart_from_where_it_was() {
    let node = DataNode::start(&[NO_SCANNER]).await;
    // The disks take turns, so blocks 1 and 3 share one.
    for id in 1..=3 {
        Client::put(&[&node], id, &contents(if id == 3 { 1_000_000 } else { 100 })).await;
    }
    node.flip_byte("blk_3", 999_999);
    let cursor = node.root.path().join("a/scanner.cursor");
    let slow = [("dfs.block.scanner.volume.bytes.per.second", "10k")];
    let node = DataNode::start_in(node.stop().await, &slow).await;
    until(|| fs::read(&cursor).unwrap_or_default().get(16..24) == Some(&3_u64.to_be_bytes())).await;
    node.flip_byte("blk_1", 0);

    let mut node = DataNode::start_in(node.stop().await, &[]).await;
    until(|| node.file("blk_3.corrupt").is_some()).await;
    assert_eq!(full_report(&mut node.link, 1).await[0], finalized(1, 100));
}

#[tokio::test]
async fn a_vanished_file_is_found_without_reading_any_data() {
    let mut node = DataNode::start(&[NO_SCANNER, ("dfs.datanode.directoryscan.interval", "100ms")]).await;
    for id in 1..=2 {
        Client::put(&[&node], id, &contents(10)).await;
    }
    fs::remove_file(node.file("blk_1").unwrap()).unwrap();
    node.link.reported(1, ReplicaStatus::Corrupt).await;
    assert_eq!(full_report(&mut node.link, 1).await, [corrupt(1), finalized(2, 10)]);
}

#[tokio::test]
async fn a_complaint_is_checked_even_without_a_scanner() {
    let mut node = DataNode::start(&[NO_SCANNER]).await;
    for id in 1..=2 {
        Client::put(&[&node], id, &contents(1_100_000)).await;
    }
    node.flip_byte("blk_2", 1_099_999);
    for block_id in 1..=3 {
        node.link.order(1, To::Verify(VerifyReplica { block_id })).await;
        let result = node
            .link
            .until(|message| if let From::VerifyResult(it) = message { Some(it) } else { None })
            .await;
        assert_eq!((result.block_id, result.corrupt), (block_id, block_id == 2));
    }
    assert_eq!(full_report(&mut node.link, 1).await, [finalized(1, 1_100_000), corrupt(2)]);
}

#[tokio::test]
async fn a_file_that_cannot_be_opened_at_the_start_costs_only_its_replica() {
    let node = DataNode::start(&[]).await;
    Client::put(&[&node], 1, &contents(10)).await;
    Client::write(&[&node], create(2, 1)).await.sync(0, &contents(10)).await;
    Client::put(&[&node], 3, &contents(10)).await;
    let (paths, root) = (["blk_1", "blk_2"].map(|name| node.file(name).unwrap()), node.stop().await);
    for path in paths {
        fs::remove_file(&path).unwrap();
        symlink(&path, &path).unwrap();
    }
    let mut node = DataNode::start_in(root, &[NO_SCANNER]).await;
    assert_eq!(full_report(&mut node.link, 1).await, [corrupt(1), corrupt(2), finalized(3, 10)]);
}
