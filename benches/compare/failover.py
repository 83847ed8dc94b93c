"""The longest wait of a Java client that writes throughout each of four faults. Also a cluster's start."""

import os
import signal
import statistics
import time
from collections.abc import Iterator

from compare.bench import Bench
from compare.figures import APACHE, Figure, Target
from compare.processes import resident_bytes
from harness.jvm import JavaError, JavaObject
from harness.support import wait_for

TABLE = "Failover"
# What `staddle cluster start` gives its clients. Only this timeout frees one from a frozen NameNode.
CLIENT = {"ipc.client.rpc-timeout.ms": "5000", "ipc.ping.interval": "1000"}
# Time for a node that has just started to go quiet, and for its ZKFC to stand for election.
SETTLE_SECONDS = 3
SIGNAL_SECONDS = 0.05
POLL_SECONDS = 0.05

# The signal, and the roles of the active's machine that get it.
FAULTS = {
    "graceful": (None, ()),
    "killed": (signal.SIGKILL, ("nn",)),
    "frozen": (signal.SIGSTOP, ("nn",)),
    "machine lost": (signal.SIGSTOP, ("nn", "zkfc")),
}


def new_cluster(bench: Bench) -> Iterator[Figure]:
    table = "A new cluster"
    yield Figure(table, "from nothing until writable", "s", bench.start_seconds)
    time.sleep(SETTLE_SECONDS)
    memory = sum(map(resident_bytes, bench.cluster.pids().values()))
    yield Figure(table, "resident memory, all idle processes", "MiB", memory / 2**20)


def failovers(bench: Bench) -> Iterator[Figure]:
    fs = bench.jvm.file_system(settings=CLIENT)
    bench.warm_up(["mkdirs"])
    for fault, (sent, _) in FAULTS.items():
        is_silent = sent == signal.SIGSTOP
        # These wait out fixed timeouts, which on Apache HDFS take up to a minute.
        count = 1 if is_silent else bench.run.sizes.failovers
        waits, takeovers = zip(*(_suffer(bench, fs, fault) for _ in range(count)), strict=True)
        yield Figure(
            TABLE, f"{fault}: the client's longest wait", "s", statistics.median(waits), Target(times=5)
        )
        if is_silent:
            yield Figure(
                TABLE, f"{fault}: until the successor takes a write", "s", statistics.median(takeovers)
            )
    bench.cluster.roles()


def _suffer(bench: Bench, fs: JavaObject, fault: str) -> tuple[float, float]:
    cluster, (sent, roles) = bench.cluster, FAULTS[fault]
    active, standby = cluster.roles()
    victims, pids = [role + active[-1] for role in roles], cluster.pids()
    successor = bench.direct_fs(standby)
    writer = bench.jvm.java_class("SteadyWriter").new(fs, bench.new_directory())
    time.sleep(SETTLE_SECONDS if bench.run.system == APACHE else 1)
    writer.forget()
    began = time.perf_counter()
    try:
        if sent is None:
            done = bench.jvm.run_tool("hdfs.tools.DFSHAAdmin", "-failover", active, standby)
            if done.code:
                raise RuntimeError(done.err)
        else:
            for victim in victims:
                os.kill(pids[victim], sent)
            time.sleep(SIGNAL_SECONDS)
        if sent == signal.SIGSTOP:
            path = bench.new_directory()
            wait_for("the successor", lambda: accepts_write(successor, path), POLL_SECONDS)
        takeover = time.perf_counter() - began
        wait = writer.finish()
    finally:
        if sent == signal.SIGSTOP:
            for victim in victims:
                os.kill(pids[victim], signal.SIGKILL)
    for victim in victims:
        cluster.restart(victim)
    return wait, takeover


def accepts_write(fs: JavaObject, path: str) -> bool:
    try:
        return bool(fs.mkdirs(path))
    except JavaError:
        return False
