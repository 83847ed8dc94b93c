//! Pipelines: what is stored, what is acknowledged, and who is blamed.

use std::fs;

use prost::Message;
use staddle_proto::{
    checksum::Checksum,
    hadoop::{
        BlockOpResponseProto, OpWriteBlockProto, Status,
        op_write_block_proto::BlockConstructionStage as Stage,
    },
    packet::{
        Ack, HEARTBEAT_SEQNO, Op, PacketHeader, UNKNOWN_SEQNO, encode_request, parse_delimited, parse_op,
    },
    peer::{DataNodeAddress, ReplicaStatus},
};
use tokio::net::TcpListener;

use crate::{
    client::{Client, contents, create, resume},
    harness::DataNode,
};

fn failure(statuses: &[Status]) -> Ack {
    Ack { seqno: UNKNOWN_SEQNO, statuses: statuses.to_vec() }
}

/// Joins one pipeline as its last DataNode, and then does nothing.
async fn silent_node() -> (DataNodeAddress, tokio::task::JoinHandle<Client>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let transfer_port = listener.local_addr().unwrap().port().into();
    let joined = tokio::spawn(async move {
        let mut upstream = Client::on(listener.accept().await.unwrap().0);
        upstream.receive(parse_op).await.unwrap();
        upstream.receive(parse_delimited::<OpWriteBlockProto>).await.unwrap();
        upstream.send(&BlockOpResponseProto::default().encode_length_delimited_to_vec()).await;
        upstream
    });
    (DataNodeAddress { ip: "127.0.0.1".into(), transfer_port, ..Default::default() }, joined)
}

#[tokio::test]
async fn a_stream_of_packets_is_acknowledged_in_order_and_stored_in_hdfs_format() {
    let mut nodes = DataNode::several::<3>().await;
    let data = contents(9_000_001);
    let mut client = Client::write(&nodes.each_ref(), create(1, 5)).await;
    for (index, piece) in data.chunks(64 << 10).enumerate() {
        let packet = client.packet(index << 16, piece, PacketHeader::default());
        client.send(&packet).await;
    }
    for seqno in 0..data.len().div_ceil(64 << 10) as i64 {
        assert_eq!(client.ack().await, Ack { seqno, statuses: vec![Status::Success; 3] });
    }
    client.close(data.len()).await;

    let mut sums = vec![0; data.len().div_ceil(512) * 4];
    Checksum::DEFAULT.compute(&data, &mut sums);
    for node in &mut nodes {
        assert_eq!(node.link.reported(1, ReplicaStatus::Finalized).await, (5, 9_000_001));
        node.assert_holds(1, 5, data.len()).await;
        assert!(
            fs::read(node.file("blk_1_5.meta").unwrap()).unwrap()
                == [&[0, 1, 2, 0, 0, 2, 0], &sums[..]].concat()
        );
    }
}

#[tokio::test]
async fn flushed_bytes_are_readable_however_the_client_sends_the_short_chunk() {
    let nodes = DataNode::several::<2>().await;
    let data = contents(2000);
    let mut client = Client::write(&nodes.each_ref(), create(1, 1)).await;
    // Java sends the short chunk again; Go sends only its new bytes.
    for (start, end) in [(0, 100), (0, 700), (700, 800), (700, 1024), (1024, 1030), (1024, 2000)] {
        client.flush(start, &data[start..end]).await;
        let mut heartbeat = Vec::new();
        PacketHeader { seqno: HEARTBEAT_SEQNO, ..Default::default() }.encode(0, 0, &mut heartbeat);
        client.send(&heartbeat).await;
        assert_eq!(client.ack().await, Ack { seqno: HEARTBEAT_SEQNO, statuses: vec![Status::Success; 2] });
        for node in &nodes {
            assert_eq!(node.visible_length(1, 1).await.unwrap(), end as u64);
            assert_eq!(node.read(1, 1, end).await.unwrap(), data[..end]);
        }
    }
    client.close(2000).await;
    nodes[1].assert_holds(1, 1, 2000).await;
}

