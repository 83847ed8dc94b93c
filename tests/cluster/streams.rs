//! The client's read and write streams, and the shell on top of them.

use std::{
    fs,
    ops::Range,
    os::unix::fs::{FileExt, symlink},
};

use bytes::Bytes;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use staddle_client::{Client, CreateOptions};
use staddle_proto::hadoop::{
    GetBlockLocationsRequestProto, GetBlockLocationsResponseProto, LocatedBlockProto,
};

use crate::harness::{Cluster, Node, block_on, files_under, wait_until};

const BLOCK_BYTES: usize = 1 << 20;
const OPTIONS: &str = "-D dfs.blocksize=1m -D dfs.ls.limit=3";

/// The DataNode at `position` among the block's locations.
pub fn holder(cluster: &Cluster, block: &LocatedBlockProto, position: usize) -> Node {
    let http = Some(format!("127.0.0.1:{}", block.locs[position].id.info_port));
    cluster.nodes().into_iter().find(|node| node.http == http).unwrap()
}

fn damage(cluster: &Cluster, block: &LocatedBlockProto, position: usize) {
    let name = format!("blk_{}", block.b.block_id);
    let files = files_under(&holder(cluster, block, position).dir);
    let replica = files.iter().find(|file| file.ends_with(&name)).unwrap();
    fs::File::options().write(true).open(replica).unwrap().write_all_at(b"damage", 300_000).unwrap();
}

pub fn content(length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    StdRng::seed_from_u64(length as u64).fill(&mut bytes[..]);
    bytes.into()
}

pub fn read(client: &Client, path: &str, range: Range<usize>) -> Vec<u8> {
    let mut reader = block_on(client.open(path)).unwrap();
    reader.set_range(range.start as u64..range.end as u64);
    let mut all = Vec::new();
    while let Some(bytes) = block_on(reader.read()).unwrap() {
        all.extend_from_slice(&bytes);
    }
    all
}

pub fn last_block(client: &Client, path: &str) -> LocatedBlockProto {
    let request = GetBlockLocationsRequestProto { src: path.into(), offset: 0, length: 1 };
    let response: GetBlockLocationsResponseProto =
        block_on(client.call("getBlockLocations", &request)).unwrap();
    response.locations.unwrap().last_block.unwrap()
}

#[test]
fn flushed_bytes_are_visible_and_any_range_reads_back() {
    let cluster = Cluster::start(OPTIONS);
    let (client, data) = (cluster.client(), content(2 * BLOCK_BYTES + 70_000));
    let mut writer = block_on(client.create("/file", CreateOptions::default())).unwrap();
    let ends =
        [0, 0, 1, 1, 511, 512, 512, 513, 70_000, BLOCK_BYTES, BLOCK_BYTES, BLOCK_BYTES + 5, data.len()];
    for (step, pair) in ends.windows(2).enumerate() {
        block_on(writer.write(data.slice(pair[0]..pair[1]))).unwrap();
        if step % 2 == 0 { block_on(writer.hflush()) } else { block_on(writer.hsync()) }.unwrap();
        assert!(read(&client, "/file", 0..usize::MAX) == data[..pair[1]], "flushed to {}", pair[1]);
    }
    block_on(writer.close()).unwrap();
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..20 {
        let start = random.random_range(0..data.len());
        let range = start..random.random_range(start..data.len());
        assert!(read(&client, "/file", range.clone()) == data[range.clone()], "{range:?}");
    }
}

#[test]
fn a_write_outlives_two_of_its_datanodes_and_the_active() {
    let cluster = Cluster::start(OPTIONS);
    cluster.await_datanodes(3);
    let (client, data) = (cluster.client(), content(BLOCK_BYTES + 5000));
    let mut writer = block_on(client.create("/file", CreateOptions::default())).unwrap();
    for (range, victim) in [(0..1000, 2), (1000..300_000, 0)] {
        block_on(writer.write(data.slice(range))).unwrap();
        block_on(writer.hflush()).unwrap();
        cluster.kill(&[&holder(&cluster, &last_block(&client, "/file"), victim).name]);
    }
    cluster.kill(&[&cluster.in_state("active").name]);
    block_on(writer.write(data.slice(300_000..))).unwrap();
    block_on(writer.close()).unwrap();
    assert!(read(&client, "/file", 0..usize::MAX) == data);
}

