"""Clients that meet a takeover, Hadoop's own admin tools, and the election on ZooKeeper."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from drivers import GoClient, NativeClient, names, read
from harness.jvm import Jvm
from harness.staddle import StaddleCluster, run_staddle
from harness.support import PATIENCE_SECONDS, free_address, wait_for
from harness.zookeeper import zookeeper

pytestmark = pytest.mark.staddle_only

# However loaded the machine is, a standby keeps a call until the takeover has ended.
PATIENT = {"staddle.namenode.hold": f"{PATIENCE_SECONDS}s"}
SESSION = {"ha.zookeeper.session-timeout.ms": "4000"}


@pytest.fixture(scope="module")
def running(new_cluster):
    with new_cluster(PATIENT) as started:
        yield started


def haadmin(cluster, *arguments):
    done = run_staddle(cluster.conf_dir, "haadmin", *arguments)
    assert done.code == 0, done


def zkfc_of(namenode):
    return namenode.replace("nn", "zkfc")


@contextmanager
def arrivals(cluster, fs, top, source):
    """New Go and hdfs-native clients set out to write, and must have succeeded after the block."""
    clients = {
        "go": lambda: GoClient(cluster.conf_dir),
        "native": lambda: NativeClient(cluster.conf_dir),
    }
    source.write_bytes(b"arrived")
    with ThreadPoolExecutor(2 * len(clients)) as pool:
        writes = [pool.submit(make().put, source, f"{top}/{name}-file") for name, make in clients.items()]
        writes += [pool.submit(make().mkdir, f"{top}/{name}-dir") for name, make in clients.items()]
        yield
    for write in writes:
        write.result()
    assert names(fs, top) == ["go-dir", "go-file", "native-dir", "native-file"]
    assert [read(fs, f"{top}/{name}-file") for name in clients] == [b"arrived"] * 2


@pytest.fixture(params=[("nn1", "nn2"), ("nn2", "nn1")], ids="-to-".join)
def roles(request, cluster):
    """Each NameNode is the active in turn, since these clients try them in a fixed order."""
    active, standby = request.param
    cluster.settled_roles()
    haadmin(cluster, "-failover", standby, active)
    assert cluster.settled_roles() == request.param
    return request.param


class TestClientsThatArriveDuringATakeover:
    def test_after_kill_9(self, cluster, fs, top, tmp_path, roles):
        active, _ = roles
        cluster.kill(active)
        wait_for("it to die", lambda: active not in cluster.pids())
        with arrivals(cluster, fs, top, tmp_path / "source"):
            pass
        cluster.restart(active)

    def test_that_is_graceful(self, cluster, fs, top, tmp_path, roles):
        active, _ = roles
        # It takes milliseconds, so it is held open between its two steps. Either NameNode may then win.
        with cluster.frozen("zkfc1", "zkfc2") as thaw:
            haadmin(cluster, "-transitionToStandby", "--forcemanual", active)
            with arrivals(cluster, fs, top, tmp_path / "source"):
                time.sleep(0.3)
                thaw()

    def test_from_a_frozen_namenode(self, cluster, fs, top, tmp_path, roles):
        """Neither client has a timeout, so one that tries the frozen NameNode first waits for it."""
        active, standby = roles
        with cluster.frozen(active) as thaw, arrivals(cluster, fs, top, tmp_path / "source"):
            wait_for("the takeover", lambda: cluster.state(standby) == "active")
            thaw()


def test_the_generated_configuration_frees_java_from_a_frozen_namenode(cluster, fs, top):
    active, _ = cluster.settled_roles()
    assert fs.mkdirs(f"{top}/before")
    with cluster.frozen(active):
        assert fs.mkdirs(f"{top}/during")
    # Hadoop's default is two minutes.
    assert fs.getConf().get("ipc.client.rpc-timeout.ms") == "5000"


@pytest.mark.parametrize(
    "command",
    [
        "DFSAdmin -safemode get",
        "DFSAdmin -safemode wait",
        "DFSAdmin -saveNamespace",
        "DFSAdmin -saveNamespace -beforeShutdown",
        "DFSHAAdmin -getServiceState nn2",
        "DFSHAAdmin -checkHealth nn1",
    ],
)
def test_hadoops_tools_and_ours_print_the_same(cluster, jvm, command):
    cluster.settled_roles()
    tool, *arguments = command.split()
    theirs = jvm.run_tool(f"hdfs.tools.{tool}", *arguments)
    ours = run_staddle(cluster.conf_dir, "dfsadmin" if tool == "DFSAdmin" else "haadmin", *arguments)
    # Java adds the name that it finds for a numeric address.
    assert (ours.code, ours.out) == (0, theirs.out.replace("localhost/", "/"))
    assert theirs.code == 0, theirs


def test_hadoops_dfsadmin_rolls_edits_and_gets_no_image_without_kerberos(cluster, jvm, tmp_path):
    rolled = jvm.run_tool("hdfs.tools.DFSAdmin", "-rollEdits")
    assert rolled.out.startswith("Successfully rolled edit logs.\nNew segment starts at txid "), rolled
    refused = jvm.run_tool("hdfs.tools.DFSAdmin", "-fetchImage", str(tmp_path))
    assert (refused.code, list(tmp_path.iterdir())) == (255, [])
    assert "403" in refused.err
    assert run_staddle(cluster.conf_dir, "dfsadmin", "-fetchImage", str(tmp_path)).code == 0
    assert [image.name[:8] for image in tmp_path.iterdir()] == ["fsimage_"]


@pytest.mark.full
def test_hadoops_haadmin_in_manual_mode(new_cluster):
    with new_cluster({"dfs.ha.automatic-failover.enabled": "false"}) as (cluster, jvm):
        for command, states in [
            ("-failover nn1 nn2", "standby active"),
            ("-transitionToObserver nn1", "observer active"),
            ("-transitionToStandby nn1", "standby active"),
            ("-transitionToStandby nn2", "standby standby"),
            ("-transitionToActive nn1", "active standby"),
        ]:
            done = jvm.run_tool("hdfs.tools.DFSHAAdmin", *command.split())
            assert done.code == 0, done
            listed = jvm.run_tool("hdfs.tools.DFSHAAdmin", "-getAllServiceState").out
            assert listed.split()[1::2] == states.split()
        cluster.kill("nn1")
        done = jvm.run_tool("hdfs.tools.DFSHAAdmin", "-failover", "nn1", "nn2")
        assert (done.code, cluster.state("nn2")) == (0, "active"), done


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """A cluster and the ZooKeeper that it elects on."""
    directory = tmp_path_factory.mktemp("zookeeper")
    with (
        zookeeper(directory / "zk") as server,
        StaddleCluster(directory / "staddle", SESSION, server.address) as cluster,
    ):
        yield cluster, server


class TestOnZooKeeper:
    @staticmethod
    def write(cluster, path):
        done = run_staddle(cluster.conf_dir, "fs", "-mkdir", path)
        assert done.code == 0, done

    @pytest.mark.full
    def test_a_lost_machine_is_replaced_and_returns_as_a_standby(self, pair):
        cluster, _ = pair
        active, standby = cluster.settled_roles()
        with cluster.frozen(active, zkfc_of(active)):
            self.write(cluster, "/after-the-loss")
        assert cluster.settled_roles() == (standby, active)

    def test_the_active_and_its_zkfc_restart_while_zookeeper_is_unreachable(self, pair):
        cluster, server = pair
        active, _ = cluster.settled_roles()
        os.kill(server.pid, signal.SIGSTOP)
        try:
            wait_for("the outage to show", lambda: cluster.detail(zkfc_of(active)))
            self.write(cluster, "/during-the-outage")
            for node in (active, zkfc_of(active)):
                cluster.kill(node)
                cluster.restart(node)
            for zkfc in ("zkfc1", "zkfc2"):
                cause = f"no election is possible: ZooKeeper at {server.address}"
                wait_for("the cause", lambda zkfc=zkfc, cause=cause: cause in (cluster.detail(zkfc) or ""))
            assert [cluster.state("nn1"), cluster.state("nn2")] == ["standby", "standby"]
        finally:
            os.kill(server.pid, signal.SIGCONT)
        self.write(cluster, "/during-the-outage/after")
        cluster.settled_roles()

    @pytest.mark.full
    def test_format_zk(self, pair):
        cluster, server = pair

        def format_zk(*arguments):
            return run_staddle(cluster.conf_dir, "zkfc", "-formatZK", *arguments).code

        fresh = ("-D", "ha.zookeeper.parent-znode=/fresh/parent")
        assert [format_zk("-nonInteractive", *fresh) for _ in range(2)] == [0, 2]
        assert format_zk(*fresh) == 2
        assert format_zk("-D", f"ha.zookeeper.quorum={free_address()}") == 6
        assert format_zk("-sideways") == 1

        with closing(Jvm(cluster.conf_dir, cluster.directory / "java.log")) as jvm:
            client = jvm.java_class("org.apache.zookeeper.ZooKeeper").new(server.address, 30_000, None)
            parent = jvm.file_system().getConf().get("ha.zookeeper.parent-znode")

            def children():
                return sorted(client.getChildren(f"{parent}/local", False))

            assert children() == ["ActiveBreadCrumb", "ActiveStandbyElectorLock"]
            with cluster.frozen("zkfc1", "zkfc2"):
                assert format_zk("-force") == 0
                assert children() == []
            wait_for("a new election", lambda: len(children()) == 2)
        self.write(cluster, "/after-the-format")
