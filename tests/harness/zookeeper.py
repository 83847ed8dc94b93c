"""A real ZooKeeper server."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harness.jvm import QUICK_START, java_command
from harness.support import HOST, free_port, is_listening, wait_for


class ZooKeeper(NamedTuple):
    address: str
    pid: int


@contextmanager
def zookeeper(directory: Path) -> Iterator[ZooKeeper]:
    port = free_port()
    directory.mkdir(parents=True)
    settings = directory / "zoo.cfg"
    settings.write_text(
        f"tickTime=2000\ndataDir={directory}\nclientPortAddress={HOST}\nclientPort={port}\n"
        "admin.enableServer=false\n"
    )
    main = "org.apache.zookeeper.server.ZooKeeperServerMain"
    with (directory / "zookeeper.log").open("wb") as log:
        command = java_command(directory, QUICK_START, main, str(settings))
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        wait_for("ZooKeeper to listen", lambda: is_listening(f"{HOST}:{port}"))
        yield ZooKeeper(f"{HOST}:{port}", process.pid)
    finally:
        process.kill()
        process.wait()
