"""Apache HDFS: in the shape of Staddle's local cluster with one JVM for each node, or small, in one JVM."""

import json
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, NamedTuple

from harness.cluster import NAMENODES, Cluster
from harness.jvm import LIBRARIES, QUICK_START, java_command
from harness.support import (
    HOST,
    PATIENCE_SECONDS,
    free_address,
    free_port,
    is_listening,
    wait_for,
    write_settings,
)
from harness.zookeeper import zookeeper

JOURNALNODES = ("jn1", "jn2", "jn3")
ZKFCS = ("zkfc1", "zkfc2")

MAIN_CLASSES = {
    "nn": "org.apache.hadoop.hdfs.server.namenode.NameNode",
    "jn": "org.apache.hadoop.hdfs.qjournal.server.JournalNode",
    "dn": "org.apache.hadoop.hdfs.server.datanode.DataNode",
    "zkfc": "org.apache.hadoop.hdfs.tools.DFSZKFailoverController",
}

PIPELINE_SETTINGS = {
    # As `staddle cluster start` writes it, so that both have the same client.
    "dfs.client.block.write.replace-datanode-on-failure.best-effort": "true",
    # Else a busy DataNode is passed over, and a block gets two replicas instead of three.
    "dfs.namenode.redundancy.considerLoad": "false",
}


class ApacheCluster(Cluster):
    def __init__(
        self, directory: Path, settings: dict[str, str], jvm_options: Sequence[str] = (), datanodes: int = 3
    ) -> None:
        super().__init__(directory, settings, datanodes)
        self._jvm_options = jvm_options
        # Further JVM options for "nn", "jn", "dn" or "zkfc".
        self.role_options: dict[str, Sequence[str]] = {}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._cleanup = ExitStack()
        self._rpc = {node: free_address() for node in NAMENODES + JOURNALNODES}
        self._http = {node: free_address() for node in NAMENODES + JOURNALNODES + self.datanodes}

    def start(self) -> None:
        self._format()
        shutil.copytree(self.directory / "nn1" / "data", self.directory / "nn2" / "data")
        for node in NAMENODES + self.datanodes + ZKFCS:
            self.restart(node)
        active, _ = self.roles()
        wait_for("the DataNodes", lambda: self._is_writable(active))

    def _format(self) -> None:
        """Leaves ZooKeeper and the JournalNodes running."""
        self._zookeeper = self._cleanup.enter_context(zookeeper(self.directory / "zk"))
        self._configure()
        for node in JOURNALNODES:
            self.restart(node)
        self._run_to_end("zkfc1", "-formatZK", "-nonInteractive")
        self._wait_until_listening(JOURNALNODES)
        self._run_to_end("nn1", "-format", "-nonInteractive")

    def stop(self) -> None:
        for process in self._processes.values():
            process.kill()
            process.wait()
        self._cleanup.close()

    def kill(self, node: str) -> None:
        self._processes[node].kill()

    def restart(self, node: str) -> None:
        if node in self._processes:
            self._processes[node].wait()
        self._processes[node] = self._spawn(node, (*self._jvm_options, *self.role_options.get(node[:-1], ())))

    def pids(self) -> dict[str, int]:
        running = {node: process.pid for node, process in self._processes.items() if process.poll() is None}
        return running | {"zk": self._zookeeper.pid}

    def state(self, namenode: str) -> str:
        """A NameNode in safe mode is neither active nor fit to take over."""
        bean = _bean(self._http[namenode], "FSNamesystemState")
        if bean.get("FSState") != "Operational" or bean["NumLiveDataNodes"] == 0:
            return "starting"
        return str(_bean(self._http[namenode], "NameNodeStatus").get("State"))

    def http_port(self, node: str) -> int:
        return int(self._http[node].rpartition(":")[2])

    def rpc_address(self, node: str) -> str:
        return self._rpc[node]

    def last_txid(self, namenode: str) -> int:
        """The last one that it wrote or applied."""
        query = "get=Hadoop:service=NameNode,name=NameNodeInfo::JournalTransactionInfo"
        found = json.loads(_jmx(self._http[namenode], query)["JournalTransactionInfo"])
        return int(found["LastAppliedOrWrittenTxId"])

    def old_generation_bytes(self, node: str) -> int:
        query = "qry=java.lang:type=MemoryPool,name=*Old%20Gen"
        return int(_jmx(self._http[node], query)["Usage"]["used"])

    def _is_writable(self, active: str) -> bool:
        return _bean(self._http[active], "FSNamesystemState").get("NumLiveDataNodes") == len(self.datanodes)

    def _wait_until_listening(self, nodes: Sequence[str]) -> None:
        for node in nodes:
            wait_for(f"{node} to listen", partial(is_listening, self._rpc[node]))

    def _run_to_end(self, node: str, *arguments: str) -> None:
        process = self._spawn(node, QUICK_START, *arguments)
        self._cleanup.callback(process.kill)
        if process.wait(PATIENCE_SECONDS):
            raise RuntimeError(f"{node} {arguments[0]} failed; see {self.directory / node}/log")

    def _spawn(self, node: str, options: Sequence[str], *arguments: str) -> "subprocess.Popen[bytes]":
        return _spawn(self.directory / node, options, MAIN_CLASSES[node[:-1]], *arguments)

    def _configure(self) -> None:
        journal = ";".join(self._rpc[node] for node in JOURNALNODES)
        provider = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        shared = PIPELINE_SETTINGS | {
            "dfs.nameservices": "local",
            "dfs.ha.namenodes.local": ",".join(NAMENODES),
            "dfs.namenode.shared.edits.dir": f"qjournal://{journal}/local",
            "dfs.ha.automatic-failover.enabled": "true",
            "dfs.ha.fencing.methods": "shell(true)",
            "ha.zookeeper.quorum": self._zookeeper.address,
            "dfs.client.failover.proxy.provider.local": provider,
            # The client settings that `staddle cluster start` writes, so that both have the same client.
            "dfs.client.failover.sleep.base.millis": "10",
            "dfs.client.failover.sleep.max.millis": "200",
            "dfs.client.failover.max.attempts": "400",
            "dfs.client.retry.max.attempts": "400",
            # Else a restarted NameNode waits 30 s before it can take over.
            "dfs.namenode.safemode.extension": "0",
        }
        for node in NAMENODES:
            shared[f"dfs.namenode.rpc-address.local.{node}"] = self._rpc[node]
            shared[f"dfs.namenode.http-address.local.{node}"] = self._http[node]
            shared[f"dfs.ha.zkfc.port.local.{node}"] = str(free_port())
        shared |= self.settings
        _write_site_files(self.conf_dir, "hdfs://local", shared)
        for node in NAMENODES + JOURNALNODES + self.datanodes + ZKFCS:
            _write_site_files(self.directory / node, "hdfs://local", shared | self._own_settings(node))

    def _own_settings(self, node: str) -> dict[str, str]:
        data = self.directory / node / "data"
        if node in JOURNALNODES:
            return {
                "dfs.journalnode.edits.dir": str(data),
                "dfs.journalnode.rpc-address": self._rpc[node],
                "dfs.journalnode.http-address": self._http[node],
            }
        if node in self.datanodes:
            return {
                "dfs.datanode.data.dir": data.as_uri(),
                "dfs.datanode.hostname": HOST,
                "dfs.datanode.address": free_address(),
                "dfs.datanode.ipc.address": free_address(),
                "dfs.datanode.http.address": self._http[node],
            }
        return {"dfs.ha.namenode.id": f"nn{node[-1]}", "dfs.namenode.name.dir": data.as_uri()}


