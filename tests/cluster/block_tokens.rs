//! Block tokens from a real NameNode at real DataNodes, encrypted transfers, and a flood on the transfer port.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use staddle_client::{Client, ClientError, CreateOptions};
use staddle_proto::{
    hadoop::*,
    packet::{Op, encode_request, parse_delimited},
};
use staddle_rpc::exception;
use staddle_security::block_token::Identifier;

use crate::{
    files::paths,
    harness::{Cluster, PATIENCE, block_on, wait_until},
    streams::{content, holder, last_block, read},
};

const SMALL: &str = "--namenodes 1 --journalnodes 1";
const MEBIBYTE: usize = 1 << 20;

fn put(client: &Client, path: &str, length: usize) {
    let mut writer = block_on(client.create(path, CreateOptions::default())).unwrap();
    block_on(writer.write(content(length))).unwrap();
    block_on(writer.close()).unwrap();
}

fn connect(block: &LocatedBlockProto) -> TcpStream {
    let id = &block.locs[0].id;
    let stream = TcpStream::connect((&*id.ip_addr, id.xfer_port as u16)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

fn read_request(block: &LocatedBlockProto, token: &TokenProto) -> Vec<u8> {
    let base_header = BaseHeaderProto { block: block.b.clone(), token: Some(token.clone()) };
    let header = ClientOperationHeaderProto { base_header, client_name: "test".into() };
    encode_request(
        Op::ReadBlock,
        &OpReadBlockProto { header, len: block.b.num_bytes(), ..Default::default() },
    )
}

/// What the block's first DataNode says to a reader with this token, who makes no handshake.
fn try_read(block: &LocatedBlockProto, token: &TokenProto) -> Status {
    let (mut stream, mut received) = (connect(block), Vec::new());
    stream.write_all(&read_request(block, token)).unwrap();
    loop {
        if let Some((response, _)) = parse_delimited::<BlockOpResponseProto>(&received).unwrap() {
            return response.status();
        }
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        received.extend(byte);
    }
}

#[test]
fn tokens_go_only_to_those_who_may_use_them_and_outlive_their_namenode() {
    let cluster = Cluster::start("--datanodes 1 -D dfs.replication=1");
    let (owner, eve) = (cluster.client(), cluster.client_of("eve"));
    put(&owner, "/secret", 1000);
    for command in ["fs -chmod 600 /secret", "fs -mkdir /eve", "fs -chown eve /eve"] {
        cluster.staddle(command).success();
    }
    let secret = last_block(&owner, "/secret");

    let listing = GetListingRequestProto { src: "/secret".into(), need_location: true, ..Default::default() };
    let listing: GetListingResponseProto = block_on(eve.call("getListing", &listing)).unwrap();
    let listed = listing.dir_list.unwrap().partial_listing.remove(0).locations.unwrap().blocks.remove(0);
    assert_eq!(listed.block_token, TokenProto::default());
    let by_handle =
        GetLocatedFileInfoRequestProto { src: Some("/secret".into()), need_block_token: Some(true) };
    let by_handle = |client: &Client| {
        block_on(client.call::<_, GetFileInfoResponseProto>("getLocatedFileInfo", &by_handle))
    };
    assert!(by_handle(&eve).unwrap_err().is(exception::ACCESS_CONTROL));
    let located = by_handle(&owner).unwrap().fs.unwrap().locations.unwrap().blocks.remove(0);
    assert_eq!(try_read(&secret, &located.block_token), Status::Success);

    let mut writer = block_on(eve.create("/eve/own", CreateOptions::default())).unwrap();
    block_on(writer.write(content(10))).unwrap();
    block_on(writer.hflush()).unwrap();
    let (src, client_name) = ("/eve/own".into(), eve.name().into());
    let copy = GetAdditionalDatanodeRequestProto { src, client_name, blk: listed.b, ..Default::default() };
    let copy: Result<GetAdditionalDatanodeResponseProto, _> =
        block_on(eve.call("getAdditionalDatanode", &copy));
    assert!(
        matches!(&copy, Err(ClientError::Remote(it)) if it.message.contains("is not the block being written"))
    );
    assert_eq!(try_read(&secret, &last_block(&eve, "/eve/own").block_token), Status::ErrorAccessToken);
    let line =
        format!("ugi=\"eve\" (auth:TOKEN)\tip=/127.0.0.1\tcmd=readBlock\tsrc=blk_{}\t", secret.b.block_id);
    let log = fs::read_to_string(cluster.node("dn1").log).unwrap();
    assert!(log.contains(&line), "{log}");

    cluster.fail_over();
    assert_eq!(try_read(&secret, &secret.block_token), Status::Success);
    block_on(writer.close()).unwrap();
}

#[test]
fn keys_roll_tokens_expire_and_an_open_file_gets_fresh_ones() {
    let quick = "-D dfs.block.access.token.lifetime=5s -D dfs.block.access.key.update.interval=1s";
    let cluster =
        Cluster::start(&format!("{SMALL} --datanodes 1 -D dfs.replication=1 -D dfs.blocksize=1m {quick}"));
    let client = cluster.client();
    put(&client, "/file", 2 * MEBIBYTE + 1);
    let mut reader = block_on(client.open("/file")).unwrap();
    let early = last_block(&client, "/file");
    wait_until("the token to expire", || try_read(&early, &early.block_token) == Status::ErrorAccessToken);

    let key = |block: &LocatedBlockProto| Identifier::decode(&block.block_token.identifier).unwrap().key_id;
    wait_until("another key", || key(&last_block(&client, "/file")) != key(&early));
    let mut bytes = Vec::new();
    while let Some(piece) = block_on(reader.read()).unwrap() {
        bytes.extend(piece);
    }
    assert!(bytes == content(2 * MEBIBYTE + 1));
}

#[test]
fn encrypted_writes_recover_and_are_repaired_and_plain_readers_are_refused() {
    let cluster = Cluster::start(&format!("{SMALL} --datanodes 5 -D dfs.encrypt.data.transfer=true"));
    let (client, data) = (cluster.client(), content(400_000));
    let mut writer = block_on(client.create("/file", CreateOptions::default())).unwrap();
    block_on(writer.write(data.slice(..100_001))).unwrap();
    block_on(writer.hflush()).unwrap();
    cluster.kill(&[&holder(&cluster, &last_block(&client, "/file"), 1).name]);
    block_on(writer.write(data.slice(100_001..))).unwrap();
    block_on(writer.close()).unwrap();
    assert!(read(&client, "/file", 0..usize::MAX) == data);
    assert!(block_on(client.checksum("/file", true)).unwrap().is_some());

    cluster.staddle("fs -setrep 4 /file").success();
    wait_until("a fourth replica", || last_block(&client, "/file").locs.len() == 4);
    let block = last_block(&client, "/file");
    assert_eq!(try_read(&block, &block.block_token), Status::ErrorAccessToken);
}

#[test]
fn ten_thousand_strangers_and_a_flooder_leave_a_datanode_small_and_serving() {
    const STRANGERS: usize = 10_000;
    const THREADS: usize = 32;
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let limit = format!("-D dfs.datanode.max.transfer.threads={THREADS}");
    let cluster = Cluster::start(&format!("{SMALL} --datanodes 1 -D dfs.replication=1 {limit}"));
    put(&cluster.client(), "/large", 16 * MEBIBYTE);
    let block = last_block(&cluster.client_of("flooder"), "/large");

    // Nothing, part of an op, and a declared 256 KiB of which a little or a lot arrives.
    let declared = [0, 28, Op::WriteBlock as u8, 0x80, 0x80, 0x10];
    let openings = [&[][..], &declared[..2], &declared, &[&declared[..], &[0; 40_000]].concat()];
    let send = |bytes: &[u8]| {
        let mut stream = connect(&block);
        stream.set_nonblocking(true).unwrap();
        // It may have been shed already.
        _ = stream.write(bytes);
        stream
    };
    let mut strangers = Vec::from_iter(openings.iter().cycle().take(STRANGERS).map(|bytes| send(bytes)));
    let flood = read_request(&block, &block.block_token).repeat(100);
    let _flooders = Vec::from_iter((0..4 * THREADS).map(|_| send(&flood)));
    let datanode = cluster.node("dn1");
    wait_until("the flooder to have every thread", || {
        fs::read_to_string(&datanode.log).unwrap().contains("max.transfer.threads are busy")
    });

    for path in paths("/during", 0..3) {
        strangers.iter_mut().for_each(|stream| _ = stream.write(&[0]));
        cluster.write(std::slice::from_ref(&path));
        cluster.assert_holds(&[path]);
    }
    let status = fs::read_to_string(format!("/proc/{}/status", datanode.pid.unwrap())).unwrap();
    let figure = |name: &str| -> usize {
        status.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    println!("peak of {} KiB, {} threads", figure("VmHWM:"), figure("Threads:"));
    assert!(figure("VmHWM:") < 256 << 10, "{status}");
    assert!(fs::metadata(&datanode.log).unwrap().len() < MEBIBYTE as u64);
}
