"""Work that moves data: small files, large ones, flushes and WebHDFS."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from compare.bench import ALL_SERVERS, METADATA_SERVERS, Bench, Timed
from compare.figures import Figure, Target
from compare.limits import Limits
from harness.support import HOST

NAMES = {
    "small-write": "write",
    "small-read": "read",
    "large-write": "large write, DataNodes' CPU",
    "large-read": "large read",
    "random-read": "random 64 KiB reads",
    "hflush": "4 KiB and hflush",
    "hsync": "4 KiB and hsync",
}
SMALL = ("small-write", "small-read")
STREAMING = ("large-read", "random-read", "hflush", "hsync")
JAVA = ", Java client"

REPLICAS = 3
MANY = 64
WEB_THREADS = 16
LIGHTER = Target(times=1, cpu_times=2)


def small_files(bench: Bench) -> Iterator[Figure]:
    # Few files are written in a second, so the JIT compilers need longer.
    bench.warm_up(("small-write", *SMALL), f"--in-flight {MANY} --small-files {MANY}")
    for count in (1, MANY):
        for workload, timed in bench.generate(
            SMALL, f"--in-flight {count} --small-files {MANY}", ALL_SERVERS
        ):
            yield _small_figure(bench.run.limits, workload, count, "", timed)
    files = bench.jvm.java_class("Load").new(bench.fs, bench.new_directory())
    for workload in SMALL:
        files.repeat(workload, MANY, round(bench.run.sizes.warm_up * 500))
    for count in (1, MANY):
        for workload in SMALL:
            work = partial(files.repeat, workload, count, round(bench.run.sizes.seconds * 1000))
            yield _small_figure(bench.run.limits, workload, count, JAVA, bench.java(work, ALL_SERVERS))


def _small_figure(limits: Limits, workload: str, count: int, driver: str, timed: Timed) -> Figure:
    # A write is three calls, each with its commit, and a pipeline that is set up, fed and synced.
    round_trips, syncs = (6 + 2 * REPLICAS, 4) if workload == "small-write" else (2, 0)
    limit = limits.latency(round_trips, syncs) if count == 1 else limits.cpu(round_trips)
    return timed.figure("4 KiB files", f"{NAMES[workload]}, {count} at once{driver}", Target(times=5), limit)


def large_files(bench: Bench) -> Iterator[Figure]:
    sizes = bench.run.sizes
    size = f"--mebibytes {max(1, sizes.mebibytes // 4)}"
    bench.warm_up(STREAMING, size)
    for workload, timed in bench.generate(STREAMING, size, ALL_SERVERS):
        yield _large_figure(bench.run.limits, workload, "", timed)
    for workload, timed in bench.generate(["large-write"], f"--count {sizes.mebibytes} --warm-up 0", ["dn"]):
        yield _large_figure(bench.run.limits, workload, "", timed)

    stream = bench.jvm.java_class("Streams").new(bench.fs, bench.new_directory())
    stream.write(max(1, sizes.mebibytes // 8))
    yield _large_figure(
        bench.run.limits, "large-write", JAVA, bench.java(partial(stream.write, sizes.mebibytes), ["dn"])
    )
    for workload in STREAMING:
        timed = _warm_and_time(bench, partial(stream.repeat, workload), ALL_SERVERS)
        yield _large_figure(bench.run.limits, workload, JAVA, timed)
    stream.remove()


def _large_figure(limits: Limits, workload: str, driver: str, timed: Timed) -> Figure:
    target = LIGHTER
    if workload == "large-write":
        # All replicas go to the one disk.
        target = Target(cpu_times=2, at_least=0.85 * limits.disk_mib_per_second / REPLICAS)
    limit = {
        "large-write": limits.disk(REPLICAS),
        "large-read": limits.loopback(),
        "random-read": limits.latency(1),
        "hflush": limits.latency(REPLICAS),
        "hsync": limits.latency(REPLICAS, syncs=1),
    }[workload]
    unit = "MiB/s" if workload.startswith("large") else "ops/s"
    return timed.figure("Streams", NAMES[workload] + driver, target, limit, unit)


def webhdfs(bench: Bench) -> Iterator[Figure]:
    table, limits, mebibytes = (
        "WebHDFS, Java client",
        bench.run.limits,
        max(1, bench.run.sizes.mebibytes // 2),
    )
    port = bench.cluster.http_port(bench.cluster.roles()[0])
    fs = bench.jvm.file_system(settings={"fs.defaultFS": f"webhdfs://{HOST}:{port}"})
    stream = bench.jvm.java_class("Streams").new(fs, bench.new_directory())
    stream.write(max(1, mebibytes // 2))
    timed = bench.java(partial(stream.write, mebibytes), ALL_SERVERS)
    yield timed.figure(table, "large write", LIGHTER, limits.disk(REPLICAS), "MiB/s")
    timed = _warm_and_time(bench, partial(stream.repeat, "large-read"), ALL_SERVERS)
    yield timed.figure(table, "large read", LIGHTER, limits.loopback(), "MiB/s")
    stream.remove()

    directories = bench.jvm.java_class("Load").new(fs, bench.new_directory())
    for workload, name in (("mkdirs", "MKDIRS"), ("get-file-info", "GETFILESTATUS")):
        timed = _warm_and_time(bench, partial(directories.repeat, workload, WEB_THREADS), METADATA_SERVERS)
        yield timed.figure(table, f"{name}, {WEB_THREADS} threads", LIGHTER, limits.cpu(1))
    directories.remove()


def _warm_and_time(bench: Bench, work: Callable[[int], Sequence[float]], servers: Sequence[str]) -> Timed:
    """`work` takes milliseconds."""
    work(round(bench.run.sizes.warm_up * 500))
    return bench.java(partial(work, round(bench.run.sizes.seconds * 1000)), servers)
