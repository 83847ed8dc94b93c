//! Who gets in: block tokens, their keys, and SASL.

use staddle_proto::{
    BlockId,
    hadoop::{
        BlockOpResponseProto, OpBlockChecksumProto, OpReadBlockProto, OpTransferBlockProto, Status,
        TokenProto,
    },
    packet::{Ack, Op, encode_request, parse_delimited},
    peer::to_data_node::Message as To,
};
use staddle_rpc::{status, wall_millis};
use staddle_security::{
    block_token::{Issuer, Modes},
    transfer::{ClientHandshake, HandshakeError},
};

use crate::{
    client::{Client, contents, create, header, target},
    harness::{Daemon, DataNode, ISSUER, NameNode, PATIENCE, POOL, issuer_at, token},
    namenodes::{copy, full_report},
};

const ENCRYPTED: &[(&str, &str)] = &[("dfs.encrypt.data.transfer", "true")];
const DAY_MILLIS: u64 = 86_400_000;

/// `op` on block 1, or for a write on block 2.
fn request(op: Op, token: Option<TokenProto>, other: &DataNode) -> Vec<u8> {
    let (mut header, mut write) = (header(1, 1), create(2, 1));
    (header.base_header.token, write.header.base_header.token) = (token.clone(), token);
    let targets = vec![target(&other.address)];
    match op {
        Op::WriteBlock => encode_request(op, &write),
        Op::ReadBlock => encode_request(op, &OpReadBlockProto { header, len: 10, ..Default::default() }),
        Op::BlockChecksum => {
            encode_request(op, &OpBlockChecksumProto { header: header.base_header, ..Default::default() })
        }
        Op::TransferBlock => {
            encode_request(op, &OpTransferBlockProto { header, targets, ..Default::default() })
        }
    }
}

async fn ask(client: &mut Client, request: &[u8]) -> BlockOpResponseProto {
    client.send(request).await;
    client.receive(parse_delimited).await.unwrap()
}

#[tokio::test]
async fn every_op_needs_a_live_token_for_its_block_and_mode_on_a_used_connection_too() {
    let [mut node, mut other] = DataNode::several().await;
    Client::put(&[&node], 1, &contents(10)).await;
    let expired = issuer_at(wall_millis() - 2 * DAY_MILLIS);
    for (op, id, mode, wrong_modes) in [
        (Op::WriteBlock, 2, Modes::WRITE, Modes::READ | Modes::COPY),
        (Op::ReadBlock, 1, Modes::READ, Modes::WRITE | Modes::COPY),
        (Op::BlockChecksum, 1, Modes::READ, Modes::WRITE | Modes::COPY),
        (Op::TransferBlock, 1, Modes::COPY, Modes::READ | Modes::WRITE),
    ] {
        let sign = |issuer: &Issuer, id, modes| Some(issuer.token("ann", BlockId(id), modes));
        for (token, reason) in [
            (None, "without a block token".to_owned()),
            (Some(TokenProto::default()), "without a block token".into()),
            (Some(TokenProto { identifier: vec![0xFF; 9].into(), ..token(id) }), "malformed".into()),
            (Some(TokenProto { password: token(9).password, ..token(id) }), "wrong password".into()),
            (Some(token(9)), "is for blk_9".into()),
            (sign(&ISSUER, id, wrong_modes), format!("does not allow {mode}")),
            (sign(&expired, id, mode), "has expired".into()),
        ] {
            for is_used in [false, true] {
                let mut client = Client::connect(&node.address).await;
                if is_used {
                    client.read(1, 1, 0, 10).await.unwrap();
                }
                let response = ask(&mut client, &request(op, token.clone(), &other)).await;
                assert_eq!(response.status(), Status::ErrorAccessToken, "{op:?}: {reason}");
                assert!(response.message().contains(&reason), "{op:?}: {response:?}");
                assert_eq!(client.receive(Ack::parse).await, None);
            }
        }
    }
    assert_eq!(full_report(&mut node.link, 1).await.len(), 1);
    assert_eq!(full_report(&mut other.link, 1).await, []);
}

#[tokio::test]
async fn each_datanode_of_a_pipeline_checks_the_token_and_keeps_the_keys_that_it_is_sent() {
    let [mut first, mut second] = DataNode::several().await;
    let newer = issuer_at(wall_millis());
    let write = async |pipeline: &[&DataNode], id| {
        let mut request = create(id, 1);
        request.header.base_header.token = Some(newer.token("ann", BlockId(id), Modes::WRITE));
        Client::try_write(&Vec::from_iter(pipeline.iter().map(|node| &node.address)), request).await.1
    };
    first.link.order(0, To::Keys(newer.keys())).await;
    full_report(&mut first.link, 1).await;
    let refusal = write(&[&first, &second], 1).await;
    assert_eq!(refusal.first_bad_link(), format!("127.0.0.1:{}", second.address.transfer_port));
    assert!(refusal.message().contains("is not from a NameNode of this DataNode"), "{refusal:?}");

    // Also from a standby, whose epoch is outranked.
    full_report(&mut second.link, 1).await;
    second.link.order(0, To::Keys(newer.keys())).await;
    full_report(&mut second.link, 1).await;
    assert_eq!(write(&[&first, &second], 2).await.status(), Status::Success);
    Client::put(&[&first, &second], 3, &contents(10)).await;
}

