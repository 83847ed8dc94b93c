"""Java writers and readers run while DataNodes are killed, frozen and damaged, and NameNodes fail over."""

import os
import random
import time
from collections import Counter, defaultdict
from contextlib import suppress

import pytest

from datanodes import contents, down, flip
from drivers import BLOCK, figure
from harness.staddle import run_staddle
from harness.support import wait_for

SECONDS = int(os.environ.get("STADDLE_SOAK_SECONDS", "600"))
# A DataNode is dead after 7 s, so some outages are repaired around and some are not.
SETTINGS = {
    "dfs.blocksize": str(BLOCK),
    "dfs.heartbeat.interval": "500ms",
    "dfs.namenode.heartbeat.recheck-interval": "1000",
    "dfs.namenode.stale.datanode.interval": "3000",
    "dfs.client.socket-timeout": "5000",
    "dfs.client.write.exclude.nodes.cache.expiry.interval.millis": "5000",
    "dfs.datanode.scan.period.hours": "20s",
    "dfs.block.scanner.volume.bytes.per.second": "10m",
}
LONGEST_OUTAGE_SECONDS = 12
HEADER_BYTES = 7
WRITERS = 4


class Faults:
    """One outage at a time, and one damaged replica of a block, so that a good replica always exists."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.disks = [cluster.storage(node) for node in cluster.datanodes]
        self.damaged = set()
        self.counts = Counter()

    def kill_datanode(self):
        with down(self.cluster, random.choice(self.cluster.datanodes)):
            time.sleep(random.choice([0, random.uniform(0, LONGEST_OUTAGE_SECONDS)]))

    def freeze_datanode(self):
        with self.cluster.frozen(random.choice(self.cluster.datanodes)):
            time.sleep(random.uniform(0, LONGEST_OUTAGE_SECONDS))

    def kill_active(self):
        with down(self.cluster, self.cluster.roles()[0]):
            time.sleep(random.uniform(0, 3))

    def fail_over(self):
        done = run_staddle(self.cluster.conf_dir, "haadmin", "-failover", *self.cluster.settled_roles())
        assert done.code == 0, done

    def flip_bytes(self):
        """In the data and the checksums of finalized replicas, and in the data of an open one."""
        replicas = self.replicas("meta")
        for name in random.sample(sorted(replicas), min(3, len(replicas))):
            if len(replicas[name]) >= 3:
                meta = random.choice(replicas[name])
                self._flip(name, *random.choice([(meta, HEADER_BYTES), (meta.with_name(name), 0)]))
        for name, metas in list(self.replicas("open").items())[:1]:
            if len(metas) >= 3:
                self._flip(name, random.choice(metas).with_name(name), 0)

    def _flip(self, name, file, start):
        with suppress(FileNotFoundError):
            if name not in self.damaged and (size := file.stat().st_size) > start:
                flip(file, random.randrange(start, size))
                self.damaged.add(name)

    def replicas(self, extension):
        """Checksum files, by the name of their data file."""
        found = defaultdict(list)
        for disk in self.disks:
            for meta in disk.glob(f"blocks/*/*/*.{extension}"):
                found[meta.name.rpartition("_")[0]].append(meta)
        return found

    def run(self, keep_going):
        outages = [self.kill_datanode, self.freeze_datanode] * 2 + [self.kill_active, self.fail_over]
        turn = []
        while keep_going():
            turn = turn or random.sample(outages, len(outages))
            outage = turn.pop()
            self.flip_bytes()
            print(time.strftime("%X"), outage.__name__)
            outage()
            self.counts[outage.__name__] += 1
            time.sleep(random.uniform(1, 3))

    def unhealed(self):
        """The blocks that are not three equal, finalized replicas."""

        def is_healed(name, metas):
            versions = {(meta.name, contents(meta), contents(meta.with_name(name))) for meta in metas}
            return (len(metas), len(versions)) == (3, 1)

        finalized = self.replicas("meta").items()
        return [*self.replicas("open"), *(name for name, metas in finalized if not is_healed(name, metas))]


@pytest.mark.full
@pytest.mark.staddle_only
def test_soak(new_cluster, capsys):
    with new_cluster(SETTINGS, datanodes=5) as (cluster, jvm):
        faults, end = Faults(cluster), time.monotonic() + SECONDS
        writers = [jvm.file_system() for _ in range(WRITERS)]
        soak = jvm.java_class("Soak").new(writers, jvm.file_system(), "/soak")
        faults.run(lambda: time.monotonic() < end and not soak.violations())
        soak.stop()
        with capsys.disabled():
            print(f"\nsoak: {soak.summary()}, {dict(faults.counts)}, {len(faults.damaged)} damaged replicas")
            print(f"soak: {len(soak.errors())} calls failed", *soak.errors(), sep="\n")
        assert soak.violations() == []
        assert min(soak.count("flushes and syncs"), soak.count("bytes verified"), len(faults.damaged)) > 0

        with suppress(TimeoutError):
            wait_for("every replica to be healed", lambda: not faults.unhealed(), 1)
        assert faults.unhealed() == []
        errors = soak.errors()
        soak.verifyAll()
        assert (soak.violations(), soak.errors()) == ([], errors)

        def fsck():
            return run_staddle(cluster.conf_dir, "fsck", "/").out

        wait_for("every replica to be reported", lambda: figure(fsck(), "Under-replicated blocks") == 0)
        report = fsck()
        assert report.endswith("is HEALTHY\n")
        assert figure(report, "Total blocks (validated)") == len(faults.replicas("meta"))
        assert len(cluster.pids()) == 12
