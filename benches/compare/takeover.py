"""Runs benches/failover.rs, which times each kind of takeover in a cluster with a million files."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from compare.measure import Figure

MANIFEST = Path(__file__).resolve().parents[2] / "Cargo.toml"


def takeovers(zookeeper: str | None) -> Iterator[Figure]:
    command = ["cargo", "bench", "--locked", "--manifest-path", str(MANIFEST), "--bench", "failover"]
    environment = os.environ | ({"STADDLE_FAILOVER_ZOOKEEPER": zookeeper} if zookeeper else {})
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, encoding="utf-8", check=True)
    for line in done.stdout.splitlines():
        fault, count, median, worst, target = line.split("\t")
        for kind, seconds in (("median", median), ("worst", worst)):
            yield Figure(f"{fault} until a write (target {target} s), {kind} of {count}", "s", float(seconds))
