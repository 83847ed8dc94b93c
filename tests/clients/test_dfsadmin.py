"""Hadoop's DFSAdmin works on Staddle's nodes, and `staddle dfsadmin` prints what it prints."""

import os
import re
import signal
import socket
import subprocess

import pytest

from drivers import content, read
from harness.staddle import run_staddle
from harness.support import HOST, PATIENCE_SECONDS, client_environment, wait_for, write_settings

pytestmark = pytest.mark.staddle_only

SETTINGS = {"hadoop.user.group.static.mapping.overrides": "operator=supergroup;alice=staff"}
BANDWIDTH = "dfs.datanode.balance.bandwidthPerSec"
# What changes from one call to the next, or with the time zone.
VARYING = re.compile(r"(?<=Uptime: )\d+|(?<=Capacity Left: ).*|(?<=started at ).*|(?<= )localhost(?=/)")


@pytest.fixture(scope="module")
def running(new_cluster):
    with new_cluster(SETTINGS, datanodes=2) as started:
        yield started


@pytest.fixture
def words(cluster):
    def fill(command):
        addresses = {"DN": cluster.rpc_address("dn1"), "NN": cluster.rpc_address("nn2")}
        return [addresses.get(word, word) for word in command.split()]

    return fill


@pytest.fixture
def hadoop(jvm, words):
    return lambda command: jvm.run_tool("hdfs.tools.DFSAdmin", *words(command))


@pytest.fixture
def both(cluster, hadoop, words):
    """Runs a command with each tool, and returns what both printed."""

    def run(command):
        theirs, ours = hadoop(command), run_staddle(cluster.conf_dir, "dfsadmin", *words(command))
        assert (theirs.code, ours.code) == (0, 0), (theirs, ours)
        assert VARYING.sub("", ours.out) == VARYING.sub("", theirs.out)
        return theirs.out

    return run


def test_staddle_knows_every_command(cluster, hadoop):
    theirs = set(re.findall(r"^\t\[(-\w+)", hadoop("-unknown").err, re.M)) - {"-help"}
    ours = re.findall(r"^-\w+", run_staddle(cluster.conf_dir, "dfsadmin", "-help").out, re.M)
    assert set(ours) == theirs


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("-getDatanodeInfo DN", "Software version: "),
        ("-getVolumeReport DN", "Active Volumes : 1\n"),
        ("-getBalancerBandwidth DN", "Balancer bandwidth is 104857600 bytes"),
        ("-triggerBlockReport DN", "a full block report"),
        ("-triggerBlockReport -incremental DN -namenode NN", "an incremental block report"),
        ("-refreshNamenodes DN", ""),
        ("-evictWriters DN", "Requested writer eviction"),
        ("-reconfig datanode DN properties", f"\n{BANDWIDTH}\n"),
        ("-reconfig namenode NN properties", "\ndfs.heartbeat.interval\n"),
        ("-reconfig namenode NN status", "no task was found."),
        ("-restoreFailedStorage check", "is set to true"),
        ("-upgrade query", "Upgrade finalized for "),
        ("-upgrade finalize", "Finalize upgrade successful for "),
        ("-finalizeUpgrade", "Finalize upgrade successful for "),
        ("-rollingUpgrade query", "There is no rolling upgrade"),
        ("-rollingUpgrade finalize", "There is no rolling upgrade"),
    ],
)
def test_both_print_the_same(both, command, expected):
    assert expected in both(command)


def test_reconfiguration(cluster, hadoop, both):
    site = cluster.conf_dir / "hdfs-site.xml"
    changes = {BANDWIDTH: "2m", "dfs.namenode.replication.max-streams": "none"}
    added = "".join(f"<property><name>{k}</name><value>{v}</value></property>" for k, v in changes.items())
    original = site.read_text()
    site.write_text(original.replace("</configuration>", f"{added}</configuration>"))
    try:
        assert hadoop("-reconfig namenode NN start").code == 0
        assert hadoop("-reconfig datanode DN start").code == 0
    finally:
        site.write_text(original)
    assert "FAILED: Change property dfs.namenode.replication" in both("-reconfig namenode NN status")
    assert f'SUCCESS: Changed property {BANDWIDTH}\n\tFrom: ""\n\tTo: "2m"\n' in both(
        "-reconfig datanode DN status"
    )
    assert "is 2097152 bytes" in both("-getBalancerBandwidth DN")
    assert "failed on 0 nodes" in hadoop("-reconfig datanode livenodes start").out
    assert "is 104857600 bytes" in both("-getBalancerBandwidth DN")


@pytest.mark.parametrize("command", ["-refreshCallQueue", "-refresh NN key", "-deleteBlockPool DN pool"])
def test_the_others_say_why_not(cluster, hadoop, words, command):
    for done in hadoop(command), run_staddle(cluster.conf_dir, "dfsadmin", *words(command)):
        assert done.code != 0
        assert "unsupported: " in done.out + done.err


def test_a_quota_on_a_storage_type_needs_a_directory(cluster):
    done = run_staddle(cluster.conf_dir, "dfsadmin", "-setSpaceQuota", "1g", "-storageType", "SSD")
    assert (done.code, done.out) == (255, "")
    assert done.err.startswith("Usage: staddle dfsadmin [-setSpaceQuota ")


def test_a_signal_ends_the_balancer_with_hadoops_code(tmp_path):
    with socket.create_server((HOST, 0)) as silent:
        silent.settimeout(PATIENCE_SECONDS)
        address = f"{HOST}:{silent.getsockname()[1]}"
        write_settings(tmp_path / "core-site.xml", {"fs.defaultFS": f"hdfs://{address}"})
        command = [os.environ["STADDLE_BIN"], "balancer"]
        with subprocess.Popen(command, env=client_environment(tmp_path), stdout=subprocess.PIPE) as process:
            try:
                with silent.accept()[0]:
                    process.send_signal(signal.SIGTERM)
                    printed, _ = process.communicate(timeout=PATIENCE_SECONDS)
            finally:
                process.kill()
    assert (process.returncode, printed.splitlines()[0]) == (250, b"The balancer was interrupted. Exiting...")


def test_only_a_superuser_commands_a_node(cluster, words):
    for command in [
        "-shutdownDatanode DN",
        "-evictWriters DN",
        "-triggerBlockReport DN",
        "-refreshNamenodes DN",
        "-getVolumeReport DN",
        "-reconfig datanode DN start",
        "-reconfig namenode NN start",
    ]:
        done = run_staddle(cluster.conf_dir, "dfsadmin", *words(command), user="alice")
        assert (done.code, "Superuser privilege is required" in done.err) == (255, True), command
    assert run_staddle(cluster.conf_dir, "dfsadmin", *words("-getVolumeReport DN"), user="operator").code == 0


def test_a_java_writer_outlives_eviction_and_shutdown(cluster, connect, hadoop):
    wait_for("both DataNodes", lambda: "Live datanodes (2)" in hadoop("-report -live").out)
    data = content(3000)
    for command in "-evictWriters DN", "-shutdownDatanode DN upgrade":
        fs = connect()
        stream = fs.create("/written")
        stream.write(data[:1000])
        stream.hflush()
        assert len(stream.getWrappedStream().getPipeline()) == 2
        assert hadoop(command).code == 0
        if "shutdown" in command:
            wait_for("it to stop", lambda: "dn1" not in cluster.pids())
        stream.write(data[1000:])
        stream.close()
        assert read(fs, "/written") == data
    assert "Datanode unreachable" in hadoop("-getDatanodeInfo DN").err
