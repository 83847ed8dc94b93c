//! A malformed or oversized frame closes that connection and harms nothing, on every port of every daemon.

use std::{
    io::{ErrorKind, Read, Write},
    net::{Shutdown, TcpStream},
    time::Duration,
};

use prost::Message;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use staddle_proto::{
    hadoop::{
        BaseHeaderProto, ChecksumProto, ChecksumTypeProto, ClientOperationHeaderProto, DatanodeInfoProto,
        Empty, ExtendedBlockProto, IpcConnectionContextProto, LocatedBlockProto, OpWriteBlockProto,
        RpcKindProto, RpcRequestHeaderProto, UserInformationProto,
        op_write_block_proto::BlockConstructionStage, rpc_request_header_proto::OperationProto,
    },
    packet::{self, Op},
};
use staddle_rpc::{Connection, MAX_FRAME_BYTES, peer, protocol};

use crate::{
    files::paths,
    harness::{Cluster, block_on, wait_until},
    streams::last_block,
};

/// Shorter than any timeout after which a daemon drops a silent peer, so a close is the frame's doing.
const CLOSE_PATIENCE: Duration = Duration::from_secs(9);
const HADOOP_PREAMBLE: &[u8] = b"hrpc\x09\0\0";
const SASL_PREAMBLE: &[u8] = b"hrpc\x09\0\xdf";
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

