"""Hadoop's DFSck works against the NameNode, and `staddle fsck` says the same."""

import os
import re
import subprocess

import pytest

from drivers import BLOCK, content, figure, write
from harness.staddle import run_staddle
from harness.support import PATIENCE_SECONDS, client_environment, wait_for


@pytest.fixture(params=["hadoop", "staddle"])
def fsck(request, cluster, jvm):
    if request.param == "hadoop":
        return lambda *arguments: jvm.run_tool("hdfs.tools.DFSck", *arguments)
    return lambda *arguments: run_staddle(cluster.conf_dir, "fsck", *arguments)


def test_a_healthy_tree(fsck, fs, top):
    write(fs, f"{top}/é/large", content(2 * BLOCK + 1))
    write(fs, f"{top}/empty")
    wait_for("every replica", lambda: figure(fsck(top).out, "Under-replicated blocks") == 0)
    done = fsck(top)
    assert done.code == 0
    assert done.out.splitlines()[-1] == f"The filesystem under path '{top}' is HEALTHY"
    expected = {
        "Number of data-nodes": 3,
        "Total dirs": 2,
        "Total size": 2 * BLOCK + 1,
        "Total files": 2,
        "Total blocks (validated)": 3,
        "Minimally replicated blocks": 3,
        "Missing blocks": 0,
        "Corrupt blocks": 0,
    }
    assert {label: figure(done.out, label) for label in expected} == expected
    assert figure(fsck(f"{top}/é").out, "Total files") == 1


def test_too_few_replicas_are_counted_but_healthy(fsck, fs, top):
    write(fs, f"{top}/file", b"x")
    fs.setReplication(f"{top}/file", 4)
    done = fsck(top)
    assert (done.code, figure(done.out, "Under-replicated blocks")) == (0, 1)
    assert done.out.endswith("is HEALTHY\n")


@pytest.mark.parametrize("command", ["fsck @", "fsck @ -list-corruptfileblocks", "dfsadmin -report"])
def test_a_report_ends_quietly_when_nobody_reads(cluster, top, command):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as unread:
        done = subprocess.run(
            [os.environ["STADDLE_BIN"], *command.replace("@", top).split()],
            env=client_environment(cluster.conf_dir),
            stdout=unread,
            stderr=subprocess.PIPE,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
    assert done.returncode == 141
    assert re.fullmatch(r"(Connecting to namenode via \S+\n)?", done.stderr)
