"""Staddle alone, under work that nobody tuned it for."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

from compare.bench import Bench, Timed
from compare.figures import Figure, Target
from compare.metadata import NAMES
from compare.processes import build, output, rust_seconds, settled_resident_bytes
from compare.systems import Run

TABLE = "Untuned shapes"
USUAL = ("get-file-info", "rename", "create")
SHAPES = {
    "plain": ("", (*USUAL, "mix", "churn")),
    "paths 100 deep": ("--depth 100", USUAL),
    "200-byte names": ("--name-length 200", USUAL),
    "5,000 connections": ("--connections 5000 --in-flight 5000", USUAL),
    "ACLs": ("--acls", USUAL),
    "quotas": ("--quotas", USUAL),
    "snapshots": ("--snapshots", (*USUAL, "delete")),
}
MAX_DIRECTORY_ITEMS = 2**30

CHURN_ROUNDS = 3
# Memory has returned if the last round needs little more than the first.
MAX_CHURN_GROWTH = 1.25
MAX_COST_GROWTH = 1.5

SYNC_DELAY_US = 5000
IN_FLIGHT = (1, 16, 256, 4096)
# What is left of the rate beside one slow JournalNode, allowing for noise.
UNHARMED_SHARE = 0.9

MAX_STALL_MS = 20
# Tests in tests/scale: the variable that gives each its size, and how the parts that count here are headed.
STALL_TESTS = {
    "a_checkpoint": ("STADDLE_SCALE_BLOCKS", "a checkpoint"),
    "a_huge_report": ("STADDLE_SCALE_REPLICAS", r"\d+ replicas from"),
    "the_superuser_sizes_and_deletes": ("STADDLE_SCALE_TREE", "delete|until every"),
}
# The first figures after a heading are the active's.
PROBE_FIGURES = r"[^:]*):.*?(\d+) getFileInfo calls:.*?p99\.9 (\S+), most (\S+)"


@contextmanager
def _new_bench(run: Run, settings: dict[str, str] | None = None) -> Iterator[Bench]:
    with run.cluster(settings) as cluster, closing(Bench(run, cluster)) as bench:
        yield bench


def _briefly(bench: Bench, workloads: Sequence[str], options: str) -> Iterator[tuple[str, Timed]]:
    seconds = bench.run.sizes.seconds / 2
    return bench.generate(workloads, f"--random --seconds {seconds} --warm-up {seconds / 5} {options}")


def shapes(run: Run) -> Iterator[Figure]:
    for shape, (options, workloads) in SHAPES.items():
        with _new_bench(run) as bench:
            for workload, timed in _briefly(bench, workloads, options):
                yield timed.figure(TABLE, f"{shape}: {NAMES[workload]}", Target())


def huge_directory(run: Run) -> Iterator[Figure]:
    files, limit = run.sizes.files, {"dfs.namenode.fs-limits.max-directory-items": str(MAX_DIRECTORY_ITEMS)}
    with _new_bench(run, limit) as bench:
        options = f"--files {files} --files-per-directory {MAX_DIRECTORY_ITEMS}"
        for workload, timed in _briefly(bench, (*USUAL, "listing"), options):
            yield timed.figure(TABLE, f"one directory of {files:,}: {NAMES[workload]}", Target())


def churn(run: Run) -> Iterator[Figure]:
    files, table = run.sizes.files // 10, "Memory under churn"
    with _new_bench(run) as bench:
        pid = bench.cluster.pids()[bench.cluster.roles()[0]]

        def mebibytes() -> float:
            return settled_resident_bytes(pid) / 2**20

        yield Figure(table, "the active NameNode, empty", "MiB", mebibytes())
        target = Target()
        for round_ in range(1, CHURN_ROUNDS + 1):
            # The files stay while the next workload waits for its start.
            steps = bench.generate(("create", "churn"), f"--random --count {files} --warm-up 0")
            next(steps)
            full = mebibytes()
            list(steps)
            yield Figure(table, f"round {round_}: with {files:,} new files", "MiB", full, target)
            yield Figure(
                table, f"round {round_}: as many more come and go, and all are deleted", "MiB", mebibytes()
            )
            target = target if round_ > 1 else Target(at_most=MAX_CHURN_GROWTH * full)


def growth(run: Run) -> Iterator[Figure]:
    table = "The cost of a call as files are added"
    costs: dict[str, float] = {}
    for files in (run.sizes.files // 10, run.sizes.files):
        with _new_bench(run) as bench:
            for workload, timed in _briefly(bench, USUAL, f"--files {files}"):
                yield timed.figure(table, f"{NAMES[workload]}, {files:,} files", Target())
                if workload in costs:
                    ratio = timed.cpu_us / costs[workload]
                    yield Figure(
                        table,
                        f"{NAMES[workload]}: CPU grows",
                        "times",
                        ratio,
                        Target(at_most=MAX_COST_GROWTH),
                    )
                costs[workload] = timed.cpu_us


def slow_journal(run: Run) -> Iterator[Figure]:
    table = f"mkdirs with {SYNC_DELAY_US // 1000} ms added to a JournalNode's syncs"
    shim, source = run.scratch / "slow_sync.so", Path(__file__).with_name("slow_sync.c")
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", f"-DDELAY_US={SYNC_DELAY_US}"]
    output(["cc", *flags, "-o", str(shim), str(source), "-ldl"])
    with _new_bench(run) as bench:

        def measure(in_flight: int) -> Timed:
            return dict(bench.generate(["mkdirs"], f"--in-flight {in_flight}"))["mkdirs"]

        def slow_down(node: str) -> None:
            bench.cluster.kill(node)
            with patch.dict(os.environ, LD_PRELOAD=str(shim)):
                bench.cluster.restart(node)

        before = {in_flight: measure(in_flight) for in_flight in (1, 256)}
        slow_down("jn1")
        for in_flight, timed in before.items():
            yield timed.figure(table, f"none slow, {in_flight} in flight", Target())
            target = Target(at_least=UNHARMED_SHARE * timed.per_second)
            yield measure(in_flight).figure(table, f"one slow, {in_flight} in flight", target)
        slow_down("jn2")
        slow_down("jn3")
        target = Target()
        for in_flight in IN_FLIGHT:
            timed = measure(in_flight)
            if timed.p50_us < SYNC_DELAY_US:
                raise RuntimeError("the JournalNodes' syncs were not delayed")
            limit = f"{in_flight * 1_000_000 // SYNC_DELAY_US:,} ops/s"
            yield timed.figure(table, f"all slow, {in_flight:,} in flight", target, limit)
            target = Target(at_least=2 * timed.per_second)


def stalls(run: Run) -> Iterator[Figure]:
    files = run.sizes.files // 2
    table = f"getFileInfo beside long work, with {files:,} files"
    tests = build(run.profile, "scale", "--test", "scale")
    for test, (variable, heading) in STALL_TESTS.items():
        printed = output([tests, "--nocapture", "--quiet", test], {variable: str(files)})
        if not (found := re.findall(f"^((?:{heading}){PROBE_FIGURES}", printed, re.M | re.S)):
            raise RuntimeError(f"the test {test} printed no figures")
        for work, calls, p999, most in found:
            yield Figure(
                table, f"{work}: p99.9", "ms", rust_seconds(p999) * 1e3, Target(at_most=MAX_STALL_MS)
            )
            yield Figure(table, f"{work}: the longest", "ms", rust_seconds(most) * 1e3)
            yield Figure(table, f"{work}: timed", "calls", int(calls))
