//! Reads and block checksums.

use std::fs::File;

use staddle_proto::{
    checksum::Checksum,
    hadoop::{
        BaseHeaderProto, BlockChecksumOptionsProto, BlockChecksumTypeProto, OpBlockChecksumProto,
        OpWriteBlockProto, op_write_block_proto::BlockConstructionStage as Stage,
    },
    packet::Op,
    peer::ReplicaStatus,
};
use staddle_rpc::{RpcError, exception};

use crate::{
    client::{Client, contents, create, named, resume},
    harness::{DataNode, NO_SCANNER, token},
};

#[tokio::test]
async fn any_range_is_served_on_one_connection_with_any_checksum() {
    let node = DataNode::start(&[("dfs.datanode.socket.reuse.keepalive", "60000")]).await;
    let data = contents(1_000_003);
    let mut reader = Client::connect(&node.address).await;
    for (id, algorithm, chunk_bytes) in [(1, 2, 512), (2, 1, 1000), (3, 0, 512), (4, 2, 100_000)] {
        let requested_checksum = Checksum::new(algorithm, chunk_bytes).unwrap().into();
        let mut writer =
            Client::write(&[&node], OpWriteBlockProto { requested_checksum, ..create(id, 1) }).await;
        writer.flush(0, &data).await;
        writer.close(data.len()).await;
        for (offset, length) in
            [(0, 1), (511, 2), (512, 0), (70_000, 400_000), (1_000_002, 1), (0, 1_000_003)]
        {
            assert!(reader.read(id, 1, offset, length).await.unwrap() == data[offset..offset + length]);
        }
    }
}

#[tokio::test]
async fn a_connection_sees_what_was_appended_since_its_last_read() {
    let node = DataNode::start(&[
        ("dfs.datanode.socket.reuse.keepalive", "60000"),
        ("dfs.datanode.drop.cache.behind.writes", "true"),
    ])
    .await;
    let data = contents(4_200_000);
    Client::put(&[&node], 1, &data[..100]).await;
    let mut reader = Client::connect(&node.address).await;
    assert_eq!(reader.read(1, 1, 0, 100).await.unwrap(), data[..100]);
    let mut writer = Client::write(&[&node], resume(Stage::PipelineSetupAppend, 1, [1, 2], [100, 100])).await;
    writer.flush(0, &data).await;
    writer.close(data.len()).await;
    assert!(reader.read(1, 2, 0, data.len()).await.unwrap() == data);
}

#[tokio::test]
async fn a_stale_short_or_missing_replica_is_not_served() {
    let node = DataNode::start(&[]).await;
    Client::put(&[&node], 1, &contents(100)).await;
    assert_eq!(node.read(1, 0, 100).await.unwrap(), contents(100));
    assert_eq!(
        node.read(1, 2, 1).await.unwrap_err(),
        "block 1: the replica is stale: it has stamp 1, and the block has 2"
    );
    assert_eq!(
        node.read(1, 1, 101).await.unwrap_err(),
        "block 1: the replica has 100 bytes, and 101 are needed"
    );
    assert_eq!(node.read(2, 1, 1).await.unwrap_err(), "block 2: this DataNode has no replica");
    for (id, stamp, class) in [(2, 1, exception::REPLICA_NOT_FOUND), (1, 2, exception::IO)] {
        let Err(RpcError::Remote(error)) = node.visible_length(id, stamp).await else {
            panic!("it was answered")
        };
        assert_eq!(error.class, class);
    }
}

#[tokio::test]
async fn damage_reaches_the_reader_as_an_error() {
    let mut node = DataNode::start(&[NO_SCANNER]).await;
    Client::put(&[&node], 1, &contents(2000)).await;
    node.flip_byte("blk_1", 600);
    assert_eq!(
        node.read(1, 1, 2000).await.unwrap_err(),
        "the chunk at offset 512 does not match its checksum"
    );

    File::options().write(true).open(node.file("blk_1").unwrap()).unwrap().set_len(1999).unwrap();
    let refusal = node.read(1, 1, 10).await.unwrap_err();
    assert_eq!(refusal, "block 1: the replica is damaged: its files are too short for 2000 bytes");
    node.link.reported(1, ReplicaStatus::Corrupt).await;
}

#[tokio::test]
async fn block_checksums_cover_the_length_asked_for() {
    let node = DataNode::start(&[]).await;
    let data = contents(5_000_000);
    Client::put(&[&node], 1, &data).await;
    for length in [5_000_000, 1024, 700] {
        let mut sums = vec![0; usize::div_ceil(length, 512) * 4];
        Checksum::DEFAULT.compute(&data[..length], &mut sums);
        for (kind, expected) in [
            (BlockChecksumTypeProto::Md5crc, md5::compute(&sums).to_vec()),
            (
                BlockChecksumTypeProto::CompositeCrc,
                Checksum::DEFAULT.crc(&data[..length]).to_be_bytes().to_vec(),
            ),
        ] {
            let options =
                BlockChecksumOptionsProto { block_checksum_type: Some(kind.into()), stripe_length: Some(0) };
            let header = BaseHeaderProto { block: named(1, 1, length as u64), token: Some(token(1)) };
            let request = OpBlockChecksumProto { header, block_checksum_options: Some(options) };
            let response = Client::connect(&node.address).await.request(Op::BlockChecksum, &request).await;
            let answer = response.checksum_response.unwrap();
            assert_eq!((answer.bytes_per_crc, answer.crc_per_block, answer.crc_type), (512, 9766, Some(2)));
            assert_eq!(answer.block_checksum, expected);
        }
    }
}
