//! Pipeline recovery, block recovery and truncation.

use std::fs;

use staddle_proto::{
    hadoop::{OpTransferBlockProto, Status, op_write_block_proto::BlockConstructionStage as Stage},
    packet::{Op, PacketHeader},
    peer::{
        DataNodeAddress, RecoverBlock, RecoveryResult, ReplicaStatus, from_data_node::Message as From,
        to_data_node::Message as To,
    },
};

use crate::{
    client::{Client, contents, create, header, named, resume, target},
    harness::DataNode,
};

/// Recovers block 1, which has stamp 1.
async fn recover(primary: &mut DataNode, others: &[&DataNodeAddress], recovery_stamp: u64) -> RecoveryResult {
    recover_to(primary, others, recovery_stamp, None).await
}

async fn recover_to(
    primary: &mut DataNode,
    others: &[&DataNodeAddress],
    recovery_stamp: u64,
    truncate_to: Option<u64>,
) -> RecoveryResult {
    let others = others.iter().copied().cloned().collect();
    let order =
        RecoverBlock { block_id: 1, stamp: 1, recovery_stamp, others, truncate_to, ..Default::default() };
    primary.link.order(1, To::Recover(order)).await;
    primary
        .link
        .until(|message| if let From::RecoveryResult(result) = message { Some(result) } else { None })
        .await
}

/// Leaves `node` with an open replica of block 1.
async fn leave_open(node: &DataNode, synced: usize, length: usize) -> Client {
    let mut client = Client::write(&[node], create(1, 1)).await;
    client.sync(0, &contents(synced)).await;
    client.flush(0, &contents(length)).await;
    client
}

#[tokio::test]
async fn a_write_goes_on_with_a_replacement_node_and_shuts_out_its_old_pipeline() {
    let [first, second, spare] = DataNode::several().await;
    let data = contents(3000);
    let mut old = leave_open(&first, 0, 1500).await;
    leave_open(&second, 0, 700).await;

    let transfer = OpTransferBlockProto {
        header: header(1, 1),
        targets: vec![target(&spare.address)],
        ..Default::default()
    };
    let response = Client::connect(&second.address).await.request(Op::TransferBlock, &transfer).await;
    assert_eq!(response.status(), Status::Success);
    let request = resume(Stage::PipelineSetupStreamingRecovery, 1, [1, 2], [700, 1500]);
    let mut client = Client::write(&[&first, &second, &spare], request).await;
    assert_eq!(spare.visible_length(1, 2).await.unwrap(), 700);
    assert_eq!(old.exchange(1024, &[0xEE; 1000], PacketHeader::default()).await.statuses, [Status::Error]);

    client.flush(512, &data[512..1024]).await;
    client.flush(1024, &data[1024..]).await;
    client.close(3000).await;
    for node in [first, second, spare] {
        node.assert_holds(1, 2, 3000).await;
    }
}

#[tokio::test]
async fn a_broken_close_is_finished_whichever_nodes_had_finalized() {
    let mut nodes = DataNode::several::<2>().await;
    Client::put(&[&nodes[0]], 1, &contents(700)).await;
    leave_open(&nodes[1], 100, 700).await;
    Client::write(&nodes.each_ref(), resume(Stage::PipelineCloseRecovery, 1, [1, 2], [700, 700])).await;
    assert_eq!(nodes[1].link.reported(1, ReplicaStatus::Finalized).await, (2, 700));
    nodes[0].assert_holds(1, 2, 700).await;

    // hdfs-native instead resumes the stream, and sends the last packet again.
    let request = resume(Stage::PipelineSetupStreamingRecovery, 1, [2, 3], [700, 700]);
    Client::write(&nodes.each_ref(), request).await.close(700).await;
    nodes[1].assert_holds(1, 3, 700).await;
}

#[tokio::test]
async fn an_open_replica_is_read_and_resumed_after_a_restart() {
    let node = DataNode::start(&[]).await;
    let _writer = leave_open(&node, 100, 700).await;
    let node = DataNode::start_in(node.stop().await, &[]).await;
    assert_eq!(node.visible_length(1, 1).await.unwrap(), 700);
    assert_eq!(node.read(1, 1, 700).await.unwrap(), contents(700));
    let mut client =
        Client::write(&[&node], resume(Stage::PipelineSetupAppendRecovery, 1, [1, 2], [700, 700])).await;
    client.flush(700, &contents(900)[700..]).await;
    client.close(900).await;
    node.assert_holds(1, 2, 900).await;
}

