"""Opens more connections than a process usually may, and sends on them without waiting."""

import resource
import socket
from contextlib import ExitStack, suppress

from harness.support import HOST, PATIENCE_SECONDS

CONNECTIONS = 10_000


def make_room() -> None:
    """Raises this process's limit on open files."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    assert most > CONNECTIONS + 1_000, "raise the hard limit on open files (ulimit -Hn)"


def connect(stack: ExitStack, port: int, opening: bytes = b"") -> socket.socket:
    """The stack closes it."""
    connection = stack.enter_context(socket.create_connection((HOST, port), PATIENCE_SECONDS))
    connection.setblocking(False)
    offer(connection, opening)
    return connection


def offer(connection: socket.socket, data: bytes) -> int:
    """Sends what fits, and says how much. The daemon may have closed the connection, or stopped reading."""
    with suppress(OSError):
        return connection.send(data)
    return 0
