"""A Java client carries on, with no error and no loss, when a NameNode or a DataNode goes away."""

import pytest

from drivers import BLOCK, content, names, read
from harness.staddle import run_staddle
from harness.support import wait_for

FILES_PER_PHASE = 20


@pytest.fixture(scope="module", params=[pytest.param("journal", marks=pytest.mark.staddle_only), "zookeeper"])
def running(request, new_cluster):
    with new_cluster(on_zookeeper=request.param == "zookeeper") as started:
        yield started


class Workload:
    """Threads that write small files, and one stream that stays open throughout."""

    def __init__(self, fs, top):
        self.fs, self.top = fs, top
        self.stream, self.streamed = fs.create(f"{top}/stream"), b""
        self.writers = fs.jvm.java_class("BusyWriters").new(fs, f"{top}/small")

    def make_progress(self):
        piece = content(BLOCK * 2 // 3, len(self.streamed))
        self.stream.write(piece)
        self.stream.hflush()
        self.streamed += piece
        goal = self.writers.count() + FILES_PER_PHASE
        wait_for("more files", lambda: self.writers.count() >= goal or self.writers.errors())
        assert self.writers.errors() == []

    def finish_and_verify(self):
        acknowledged = self.writers.stop()
        assert self.writers.errors() == []
        self.stream.close()
        assert read(self.fs, f"{self.top}/stream") == self.streamed
        assert names(self.fs, f"{self.top}/small") == sorted(acknowledged)
        for name in acknowledged:
            assert read(self.fs, f"{self.top}/small/{name}") == name.encode()


@pytest.fixture
def workload(fs, top):
    started = Workload(fs, top)
    try:
        started.make_progress()
        yield started
    finally:
        started.writers.stop()


def test_killing_each_active_in_turn(cluster, workload):
    for _ in range(2):
        active, standby = cluster.roles()
        cluster.kill(active)
        workload.make_progress()
        cluster.restart(active)
        assert cluster.roles() == (standby, active)
    workload.finish_and_verify()


@pytest.mark.parametrize("tool", ["hadoop", "staddle"])
def test_graceful_failover_and_back(request, cluster, jvm, workload, tool):
    def haadmin(*arguments):
        if tool == "hadoop":
            done = jvm.run_tool("hdfs.tools.DFSHAAdmin", *arguments)
        else:
            done = run_staddle(cluster.conf_dir, "haadmin", *arguments)
        assert done.code == 0, done
        return done.out

    pids = cluster.pids()
    for _ in range(2):
        # A ZKFC refuses a failover until it has seen that its restarted NameNode is well.
        active, standby = cluster.roles() if request.config.getoption("apache") else cluster.settled_roles()
        assert haadmin("-checkHealth", standby) == ""
        assert haadmin("-failover", active, standby).endswith(" successful\n")
        assert haadmin("-getServiceState", standby) == "active\n"
        assert haadmin("-getServiceState", active) == "standby\n"
        workload.make_progress()
    workload.finish_and_verify()
    assert cluster.pids() == pids


def test_the_other_clients_find_the_new_active(cluster, clients, fs, top, tmp_path):
    (tmp_path / "source").write_bytes(b"after")
    active, _ = cluster.roles()
    cluster.kill(active)
    assert fs.mkdirs(f"{top}/ready")
    for name, client in clients.items():
        client.put(tmp_path / "source", f"{top}/{name}")
        assert read(fs, f"{top}/{name}") == b"after"
    cluster.restart(active)
    cluster.roles()


@pytest.mark.parametrize("datanode", ["dn1", "dn2", "dn3"])
def test_killing_a_datanode_in_the_middle_of_a_block(cluster, fs, connect, top, datanode):
    path, data = f"{top}/file", content(2 * BLOCK + 99)
    out = fs.create(path)
    out.write(data[:100_001])
    out.hflush()
    cluster.kill(datanode)
    out.write(data[100_001:])
    out.close()
    assert read(connect(), path) == data

    cluster.restart(datanode)

    def replica_counts():
        return [len(block.getNames()) for block in fs.getFileBlockLocations(path, 0, len(data))]

    wait_for("three replicas of each block", lambda: replica_counts() == [3, 3, 3])
    assert read(connect(), path) == data
