"""Hadoop's DFSAdmin and DFSck describe the DataNodes, and `staddle dfsadmin` says the same."""

import re

import pytest

from drivers import write
from harness.staddle import run_staddle
from harness.support import wait_for

pytestmark = pytest.mark.staddle_only


@pytest.fixture(params=["hadoop", "staddle"])
def dfsadmin(request, cluster, jvm):
    def run(*arguments):
        if request.param == "hadoop":
            done = jvm.run_tool("hdfs.tools.DFSAdmin", *arguments)
        else:
            done = run_staddle(cluster.conf_dir, "dfsadmin", *arguments)
        assert done.code == 0, done
        return done.out

    return run


def test_report(dfsadmin):
    wait_for("every DataNode", lambda: "Live datanodes (3):\n" in dfsadmin("-report"))
    report = dfsadmin("-report")
    assert re.search(r"^Configured Capacity: \d+ \([\d.]+ [KMGTP]B\)\nPresent Capacity: ", report)
    assert "\tMissing blocks: 0\n" in report
    assert report.count("Decommission Status : Normal\n") == 3
    assert dfsadmin("-report", "-dead").endswith("Dead datanodes (0):\n\n")


def test_topology_and_settings(dfsadmin):
    assert dfsadmin("-refreshNodes").count("Refresh nodes successful for ") == 2
    assert dfsadmin("-safemode", "get").count("Safe mode is OFF in ") == 2
    assert re.fullmatch(
        r"Rack: /default-rack\n(   127\.0\.0\.1:\d+ .*In Service\n){3}\n", dfsadmin("-printTopology")
    )
    assert dfsadmin("-setBalancerBandwidth", "2m") == "Balancer bandwidth is set to 2097152\n"


def test_open_files(dfsadmin, fs, top):
    write(fs, f"{top}/closed")
    stream = fs.create(f"{top}/open")
    heading, *files = dfsadmin("-listOpenFiles", "-path", top).splitlines()
    assert heading.split() == ["Client", "Host", "Client", "Name", "Open", "File", "Path"]
    assert [line.split()[1:] for line in files] == [[fs.getClient().getClientName(), f"{top}/open"]]
    assert dfsadmin("-listOpenFiles", "-blockingDecommission") == f"{heading}\n"
    stream.close()


def test_dfsck_describes_a_block_and_may_ask_for_deletions(jvm, fs, top):
    write(fs, f"{top}/file", b"x")
    listing = jvm.run_tool("hdfs.tools.DFSck", top, "-delete", "-files", "-blocks", "-racks")
    assert (listing.code, fs.exists(f"{top}/file")) == (0, True)
    assert "[/default-rack/127.0.0.1:" in listing.out
    done = jvm.run_tool("hdfs.tools.DFSck", "-blockId", re.findall(r"blk_\d+", listing.out)[0])
    assert done.code == 0
    assert f"Block belongs to: {top}/file\nNo. of Expected Replica: 3\n" in done.out
