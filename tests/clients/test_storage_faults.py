"""Writers, DataNodes, disks and bytes fail, in a cluster with no DataNode to spare. Everything heals."""

import os
import time
from contextlib import ExitStack, closing

import pytest

from datanodes import (
    Forward,
    blocks,
    contents,
    data_file,
    down,
    flip,
    node_names,
    pipeline,
    running_with,
    wait_until_whole,
)
from drivers import BLOCK, append, content, figure, read, write
from harness.jvm import JavaError, Jvm
from harness.staddle import new_certificates, run_staddle
from harness.support import HOST, free_address, is_listening, wait_for
from writers import BareWriter, addresses, start_writing

pytestmark = pytest.mark.staddle_only

SOCKET_TIMEOUT_SECONDS = 4
SETTINGS = {
    "dfs.blocksize": str(BLOCK),
    "dfs.heartbeat.interval": "300ms",
    "dfs.client.socket-timeout": str(SOCKET_TIMEOUT_SECONDS * 1000),
    "dfs.client.retry.window.base": "10",
    # Off, so that each test shows who found the damage.
    "dfs.datanode.scan.period.hours": "-1",
}


@pytest.fixture(scope="module")
def running(new_cluster, tmp_path_factory):
    """With TLS, since a proof of the cluster secret does not pass through a port forward."""
    tls = {"staddle.tls.dir": str(new_certificates(tmp_path_factory.mktemp("tls")))}
    with new_cluster(SETTINGS | tls) as started:
        yield started


@pytest.fixture
def path(fs, top):
    """A file that does not exist yet, in a cluster whose DataNodes all take blocks."""
    wait_for_datanodes(fs)
    yield f"{top}/file"
    fs.delete(top, True)


@pytest.fixture
def disks(cluster):
    return [cluster.storage(node) for node in cluster.datanodes]


def offered(fs):
    """The addresses that a new block would be written to."""
    located = BareWriter(fs.getClient().getNamenode(), "/probe").add_block()
    fs.delete("/probe", False)
    return addresses(located)


def wait_for_datanodes(fs):
    """Until one that was replaced has registered again, it is offered under its earlier port."""
    wait_for("three DataNodes", lambda: sum(map(is_listening, offered(fs))) == 3)


def write_whole(fs, path, data, disks):
    write(fs, path, data)
    wait_until_whole(fs, path, data, disks)


def test_appends_while_the_standbys_reports_are_delayed(cluster, fs, path, disks):
    active, standby = cluster.roles()
    key = f"dfs.namenode.rpc-address.local.{standby}"
    with ExitStack() as stack:
        forward = stack.enter_context(closing(Forward(fs.getConf().get(key))))
        for node in cluster.datanodes:
            stack.enter_context(running_with(cluster, node, {key: forward.address}))
        wait_for_datanodes(fs)
        data = content(100)
        write_whole(fs, path, data, disks)
        forward.is_open.clear()
        for number in range(20):
            append(fs, path, content(700, number))
            data += content(700, number)
        wait_until_whole(fs, path, data, disks)
        # An open file keeps its inode from being reused, and shows whether it was deleted.
        held = [stack.enter_context(data_file(disk, blocks(fs, path)[0]).open("rb")) for disk in disks]

        cluster.settled_roles()
        assert run_staddle(cluster.conf_dir, "haadmin", "-failover", active, standby).code == 0
        forward.is_open.set()
        wait_until_whole(fs, path, data, disks)
        # Whatever the new active ordered on hearing the old reports is done by the time that this is.
        write_whole(fs, f"{path}.later", data, disks)
        report = run_staddle(cluster.conf_dir, "fsck", path).out
        assert report.endswith("is HEALTHY\n")
        assert (figure(report, "Corrupt blocks"), figure(report, "Under-replicated blocks")) == (0, 0)
        assert fs.getCorruptBlocksCount() == 0
        assert [os.fstat(file.fileno()).st_nlink for file in held] == [1, 1, 1]
        assert read(fs, path) == data


def test_datanodes_behind_port_forwards(cluster, fs, path, disks):
    with ExitStack() as stack:
        forwards = []
        for node in cluster.datanodes:
            hidden = free_address()
            forwards.append(stack.enter_context(closing(Forward(hidden))))
            settings = {
                "dfs.datanode.address": hidden,
                "staddle.datanode.advertised-address": forwards[-1].address,
            }
            stack.enter_context(running_with(cluster, node, settings))
        advertised = {forward.address for forward in forwards}
        wait_for("the advertised addresses", lambda: offered(fs) == advertised)
        write_whole(fs, path, content(BLOCK), disks)
        assert addresses(blocks(fs, path)[0]) == advertised
        assert all(forward.forwarded_bytes > BLOCK for forward in forwards)
        assert read(fs, path) == content(BLOCK)


