"""A Staddle cluster, run through `staddle cluster` as a user would."""

import json
import os
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.cluster import Cluster
from harness.jvm import Output
from harness.kerberos import Realm
from harness.support import HOST, PATIENCE_SECONDS, Environment, client_environment, wait_for

# For tests that freeze no NameNode: a busy machine must not swap the roles under them. A death shows at once.
STEADY_ROLES = {"ha.health-monitor.rpc-timeout.ms": "60000"}


def run_staddle(
    conf_dir: Path, *arguments: str, user: str | None = None, typed: str = "", who: Environment | None = None
) -> Output:
    done = subprocess.run(
        [os.environ["STADDLE_BIN"], *arguments],
        env=client_environment(conf_dir, who) | ({"HADOOP_USER_NAME": user} if user else {}),
        input=typed,
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE_SECONDS,
    )
    return Output(done.returncode, done.stdout, done.stderr)


def new_certificates(directory: Path) -> Path:
    """Makes an authority, and returns a staddle.tls.dir for this machine."""
    done = run_staddle(directory, "certificates", str(directory / "certificates"), f"localhost,{HOST}")
    if done.code:
        raise RuntimeError(done.err)
    return directory / "certificates" / "localhost"


class StaddleCluster(Cluster):
    def __init__(
        self, directory: Path, settings: dict[str, str], zookeeper: str | None = None, datanodes: int = 3
    ) -> None:
        super().__init__(directory, settings, datanodes)
        self._zookeeper = zookeeper
        # Added to that of `staddle cluster`, and so to the daemons'.
        self.environment: Environment = {}

    def start(self) -> None:
        self._start()

    def _start(self, *arguments: str) -> None:
        options = [word for key, value in self.settings.items() for word in ("-D", f"{key}={value}")]
        if self._zookeeper:
            options += ["--zookeeper", self._zookeeper]
        self._command("start", "--datanodes", str(len(self.datanodes)), *options, *arguments)

    def stop(self) -> None:
        if self.conf_dir.exists():
            self._command("stop")

    def kill(self, node: str) -> None:
        os.kill(self.pids()[node], signal.SIGKILL)

    def restart(self, node: str) -> None:
        wait_for(f"{node} to be down", lambda: node not in self.pids())
        self._command("start", node)

    def pids(self) -> dict[str, int]:
        return {name: node["pid"] for name, node in self._nodes().items() if node["pid"]}

    def state(self, namenode: str) -> str:
        return str(self._nodes()[namenode]["state"])

    def http_port(self, node: str) -> int:
        return int(self._nodes()[node]["http"].rpartition(":")[2])

    def storage(self, node: str) -> Path:
        return Path(self._nodes()[node]["dir"])

    def detail(self, node: str) -> str | None:
        """What the node is waiting for."""
        detail: str | None = self._nodes()[node]["detail"]
        return detail

    def settled_roles(self) -> tuple[str, str]:
        """Like `roles`, and waits until a failover would be accepted."""
        self.roles()
        wait_for("the ZKFCs to settle", lambda: not (self.detail("zkfc1") or self.detail("zkfc2")))
        return self.roles()

    def log(self, node: str) -> Path:
        return Path(self._nodes()[node]["log"])

    def rpc_address(self, node: str) -> str:
        return str(self._nodes()[node]["rpc"])

    @contextmanager
    def frozen(self, *nodes: str) -> Iterator[Callable[[], None]]:
        """Stops the nodes until the block ends, or until it calls what it is given."""
        pids = self.pids()

        def send(number: int) -> None:
            for node in nodes:
                os.kill(pids[node], number)

        send(signal.SIGSTOP)
        try:
            yield lambda: send(signal.SIGCONT)
        finally:
            send(signal.SIGCONT)

    def _nodes(self) -> dict[str, dict[str, Any]]:
        return {node["name"]: node for node in json.loads(self._command("status", "--json"))["nodes"]}

    def _command(self, verb: str, *arguments: str) -> str:
        command = ("cluster", verb, "--dir", str(self.directory), *arguments)
        done = run_staddle(self.conf_dir, *command, who=self.environment)
        if done.code:
            raise RuntimeError(f"cluster {verb} failed in {self.directory}: {done.out}{done.err}")
        return done.out


class KerberizedCluster(StaddleCluster):
    """With service-level authorization and an audit log. Its daemons have keytabs, and no ticket cache."""

    def __init__(
        self, directory: Path, realm: Realm, protection: str, settings: dict[str, str], datanodes: int = 3
    ) -> None:
        own = {
            "hadoop.security.authorization": "true",
            "staddle.namenode.audit.dir": str(directory / "audit"),
        }
        super().__init__(directory, realm.settings(protection) | own | settings, datanodes=datanodes)
        self.environment = realm.nobody()

    def audit_log(self, namenode: str) -> Path:
        return self.directory / "audit" / f"hdfs-audit-{namenode}.log"
