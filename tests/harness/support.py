"""Where the fetched tools are, free ports, waiting, and configuration files."""

import atexit
import os
import random
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar
from xml.sax.saxutils import escape

TOOLS = Path(__file__).resolve().parents[2] / "target" / "tools"
HOST = "127.0.0.1"

# Only there to turn a hang into a failure: nothing is asserted about time.
PATIENCE_SECONDS = 240

T = TypeVar("T")
Environment = dict[str, str]

# Below the ports that outgoing connections and `staddle cluster` take, so one stays free until it is bound.
_untried_ports = random.sample(range(10_000, 11_000), 1_000)
# A name for each port that was given out, which keeps it from the suites that run beside this one.
_claims = ExitStack()
atexit.register(_claims.close)


def free_port() -> int:
    while True:
        port = _untried_ports.pop()
        with socket.socket() as probe, socket.socket(socket.AF_UNIX) as claim:
            try:
                claim.bind(f"\0staddle-tests-port-{port}")
                probe.bind((HOST, port))
            except OSError:
                continue
            _claims.enter_context(claim.dup())
        return port


def free_address() -> str:
    return f"{HOST}:{free_port()}"


def is_listening(address: str) -> bool:
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def wait_for(
    what: str,
    probe: Callable[[], T | None],
    pause_seconds: float = 0.1,
    patience_seconds: float = PATIENCE_SECONDS,
) -> T:
    """Polls until `probe` gives something true, and returns that."""
    deadline = time.monotonic() + patience_seconds
    while not (found := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause_seconds)
    return found


def client_environment(conf_dir: Path, who: Environment | None = None) -> Environment:
    """An environment in which HADOOP_CONF_DIR is all that a client knows of Hadoop, beside who it is."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("HADOOP_")}
    return kept | {"HADOOP_CONF_DIR": str(conf_dir), "LC_ALL": "C.UTF-8"} | (who or {})


def write_settings(file: Path, settings: dict[str, str]) -> None:
    properties = "".join(
        f"<property><name>{key}</name><value>{escape(value)}</value></property>\n"
        for key, value in settings.items()
    )
    file.write_text(f"<configuration>\n{properties}</configuration>\n")
