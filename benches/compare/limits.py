"""What this machine's loopback interface and disk allow at best, and what that means for a row."""

import json
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from compare.figures import Figure, number
from compare.processes import output

TABLE = "This machine's limits"
SYNCS = 1000
PAGE = 4096
# The disk is written as a DataNode writes it: in blocks, each synced at its end.
BLOCK_MEBIBYTES = 128


@dataclass(frozen=True)
class Limits:
    round_trip_us: float
    round_trip_cpu_us: float
    loopback_mib_per_second: float
    sync_us: float
    disk_mib_per_second: float

    def figures(self) -> Iterator[Figure]:
        yield Figure(TABLE, "loopback round trip, 200 bytes", "µs", self.round_trip_us)
        yield Figure(TABLE, "its server CPU", "µs", self.round_trip_cpu_us)
        yield Figure(TABLE, "one loopback stream", "MiB/s", self.loopback_mib_per_second)
        yield Figure(TABLE, "overwrite 4 KiB and fdatasync", "µs", self.sync_us)
        yield Figure(TABLE, "write and sync new files", "MiB/s", self.disk_mib_per_second)

    def latency(self, round_trips: int, syncs: int = 0) -> str:
        return f"p50 {number(round_trips * self.round_trip_us + syncs * self.sync_us)} µs"

    def cpu(self, round_trips: float) -> str:
        return f"CPU {number(round_trips * self.round_trip_cpu_us)} µs"

    def disk(self, copies: int) -> str:
        return f"{number(self.disk_mib_per_second / copies)} MiB/s"

    def loopback(self) -> str:
        return f"{number(self.loopback_mib_per_second)} MiB/s"

    def time_to_write(self, size: int) -> str:
        return f"{number(size / 2**20 / self.disk_mib_per_second)} s"


def measure(rig: str, directory: Path, mebibytes: int) -> Limits:
    os.sync()
    loopback = json.loads(output([rig, "loopback"]))
    with tempfile.TemporaryDirectory(dir=directory) as name:
        return Limits(
            **loopback, sync_us=_sync_us(Path(name)), disk_mib_per_second=_rate(Path(name), mebibytes)
        )


def _sync_us(directory: Path) -> float:
    times = []
    with (directory / "journal").open("wb", buffering=0) as file:
        file.write(bytes(SYNCS * PAGE))
        os.fsync(file)
        for page in range(SYNCS):
            began = time.perf_counter()
            os.pwrite(file.fileno(), b"x" * PAGE, page * PAGE)
            os.fdatasync(file)
            times.append(time.perf_counter() - began)
    return statistics.median(times) * 1e6


def _rate(directory: Path, mebibytes: int) -> float:
    piece = os.urandom(2**20)
    began = time.perf_counter()
    for start in range(0, mebibytes, BLOCK_MEBIBYTES):
        with (directory / str(start)).open("wb", buffering=0) as file:
            for _ in range(min(BLOCK_MEBIBYTES, mebibytes - start)):
                file.write(piece)
            os.fdatasync(file)
    return mebibytes / (time.perf_counter() - began)
