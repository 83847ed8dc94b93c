"""Measures Staddle and Apache HDFS in turn, in the same shape. Prints tables, and writes JSON and a chart."""

import argparse
import os
import shlex
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from compare import data, failover, limits, metadata, repair, scale, shapes, takeover
from compare.bench import Bench
from compare.figures import APACHE, APACHE_DEFAULTS, STADDLE, Figure, Target, number
from compare.processes import rig
from compare.results import Results
from compare.systems import Run, Sizes
from harness.kerberos import SUPERUSER, Realm, kdc
from harness.support import TOOLS

ALL, TUNED, ALONE = (STADDLE, APACHE, APACHE_DEFAULTS), (STADDLE, APACHE), (STADDLE,)

# These share one cluster. Failover is early, since it throws away the NameNodes' warm JIT.
SHARED_ROWS: dict[str, tuple[Callable[[Bench], Iterator[Figure]], tuple[str, ...]]] = {
    # A tuned heap is touched in full at the start, so it would say nothing here.
    "start": (failover.new_cluster, (STADDLE, APACHE_DEFAULTS)),
    "failover": (failover.failovers, TUNED),
    "metadata": (metadata.in_flight, ALL),
    "latency": (metadata.one_at_a_time, ALL),
    "java": (metadata.java_client, TUNED),
    "nnthroughput": (metadata.throughput_benchmark, TUNED),
    "small": (data.small_files, ALL),
    "large": (data.large_files, TUNED),
    "webhdfs": (data.webhdfs, TUNED),
}
OWN_ROWS: dict[str, tuple[Callable[[Run], Iterator[Figure]], tuple[str, ...]]] = {
    "restart": (scale.restart, TUNED),
    "replay": (scale.replay_and_scan, TUNED),
    "retry-cache": (scale.retry_cache, ALONE),
    "shapes": (shapes.shapes, ALONE),
    "churn": (shapes.churn, ALONE),
    "huge-directory": (shapes.huge_directory, ALONE),
    "growth": (shapes.growth, ALONE),
    "stalls": (shapes.stalls, ALONE),
    "slow-journal": (shapes.slow_journal, ALONE),
    "giant": (scale.giant, ALONE),
    "repair": (repair.repair, TUNED),
    "takeover": (takeover.on_journalnodes, ALONE),
    "takeover-zookeeper": (takeover.on_zookeeper, ALONE),
}
GROUPS = {
    "compare": (*SHARED_ROWS, "restart", "replay", "retry-cache"),
    "stress": ("shapes", "churn", "huge-directory", "growth", "stalls", "slow-journal", "giant"),
}
KERBEROS_ROWS = ("metadata", "latency", "java", "small", "large")
# A tenth of them must be enough for the 256 renames in flight.
MIN_FILES = 10_000


def measure(run: Run, rows: set[str], results: Results) -> None:
    """A row that fails takes its cluster with it, and the next one gets a new cluster."""
    with ExitStack() as shared:
        bench = None

        def on_shared_cluster(row: str) -> Iterator[Figure]:
            nonlocal bench
            if bench is None:
                began = time.perf_counter()
                cluster = shared.enter_context(run.cluster())
                bench = shared.enter_context(closing(Bench(run, cluster, time.perf_counter() - began)))
            yield from SHARED_ROWS[row][0](bench)

        for row, (_, systems) in SHARED_ROWS.items():
            if (
                row in rows
                and run.system in systems
                and not record(run, row, on_shared_cluster(row), results)
            ):
                shared.close()
                bench = None
    for row, (work, systems) in OWN_ROWS.items():
        if row in rows and run.system in systems:
            empty(run.scratch)
            record(run, row, work(run), results)
    empty(run.scratch)


def record(run: Run, row: str, figures: Iterator[Figure], results: Results) -> bool:
    name, began = f"{run.system} {row}", time.monotonic()
    results.failures.pop(name, None)
    try:
        for figure in figures:
            cpu = f", {number(figure.cpu_us)} µs of CPU" if figure.cpu_us else ""
            print(f"{name}: {figure.work}: {number(figure.value)} {figure.unit}{cpu}", file=sys.stderr)
            results.add(run.system, under_kerberos(figure) if run.realm else figure)
    except Exception as error:
        traceback.print_exc()
        results.failures[name] = " ".join(str(error).split())[:300] or repr(error)
        keep_logs(run.scratch, results.directory / "logs" / name.replace(" ", "-"))
    results.save()
    print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return name not in results.failures


