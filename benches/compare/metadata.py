"""Calls to the NameNode alone, from each of the three drivers."""

import re
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from compare.bench import PATIENT_CLIENT, Bench
from compare.figures import Figure, Target
from compare.systems import COLLECTOR
from harness.jvm import Jvm
from harness.support import TOOLS

NAMES = {
    "mkdirs": "mkdirs",
    "create": "create and close",
    "rename": "rename",
    "delete": "delete",
    "get-file-info": "getFileInfo",
    "get-block-locations": "getBlockLocations",
    "listing": "list 1,000 entries",
    "mix": "95% reads",
    "churn": "create, close and delete",
}
CHANGES = ("mkdirs", "create", "rename", "delete")
READS = ("get-file-info", "get-block-locations")
WORKLOADS = (*CHANGES, *READS, "listing")

CALLS_PER_CONNECTION = 16
JAVA_THREADS = 64
LISTED, LOCATED = 1000, 64

THROUGHPUT_BENCHMARK = "org.apache.hadoop.hdfs.server.namenode.NNThroughputBenchmark"
THROUGHPUT_OPERATIONS = {
    "mkdirs": "mkdirs",
    "create": "create -close",
    "rename": "rename",
    "delete": "delete",
    "get-file-info": "fileStatus",
    "get-block-locations": "open",
}
# It takes a count, and no time.
THROUGHPUT_CALLS_PER_SECOND = 8000


def _calls(workload: str) -> int:
    return 2 if workload == "create" else 1


def _java_target(workload: str) -> Target:
    return Target(times=2 if workload in CHANGES else 1.5)


def in_flight(bench: Bench) -> Iterator[Figure]:
    bench.warm_up(WORKLOADS, "--random")
    for workload, timed in bench.generate(WORKLOADS, "--random"):
        target = Target(cpu_times=5) if workload == "listing" else Target(times=10, cpu_times=10)
        limit = bench.run.limits.cpu(1 if workload == "listing" else _calls(workload) / CALLS_PER_CONNECTION)
        yield timed.figure("256 calls in flight on 16 connections", NAMES[workload], target, limit)


def one_at_a_time(bench: Bench) -> Iterator[Figure]:
    bench.warm_up(WORKLOADS, "--random")
    options = f"--random --in-flight 1 --files 1000 --seconds {bench.run.sizes.seconds / 2}"
    for workload, timed in bench.generate((*CHANGES, "get-file-info"), options):
        commits = _calls(workload) if workload in CHANGES else 0
        limit = bench.run.limits.latency(_calls(workload) + commits, syncs=commits)
        yield timed.figure(
            "One call at a time", NAMES[workload], Target(p50_times=3 if commits else None), limit
        )


def java_client(bench: Bench) -> Iterator[Figure]:
    bench.warm_up(WORKLOADS, "--random")
    load = bench.jvm.java_class("Load")
    listed, located = (load.new(bench.fs, bench.new_directory()) for _ in range(2))
    listed.fill("create", LISTED)
    located.fill("small-write", LOCATED)
    for seconds, is_timed in ((bench.run.sizes.warm_up / 2, False), (bench.run.sizes.seconds, True)):
        directories, files = (load.new(bench.fs, bench.new_directory()) for _ in range(2))
        trees = {"mkdirs": directories, "listing": listed, "get-block-locations": located}
        for workload in ("mkdirs", "create", *READS, "listing", "rename", "delete"):
            # Rename and delete end when the files do.
            millis = round(seconds * 1000 * _calls(workload))
            work = partial(trees.get(workload, files).repeat, workload, JAVA_THREADS, millis)
            if not is_timed:
                work()
                continue
            target = Target() if workload == "listing" else _java_target(workload)
            limit = bench.run.limits.cpu(_calls(workload) / JAVA_THREADS)
            yield bench.java(work).figure("Hadoop's Java client, 64 threads", NAMES[workload], target, limit)
        directories.remove()
        files.remove()


def throughput_benchmark(bench: Bench) -> Iterator[Figure]:
    """The tool prepares, times and cleans up in one go, so only its own figure is known."""
    bench.warm_up(WORKLOADS, "--random")
    cluster, sizes = bench.cluster, bench.run.sizes
    common = ["-fs", f"hdfs://{cluster.rpc_address(cluster.roles()[0])}"]
    common += [f"-D{key}={value}" for key, value in PATIENT_CLIENT.items()]
    common += [f"-Dhadoop.tmp.dir={cluster.directory / 'throughput'}"]
    log = cluster.directory / "throughput.log"
    with closing(
        Jvm(cluster.conf_dir, log, (*COLLECTOR, "-Xmx1g"), f"{TOOLS}/classes:{TOOLS}/contract-jars/*")
    ) as jvm:
        level = jvm.java_class("org.apache.log4j.Level").toLevel("INFO")
        jvm.java_class("org.apache.log4j.Logger").getLogger(THROUGHPUT_BENCHMARK).setLevel(level)
        for seconds, is_timed in ((sizes.warm_up / 4, False), (sizes.seconds, True)):
            for workload, operation in THROUGHPUT_OPERATIONS.items():
                items = "dirs" if workload == "mkdirs" else "files"
                count = max(JAVA_THREADS, round(seconds * THROUGHPUT_CALLS_PER_SECOND))
                own = f"-op {operation} -threads {JAVA_THREADS} -{items} {count} -{items}PerDir {LISTED}"
                conf = jvm.java_class("org.apache.hadoop.hdfs.HdfsConfiguration").new()
                jvm.java_class(THROUGHPUT_BENCHMARK).runBenchmark(conf, [*common, *own.split()])
                rate = float(re.findall(r"Ops per sec: (\S+)", log.read_text())[-1])
                if is_timed:
                    table = "NNThroughputBenchmark, 64 threads"
                    yield Figure(table, NAMES[workload], "ops/s", rate, _java_target(workload))
