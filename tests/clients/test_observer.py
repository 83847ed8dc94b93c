"""Hadoop's ObserverReadProxyProvider against an active and an observer."""

import pytest

from drivers import BLOCK, NOT_FOUND, content, names, read, throws, write
from harness.support import wait_for

pytestmark = pytest.mark.staddle_only

PROVIDER = "org.apache.hadoop.hdfs.server.namenode.ha.ObserverReadProxyProvider"
# A call that goes to a frozen active fails, instead of being tried for minutes.
OBSERVING = {
    "dfs.client.failover.proxy.provider.local": PROVIDER,
    "dfs.client.failover.max.attempts": "3",
    "ipc.client.rpc-timeout.ms": "20000",
}
RETRY_ON_ACTIVE = "org.apache.hadoop.ipc.ObserverRetryOnActiveException"


@pytest.fixture(scope="module")
def running(new_cluster):
    with new_cluster({"dfs.blocksize": str(BLOCK), "staddle.namenode.hold": "2s"}) as (cluster, jvm):
        _, standby = cluster.roles()
        # --forcemanual asks for a confirmation.
        answer = jvm.java_class("java.io.ByteArrayInputStream").new(b"Y\n")
        jvm.java_class("java.lang.System").setIn(answer)
        done = jvm.run_tool("hdfs.tools.DFSHAAdmin", "-transitionToObserver", "--forcemanual", standby)
        assert done.code == 0, done
        assert jvm.run_tool("hdfs.tools.DFSHAAdmin", "-getServiceState", standby).out == "observer\n"
        yield cluster, jvm


@pytest.fixture
def active(cluster):
    return wait_for(
        "an active", lambda: next((n for n in ("nn1", "nn2") if cluster.state(n) == "active"), None)
    )


@pytest.fixture
def observer(active):
    return "nn2" if active == "nn1" else "nn1"


@pytest.fixture
def reader(connect, top):
    """Its first read syncs with the active and finds the observer."""
    client = connect(settings=OBSERVING)
    assert client.exists(top)
    return client


def test_reads_are_served_while_the_active_is_frozen(cluster, fs, reader, top, active):
    data = content(2 * BLOCK + 5)
    write(reader, f"{top}/file", data)
    assert read(reader, f"{top}/file") == data

    def hosts(client):
        return [
            sorted(block.getNames()) for block in client.getFileBlockLocations(f"{top}/file", 0, len(data))
        ]

    wait_for("the active to know every replica", lambda: [len(block) for block in hosts(fs)] == [3, 3, 3])
    expected = hosts(fs)
    wait_for("the observer to know them", lambda: hosts(reader) == expected)
    with cluster.frozen(active):
        assert names(reader, top) == ["file"]
        assert reader.getContentSummary(top).getLength() == len(data)
        assert hosts(reader) == expected
        assert read(reader, f"{top}/file") == data
        with throws(NOT_FOUND):
            reader.getFileStatus(f"{top}/missing")


def test_a_client_reads_its_own_writes(reader, top):
    for number in range(100):
        assert reader.mkdirs(f"{top}/{number}")
        assert reader.exists(f"{top}/{number}")
        assert reader.delete(f"{top}/{number}", False)
        assert not reader.exists(f"{top}/{number}")


def test_a_file_that_is_being_written_can_be_read(reader, top):
    out = reader.create(f"{top}/open")
    out.write(b"flushed")
    out.hflush()
    assert read(reader, f"{top}/open") == b"flushed"
    out.close()


def test_msync_shows_another_clients_write(cluster, fs, reader, top, active, observer):
    with cluster.frozen(observer):
        assert fs.mkdirs(f"{top}/theirs")
        reader.msync()
    with cluster.frozen(active):
        assert reader.exists(f"{top}/theirs")


def test_a_lagging_observer_sends_the_client_to_the_active(cluster, jvm, reader, top, observer):
    """A client that claims a state from the future finds every observer behind."""
    seen = jvm.java_class("org.apache.hadoop.hdfs.ClientGSIContext").new()
    header = jvm.java_class("org.apache.hadoop.ipc.protobuf.RpcHeaderProtos$RpcResponseHeaderProto")
    seen.receiveResponseState(header.newBuilder().setStateId(1 << 40).buildPartial())
    address = jvm.java_class("org.apache.hadoop.net.NetUtils").createSocketAddr(cluster.rpc_address(observer))
    user = jvm.java_class("org.apache.hadoop.security.UserGroupInformation").getCurrentUser()
    proxies = jvm.java_class("org.apache.hadoop.hdfs.NameNodeProxiesClient")
    direct = proxies.createProxyWithAlignmentContext(address, reader.getConf(), user, False, None, seen)
    with throws(RETRY_ON_ACTIVE, "the client has seen"):
        direct.getFileInfo(top)


def test_the_active_serves_while_the_observer_is_down(cluster, reader, top, observer):
    cluster.kill(observer)
    assert reader.mkdirs(f"{top}/after")
    assert names(reader, top) == ["after"]