#[tokio::test]
async fn block_recovery_stops_the_writer_and_cuts_no_synced_byte() {
    let [mut primary, longer, shorter] = DataNode::several().await;
    let mut writer = leave_open(&primary, 800, 900).await;
    leave_open(&longer, 0, 2000).await;
    leave_open(&shorter, 0, 700).await;

    let result = recover(&mut primary, &[&longer.address, &shorter.address], 4).await;
    assert_eq!((&*result.error, result.length), ("", 800));
    let holders: Vec<_> = result.holders.iter().map(|holder| &holder.datanode_uuid).collect();
    assert_eq!(holders, [&primary.address.uuid, &longer.address.uuid]);
    assert_eq!(
        writer.exchange(512, &contents(1024)[512..], PacketHeader::default()).await.statuses,
        [Status::Error]
    );
    primary.assert_holds(1, 4, 800).await;
    longer.assert_holds(1, 4, 800).await;
    let request = resume(Stage::PipelineSetupStreamingRecovery, 1, [1, 3], [0, 900]);
    let (_, refusal) = Client::try_write(&[&shorter.address], request).await;
    assert_eq!(refusal.message(), "block 1: the replica is frozen by recovery 4");

    // The result was lost, so the NameNode asks again.
    assert_eq!(recover(&mut primary, &[&longer.address, &shorter.address], 5).await.length, 800);
    longer.assert_holds(1, 5, 800).await;
}

#[tokio::test]
async fn a_block_is_dropped_only_when_every_holder_says_that_it_has_nothing() {
    let [mut primary, other] = DataNode::several().await;
    let result = recover(&mut primary, &[&other.address], 2).await;
    assert_eq!((&*result.error, result.length), ("", 0));

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let failing =
        DataNodeAddress { ipc_port: listener.local_addr().unwrap().port().into(), ..other.address.clone() };
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    let error = recover(&mut primary, &[&failing], 3).await.error;
    assert!(
        error.contains("a DataNode that did not answer may have more") && error.contains(&failing.uuid),
        "{error}"
    );
}

#[tokio::test]
async fn a_truncation_cuts_synced_bytes_and_leaves_out_short_and_damaged_replicas() {
    let [mut primary, open, short, mut damaged] = DataNode::several().await;
    Client::put(&[&primary, &damaged], 1, &contents(2000)).await;
    leave_open(&open, 1500, 2000).await;
    Client::put(&[&short], 1, &contents(699)).await;
    damaged.flip_byte("blk_1", 600);
    let others = [&open.address, &short.address, &damaged.address.clone()];

    let error = recover_to(&mut primary, &others, 2, Some(2001)).await.error;
    assert_eq!(error, "the block is to be truncated to 2001 bytes, but the longest intact replica has 2000");
    for stamp in [3, 4] {
        let result = recover_to(&mut primary, &others, stamp, Some(700)).await;
        assert_eq!((&*result.error, result.length), ("", 700));
        let holders: Vec<_> = result.holders.iter().map(|holder| &holder.datanode_uuid).collect();
        assert_eq!(holders, [&primary.address.uuid, &open.address.uuid]);
        primary.assert_holds(1, stamp, 700).await;
        open.assert_holds(1, stamp, 700).await;
    }
    short.assert_holds(1, 1, 699).await;
    damaged.link.reported(1, ReplicaStatus::Corrupt).await;
}

#[tokio::test]
async fn a_replica_on_a_disk_that_is_away_is_not_taken_for_none() {
    let [node, first, second] = DataNode::several().await;
    leave_open(&node, 700, 700).await;
    let root = node.stop().await;
    fs::write(root.path().join("a/VERSION"), "").unwrap();
    fs::write(root.path().join("a/VERSION.copy"), "").unwrap();
    let mut node = DataNode::start_in(root, &[]).await;
    let error = recover(&mut node, &[&first.address], 2).await.error;
    assert!(error.contains("on a disk that has failed"), "{error}");

    let result = recover(&mut node, &[&first.address, &second.address], 3).await;
    assert_eq!((&*result.error, result.length), ("", 0), "two other holders saw no byte");
    leave_open(&first, 700, 700).await;
    let first = DataNode::start_in(first.stop().await, &[]).await;
    let result = recover(&mut node, &[&first.address], 4).await;
    assert_eq!((&*result.error, result.length), ("", 700));
}

#[tokio::test]
async fn a_replica_short_of_the_acknowledged_bytes_is_not_copied_to_a_new_member() {
    let [source, spare] = DataNode::several().await;
    leave_open(&source, 0, 700).await;
    let mut transfer = OpTransferBlockProto {
        header: header(1, 1),
        targets: vec![target(&spare.address)],
        ..Default::default()
    };
    transfer.header.base_header.block = named(1, 1, 701);
    let response = Client::connect(&source.address).await.request(Op::TransferBlock, &transfer).await;
    assert_eq!(response.message(), "block 1: the replica has 700 bytes, and 701 are needed");
}