#[tokio::test]
async fn an_append_continues_mid_chunk_in_the_replicas_own_checksum_type() {
    let nodes = DataNode::several::<2>().await;
    let data = contents(3000);
    let requested_checksum = Checksum::new(1, 100).unwrap().into();
    let mut client =
        Client::write(&nodes.each_ref(), OpWriteBlockProto { requested_checksum, ..create(1, 1) }).await;
    client.flush(0, &data[..750]).await;
    client.close(750).await;
    // The second append keeps the stamp, as Go's and hdfs-native's do.
    for (stamps, start, end) in [([1, 2], 750, 1024), ([2, 2], 1024, 3000)] {
        let request = resume(Stage::PipelineSetupAppend, 1, stamps, [start as u64; 2]);
        let mut client = Client::write(&nodes.each_ref(), request).await;
        client.flush(start, &data[start..end]).await;
        client.close(end).await;
        nodes[1].assert_holds(1, 2, end).await;
    }
    let (_, refusal) =
        Client::try_write(&[&nodes[0].address], resume(Stage::PipelineSetupAppend, 1, [2, 3], [5; 2])).await;
    assert_eq!(refusal.message(), "block 1: the replica has 3000 bytes, not between 5 and 5");
}

#[tokio::test]
async fn a_damaged_or_misplaced_packet_is_refused_and_not_stored() {
    let node = DataNode::start(&[]).await;
    let data = contents(1024);
    let mut client = Client::write(&[&node], create(1, 1)).await;
    client.flush(0, &data[..512]).await;
    let mut packet = client.packet(512, &data[512..], PacketHeader::default());
    *packet.last_mut().unwrap() ^= 1;
    client.send(&packet).await;
    assert_eq!(client.ack().await, failure(&[Status::ErrorChecksum]));
    assert_eq!(fs::read(node.file("blk_1").unwrap()).unwrap(), data[..512]);

    let mut client = Client::write(&[&node], create(2, 1)).await;
    assert_eq!(client.exchange(512, &data, PacketHeader::default()).await, failure(&[Status::Error]));
    assert_eq!(node.visible_length(2, 1).await.unwrap(), 0);
}

#[tokio::test]
async fn a_failed_set_up_names_the_first_bad_link() {
    let [first, second, third] = DataNode::several().await;
    Client::put(&[&third], 1, &contents(10)).await;
    let addresses = [first.address.clone(), second.address.clone(), third.address.clone()];
    let link = format!("127.0.0.1:{}", third.address.transfer_port);
    let (_, refusal) = Client::try_write(&addresses.each_ref(), create(1, 1)).await;
    assert_eq!((refusal.status(), refusal.first_bad_link()), (Status::Error, &*link));
    assert!(
        refusal.message().ends_with("a replica with stamp 1 and 10 bytes is already here"),
        "{refusal:?}"
    );

    // Java tries the same block again, under a new stamp, without the bad node.
    let mut client =
        Client::write(&[&first, &second], resume(Stage::PipelineSetupCreate, 1, [1, 2], [0, 0])).await;
    client.close(0).await;
    second.assert_holds(1, 2, 0).await;
}

#[tokio::test]
async fn the_ack_names_a_last_node_that_dies() {
    let [first, second] = DataNode::several().await;
    let (third, joined) = silent_node().await;
    let (mut client, _) = Client::try_write(&[&first.address, &second.address, &third], create(1, 1)).await;
    drop(joined.await.unwrap());
    let ack = client.exchange(0, &contents(100), PacketHeader::default()).await;
    assert_eq!(ack, failure(&[Status::Success, Status::Success, Status::Error]));
    assert_eq!(first.visible_length(1, 1).await.unwrap(), 0);
}

