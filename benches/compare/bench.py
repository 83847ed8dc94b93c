"""A running cluster, its two drivers (`staddle bench` and Hadoop's Java client), and the servers' clocks."""

import itertools
import json
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property

from compare.figures import APACHE_DEFAULTS, STADDLE, Figure, Target
from compare.processes import CpuClocks
from compare.systems import COLLECTOR, Run
from harness.apache import ApacheCluster
from harness.cluster import Cluster
from harness.jvm import JavaObject, Jvm
from harness.staddle import run_staddle
from harness.support import client_environment, wait_for

METADATA_SERVERS = ("nn", "jn")
ALL_SERVERS = ("nn", "jn", "dn")

# No call of a measurement is to be given up and sent again.
PATIENT_CLIENT = {"ipc.client.rpc-timeout.ms": "120000", "ipc.ping.interval": "60000"}
# The short warm-up before each timed part, as a share of it.
LEAD_IN = 1 / 3
# Idle JVMs may never be quiet, and their idling is not to be charged to the calls.
JVM_QUIET_WAIT_SECONDS = 1


@dataclass(frozen=True)
class Timed:
    per_second: float
    p50_us: float
    p99_us: float
    cpu_us: float
    jit_share: float

    def figure(self, table: str, work: str, target: Target, limit: str = "", unit: str = "ops/s") -> Figure:
        # The wait for one MiB of a stream says nothing.
        p50, p99 = (None, None) if unit == "MiB/s" else (self.p50_us, self.p99_us)
        return Figure(
            table, work, unit, self.per_second, target, limit, self.cpu_us, p50, p99, self.jit_share
        )


class Bench:
    def __init__(self, run: Run, cluster: Cluster, start_seconds: float = 0) -> None:
        self.run = run
        self.cluster = cluster
        self.start_seconds = start_seconds
        self._cleanup = ExitStack()
        self._warmed: set[tuple[str, ...]] = set()
        self._directories = (f"/java-{number:016}" for number in itertools.count())

    def close(self) -> None:
        self._cleanup.close()

    @cached_property
    def jvm(self) -> Jvm:
        jvm = Jvm(
            self.cluster.conf_dir, self.cluster.directory / "client.log", (*COLLECTOR, "-Xms1g", "-Xmx1g")
        )
        return self._cleanup.enter_context(closing(jvm))

    @cached_property
    def fs(self) -> JavaObject:
        return self.jvm.file_system(settings=PATIENT_CLIENT)

    def direct_fs(self, namenode: str) -> JavaObject:
        """A client of that NameNode alone, which sends each call once."""
        uri = f"hdfs://{self.cluster.rpc_address(namenode)}"
        once = {"fs.defaultFS": uri, "ipc.client.connect.max.retries": "0"}
        return self.jvm.file_system(settings=PATIENT_CLIENT | once)

    def new_directory(self) -> str:
        return next(self._directories)

    def warm_up(self, workloads: Sequence[str], options: str = "") -> None:
        """Gives the servers' JIT compilers the work once. Staddle has none."""
        key = (*workloads, options)
        if self.run.system != STADDLE and key not in self._warmed:
            self._warmed.add(key)
            command = self._command(workloads, f"{options} --warm-up 0 --seconds {self.run.sizes.warm_up}")
            environment = client_environment(self.cluster.conf_dir)
            subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)

    def generate(
        self, workloads: Sequence[str], options: str = "", servers: Sequence[str] = METADATA_SERVERS
    ) -> Iterator[tuple[str, Timed]]:
        """Runs `staddle bench`, for the run's own time unless the options give one, or a count."""
        seconds = self.run.sizes.seconds
        if "--seconds" not in options and "--count" not in options:
            options += f" --seconds {seconds}"
        if "--warm-up" not in options:
            options += f" --warm-up {seconds * LEAD_IN}"
        with subprocess.Popen(
            self._command(workloads, f"{options} --json --pause"),
            env=client_environment(self.cluster.conf_dir),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            bufsize=1,
        ) as process:
            try:
                for workload in workloads:
                    _next_line(process)
                    stop = self.start_clocks(servers)
                    _next_line(process, resume=True)
                    cpu, jit = stop()
                    row = json.loads(_next_line(process, resume=True))
                    cpu_us = cpu / row["operations"] * 1e6
                    yield workload, Timed(row["per_second"], row["p50_us"], row["p99_us"], cpu_us, jit / cpu)
                if process.wait():
                    raise RuntimeError("staddle bench could not remove its directory")
            finally:
                process.kill()

    def java(self, work: Callable[[], Sequence[float]], servers: Sequence[str] = METADATA_SERVERS) -> Timed:
        """`work` calls one of Load's methods."""
        stop = self.start_clocks(servers)
        operations, seconds, p50_us, p99_us = work()
        cpu, jit = stop()
        return Timed(operations / seconds, p50_us, p99_us, cpu / operations * 1e6, jit / cpu)

    def start_clocks(self, roles: Sequence[str]) -> Callable[[], tuple[float, float]]:
        """The result gives those servers' CPU seconds since now, and apart from them their JIT compilers'."""
        pids = self.cluster.pids()
        clocks = CpuClocks(pid for node, pid in pids.items() if node[:-1] in roles)
        everyone = CpuClocks(pid for node, pid in pids.items() if node[:-1] in ALL_SERVERS)

        def settle(jvm_patience_seconds: float) -> None:
            if not isinstance(self.cluster, ApacheCluster):
                # Its standby is sent each commit at once, so it has caught up when it is quiet.
                everyone.wait_until_quiet()
                return
            if "nn2" in pids:
                self._let_the_standby_catch_up(self.cluster)
            everyone.wait_until_quiet(jvm_patience_seconds)

        # Nothing that was written earlier is flushed on this row's time.
        os.sync()
        settle(JVM_QUIET_WAIT_SECONDS)
        cpu, jit = clocks.read()

        def stop() -> tuple[float, float]:
            settle(0)
            cpu_after, jit_after = clocks.read()
            return cpu_after - cpu, jit_after - jit

        return stop

    def _let_the_standby_catch_up(self, cluster: ApacheCluster) -> None:
        last = max(map(cluster.last_txid, ("nn1", "nn2")))

        def has_caught_up() -> bool:
            # The record that opens a segment is read only with that segment.
            return min(map(cluster.last_txid, ("nn1", "nn2"))) >= last - 1

        if self.run.system == APACHE_DEFAULTS and not has_caught_up():
            rolled = run_staddle(cluster.conf_dir, "dfsadmin", "-rollEdits")
            if rolled.code:
                raise RuntimeError(rolled.err)
        wait_for("the standby to catch up", has_caught_up)

    def _command(self, workloads: Sequence[str], options: str) -> list[str]:
        settings = [f"-D{key}={value}" for key, value in PATIENT_CLIENT.items()]
        return [os.environ["STADDLE_BIN"], "bench", *workloads, *settings, *options.split()]


def _next_line(process: "subprocess.Popen[str]", resume: bool = False) -> str:
    assert process.stdin
    assert process.stdout
    if resume:
        process.stdin.write("\n")
    if not (line := process.stdout.readline()):
        raise RuntimeError("staddle bench failed, and printed why")
    return str(line)
