"""The same seeded calls go to Staddle and to Apache HDFS, which must agree (see tests/differential)."""

import math
import os

import pytest

from datanodes import down
from harness.staddle import run_staddle

pytestmark = pytest.mark.staddle_only

GROUPS = "chief=supergroup;alice=staff,lab;bob=staff;carol=lab;stranger="
# Limits are low, so that small trees reach them.
SETTINGS = {
    "hadoop.user.group.static.mapping.overrides": GROUPS,
    "dfs.namenode.fs-limits.min-block-size": "512",
    "dfs.namenode.fs-limits.max-component-length": "40",
    "dfs.namenode.fs-limits.max-directory-items": "10",
    "dfs.namenode.fs-limits.max-xattrs-per-inode": "3",
    "dfs.namenode.fs-limits.max-xattr-size": "64",
    "dfs.namenode.snapshot.max.limit": "4",
    "dfs.namenode.snapshotdiff.listing.limit": "4",
    "dfs.ls.limit": "6",
    "dfs.batched.ls.limit": "4",
    "fs.permissions.umask-mode": "002",
    # Apache's writers poll for their blocks' reports.
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": "1",
    "dfs.client.block.write.locateFollowingBlock.retries": "17",
}
APACHE_SETTINGS = {
    # A truncation or a lease recovery starts on a heartbeat.
    "dfs.heartbeat.interval": "50ms",
    # Staddle always does.
    "dfs.namenode.snapshot.capture.openfiles": "true",
}
STADDLE_SETTINGS = {"dfs.namenode.checkpoint.txns": "4000"}

ROUND_CALLS = 1000
STEP_CALLS = 50
EVERY_ROUND = ["AclCalls", "XAttrCalls", "PolicyCalls"]
BY_TURNS = [["QuotaCalls"], ["SnapshotCalls"], ["QuotaCalls", "SnapshotCalls"]]


@pytest.fixture
def driver(cluster, jvm, new_apache):
    with new_apache(SETTINGS | APACHE_SETTINGS, datanodes=1) as (apache, _):
        yield jvm.java_class("differential.Differential").new(str(cluster.conf_dir), str(apache.conf_dir))


@pytest.fixture(scope="module")
def running(new_cluster):
    """With one DataNode, no replica is copied or dropped in the background."""
    with new_cluster(SETTINGS | STADDLE_SETTINGS, datanodes=1) as started:
        yield started


def fail_over(cluster):
    done = run_staddle(cluster.conf_dir, "haadmin", "-failover", *cluster.settled_roles())
    assert done.code == 0, done


def restart(cluster):
    """Both NameNodes are killed, and come back from an image and the journal."""
    with down(cluster, *cluster.roles()):
        pass
    cluster.roles()


def run_half(driver):
    for _ in range(ROUND_CALLS // 2 // STEP_CALLS):
        driver.run(STEP_CALLS)


def compare(driver, cluster, calls, capsys):
    """STADDLE_SEED names the first round, and STADDLE_CALLS the number of calls."""
    calls = int(os.environ.get("STADDLE_CALLS", calls))
    first = int(os.environ.get("STADDLE_SEED", "0"))
    # Some rounds end early, so more are needed.
    for seed in range(first, first + 2 * math.ceil(calls / ROUND_CALLS)):
        driver.begin(seed, EVERY_ROUND + BY_TURNS[seed % len(BY_TURNS)])
        run_half(driver)
        if fault := {1: fail_over, 2: restart}.get(seed % 10):
            fault(cluster)
        driver.compareTrees()
        run_half(driver)
        driver.compareTrees()
        if driver.calls() >= calls:
            break
    with capsys.disabled():
        print(f"\n{driver.report()}")
    if mismatches := driver.mismatches():
        pytest.fail("\n\n".join(mismatches), pytrace=False)
    assert driver.calls() >= calls
    assert driver.successes() > driver.calls() / 2


def test_a_few_rounds_agree(driver, cluster, capsys):
    compare(driver, cluster, 3_000, capsys)


@pytest.mark.full
def test_a_hundred_rounds_agree(driver, cluster, capsys):
    compare(driver, cluster, 100_000, capsys)