#[tokio::test]
async fn the_ack_names_a_last_node_that_freezes_even_with_every_buffer_full() {
    let short = [("dfs.client.socket-timeout", "3000")];
    let (first, second) = (DataNode::start(&short).await, DataNode::start(&short).await);
    let (third, _joined) = silent_node().await;
    let (mut client, _) = Client::try_write(&[&first.address, &second.address, &third], create(1, 1)).await;
    let data = contents(1 << 20);
    for index in 0..32 {
        let packet = client.packet(index << 20, &data, PacketHeader::default());
        client.send(&packet).await;
    }
    assert_eq!(client.ack().await, failure(&[Status::Success, Status::Success, Status::Error]));
}

#[tokio::test]
async fn bad_frames_close_their_connection_and_harm_nothing() {
    let node = DataNode::start(&[]).await;
    let mut bystander = Client::write(&[&node], create(1, 1)).await;
    for frame in
        [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0, 28, 80, 0xFF, 0xFF, 0xFF, 0x7F], &[0, 28, 81, 2, 0xFF, 0xFF]]
    {
        let mut client = Client::connect(&node.address).await;
        client.send(frame).await;
        assert_eq!(client.receive(parse_delimited::<BlockOpResponseProto>).await, None);
    }
    let mut client = Client::write(&[&node], create(2, 1)).await;
    client.send(&[0x7F, 0xFF, 0xFF, 0xFF, 0, 25]).await;
    assert_eq!(client.receive(Ack::parse).await, None);

    bystander.flush(0, &contents(10)).await;
    bystander.close(10).await;
    node.assert_holds(1, 1, 10).await;
}

#[tokio::test]
async fn requests_that_cannot_be_served_are_told_why() {
    let node = DataNode::start(&[("dfs.datanode.du.reserved", "1p")]).await;
    let changed = |change: fn(&mut OpWriteBlockProto)| {
        let mut request = create(1, 1);
        change(&mut request);
        encode_request(Op::WriteBlock, &request)
    };
    for (request, status, message) in [
        (vec![0, 28, 87, 0], Status::ErrorUnsupported, "op 87 is unsupported"),
        (changed(|request| request.stage = 2), Status::ErrorInvalid, "a write cannot start in stage 2"),
        (
            changed(|request| request.requested_checksum.r#type = 9),
            Status::ErrorInvalid,
            "checksum type 9 is unknown",
        ),
        (
            changed(|request| request.header.base_header.block.pool_id = "BP-other".into()),
            Status::Error,
            "block 1: this DataNode does not serve block pool \"BP-other\"",
        ),
        (changed(|_| ()), Status::Error, "block 1: no DISK data directory has 1048576 bytes free"),
    ] {
        let mut client = Client::connect(&node.address).await;
        client.send(&request).await;
        let response: BlockOpResponseProto = client.receive(parse_delimited).await.unwrap();
        assert_eq!((response.status(), response.message()), (status, message));
    }
}

#[tokio::test]
async fn connections_beyond_the_thread_limit_are_closed() {
    let node = DataNode::start(&[("dfs.datanode.max.transfer.threads", "1")]).await;
    let mut first = Client::write(&[&node], create(1, 1)).await;
    let mut second = Client::connect(&node.address).await;
    second.send(&encode_request(Op::WriteBlock, &create(2, 1))).await;
    assert_eq!(second.receive(Ack::parse).await, None);
    first.close(0).await;
}

#[tokio::test]
async fn a_kept_connection_that_the_next_node_has_closed_is_replaced() {
    let first = DataNode::start(&[("dfs.datanode.socket.reuse.keepalive", "60000")]).await;
    let second = DataNode::start(&[("dfs.datanode.socket.reuse.keepalive", "1")]).await;
    for id in 1..=20 {
        Client::put(&[&first, &second], id, &contents(100)).await;
        tokio::time::sleep(std::time::Duration::from_millis(id % 4)).await;
    }
    second.assert_holds(20, 1, 100).await;
}
