"""Hadoop's own file system suites, run unchanged from its `tests` jars."""

import json
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from harness.jvm import QUICK_START, java_command
from harness.staddle import STEADY_ROLES
from harness.support import HOST, PATIENCE_SECONDS, TOOLS, client_environment

# What Hadoop's tests give their embedded cluster.
SETTINGS = {"dfs.namenode.fs-limits.min-block-size": "0"}
DATANODES = 2

LIBRARIES = f"{TOOLS}/contract-classes:{TOOLS}/contract-jars/*"
HADOOP = "org.apache.hadoop"
VECTORED_READ = f"{HADOOP}.fs.contract.hdfs.TestHDFSContractVectoredRead"
# Each test of that suite writes the same file anew: some 6,000 blocks of the 1 KiB that Hadoop uses.
FEWER_BLOCKS = "-Dblock.size=32k"


class Group(NamedTuple):
    """Suites that share a JVM, and what they give on Apache HDFS."""

    selectors: list[str]
    passed: int
    skipped: tuple[str, ...] = ()
    options: tuple[str, ...] = ()


GROUPS = {
    "contracts": Group(
        [f"package:{HADOOP}.fs.contract.hdfs"],
        passed=238,
        # They need a bulk delete of several paths at once, which Hadoop's HDFS client does not offer.
        skipped=tuple(
            f"TestHDFSContractBulkDelete.test{name}()"
            for name in ("ChildPaths", "DeletePathsDirectory", "DeleteSamePathsMoreThanOnce")
        ),
        options=(f"-Dleft.out={VECTORED_READ}",),
    ),
    "vectored": Group([f"class:{VECTORED_READ}"], passed=46, options=(FEWER_BLOCKS,)),
    "hdfs": Group(
        [f"class:{HADOOP}.hdfs.TestHDFSFileSystemContract", "class:MainOperationsOverRpc"]
        + [f"class:{HADOOP}.fs.TestFcHdfs{name}" for name in ("CreateMkdir", "Permission", "SetUMask")],
        passed=122,
    ),
    "webhdfs": Group(
        [
            f"class:{HADOOP}.hdfs.web.TestWebHdfsFileSystemContract",
            f"class:{HADOOP}.hdfs.web.TestFSMainOperationsWebHdfs",
        ],
        passed=106,
    ),
    "distcp": Group(
        [f"class:{HADOOP}.tools.contract.TestHDFSContractDistCp"],
        passed=11,
        # Hadoop's class for HDFS turns them off.
        skipped=(
            "TestHDFSContractDistCp.largeFilesToRemote()",
            "TestHDFSContractDistCp.testLargeFilesFromRemote()",
        ),
    ),
}


class Outcome(NamedTuple):
    suite: str
    test: str
    status: str
    reason: str


def run_suites(group, conf_dir, http_address, directory):
    directory.mkdir()
    options = (
        *QUICK_START,
        *GROUPS[group].options,
        f"-Dwebhdfs.address={http_address}",
        f"-Dhadoop.tmp.dir={directory}",
    )
    report = directory / "outcomes.json"
    with (directory / "log").open("wb") as log:
        subprocess.run(
            java_command(
                conf_dir, options, "Suites", str(report), *GROUPS[group].selectors, libraries=LIBRARIES
            ),
            cwd=directory,
            env=client_environment(conf_dir),
            stdout=log,
            stderr=log,
            timeout=4 * PATIENCE_SECONDS,
            check=True,
        )
    return [Outcome(*fields) for fields in json.loads(report.read_text())]


def check(group, outcomes):
    failures = [f"{o.suite}.{o.test}: {o.reason}" for o in outcomes if o.status == "failed"]
    assert not failures, "\n".join(failures)
    assert {f"{o.suite}.{o.test}" for o in outcomes if o.status == "skipped"} == set(GROUPS[group].skipped)
    assert sum(o.status == "passed" for o in outcomes) == GROUPS[group].passed


def side_by_side(staddle, apache):
    def counts(outcomes, suite):
        by_status = Counter(o.status for o in outcomes if suite in (o.suite, "all"))
        return f"{by_status.total():6}{by_status['passed']:8}{by_status['skipped']:9}"

    heading = "   run  passed  skipped"
    lines = [f"{'':36}{'Staddle':>23}{'Apache HDFS':>27}", f"{'':36}{heading}    {heading}"]
    for suite in [*sorted({o.suite for o in staddle + apache}), "all"]:
        lines.append(f"{suite:36}{counts(staddle, suite)}    {counts(apache, suite)}")
    return "\n".join(lines)


@pytest.fixture(scope="module")
def running(new_cluster):
    """The suites empty the root, and enter safe mode."""
    with new_cluster(SETTINGS | STEADY_ROLES, datanodes=DATANODES) as started:
        yield started


@pytest.fixture
def run_here(cluster, tmp_path):
    def run(group):
        # Some tests send bare HTTP requests, which do not fail over.
        address = f"{HOST}:{cluster.http_port(cluster.roles()[0])}"
        return run_suites(group, cluster.conf_dir, address, tmp_path / group)

    return run


@pytest.mark.parametrize("group", [group for group in GROUPS if group != "distcp"])
def test_suites_pass(run_here, group):
    check(group, run_here(group))


@pytest.mark.full
def test_apache_passes_and_skips_the_same(run_here, new_apache, tmp_path, capsys):
    with new_apache(SETTINGS, DATANODES) as (apache, _), ThreadPoolExecutor() as pool:
        meanwhile = pool.submit(lambda: {group: run_here(group) for group in GROUPS})
        theirs = {
            group: run_suites(group, apache.conf_dir, apache.http_address, tmp_path / f"apache-{group}")
            for group in GROUPS
        }
        ours = meanwhile.result()
    with capsys.disabled():
        print(
            "\n" + side_by_side(*([o for group in side.values() for o in group] for side in (ours, theirs)))
        )
    for group in GROUPS:
        check(group, theirs[group])
        check(group, ours[group])
