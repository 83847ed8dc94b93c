"""How each system is set up, and what all rows of a run share."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from compare.figures import APACHE, STADDLE
from compare.limits import Limits
from harness.apache import ApacheCluster
from harness.cluster import Cluster
from harness.jvm import LOG_SETTINGS
from harness.kerberos import Realm
from harness.staddle import StaddleCluster

# A checkpoint that happened to fall into a few timed seconds would decide the row, on either system.
NO_CHECKPOINTS = {"dfs.namenode.checkpoint.txns": str(10**12)}

APACHE_TUNING = NO_CHECKPOINTS | {
    # Staddle always syncs a closed file.
    "dfs.datanode.synconclose": "true",
    "dfs.namenode.handler.count": "64",
    "dfs.namenode.fslock.fair": "false",
    # Else a close that overtakes the replica's report sleeps for 400 ms.
    "dfs.namenode.file.close.num-committed-allowed": "1",
    "dfs.image.parallel.load": "true",
    # The standby keeps up, as Staddle's does, so a takeover has little left to read.
    "dfs.ha.tail-edits.in-progress": "true",
    "dfs.ha.tail-edits.period": "100ms",
    "dfs.ha.tail-edits.qjm.rpc.max-txns": "50000",
    "dfs.journalnode.edit-cache-size.bytes": str(64 << 20),
}
APACHE_UNTUNING = NO_CHECKPOINTS | {
    "dfs.namenode.redundancy.considerLoad": "true",
    # Its standby still reads only finished segments, but a row does not wait a minute for that.
    "dfs.ha.tail-edits.period": "500ms",
}

# A compiler's thread must last, for its clock to be read.
EVERY_JVM = ("-XX:-UseDynamicNumberOfCompilerThreads",)
# On two cores, a concurrent collector would take one of them.
COLLECTOR = ("-XX:+UseParallelGC",)
TUNED_HEAPS = {"nn": "3g", "jn": "768m", "dn": "768m"}

AUDIT_LOGGER = """\
log4j.logger.org.apache.hadoop.hdfs.server.namenode.FSNamesystem.audit=INFO, audit
log4j.additivity.org.apache.hadoop.hdfs.server.namenode.FSNamesystem.audit=false
log4j.appender.audit=org.apache.log4j.RollingFileAppender
log4j.appender.audit.File=audit.log
log4j.appender.audit.MaxFileSize=256MB
log4j.appender.audit.layout=org.apache.log4j.PatternLayout
log4j.appender.audit.layout.ConversionPattern=%d{ISO8601} %p %c{2}: %m%n
"""

_serials = itertools.count(1)


@dataclass(frozen=True)
class Sizes:
    seconds: float
    warm_up: float
    mebibytes: int
    failovers: int
    files: int
    giant_files: int


@dataclass(frozen=True)
class Run:
    system: str
    sizes: Sizes
    limits: Limits
    profile: str
    audit: bool
    # With one, RPC and data transfer are encrypted.
    realm: Realm | None
    # For the clusters. It is emptied after each row that has clusters of its own.
    scratch: Path

    def new_directory(self) -> Path:
        return self.scratch / f"{self.system}-{next(_serials)}"

    def cluster(self, settings: dict[str, str] | None = None, datanodes: int = 3) -> Cluster:
        """Not started yet."""
        directory, settings = self.new_directory(), settings or {}
        if self.realm:
            settings = self.realm.settings("privacy") | settings
        if self.system == STADDLE:
            audit = {"staddle.namenode.audit.dir": str(directory / "audit")} if self.audit else {}
            return StaddleCluster(directory, NO_CHECKPOINTS | audit | settings, datanodes=datanodes)
        is_tuned = self.system == APACHE
        base = APACHE_TUNING if is_tuned else APACHE_UNTUNING
        if self.realm:
            base = base | _apache_kerberos_settings(self.realm)
        options = [*EVERY_JVM, *(_audit_options(directory) if self.audit else ())]
        cluster = ApacheCluster(directory, base | settings, options, datanodes)
        for role, size in TUNED_HEAPS.items() if is_tuned else ():
            touched = ("-XX:+UseTransparentHugePages", "-XX:+AlwaysPreTouch")
            cluster.role_options[role] = (*COLLECTOR, f"-Xms{size}", f"-Xmx{size}", *touched)
        return cluster


def _apache_kerberos_settings(realm: Realm) -> dict[str, str]:
    return {
        "dfs.journalnode.kerberos.principal": "${dfs.namenode.kerberos.principal}",
        "dfs.journalnode.keytab.file": str(realm.keytab("daemons")),
        "dfs.journalnode.kerberos.internal.spnego.principal": "*",
        # Else a DataNode insists on HTTPS, which no row uses.
        "ignore.secure.ports.for.testing": "true",
        # The harness reads the NameNodes' states there.
        "hadoop.http.authentication.kerberos.endpoint.whitelist": "/jmx",
    }


def _audit_options(directory: Path) -> list[str]:
    directory.mkdir(parents=True)
    file = directory / "log4j.properties"
    file.write_text(LOG_SETTINGS.read_text() + AUDIT_LOGGER)
    return [f"-Dlog4j.configuration={file.as_uri()}"]
