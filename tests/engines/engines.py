"""The settings of YARN and MapReduce, and what holds a job still while a NameNode is killed."""

from contextlib import contextmanager

from datanodes import down
from harness.jvm import QUICK_START
from harness.support import TOOLS, free_port, wait_for, write_settings

# The file `hosts` gives each an address on loopback.
WORKERS = {f"dn{number}": f"worker{number}.staddle.test" for number in (1, 2, 3)}
ENGINE_CLASSES = TOOLS / "engine-classes"
ENGINE_LIBRARIES = f"{TOOLS}/classes:{ENGINE_CLASSES}:{TOOLS}/engine-jars/*"
RECOVERY_STATE = "/yarn/recovery"


def configure_yarn(cluster):
    """Everything that YARN and MapReduce keep is at a path without a scheme, and so on fs.defaultFS."""
    store = "org.apache.hadoop.yarn.server.resourcemanager.recovery.FileSystemRMStateStore"
    yarn = {
        "yarn.minicluster.fixed.ports": "true",
        "yarn.minicluster.use-rpc": "true",
        "yarn.minicluster.yarn.nodemanager.resource.memory-mb": "16384",
        "yarn.resourcemanager.hostname": "localhost",
        "yarn.resourcemanager.connect.retry-interval.ms": "500",
        "yarn.resourcemanager.recovery.enabled": "true",
        "yarn.resourcemanager.store.class": store,
        "yarn.resourcemanager.fs.state-store.uri": RECOVERY_STATE,
        "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": "1000",
        "yarn.nodemanager.admin-env": "JAVA_HOME=${java.home}",
        # Else a machine whose disk is nine tenths full runs nothing.
        "yarn.nodemanager.disk-health-checker.enable": "false",
        "yarn.log-aggregation-enable": "true",
        "yarn.nodemanager.remote-app-log-dir": "/yarn/logs",
    }
    options = " ".join((*QUICK_START, "-Xmx400m", "-Djava.net.preferIPv4Stack=true"))
    mapreduce = {
        "mapreduce.framework.name": "yarn",
        "mapreduce.application.classpath": f"{cluster.conf_dir}:{ENGINE_LIBRARIES}".replace(":", ","),
        "mapreduce.jobhistory.minicluster.fixed.ports": "true",
        # The defaults are among the ports that the DataNodes are given.
        "mapreduce.jobhistory.address": f"localhost:{free_port()}",
        "mapreduce.jobhistory.admin.address": f"localhost:{free_port()}",
        "mapreduce.jobhistory.webapp.address": f"localhost:{free_port()}",
        "mapreduce.jobhistory.move.interval-ms": "1000",
        "mapreduce.client.completion.pollinterval": "100",
        "mapreduce.client.progressmonitor.pollinterval": "100",
        "mapreduce.cluster.local.dir": str(cluster.directory / "local"),
        "mapreduce.jobtracker.staging.root.dir": str(cluster.directory / "staging"),
        "mapreduce.task.io.sort.mb": "8",
        "yarn.app.mapreduce.am.staging-dir": "/yarn/staging",
        "yarn.app.mapreduce.am.command-opts": options,
        "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": "300",
        # A second attempt would hide what went wrong with the first.
        "mapreduce.am.max-attempts": "1",
    }
    for task in ("map", "reduce"):
        mapreduce[f"mapreduce.{task}.java.opts"] = options
        mapreduce[f"mapreduce.{task}.maxattempts"] = "1"
        mapreduce[f"mapreduce.{task}.speculative"] = "false"
    # The mini cluster's own file never waits for the right worker.
    scheduler = {
        "yarn.scheduler.capacity.root.queues": "default",
        "yarn.scheduler.capacity.root.default.capacity": "100",
        # The wait is counted in offers, so each worker must make only one for each heartbeat.
        "yarn.scheduler.capacity.schedule-asynchronously.enable": "false",
    }
    write_settings(cluster.conf_dir / "capacity-scheduler.xml", scheduler)
    write_settings(cluster.conf_dir / "yarn-site.xml", yarn)
    write_settings(cluster.conf_dir / "mapred-site.xml", mapreduce)


class Gate:
    """A task that calls Gate.pass with this directory waits there until the gate is opened."""

    def __init__(self, directory):
        self.directory = directory

    def wait_for_a_task(self, has_ended):
        wait_for("a task at the gate", lambda: (self.directory / "reached").exists() or has_ended())
        assert not has_ended()

    def open(self):
        (self.directory / "open").touch()


@contextmanager
def active_killed(cluster):
    """kill -9. The block does not wait for the takeover, and the NameNode is restarted after it."""
    active, standby = cluster.roles()
    with down(cluster, active):
        yield
    assert cluster.roles() == (standby, active)