def test_a_killed_writers_files_are_recovered_through_datanode_restarts(cluster, fs, path, disks, tmp_path):
    # In the middle of a block, and with the last block closed on the DataNodes but `complete` not sent.
    synced = {f"{path}.{length}": content(length) for length in (BLOCK + 1_001, BLOCK)}
    with closing(Jvm(cluster.conf_dir, tmp_path / "writer.log")) as doomed:
        writer = doomed.file_system()
        BareWriter(writer.getClient().getNamenode(), path).add_block()
        for name, data in synced.items():
            start_writing(writer, name, data).hsync()
    for _ in range(2):
        with down(cluster, *cluster.datanodes):
            pass
        wait_for_datanodes(fs)
        for name, data in synced.items():
            assert not fs.isFileClosed(name)
            assert read(fs, name) == data

    for name, data in (synced | {path: b""}).items():
        wait_for("the file to be closed", lambda name=name: fs.recoverLease(name))
        assert read(fs, name) == data
        append(fs, name, b"more")
        wait_until_whole(fs, name, data + b"more", disks)


def test_writes_and_appends_go_on_down_to_one_datanode_and_heal(cluster, fs, path, disks):
    data = content(2 * BLOCK + 99)
    out = start_writing(fs, path, data[:100_001])
    first, second, _ = pipeline(cluster, out)
    with down(cluster, second):
        out.write(data[100_001:-50])
        out.close()
        with down(cluster, first):
            append(fs, path, data[-50:])
            assert read(fs, path) == data
    assert fs.getFileStatus(path).getReplication() == 3
    wait_until_whole(fs, path, data, disks)


def test_the_ack_names_a_frozen_last_datanode(cluster, fs, path, disks):
    data = content(200_000)
    out = start_writing(fs, path, data[:1_000])
    *good, last = pipeline(cluster, out)
    with cluster.frozen(last):
        out.write(data[1_000:])
        out.hflush()
        assert pipeline(cluster, out) == good
        out.close()
    wait_until_whole(fs, path, data, disks)


def test_the_ack_names_a_frozen_last_datanode_before_an_idle_writer_gives_up_on_the_first(new_cluster):
    # A heartbeat after 7 s comes later than the 5 s by which the writer outwaits its first DataNode.
    with new_cluster(SETTINGS | {"dfs.client.socket-timeout": "14000"}, datanodes=2) as (cluster, jvm):
        fs = jvm.file_system()
        out = start_writing(fs, "/idle", b"before")
        both = pipeline(cluster, out)
        with cluster.frozen(both[1]):
            left = wait_for(
                "a DataNode to be dropped", lambda: (now := pipeline(cluster, out)) != both and now
            )
            assert left == both[:1]
            out.write(b" and after")
            out.close()
            assert read(fs, "/idle") == b"before and after"


def test_a_replacement_is_added_to_the_whole_pipeline_even_if_the_namenode_knows_none_of_it(
    jvm, namenode, path
):
    writer = BareWriter(namenode, path)
    block = writer.add_block().getBlock()
    identity = jvm.java_class("org.apache.hadoop.hdfs.protocol.DatanodeID").new(
        HOST, HOST, "unheard", 1, 2, 3, 4
    )
    builder = jvm.java_class("org.apache.hadoop.hdfs.protocol.DatanodeInfo$DatanodeInfoBuilder").new()
    existing = [builder.setNodeID(identity).build()]
    located = namenode.getAdditionalDatanode(path, writer.inode, block, existing, ["DS-1"], [], 1, "holder")
    kept, added = (node.getDatanodeUuid() for node in located.getLocations())
    assert kept == "unheard" != added
    assert (located.getStorageIDs()[0], located.getStorageTypes()) == ("DS-1", ["DISK", "DISK"])


def idle_and_carry_on(fs, path, seconds):
    out = start_writing(fs, path, b"before")
    stamp = blocks(fs, path)[0].getBlock().getGenerationStamp()
    time.sleep(seconds)
    out.write(b" and after")
    out.hsync()
    assert len(out.getWrappedStream().getPipeline()) == 3
    out.close()
    assert blocks(fs, path)[0].getBlock().getGenerationStamp() == stamp
    assert read(fs, path) == b"before and after"


def test_a_writer_idles_for_longer_than_the_socket_timeout(fs, path):
    idle_and_carry_on(fs, path, SOCKET_TIMEOUT_SECONDS + 1)


