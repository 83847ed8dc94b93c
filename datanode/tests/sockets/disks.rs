//! Disks that fail, fill and come back.

use std::{fs, os::unix::fs::symlink};

use staddle_proto::{
    hadoop::{OpWriteBlockProto, Status},
    packet::PacketHeader,
    peer::{DeleteReplicas, from_data_node::Message as From, to_data_node::Message as To},
};
use staddle_rpc::status;

use crate::{
    client::{Client, contents, create},
    harness::{Daemon, DataNode, NameNode, until},
    namenodes::{finalized, full_report},
};

const QUICK_HEARTBEATS: (&str, &str) = ("dfs.heartbeat.interval", "100ms");
const NONE_TOLERATED: (&str, &str) = ("dfs.datanode.failed.volumes.tolerated", "0");

fn move_within(node: &DataNode, from: &str, to: &str) {
    fs::rename(node.root.path().join(from), node.root.path().join(to)).unwrap();
}

#[tokio::test]
async fn a_disk_that_fails_is_left_out_and_may_come_back_with_a_restart() {
    let mut node = DataNode::start(&[QUICK_HEARTBEATS]).await;
    Client::put(&[&node], 1, &contents(10)).await;
    Client::put(&[&node], 2, &contents(20)).await;
    let mut writer = Client::write(&[&node], create(3, 1)).await;
    move_within(&node, "a", "pulled");

    let (registration, mut link) = node.namenode.register().await;
    assert_eq!(registration.storage_ids.len(), 1);
    assert_eq!(writer.exchange(0, &[1], PacketHeader::default()).await.statuses, [Status::Error]);
    let detail =
        status::fetch(&format!("127.0.0.1:{}", node.address.http_port)).await.unwrap().detail.unwrap();
    assert!(detail.contains("/a\" has failed: No such file"), "{detail}");
    Client::put(&[&node], 1, &contents(10)).await;
    let changed =
        link.until(|message| if let From::Changes(all) = message { Some(all.changes) } else { None });
    assert_eq!(changed.await[0].disk, 0);
    assert_eq!(full_report(&mut link, 1).await, [finalized(1, 10), finalized(2, 20)]);

    move_within(&node, "pulled", "a");
    let node = DataNode::start_in(node.stop().await, &[]).await;
    node.assert_holds(1, 1, 10).await;
    let has_it = |disk: &&str| node.root.path().join(disk).join("blocks/subdir0/subdir0/blk_1").exists();
    assert_eq!(["a", "b"].into_iter().filter(has_it).count(), 1);
}

#[tokio::test]
async fn a_disk_that_is_broken_at_the_start_is_left_out_if_that_is_tolerated() {
    for broken in ["a", "a/blocks"] {
        let node = DataNode::start(&[]).await;
        Client::put(&[&node], 1, &contents(10)).await;
        Client::put(&[&node], 2, &contents(20)).await;
        move_within(&node, broken, "pulled");
        let root = node.stop().await;
        fs::write(root.path().join(broken), "in the way").unwrap();

        let error = Daemon::start(root.path(), &NameNode::start().await, &[NONE_TOLERATED]).failure().await;
        assert!(error.contains("/a\"") && error.contains(NONE_TOLERATED.0), "{error}");
        let mut node = DataNode::start_in(root, &[]).await;
        assert_eq!(full_report(&mut node.link, 1).await, [finalized(2, 20)]);
    }
}

#[tokio::test]
async fn a_datanode_stops_when_its_last_disk_fails() {
    let node = DataNode::start(&[QUICK_HEARTBEATS]).await;
    move_within(&node, "a", "pulled");
    move_within(&node, "b", "pulled too");
    let error = node.daemon.failure().await;
    assert!(error.contains("/a\" has failed") && error.contains("/b\" has failed"), "{error}");
}

#[tokio::test]
async fn a_deleted_replicas_files_go_without_a_new_order_once_they_can() {
    let node = DataNode::start(&[]).await;
    Client::put(&[&node], 1, &contents(10)).await;
    // Not even root can unlink a directory. Its turn comes between the data's and the checksums'.
    let obstacle = node.file("blk_1").unwrap().with_extension("synced");
    fs::create_dir(&obstacle).unwrap();
    node.link.order(1, To::Delete(DeleteReplicas { block_ids: vec![1], replicas: vec![] })).await;
    until(|| node.file("blk_1").is_none()).await;
    assert!(node.file("blk_1_1.meta").is_some());

    fs::remove_dir(obstacle).unwrap();
    until(|| node.file("blk_1_1.meta").is_none()).await;
}

#[tokio::test]
async fn space_is_reserved_for_a_block_until_it_is_closed() {
    let node = DataNode::start(&[]).await;
    let space = rustix::fs::statvfs(node.root.path()).unwrap();
    let most_of_it = space.f_bavail * space.f_frsize / 4 * 3;
    let large = |id| -> OpWriteBlockProto {
        let mut request = create(id, 1);
        request.header.base_header.block.num_bytes = Some(most_of_it);
        request
    };
    let mut first = Client::write(&[&node], large(1)).await;
    let _second = Client::write(&[&node], large(2)).await;
    let (_, refusal) = Client::try_write(&[&node.address], large(3)).await;
    assert_eq!(refusal.message(), format!("block 3: no DISK data directory has {most_of_it} bytes free"));
    first.flush(0, &contents(10)).await;
    first.close(10).await;
    Client::write(&[&node], large(3)).await;
}

#[tokio::test]
async fn a_write_that_finds_its_disk_full_fails_alone() {
    let mut node = DataNode::start(&[]).await;
    Client::put(&[&node], 1, &contents(10)).await;
    Client::put(&[&node], 2, &contents(20)).await;
    let directory = node.root.path().join("a/blocks/subdir0/subdir0");
    symlink("/dev/full", directory.join("blk_3_1.open")).unwrap();
    let (_, refusal) = Client::try_write(&[&node.address], create(3, 1)).await;
    assert!(refusal.message().contains("No space left on device"), "{refusal:?}");
    assert_eq!(fs::read_dir(directory).unwrap().count(), 2);

    Client::put(&[&node], 3, &contents(30)).await;
    assert_eq!(full_report(&mut node.link, 1).await, [finalized(1, 10), finalized(2, 20), finalized(3, 30)]);
}
