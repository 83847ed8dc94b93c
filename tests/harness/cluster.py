"""What the tests and benchmarks need of a cluster, whoever makes it."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TypeVar

from harness.support import wait_for

NAMENODES = ("nn1", "nn2")

C = TypeVar("C", bound="Cluster")


class Cluster(ABC):
    """nn1-2, zkfc1-2, jn1-3 and dn1-N, each a process on 127.0.0.1. `with` starts and stops them all."""

    def __init__(self, directory: Path, settings: dict[str, str], datanodes: int) -> None:
        self.directory = directory
        self.conf_dir = directory / "conf"
        self.settings = settings
        self.datanodes = tuple(f"dn{number + 1}" for number in range(datanodes))

    @abstractmethod
    def start(self) -> None:
        """Creates the cluster, and returns once it accepts writes."""

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def kill(self, node: str) -> None:
        """kill -9."""

    @abstractmethod
    def restart(self, node: str) -> None:
        """Starts a node that was killed."""

    @abstractmethod
    def pids(self) -> dict[str, int]:
        """The running nodes."""

    @abstractmethod
    def state(self, namenode: str) -> str:
        """Active, standby, or a word for neither."""

    @abstractmethod
    def http_port(self, node: str) -> int:
        """Also tells a client's block locations apart."""

    @abstractmethod
    def rpc_address(self, node: str) -> str:
        """Of a NameNode or a JournalNode."""

    def roles(self) -> tuple[str, str]:
        """Waits for an active and a standby, and names them in that order."""

        def probe() -> tuple[str, str] | None:
            by_state = {self.state(namenode): namenode for namenode in NAMENODES}
            if by_state.keys() != {"active", "standby"}:
                return None
            return by_state["active"], by_state["standby"]

        return wait_for("an active and a standby", probe)

    def __enter__(self: C) -> C:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
