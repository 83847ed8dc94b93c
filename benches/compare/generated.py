"""Clusters with a generated namespace: one NameNode with its ZKFC, JournalNodes, and simulated DataNodes.

Every file has a 16-byte name, one block and three replicas, and a directory has 1,000 files.
"""

import json
import re
import subprocess
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from compare.processes import output, rig, rust_seconds
from compare.systems import APACHE_TUNING, COLLECTOR, EVERY_JVM, NO_CHECKPOINTS, Run
from harness.apache import ApacheCluster
from harness.cluster import Cluster
from harness.jvm import Jvm, java_command
from harness.staddle import StaddleCluster
from harness.support import HOST, PATIENCE_SECONDS, is_listening

AMPLE_BYTES_PER_FILE = 450
AMPLE_YOUNG_MEBIBYTES = 1024


class Generated(Cluster):
    """It starts with only its JournalNodes running."""

    @abstractmethod
    def generate_image(self, files: int) -> None:
        """Comes first, even if with no file."""

    @abstractmethod
    def generate_edits(self, files: int) -> None:
        """While the NameNode is down, and has no file."""

    @abstractmethod
    def has_loaded(self, files: int) -> bool: ...

    @abstractmethod
    @contextmanager
    def simulated_datanodes(self, files: int) -> Iterator[Callable[[], bool]]:
        """They reconnect by themselves. What it gives is false while any is known to owe its first report."""

    @abstractmethod
    def image_bytes(self) -> int: ...


def http_get(port: int, path: str) -> str:
    with closing(HTTPConnection(HOST, port, timeout=PATIENCE_SECONDS)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


def _largest_image(directory: Path) -> int:
    return max(file.stat().st_size for file in directory.rglob("fsimage_*"))


class GeneratedStaddle(StaddleCluster, Generated):
    def __init__(self, run: Run, journalnodes: int = 3) -> None:
        super().__init__(run.new_directory(), NO_CHECKPOINTS)
        self._rig = [rig(run.profile), "--conf", str(self.conf_dir)]
        self._journalnodes = [f"jn{number + 1}" for number in range(journalnodes)]

    def start(self) -> None:
        self._start("--journalnodes", str(len(self._journalnodes)), *self._journalnodes)
        self._status_port = self.http_port("nn1")

    def generate_image(self, files: int) -> None:
        self._generate("image", str(files), str(self.directory / "image"))

    def generate_edits(self, files: int) -> None:
        self._generate("edits", str(files))

    def _generate(self, *arguments: str) -> None:
        output([*self._rig, *arguments, *map(self.rpc_address, self._journalnodes)])

    def has_loaded(self, files: int) -> bool:
        # `cluster status` is a process, and polling with it would take CPU from the NameNode.
        status = json.loads(http_get(self._status_port, "/status"))
        return status["state"] != "starting" and (not files or f" of {files} are " in str(status["detail"]))

    @contextmanager
    def simulated_datanodes(self, files: int) -> Iterator[Callable[[], bool]]:
        command = [*self._rig, "datanodes", str(files), self.rpc_address("nn1")]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout
                if not process.stdout.readline():
                    raise RuntimeError("the simulated DataNodes have exited")
                yield lambda: True
            finally:
                process.kill()

    def image_bytes(self) -> int:
        return _largest_image(self.storage("nn1"))

    def last_save_seconds(self) -> float:
        """Until the image was synced, before it was verified and copied to the JournalNodes."""
        log = self.log("nn1").read_text()
        return rust_seconds(re.findall(r"saved fsimage_\d+ took=(\S+)", log)[-1])


class GeneratedApache(ApacheCluster, Generated):
    def __init__(self, run: Run, files: int) -> None:
        super().__init__(run.new_directory(), APACHE_TUNING, (*EVERY_JVM, *COLLECTOR), datanodes=0)
        self.role_options["jn"] = ("-Xmx512m",)
        self.set_heap(256 + files * AMPLE_BYTES_PER_FILE // 2**20, AMPLE_YOUNG_MEBIBYTES)

    def set_heap(self, old_mebibytes: int, young_mebibytes: int) -> None:
        total = old_mebibytes + young_mebibytes
        heap = (f"-Xms{total}m", f"-Xmx{total}m", f"-Xmn{young_mebibytes}m")
        self.role_options["nn"] = (*heap, "-XX:+ExitOnOutOfMemoryError")

    def start(self) -> None:
        self._format()

    def generate_image(self, files: int) -> None:
        if files:
            self._generate("image", files)

    def generate_edits(self, files: int) -> None:
        self._generate("edits", files)

    def _generate(self, kind: str, files: int) -> None:
        options = (*COLLECTOR, *self.role_options["nn"])
        main = "org.apache.hadoop.hdfs.server.namenode.Generator"
        output(java_command(self.directory / "nn1", options, main, kind, str(files)))

    def has_loaded(self, files: int) -> bool:
        if "nn1" not in self.pids():
            raise RuntimeError("the NameNode has exited")
        # It opens its port after the image and the finished segments of the journal.
        return is_listening(self.rpc_address("nn1"))

    @contextmanager
    def simulated_datanodes(self, files: int) -> Iterator[Callable[[], bool]]:
        options = (*COLLECTOR, f"-Xmx{512 + files * 150 // 2**20}m")
        with closing(Jvm(self.conf_dir, self.directory / "datanodes.log", options)) as jvm:
            nodes = jvm.java_class("SimulatedDataNodes").new(self.rpc_address("nn1"), files)
            yield nodes.haveReported

    def image_bytes(self) -> int:
        return _largest_image(self.directory / "nn1")

    def live_heap_bytes(self) -> int:
        output(["jcmd", str(self.pids()["nn1"]), "GC.run"])
        return self.old_generation_bytes("nn1")