#[tokio::test]
async fn a_datanode_does_not_serve_a_namenode_that_disagrees_about_tokens() {
    let (root, mut namenode) = (tempfile::tempdir().unwrap(), NameNode::start().await);
    let _daemon = Daemon::start(root.path(), &namenode, &[("dfs.block.access.token.enable", "false")]);
    let (registration, _link) = namenode.answer("CID-test").await;
    let http = format!("127.0.0.1:{}", registration.address.unwrap().http_port);
    let explained = async {
        loop {
            if let Some(detail) = status::fetch(&http).await.unwrap().detail {
                return detail;
            }
        }
    };
    let detail = tokio::time::timeout(PATIENCE, explained).await.unwrap();
    assert!(detail.contains("dfs.block.access.token.enable is false on this DataNode"), "{detail}");
}

#[tokio::test]
async fn under_encryption_nothing_is_served_without_a_key_and_a_token() {
    let (mut first, second) = (DataNode::start(ENCRYPTED).await, DataNode::start(ENCRYPTED).await);
    let (third, data) = (DataNode::start(ENCRYPTED).await, contents(700_000));
    let encrypted = async |node: &DataNode, issuer: &Issuer| {
        Client::connect(&node.address)
            .await
            .shake_hands(ClientHandshake::with_key(&issuer.encryption_key(POOL)))
            .await
    };
    let mut writer = encrypted(&first, &ISSUER).await.unwrap();
    for id in [1, 3] {
        assert_eq!(writer.open(&[&second.address], create(id, 1)).await.status(), Status::Success);
        writer.flush(0, &data).await;
        writer.close(data.len()).await;
    }
    assert_eq!(copy(&mut first, data.len() as u64, &[&third]).await, "");
    for node in [&second, &third] {
        let mut reader = encrypted(node, &ISSUER).await.unwrap();
        for range in [0..data.len(), 1000..1010] {
            assert!(reader.read(1, 1, range.start, range.len()).await.unwrap() == data[range]);
        }
        let response = ask(&mut reader, &request(Op::ReadBlock, Some(token(9)), node)).await;
        assert_eq!(response.status(), Status::ErrorAccessToken);
    }

    assert!(second.read(1, 1, 10).await.unwrap_err().contains("needs a SASL handshake"));
    let foreign = encrypted(&second, &issuer_at(wall_millis())).await;
    assert!(matches!(foreign, Err(HandshakeError::Refused { is_stale: true, .. })));
}

#[tokio::test]
async fn a_handshake_that_a_datanode_is_not_set_up_for_is_told_so() {
    let node = DataNode::start(&[]).await;
    let handshake = ClientHandshake::with_key(&ISSUER.encryption_key(POOL));
    let error = Client::connect(&node.address).await.shake_hands(handshake).await.err().unwrap();
    assert!(error.to_string().contains("takes no SASL handshake"), "{error}");
}

#[tokio::test]
async fn strangers_hold_no_thread_and_a_trickle_does_not_extend_their_time() {
    let node = DataNode::start(&[("dfs.datanode.max.transfer.threads", "1")]).await;
    let mut strangers = Vec::new();
    for opening in [&[][..], &[0, 28], &[0, 28, 81, 100, 1], &[0xDE, 0xAD]] {
        strangers.push(Client::connect(&node.address).await);
        strangers.last_mut().unwrap().send(opening).await;
    }
    Client::put(&[&node], 1, &contents(10)).await;

    let hasty = DataNode::start(&[("dfs.client.socket-timeout", "300")]).await;
    let mut trickler = Client::connect(&hasty.address).await;
    trickler.send(&[0, 28, 81, 0xFF, 0xFF, 0x07]).await;
    let trickle = async {
        while trickler.try_send(&[0]).await.is_ok() {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, trickle).await.unwrap();
}

#[tokio::test]
async fn a_client_with_every_thread_gives_up_its_newest_to_another() {
    let node = DataNode::start(&[("dfs.datanode.max.transfer.threads", "4")]).await;
    let greedy_write = |id| {
        let mut request = create(id, 1);
        request.header.base_header.token = Some(ISSUER.token("greedy", BlockId(id), Modes::WRITE));
        request
    };
    let mut held = Vec::new();
    for id in 1..=4 {
        held.push(Client::write(&[&node], greedy_write(id)).await);
    }
    let mut fifth = Client::connect(&node.address).await;
    fifth.send(&encode_request(Op::WriteBlock, &greedy_write(5))).await;
    assert_eq!(fifth.receive(Ack::parse).await, None);

    Client::put(&[&node], 6, &contents(10)).await;
    assert_eq!(held.pop().unwrap().receive(Ack::parse).await, None);
    for mut writer in held {
        writer.close(0).await;
    }
}