type Inputs = Vec<(&'static str, Vec<u8>)>;

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

fn rpc_header(call_id: i32) -> Vec<u8> {
    let header = RpcRequestHeaderProto {
        rpc_kind: Some(RpcKindProto::RpcProtocolBuffer.into()),
        rpc_op: Some(OperationProto::RpcFinalPacket.into()),
        call_id,
        ..Default::default()
    };
    header.encode_length_delimited_to_vec()
}

/// A good preamble and connection context.
fn rpc_opening() -> Vec<u8> {
    let user_info = Some(UserInformationProto { effective_user: Some("alice".into()), real_user: None });
    let context = IpcConnectionContextProto { user_info, protocol: Some(protocol::CLIENT.into()) };
    [HADOOP_PREAMBLE, &framed(&[rpc_header(-3), context.encode_length_delimited_to_vec()].concat())].concat()
}

fn rpc_inputs() -> Inputs {
    let opened = |rest: &[u8]| [&rpc_opening(), rest].concat();
    let sasl = |rest: &[u8]| [SASL_PREAMBLE, &framed(&[&rpc_header(-33), rest].concat())].concat();
    vec![
        ("an old version", [b"hrpc\x08\0\0", &[0; 32][..]].concat()),
        ("an unknown authentication", [b"hrpc\x09\0\x42", &[0; 32][..]].concat()),
        ("an HTTP request", b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".to_vec()),
        ("a call before the context", [HADOOP_PREAMBLE, &framed(&rpc_header(1)), &[0; 16]].concat()),
        ("a length of 4 GiB", opened(&u32::MAX.to_be_bytes())),
        ("a length just over the limit", opened(&(MAX_FRAME_BYTES as u32 + 1).to_be_bytes())),
        ("an empty frame", opened(&framed(&[]))),
        ("a header that is no protobuf", opened(&framed(&[0xff; 64]))),
        ("a header longer than its frame", opened(&framed(&[100, 1, 2]))),
        ("a call with no method", opened(&framed(&rpc_header(1)))),
        ("a large frame before the context", [HADOOP_PREAMBLE, &(1_u32 << 20).to_be_bytes()].concat()),
        ("SASL that is no protobuf", sasl(&[2, 0xff, 0xff])),
        ("a SASL response to no challenge", sasl(&[2, 0x10, 4])),
        ("gRPC with no proof", HTTP2_PREFACE.to_vec()),
        (
            "a daemon's first byte and nothing like its greeting",
            [&[peer::FIRST_BYTE][..], &[0xff; 64]].concat(),
        ),
    ]
}

fn http_inputs() -> Inputs {
    let huge = "x".repeat(2 << 20);
    vec![
        ("Hadoop RPC", rpc_opening()),
        ("binary", vec![0; 64]),
        ("a huge target", format!("GET /{huge} HTTP/1.1\r\n\r\n").into()),
        ("a huge header", format!("GET /status HTTP/1.1\r\nName: {huge}\r\n\r\n").into()),
        ("a negative length", b"GET /status HTTP/1.1\r\nContent-Length: -1\r\n\r\n".to_vec()),
    ]
}

fn transfer_inputs(located: &LocatedBlockProto) -> Inputs {
    let request = |op: u8, rest: &[u8]| [&packet::VERSION.to_be_bytes()[..], &[op], rest].concat();
    // Opens a pipeline for a block that no file has, and sends `rest` as its first packet.
    let writing = |number: u64, bytes_per_checksum: u32, rest: &[u8]| {
        let block = ExtendedBlockProto { block_id: located.b.block_id + (number << 32), ..located.b.clone() };
        let message = OpWriteBlockProto {
            header: ClientOperationHeaderProto {
                base_header: BaseHeaderProto { block, token: None },
                client_name: "x".into(),
            },
            stage: BlockConstructionStage::PipelineSetupCreate.into(),
            requested_checksum: ChecksumProto {
                r#type: ChecksumTypeProto::ChecksumCrc32c.into(),
                bytes_per_checksum,
            },
            ..Default::default()
        };
        [&packet::encode_request(Op::WriteBlock, &message), rest].concat()
    };
    vec![
        ("an old version", vec![0, 27, Op::ReadBlock as u8, 0]),
        ("an unknown op", request(7, &[0])),
        ("Hadoop RPC", rpc_opening()),
        ("a request of 4 GiB", request(Op::WriteBlock as u8, &[0xff, 0xff, 0xff, 0xff, 0x0f])),
        ("a request that is no protobuf", request(Op::ReadBlock as u8, &[3, 0xff, 0xff, 0xff])),
        ("an empty request", request(Op::WriteBlock as u8, &[0])),
        ("chunks of no bytes", writing(1, 0, &[])),
        ("a packet of 2 GiB", writing(2, 512, b"\x7f\xff\xff\xff\0\x19")),
        ("a packet shorter than its length field", writing(3, 512, b"\0\0\0\x01\0\0")),
        ("a packet header that is no protobuf", writing(4, 512, b"\0\0\0\x04\0\x02\xff\xff")),
    ]
}

/// Sends `bytes`, and expects the daemon to close the connection, whatever it says first.
fn assert_closes(address: &str, what: &str, bytes: &[u8], then_end: bool) {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(CLOSE_PATIENCE)).unwrap();
    stream.set_write_timeout(Some(CLOSE_PATIENCE)).unwrap();
    let exchange = stream.write_all(bytes).and_then(|()| {
        if then_end {
            stream.shutdown(Shutdown::Write)?;
        }
        stream.read_to_end(&mut Vec::new())
    });
    let closed = [ErrorKind::ConnectionReset, ErrorKind::BrokenPipe, ErrorKind::NotConnected];
    if let Err(error) = exchange {
        assert!(closed.contains(&error.kind()), "{address} stayed open after {what}: {error}");
    }
}

fn transfer_address(datanode: &DatanodeInfoProto) -> String {
    format!("{}:{}", datanode.id.ip_addr, datanode.id.xfer_port)
}

/// Runs `send` on every port with the bad inputs that suit it, and checks that the cluster came to no harm.
fn on_every_port(send: impl Fn(&str, Inputs)) {
    // The packets are for blocks that nobody has a token for.
    let cluster = Cluster::start("-D dfs.block.access.token.enable=false");
    let (before, after) = (paths("/before", 0..3), paths("/after", 0..3));
    let client = cluster.client();
    cluster.write(&before);
    wait_until("three replicas", || last_block(&client, &before[0]).locs.len() == 3);
    let (block, pids) = (last_block(&client, &before[0]), cluster.pids());
    let bystander =
        block_on(Connection::open(cluster.in_state("active").rpc(), protocol::HA_SERVICE, "a")).unwrap();

    for node in cluster.nodes() {
        println!("{} is on {} and {}", node.name, node.rpc(), node.http());
        send(node.rpc(), rpc_inputs());
        send(node.http(), http_inputs());
    }
    for datanode in &block.locs {
        send(&transfer_address(datanode), transfer_inputs(&block));
    }

    block_on(bystander.call::<_, Empty>("getServiceStatus", &Empty {})).unwrap();
    assert_eq!(cluster.pids(), pids);
    cluster.write(&after);
    cluster.assert_holds(&[before, after].concat());
    assert_eq!(cluster.fsck_figure("/", "Total files"), 6);
}

#[test]
fn a_bad_frame_closes_its_connection() {
    on_every_port(|address, inputs| {
        for (what, bytes) in inputs {
            assert_closes(address, what, &bytes, false);
        }
    });
}

#[test]
fn cut_and_scrambled_frames_harm_nothing() {
    on_every_port(|address, inputs| {
        let mut random = StdRng::seed_from_u64(2);
        for (what, mut bytes) in inputs {
            bytes.truncate(256);
            for _ in 0..4 {
                assert_closes(address, what, &bytes[..random.random_range(0..bytes.len())], true);
                let at = random.random_range(0..bytes.len());
                bytes[at] = random.random();
                assert_closes(address, what, &bytes, true);
            }
        }
    });
}
