"""Measures Staddle and Apache HDFS in turn, in the same shape, and prints a table."""

import argparse
import dataclasses
import os
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from compare import repair, table
from compare.measure import Bench, Figure, Sizes, idle_memory
from compare.takeover import takeovers
from harness.apache import ApacheCluster
from harness.cluster import Cluster
from harness.jvm import Jvm
from harness.staddle import StaddleCluster
from harness.support import TOOLS
from harness.zookeeper import zookeeper

# Failover comes last, since it throws away the NameNodes' warm JIT.
CLIENT_ROWS = {
    "metadata": Bench.metadata,
    "small": Bench.small,
    "large": Bench.large,
    "failover": Bench.failover,
}
ROWS = ("start", "memory", *CLIENT_ROWS, "repair")
# Staddle alone, and minutes each.
EXTRA_ROWS = ("takeover", "takeover-zookeeper")

APACHE_SETTINGS = {
    # Staddle always syncs a closed file.
    "dfs.datanode.synconclose": "true",
    # A handler for each client thread.
    "dfs.namenode.handler.count": "64",
    # The standby keeps up, as Staddle's does: its replay is counted, and a takeover has little left to read.
    "dfs.ha.tail-edits.in-progress": "true",
    "dfs.ha.tail-edits.period": "100ms",
}


def measure(cluster: Cluster, rows: Sequence[str], sizes: Sizes) -> Iterator[Figure]:
    if set(rows) <= {"repair", *EXTRA_ROWS}:
        return
    began = time.perf_counter()
    with cluster:
        if "start" in rows:
            yield Figure("new cluster until writable", "s", time.perf_counter() - began)
        if "memory" in rows:
            yield idle_memory(cluster)
        with closing(Jvm(cluster.conf_dir, cluster.directory / "client.log", options=())) as jvm:
            bench = Bench(cluster, jvm, sizes)
            for row, run in CLIENT_ROWS.items():
                if row in rows:
                    yield from run(bench)


def measure_staddle(directory: Path, rows: Sequence[str], sizes: Sizes) -> Iterator[Figure]:
    yield from measure(StaddleCluster(directory / "staddle", {}), rows, sizes)
    if "failover" in rows:
        with zookeeper(directory / "zookeeper") as server:
            cluster = StaddleCluster(directory / "staddle-on-zookeeper", {}, server.address)
            for figure in measure(cluster, ["failover"], sizes):
                yield dataclasses.replace(figure, name=figure.name + table.ON_ZOOKEEPER)
    if "takeover" in rows:
        yield from takeovers(None)
    if "takeover-zookeeper" in rows:
        with zookeeper(directory / "takeover-zookeeper") as server:
            for figure in takeovers(server.address):
                yield dataclasses.replace(figure, name=figure.name + table.ON_ZOOKEEPER)
    if "repair" in rows:
        cluster = StaddleCluster(directory / "staddle-repair", repair.SETTINGS, datanodes=repair.DATANODES)
        yield from repair.measure_repair(cluster, sizes)


def measure_apache(directory: Path, rows: Sequence[str], sizes: Sizes) -> Iterator[Figure]:
    yield from measure(ApacheCluster(directory / "apache", APACHE_SETTINGS), rows, sizes)
    if "repair" in rows:
        settings = APACHE_SETTINGS | repair.SETTINGS
        cluster = ApacheCluster(directory / "apache-repair", settings, datanodes=repair.DATANODES)
        yield from repair.measure_repair(cluster, sizes)


def collect(system: str, figures: Iterable[Figure]) -> list[Figure]:
    collected = []
    for figure in figures:
        print(f"{system}: {figure.name}: {figure.value:.6g} {figure.unit}", file=sys.stderr)
        collected.append(figure)
    return collected


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/bench", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS + EXTRA_ROWS, default=ROWS, help="what to measure")
    parser.add_argument("--seconds", type=positive, default=3, help="for each operation and thread count")
    parser.add_argument("--warm-up", type=positive, default=6, help="unmeasured seconds for each operation")
    parser.add_argument("--failovers", type=positive, default=5, help="how often the active is killed")
    parser.add_argument("--mebibytes", type=positive, default=1024, help="the size of the large file")
    parser.add_argument("--staddle-only", action="store_true", help="leave Apache HDFS out")
    parser.add_argument("--dir", type=Path, default=TOOLS.parent, help="a directory on the disk to measure")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    rows = arguments.rows
    sizes = Sizes(arguments.seconds, arguments.warm_up, arguments.failovers, arguments.mebibytes)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=arguments.dir.resolve()) as name:
        staddle = collect("Staddle", measure_staddle(Path(name), rows, sizes))
        apache = []
        if not arguments.staddle_only:
            # Nothing that the first system wrote is flushed on the second one's time.
            os.sync()
            apache = collect("Apache", measure_apache(Path(name), rows, sizes))
    print(table.render(staddle, apache))


main()
