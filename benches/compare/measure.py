"""The work, and what is read off the clock and off /proc while it runs."""

import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.cluster import Cluster
from harness.jvm import Jvm

THREAD_COUNTS = (1, 64)
METADATA_OPERATIONS = ("mkdirs", "create+close", "getFileInfo", "rename", "delete")
SMALL_FILE_OPERATIONS = ("write 4 KiB", "read 4 KiB")

# Just under the default limit on a directory's children.
MAX_ITEMS = 1_000_000
MAX_READS = 100_000_000
# Time for a node that has just started to go quiet, and for its ZKFC to stand for election.
SETTLE_SECONDS = 3


@dataclass(frozen=True)
class Sizes:
    seconds: float
    warm_up_seconds: float
    failovers: int
    mebibytes: int


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    value: float

    @property
    def more_is_better(self) -> bool:
        return self.unit.endswith("/s")


def idle_memory(cluster: Cluster) -> Figure:
    time.sleep(SETTLE_SECONDS)
    pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in cluster.pids().values())
    return Figure("resident memory, all idle processes", "MiB", pages * os.sysconf("SC_PAGE_SIZE") / 2**20)


def cpu_seconds(pids: Sequence[int]) -> float:
    ticks = 0
    for pid in pids:
        after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        ticks += int(after_name[11]) + int(after_name[12])
    return ticks / os.sysconf("SC_CLK_TCK")


class Bench:
    """One cluster and one Java client. Every row is first run unmeasured, to warm the JIT on both sides."""

    def __init__(self, cluster: Cluster, jvm: Jvm, sizes: Sizes) -> None:
        self._cluster = cluster
        self._sizes = sizes
        self._fs = jvm.file_system()
        self._hadoop = jvm.java_class("Hadoop")
        self._load = jvm.java_class("Load")
        self._paths = (f"/bench/{number}" for number in itertools.count())
        self._write_one_byte()

    def metadata(self) -> Iterator[Figure]:
        return self._repeated(METADATA_OPERATIONS)

    def small(self) -> Iterator[Figure]:
        return self._repeated(SMALL_FILE_OPERATIONS)

    def large(self) -> Iterator[Figure]:
        size = self._sizes.mebibytes
        list(self._write_and_read(max(1, size // 4)))
        yield from self._write_and_read(size)

    def failover(self) -> Iterator[Figure]:
        times = []
        for _ in range(self._sizes.failovers):
            active, _ = self._cluster.roles()
            time.sleep(SETTLE_SECONDS)
            # Leaves the client connected to the NameNode that is about to die.
            self._write_one_byte()
            self._cluster.kill(active)
            killed = time.perf_counter()
            self._write_one_byte()
            times.append(time.perf_counter() - killed)
            self._cluster.restart(active)
        yield Figure(
            f"kill -9 until a file is written, median of {len(times)}", "s", statistics.median(times)
        )
        yield Figure(f"kill -9 until a file is written, worst of {len(times)}", "s", max(times))

    def _write_one_byte(self) -> None:
        self._hadoop.write(self._fs, next(self._paths), b"x")

    def _repeated(self, operations: Sequence[str]) -> Iterator[Figure]:
        list(self._round(operations, max(THREAD_COUNTS), self._sizes.warm_up_seconds))
        for threads in THREAD_COUNTS:
            yield from self._round(operations, threads, self._sizes.seconds)

    def _round(self, operations: Sequence[str], threads: int, seconds: float) -> Iterator[Figure]:
        """Each operation works on the items that the last change before it left."""
        directory, items = "", 0
        for operation in operations:
            if operation in ("mkdirs", "create+close", "write 4 KiB"):
                directory, items = next(self._paths), MAX_ITEMS
            only_reads = operation in ("getFileInfo", "read 4 KiB")
            limit = MAX_READS if only_reads else items
            stop = self._start_meter()
            done = self._load.repeat(
                self._fs, operation, directory, threads, items, limit, int(seconds * 1000)
            )
            elapsed, cpu = stop()
            if not only_reads:
                items = done
            name = f"{operation}, {threads} thread{'s' * (threads > 1)}"
            yield Figure(name, "ops/s", done / elapsed)
            yield Figure(f"{name}, server CPU", "µs/op", cpu / done * 1e6)

    def _write_and_read(self, mebibytes: int) -> Iterator[Figure]:
        path = next(self._paths)
        for verb, work in (("write", self._load.writeLarge), ("read", self._load.readLarge)):
            stop = self._start_meter()
            work(self._fs, path, mebibytes)
            elapsed, cpu = stop()
            yield Figure(f"{verb} {mebibytes} MiB", "MiB/s", mebibytes / elapsed)
            yield Figure(f"{verb} {mebibytes} MiB, server CPU", "s", cpu)

    def _start_meter(self) -> Callable[[], tuple[float, float]]:
        """The result gives the seconds since now, and the CPU seconds of all server processes."""
        pids = list(self._cluster.pids().values())
        cpu, clock = cpu_seconds(pids), time.perf_counter()
        return lambda: (time.perf_counter() - clock, cpu_seconds(pids) - cpu)
