"""How soon a dead DataNode's blocks are back at three replicas."""

import itertools
import time
from collections.abc import Iterator
from contextlib import closing

from compare.failover import SETTLE_SECONDS
from compare.figures import Figure
from compare.systems import Run
from harness.jvm import Jvm
from harness.support import wait_for

# Each of the two measurements kills one.
DATANODES = 5
# A DataNode is dead after 31 s. The heartbeat keeps its default, since Apache hands out copies with it.
SETTINGS = {"dfs.namenode.heartbeat.recheck-interval": "500"}

SMALL_FILES = 100
SMALL_BYTES = 4096
POLL_SECONDS = 0.02


def repair(run: Run) -> Iterator[Figure]:
    cluster = run.cluster(SETTINGS, DATANODES)
    with cluster, closing(Jvm(cluster.conf_dir, cluster.directory / "client.log", options=())) as jvm:
        fs, replicas = jvm.file_system(), jvm.java_class("Replicas")
        ports = {node: cluster.http_port(node) for node in cluster.datanodes}

        def kill_and_time_repair(victim: str, directory: str) -> float:
            port = ports[victim]

            def is_dead() -> bool:
                return any(node.getInfoPort() == port for node in fs.getDataNodeStats("DEAD"))

            time.sleep(SETTLE_SECONDS)
            cluster.kill(victim)
            wait_for("the DataNode to be dead", is_dead, POLL_SECONDS)
            dead = time.perf_counter()
            wait_for("the repair", lambda: replicas.fewestWithout(fs, directory, port) >= 3, POLL_SECONDS)
            return time.perf_counter() - dead

        def wait_for_reports(directory: str) -> None:
            wait_for("three replicas", lambda: replicas.fewestWithout(fs, directory, 0) >= 3, POLL_SECONDS)

        # Only files with a replica on the victim are kept.
        names, kept = itertools.count(), 0
        while kept < SMALL_FILES:
            path = f"/small/{next(names)}"
            jvm.java_class("Hadoop").write(fs, path, bytes(SMALL_BYTES))
            wait_for_reports(path)
            if replicas.bytesOn(fs, path, ports["dn1"]):
                kept += 1
            else:
                fs.delete(path, False)
        yield Figure("Repair", f"{SMALL_FILES} small files", "s", kill_and_time_repair("dn1", "/small"))

        fs.delete("/small", True)
        while True:
            jvm.java_class("Streams").new(fs, "/large").write(run.sizes.mebibytes)
            wait_for_reports("/large")
            if lost_bytes := replicas.bytesOn(fs, "/large", ports["dn2"]):
                break
            fs.delete("/large", True)
        seconds = kill_and_time_repair("dn2", "/large")
        yield Figure("Repair", "large blocks", "MiB/s", lost_bytes / 2**20 / seconds)