def under_kerberos(figure: Figure) -> Figure:
    """The targets and the machine's limits are those of plain connections."""
    return replace(figure, table=f"{figure.table}, Kerberos with privacy", target=Target(), limit="")


@contextmanager
def logged_in() -> Iterator[Realm]:
    """Starts a KDC. Every program that is started afterwards has the superuser's ticket."""
    with tempfile.TemporaryDirectory(prefix="bench-") as name, kdc(Path(name) / "kdc") as realm:
        os.environ.update(realm.ticket(SUPERUSER))
        yield realm


def keep_logs(scratch: Path, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for pattern in ("*/*.log", "*/*/log", "*/logs/*"):
        for log in scratch.glob(pattern):
            shutil.copy(log, directory / "-".join(log.relative_to(scratch).parts))


def empty(directory: Path) -> None:
    shutil.rmtree(directory)
    directory.mkdir()
    os.sync()


def at_least(least: float, kind: type[int] | type[float]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not least <= kind(text) < float("inf"):
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return kind(text)

    parse.__name__ = kind.__name__
    return parse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/bench", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    option, seconds, files = parser.add_argument, at_least(0.1, float), at_least(MIN_FILES, int)
    rows = [*GROUPS, *SHARED_ROWS, *OWN_ROWS]
    option("--rows", nargs="+", choices=rows, default=["compare"], metavar="ROW", help=", ".join(rows))
    option("--systems", nargs="+", choices=ALL, default=ALL, help="on which to measure")
    option("--seconds", type=seconds, default=3, help="of each timed part")
    option("--warm-up", type=seconds, default=4, help="seconds of each workload for the JIT compilers")
    option("--mebibytes", type=at_least(1, int), default=1024, help="the size of the large write")
    option("--failovers", type=at_least(1, int), default=3, help="graceful ones, and as many kills")
    option("--files", type=files, default=10_000_000, help="for the rows at scale")
    option("--giant-files", type=files, default=100_000_000, help="for the row giant")
    option("--audit", action="store_true", help="write an audit log, on all systems")
    option("--kerberos", action="store_true", help=f"with privacy; for the rows {', '.join(KERBEROS_ROWS)}")
    option("--profile", default="release", help="Cargo's, for the programs that the rows need")
    option("--dir", type=Path, default=TOOLS.parent, help="a directory on the disk to measure")
    option("--out", type=Path, default=TOOLS.parent / "bench", help="where the results go")
    option("--resume", action="store_true", help="add to the results that are there")
    given = parser.parse_args()
    if given.kerberos and given.rows == ["compare"]:
        given.rows = KERBEROS_ROWS
    if given.kerberos and (others := set(given.rows) - set(KERBEROS_ROWS)):
        parser.error(f"--kerberos does not measure {', '.join(sorted(others))}")
    return given


def main() -> None:
    given = parse_arguments()
    rows = {row for name in given.rows for row in GROUPS.get(name, [name])}
    sizes = Sizes(
        given.seconds, given.warm_up, given.mebibytes, given.failovers, given.files, given.giant_files
    )
    results = Results(given.out, given.resume)
    results.note_command(shlex.join(["scripts/bench", *sys.argv[1:]]))
    # The clusters are stopped on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        logged_in() if given.kerberos else nullcontext() as realm,
        tempfile.TemporaryDirectory(prefix="bench-", dir=given.dir.resolve()) as name,
    ):
        found = limits.measure(rig(given.profile), Path(name), sizes.mebibytes)
        for figure in found.figures():
            results.add(STADDLE, figure)
        for system in given.systems:
            measure(Run(system, sizes, found, given.profile, given.audit, realm, Path(name)), rows, results)
    print(results.markdown())
    print(f"The tables, results.json and chart.svg are in {given.out}", file=sys.stderr)
    sys.exit(bool(results.failures))


main()