#[test]
fn appends_start_and_flush_anywhere_and_keep_the_checksum() {
    let cluster = Cluster::start(OPTIONS);
    let (client, data) = (cluster.client(), content(2 * BLOCK_BYTES + 700));
    block_on(block_on(client.create("/file", CreateOptions::default())).unwrap().close()).unwrap();
    let ends = [0, 0, 1, 1, 9, 512, 700, 1030, BLOCK_BYTES - 1, BLOCK_BYTES, BLOCK_BYTES + 5, data.len()];
    for pair in ends.windows(2) {
        let mut writer = block_on(client.append("/file")).unwrap();
        let middle = pair[0].midpoint(pair[1]);
        block_on(writer.write(data.slice(pair[0]..middle))).unwrap();
        block_on(writer.hflush()).unwrap();
        assert!(read(&client, "/file", 0..usize::MAX) == data[..middle], "flushed to {middle}");
        block_on(writer.write(data.slice(middle..pair[1]))).unwrap();
        block_on(writer.close()).unwrap();
    }
    let mut writer = block_on(client.append_in_new_block("/file")).unwrap();
    block_on(writer.write(data.slice(..3))).unwrap();
    block_on(writer.close()).unwrap();
    assert_eq!(last_block(&client, "/file").b.num_bytes(), 3);

    let whole = [&data[..], &data[..3]].concat();
    assert!(read(&client, "/file", 0..usize::MAX) == whole);
    let composite = block_on(client.checksum("/file", true)).unwrap().unwrap();
    assert_eq!(composite.algorithm, "COMPOSITE-CRC32C");
    assert_eq!(composite.bytes, staddle_proto::checksum::Checksum::DEFAULT.crc(&whole).to_be_bytes());
}

#[test]
fn damaged_bytes_are_never_returned() {
    let cluster = Cluster::start(OPTIONS);
    cluster.await_datanodes(3);
    let (client, data) = (cluster.client(), content(BLOCK_BYTES));
    fs::write(cluster.home.path().join("data"), &data).unwrap();
    cluster.staddle("fs -put data /three").success();
    cluster.staddle("fs -put -l data /one").success();

    // A file closes with its first replica.
    wait_until("three replicas", || last_block(&client, "/three").locs.len() == 3);
    let block = last_block(&client, "/three");
    (0..2).for_each(|position| damage(&cluster, &block, position));
    assert!(read(&client, "/three", 0..usize::MAX) == data);

    let block = last_block(&client, "/one");
    damage(&cluster, &block, 0);
    cluster
        .staddle("fs -get -f /one data")
        .refusal(&[&format!("no good replica of blk_{}", block.b.block_id)]);
    assert!(
        fs::read(cluster.home.path().join("data")).unwrap() == data
            && !fs::read_dir(cluster.home.path()).unwrap().any(|entry| entry
                .unwrap()
                .path()
                .extension()
                .is_some_and(|it| it == "_COPYING_"))
    );
    assert_eq!(cluster.staddle("fsck /one").code, Some(1));
    assert!(cluster.staddle("fsck /one -list-corruptfileblocks").out.ends_with("has 1 CORRUPT blocks\n"));
}

#[test]
fn the_shell_stores_finds_moves_and_removes_a_tree() {
    let cluster = Cluster::start(OPTIONS);
    let names = ["a", "a._COPYING_", "b b", "sub/empty", "sub/é"];
    let content_of = |name: &str| content(if name == "sub/empty" { 0 } else { name.len() * 100_000 });
    fs::create_dir_all(cluster.home.path().join("tree/sub")).unwrap();
    for name in names {
        fs::write(cluster.home.path().join("tree").join(name), content_of(name)).unwrap();
    }
    symlink("nowhere", cluster.home.path().join("tree/dangling")).unwrap();
    cluster.staddle("fs -put tree /").success();
    cluster.staddle("fs -get /tree copy").success();
    assert_eq!(files_under(&cluster.home.path().join("copy")).len(), names.len());
    for name in names {
        assert!(fs::read(cluster.home.path().join("copy").join(name)).unwrap() == content_of(name), "{name}");
    }
    assert_eq!(
        cluster.staddle("fs -ls -C /tree").success(),
        "/tree/a\n/tree/a._COPYING_\n/tree/b b\n/tree/sub\n"
    );
    assert_eq!(cluster.staddle("fs -du -s /tree/[a]").success(), "100000  300000  /tree/a\n");
    assert!(cluster.staddle("fsck /tree").success().ends_with("is HEALTHY\n"));

    cluster.staddle("fs -put tree/a /tree").refusal(&["put: `/tree/a': File exists\n"]);
    cluster.staddle("fs -rm /tree").refusal(&["rm: `/tree': Is a directory\n"]);
    cluster.staddle("fs -cat /no*").refusal(&["cat: `/no*': No such file or directory\n"]);
    let missing = cluster.staddle("fsck /none");
    assert_eq!((missing.code, missing.err.as_str()), (Some(255), "fsck: Path '/none' does not exist\n"));

    cluster.staddle("fs -mv /tree/a* /tree/sub").success();
    cluster.staddle("fs -D fs.trash.interval=1 -rm -r /tree/sub").success();
    assert_eq!(
        cluster.staddle("fs -ls -C .Trash/Current/tree/sub/a").success(),
        ".Trash/Current/tree/sub/a\n"
    );
    assert_eq!(cluster.staddle("fs -rm -r /tree").success(), "Deleted /tree\n");
}