class SmallApache(NamedTuple):
    conf_dir: Path
    uri: str
    http_address: str


@contextmanager
def small_apache(
    directory: Path, settings: dict[str, str], datanodes: int = 3, libraries: str = LIBRARIES
) -> Iterator[SmallApache]:
    """One NameNode without HA and its DataNodes, to compare answers with. Its clients need no settings.

    It starts again on what it has left in the directory.
    """
    cluster = SmallApache(directory / "conf", f"hdfs://{free_address()}", free_address())
    own = {
        "dfs.namenode.name.dir": (directory / "name").as_uri(),
        "dfs.namenode.http-address": cluster.http_address,
        "dfs.datanode.hostname": HOST,
        "dfs.datanode.address": f"{HOST}:0",
        "dfs.datanode.ipc.address": f"{HOST}:0",
        "dfs.datanode.http.address": f"{HOST}:0",
    }
    _write_site_files(cluster.conf_dir, cluster.uri, PIPELINE_SETTINGS | own | settings)
    disks = [(directory / f"dn{number + 1}").as_uri() for number in range(datanodes)]
    process = _spawn(cluster.conf_dir, (*QUICK_START, "-Xmx1g"), "SmallHdfs", *disks, libraries=libraries)

    def is_writable() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"Apache HDFS stopped; see {cluster.conf_dir}/log")
        # A DataNode's disks are known only from its first heartbeat.
        nodes = json.loads(_bean(cluster.http_address, "NameNodeInfo").get("LiveNodes", "{}"))
        return sum(node["capacity"] > 0 for node in nodes.values()) == datanodes

    try:
        wait_for("Apache HDFS", is_writable, pause_seconds=0.5)
        yield cluster
    finally:
        process.kill()
        process.wait()


def _bean(http_address: str, name: str) -> dict[str, Any]:
    return _jmx(http_address, f"qry=Hadoop:service=NameNode,name={name}")


def _jmx(http_address: str, query: str) -> dict[str, Any]:
    """Empty while the NameNode is down or starting."""
    connection = HTTPConnection(http_address, timeout=PATIENCE_SECONDS)
    try:
        connection.request("GET", f"/jmx?{query}")
        return dict(json.load(connection.getresponse())["beans"][0])
    except (OSError, HTTPException, ValueError, IndexError):
        return {}
    finally:
        connection.close()


def _spawn(
    home: Path, options: Sequence[str], main: str, *arguments: str, libraries: str = LIBRARIES
) -> "subprocess.Popen[bytes]":
    # The daemons insist on their web pages' folders, which Maven's jars leave out.
    for pages in ("hdfs", "journal", "datanode", "static"):
        (home / "webapps" / pages).mkdir(parents=True, exist_ok=True)
    command = java_command(home, options, main, *arguments, libraries=libraries)
    with (home / "log").open("ab") as log:
        return subprocess.Popen(command, cwd=home, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


def _write_site_files(directory: Path, default_fs: str, hdfs_settings: dict[str, str]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    core_settings = {"fs.defaultFS": default_fs, "hadoop.tmp.dir": str(directory / "tmp")}
    write_settings(directory / "core-site.xml", core_settings)
    write_settings(directory / "hdfs-site.xml", hdfs_settings)
