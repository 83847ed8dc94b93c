"""Millions of files: restart, memory, images, replay, fsck and du."""

import getpass
import os
import re
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing

from compare.bench import Bench
from compare.failover import POLL_SECONDS, accepts_write
from compare.figures import STADDLE, Figure, Target
from compare.generated import Generated, GeneratedApache, GeneratedStaddle, http_get
from compare.processes import CpuClocks, output, rig, settled_resident_bytes
from compare.systems import Run
from harness.jvm import JavaError
from harness.support import wait_for

TEN_TIMES = Target(times=10)
MEMORY = "NameNode's resident memory"
MEMORY_TARGET = Target(times=3, at_most=100)
# Only there to turn a hang into a failure.
LONG_PATIENCE_SECONDS = 900

# The old generations that are tried, as multiples of the live heap, and the young one beside each.
HEAP_FACTORS = (1.1, 1.3, 1.6)
SMALL_YOUNG_MEBIBYTES = 256
# A heap keeps the speed if each rate is at least this share of that with an ample heap.
KEPT_SPEED = 0.8
SPEED_WORKLOADS = ("create", "get-file-info")

DU_CALLS = 9
# The image exists three times at most: as generated, on the JournalNode and on the NameNode.
GIANT_DISK_BYTES_PER_FILE = 250
GIANT_MEMORY_BYTES_PER_FILE = 170


def _generated(run: Run, files: int) -> Generated:
    return GeneratedStaddle(run) if run.system == STADDLE else GeneratedApache(run, files)


def restart(run: Run) -> Iterator[Figure]:
    files = run.sizes.files
    table = f"{files:,} files"
    with _generated(run, files) as cluster, closing(Bench(run, cluster)) as bench:
        cluster.generate_image(files)
        cluster.restart("zkfc1")
        with cluster.simulated_datanodes(files) as have_reported:
            if isinstance(cluster, GeneratedStaddle):
                # The image has to be fetched first. Apache's was generated in place.
                _time_first_write(bench)
                _wait_for_replicas(bench, have_reported)
                cluster.kill("nn1")
            seconds = _time_first_write(bench)
            yield Figure(table, "restart until the first write", "s", seconds, TEN_TIMES)
            memory = _wait_for_replicas(bench, have_reported) / files
            if isinstance(cluster, GeneratedStaddle):
                yield Figure(table, MEMORY, "bytes a file", memory, MEMORY_TARGET)
            yield from _save_image(bench, cluster, table)
            if isinstance(cluster, GeneratedApache):
                yield Figure(table, f"{MEMORY}, with an ample heap", "bytes a file", memory)
                yield from _smallest_heap(bench, cluster, have_reported, table, 2 * seconds + 30)


def _time_first_write(bench: Bench, patience_seconds: float = LONG_PATIENCE_SECONDS) -> float:
    """From the start of the NameNode's process."""
    fs, path = bench.direct_fs("nn1"), bench.new_directory()
    # Loads the client's classes.
    accepts_write(fs, path)
    os.sync()
    began = time.perf_counter()
    bench.cluster.restart("nn1")
    clocks = CpuClocks([bench.cluster.pids()["nn1"]])

    def is_writable() -> bool:
        # Fails once the NameNode has gone.
        clocks.read()
        return accepts_write(fs, path)

    wait_for("the first write", is_writable, POLL_SECONDS, patience_seconds)
    return time.perf_counter() - began


def _wait_for_replicas(
    bench: Bench, have_reported: Callable[[], bool], patience_seconds: float = LONG_PATIENCE_SECONDS
) -> int:
    """Returns the NameNode's resident bytes once it knows them all."""
    fs, pid = bench.direct_fs("nn1"), bench.cluster.pids()["nn1"]
    wait_for("the reports", have_reported, 0.5, patience_seconds)
    wait_for(
        "three replicas of each block",
        lambda: not fs.getLowRedundancyBlocksCount(),
        0.5,
        patience_seconds,
    )
    return settled_resident_bytes(pid)


def _save_image(bench: Bench, cluster: Generated, table: str) -> Iterator[Figure]:
    def safe_mode(action: str) -> None:
        uri = f"hdfs://{cluster.rpc_address('nn1')}"
        if (done := bench.jvm.run_tool("hdfs.tools.DFSAdmin", "-fs", uri, "-safemode", action)).code:
            raise RuntimeError(done.err)

    fs = bench.direct_fs("nn1")
    safe_mode("enter")
    os.sync()
    began = time.perf_counter()
    fs.saveNamespace()
    call = time.perf_counter() - began
    safe_mode("leave")
    size = cluster.image_bytes()
    saved = cluster.last_save_seconds() if isinstance(cluster, GeneratedStaddle) else call
    yield Figure(table, "save and sync an image", "s", saved, TEN_TIMES, bench.run.limits.time_to_write(size))
    yield Figure(table, "saveNamespace, in which Staddle also sends 3 copies", "s", call)
    yield Figure(table, "the image", "MiB", size / 2**20)


