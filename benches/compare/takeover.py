"""Runs benches/failover.rs, which times each kind of takeover in a cluster with a million files."""

from collections.abc import Iterator

from compare.figures import Figure, Target
from compare.processes import build, output
from compare.systems import Run
from harness.zookeeper import zookeeper


def on_journalnodes(run: Run) -> Iterator[Figure]:
    return _takeovers(run, "Takeover, elected on the JournalNodes", {})


def on_zookeeper(run: Run) -> Iterator[Figure]:
    with zookeeper(run.new_directory()) as server:
        yield from _takeovers(
            run, "Takeover, elected on ZooKeeper", {"STADDLE_FAILOVER_ZOOKEEPER": server.address}
        )


def _takeovers(run: Run, table: str, variables: dict[str, str]) -> Iterator[Figure]:
    for line in output([build(run.profile, "failover", "--bench", "failover")], variables).splitlines():
        fault, count, median, worst, target = line.split("\t")
        for kind, seconds in (("median", median), ("worst", worst)):
            yield Figure(
                table, f"{fault}, {kind} of {count}", "s", float(seconds), Target(at_most=float(target))
            )