@pytest.mark.full
def test_a_writer_idles_for_two_minutes_under_the_default_timers(new_cluster):
    with new_cluster() as (_, jvm):
        fs = jvm.file_system()
        wait_for_datanodes(fs)
        idle_and_carry_on(fs, "/idle", 120)


def test_damage_that_a_reader_finds_is_healed(fs, path, disks):
    data = content(100_000)
    write_whole(fs, path, data, disks)
    damaged = data_file(disks[0], blocks(fs, path)[0])
    flip(damaged, 70_000)

    def read_until_replaced():
        assert read(fs, path) == data
        return contents(damaged) == data

    wait_for("a reader to meet the damage", read_until_replaced)
    wait_until_whole(fs, path, data, disks)


def test_damage_that_the_scanner_finds_is_healed(cluster, fs, path, disks):
    data = content(BLOCK + 1)
    write_whole(fs, path, data, disks)
    flipped, vanished = (data_file(disks[0], located) for located in blocks(fs, path))
    settings = {"dfs.datanode.scan.period.hours": "200ms", "dfs.block.scanner.volume.bytes.per.second": "50m"}
    with running_with(cluster, "dn1", settings):
        wait_for_datanodes(fs)
        flip(flipped, BLOCK - 1)
        vanished.unlink()
        wait_until_whole(fs, path, data, disks)


def test_damage_that_a_copy_finds_is_not_spread_or_offered_and_is_healed(cluster, fs, path, disks):
    data = content(600_000)
    out = fs.create(path, False, 4096, 2, BLOCK)
    out.write(data)
    out.close()
    wait_for("two replicas", lambda: len(blocks(fs, path)[0].getLocations()) == 2)
    bad, good = node_names(cluster, blocks(fs, path)[0].getLocations())
    flip(data_file(cluster.storage(bad), blocks(fs, path)[0]), 500_000)

    def holders():
        return node_names(cluster, blocks(fs, path)[0].getLocations())

    with down(cluster, good):
        fs.setReplication(path, 3)
        wait_for("the copy to find the damage", lambda: holders() == [good])
        with down(cluster, bad):
            pass
        write(fs, f"{path}.later", b"x")
        assert holders() == [good]
    wait_until_whole(fs, path, data, disks)


def test_with_every_replica_damaged_the_read_fails_and_nothing_is_deleted(fs, path, disks):
    write_whole(fs, path, content(1_000), disks)
    files = [data_file(disk, blocks(fs, path)[0]) for disk in disks]
    for file in files:
        flip(file, 999)
    with pytest.raises(JavaError) as caught:
        read(fs, path)
    # Java gives up with the first if a reshuffle of the locations leads to the DataNode it has just left.
    assert caught.value.name in (
        "org.apache.hadoop.fs.ChecksumException",
        "org.apache.hadoop.hdfs.BlockMissingException",
    )
    assert path in caught.value.message
    write_whole(fs, f"{path}.later", b"x", disks)
    assert [contents(file)[:999] for file in files] == [content(1_000)[:999]] * 3


def test_a_failed_disks_blocks_are_copied_at_once_and_its_writer_goes_on(cluster, fs, path, disks, tmp_path):
    extra, data = tmp_path / "disk", content(4 * BLOCK)
    with running_with(cluster, "dn1", {"dfs.datanode.data.dir": f"{disks[0]},{extra}"}):
        wait_for_datanodes(fs)
        write_whole(fs, path, data, [*disks, extra])
        streams = {name: start_writing(fs, name, b"before") for name in (f"{path}.a", f"{path}.b")}
        assert len(list(extra.glob("blocks/*/*/*.meta"))) == 2
        assert len(list(extra.glob("blocks/*/*/*.open"))) == 1
        extra.rename(tmp_path / "pulled")
        # The NameNode would take ten minutes to declare a DataNode dead.
        wait_until_whole(fs, path, data, disks)
        for name, out in streams.items():
            out.write(b" and after")
            out.close()
            wait_until_whole(fs, name, b"before and after", disks)


def test_a_datanode_that_missed_a_truncation_is_brought_level(cluster, fs, path, disks):
    data = content(BLOCK + 5_000)
    write_whole(fs, path, data, disks)
    with down(cluster, "dn2"):
        assert fs.truncate(path, BLOCK + 777) is False
        wait_for("the truncation", lambda: fs.isFileClosed(path))
    wait_until_whole(fs, path, data[: BLOCK + 777], disks)
    assert read(fs, path) == data[: BLOCK + 777]