def _smallest_heap(
    bench: Bench,
    cluster: GeneratedApache,
    have_reported: Callable[[], bool],
    table: str,
    patience_seconds: float,
) -> Iterator[Figure]:
    def rates() -> list[float]:
        options = f"--random --files 1000 --warm-up {2 * bench.run.sizes.warm_up}"
        return [timed.per_second for _, timed in bench.generate(SPEED_WORKLOADS, options)]

    files, live = bench.run.sizes.files, cluster.live_heap_bytes()
    yield Figure(table, "live heap", "bytes a file", live / files)
    ample = rates()
    for factor in HEAP_FACTORS:
        old = round(live * factor / 2**20)
        cluster.kill("nn1")
        cluster.set_heap(old, SMALL_YOUNG_MEBIBYTES)
        try:
            _time_first_write(bench, patience_seconds)
            memory = _wait_for_replicas(bench, have_reported, patience_seconds)
            kept = min(rate / best for rate, best in zip(rates(), ample, strict=True))
        except (OSError, RuntimeError, JavaError) as error:
            print(f"apache: {factor} times the live heap is too little: {error}", file=sys.stderr)
            continue
        print(f"apache: {factor} times the live heap keeps {kept:.0%} of the speed", file=sys.stderr)
        # If no heap keeps the speed, the last one understates what it needs.
        if kept >= KEPT_SPEED or factor == HEAP_FACTORS[-1]:
            yield Figure(table, MEMORY, "bytes a file", memory / files, MEMORY_TARGET)
            yield Figure(table, "the heap of that figure", "MiB", old + SMALL_YOUNG_MEBIBYTES)
            yield Figure(table, "the speed that this heap keeps", "%", 100 * kept)
            return
    raise RuntimeError("none of the heaps was enough")


def replay_and_scan(run: Run) -> Iterator[Figure]:
    files = run.sizes.files // 10
    table = f"{files:,} files"
    with _generated(run, files) as cluster, closing(Bench(run, cluster)) as bench:
        cluster.generate_image(0)
        empty = _time_loading(cluster, 0)
        cluster.kill("nn1")
        cluster.generate_edits(files)
        seconds = _time_loading(cluster, files) - empty
        if seconds <= 0:
            raise RuntimeError("the replay is too short to be timed: raise --files")
        yield Figure(table, "replay the edits that wrote them", "files/s", files / seconds, TEN_TIMES)

        cluster.restart("zkfc1")
        with cluster.simulated_datanodes(files) as have_reported:
            fs = bench.direct_fs("nn1")
            wait_for("a write", lambda: accepts_write(fs, "/written"))
            _wait_for_replicas(bench, have_reported)
            yield _scan(bench, table, "fsck", files, lambda: _fsck(cluster), count=1)
            yield _scan(
                bench, table, "du", files, lambda: int(fs.getContentSummary("/").getFileCount()), DU_CALLS
            )


def _time_loading(cluster: Generated, files: int) -> float:
    os.sync()
    began = time.perf_counter()
    cluster.restart("nn1")
    wait_for("the NameNode to load", lambda: cluster.has_loaded(files), 0.02, LONG_PATIENCE_SECONDS)
    return time.perf_counter() - began


def _scan(
    bench: Bench, table: str, work: str, files: int, count_files: Callable[[], int], count: int
) -> Figure:
    def seconds() -> float:
        began = time.perf_counter()
        if (found := count_files()) != files:
            raise RuntimeError(f"{work} counted {found} files of {files}")
        return time.perf_counter() - began

    for _ in range(count):
        seconds()
    stop = bench.start_clocks(["nn"])
    median = statistics.median(seconds() for _ in range(count))
    return Figure(table, work, "files/s", files / median, TEN_TIMES, cpu_us=stop()[0] / count / files * 1e6)


def _fsck(cluster: Generated) -> int:
    """Asks as DFSck does."""
    text = http_get(cluster.http_port("nn1"), f"/fsck?ugi={getpass.getuser()}&path=%2F")
    if "is HEALTHY" not in text:
        raise RuntimeError(f"fsck ends with: {text[-300:]}")
    return int(re.findall(r"Total files:\s+(\d+)", text)[0])


def giant(run: Run) -> Iterator[Figure]:
    files = run.sizes.giant_files
    table = f"{files:,} files in one NameNode"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for what, free, needed in (
        ("disk", shutil.disk_usage(run.scratch).free, files * GIANT_DISK_BYTES_PER_FILE),
        ("memory", memory, files * GIANT_MEMORY_BYTES_PER_FILE),
    ):
        if free < needed:
            raise RuntimeError(
                f"{files:,} files need {needed >> 30} GiB of {what}, and there are {free >> 30}"
            )
    with GeneratedStaddle(run, journalnodes=1) as cluster, closing(Bench(run, cluster)) as bench:
        cluster.generate_image(files)
        # This start fetches the image.
        _time_loading(cluster, files)
        yield Figure(table, "the image", "MiB", cluster.image_bytes() / 2**20)
        cluster.kill("nn1")
        yield Figure(table, "restart until the image is loaded", "s", _time_loading(cluster, files))
        cluster.kill("nn1")
        cluster.restart("zkfc1")
        with cluster.simulated_datanodes(files) as have_reported:
            yield Figure(table, "restart until the first write", "s", _time_first_write(bench))
            resident = _wait_for_replicas(bench, have_reported)
            yield Figure(table, MEMORY, "MiB", resident / 2**20)
            yield Figure(table, "the same, for each file", "bytes", resident / files)


def retry_cache(run: Run) -> Iterator[Figure]:
    for changes in (1, 8, 4096):
        size = int(output([rig(run.profile), "retry-cache", str(changes)]))
        yield Figure(
            "The retry cache at its bound", f"changes by each client: {changes:,}", "MiB", size / 2**20
        )
