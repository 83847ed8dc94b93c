"""Idle, trickling and flooding clients on the HTTP ports keep nobody else out, and cost bounded memory."""

import resource
import socket
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

from harness.support import HOST, PATIENCE_SECONDS, wait_for
from watched import SUPERUSER, WatchedCluster

CONNECTIONS = 10_000
MIB = 1 << 20
LONG_HEAD = b"GET /jmx HTTP/1.1\r\nFiller: " + b"x" * 100_000


def connect(stack, url):
    return stack.enter_context(socket.create_connection((HOST, urlsplit(url).port), PATIENCE_SECONDS))


def offer(connection, data):
    """Sends what fits. The daemon may have closed the connection, or stopped reading."""
    connection.setblocking(False)
    with suppress(OSError):
        connection.send(data)


def test_ten_thousand_connections_and_a_flooder(cluster):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    assert most > CONNECTIONS + 1_000, "raise the hard limit on open files (ulimit -Hn)"
    active, _ = cluster.roles()
    url, before = cluster.urls[active], cluster.metrics(active)
    with ExitStack() as stack:
        crowd, flooder = [], connect(stack, url)
        for number in range(CONNECTIONS):
            crowd.append(connect(stack, url))
            # The long heads alone are well over what the server buffers.
            offer(crowd[-1], LONG_HEAD if number % 8 == 0 else b"GET /" * (number % 2))
            if number % 500 == 0:
                offer(flooder, b"GET /jmx HTTP/1.1\r\n\r\n" * 5_000)
                cluster.mkdirs(active, f"/{number}")
        for connection in crowd[1::2]:
            offer(connection, b"x")
        cluster.put("/file")
        assert cluster.get(active, f"/webhdfs/v1/file?op=OPEN&user.name={SUPERUSER}")[1] == "some bytes"
        during = cluster.metrics(active)
    growth = {
        name: during[name] - before[name] for name in ("process_open_fds", "process_resident_memory_bytes")
    }
    print(growth)
    assert growth["process_open_fds"] < 4_096 + 100
    assert growth["process_resident_memory_bytes"] < 300 * MIB


def test_a_trickling_upload_gives_way_when_a_datanode_is_full(tmp_path):
    settings = {"staddle.webhdfs.max-transfers": "1", "dfs.replication": "1"}
    with WatchedCluster(tmp_path / "staddle", settings, datanodes=1) as cluster, ExitStack() as stack:
        query = f"namenoderpcaddress=local&user.name={SUPERUSER}"
        cluster.put("/file")
        trickler = connect(stack, cluster.urls["dn1"])
        trickler.sendall(
            f"PUT /webhdfs/v1/slow?op=CREATE&{query} HTTP/1.1\r\nContent-Length: {MIB}\r\n\r\n".encode()
        )
        wait_for("the upload to begin", lambda: "/slow" in cluster.run("fs", "-ls", "/"))

        def download():
            offer(trickler, b"x")
            status, text, _ = cluster.get("dn1", f"/webhdfs/v1/file?op=OPEN&{query}")
            assert status == 200 or "RetriableException" in text
            return status == 200 and text

        assert wait_for("the download", download) == "some bytes"
        assert "/slow" not in cluster.run("fs", "-ls", "/")
