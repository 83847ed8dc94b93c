"""Idle, trickling and flooding clients on the HTTP ports keep nobody else out, and cost bounded memory."""

from contextlib import ExitStack

from harness.crowds import CONNECTIONS, connect, make_room, offer
from harness.support import wait_for
from watched import SUPERUSER, WatchedCluster

MIB = 1 << 20
LONG_HEAD = b"GET /jmx HTTP/1.1\r\nFiller: " + b"x" * 100_000


def test_ten_thousand_connections_and_a_flooder(cluster):
    make_room()
    active, _ = cluster.roles()
    port, before = cluster.http_port(active), cluster.metrics(active)
    with ExitStack() as stack:
        crowd, flooder = [], connect(stack, port)
        for number in range(CONNECTIONS):
            # The long heads alone are well over what the server buffers.
            crowd.append(connect(stack, port, LONG_HEAD if number % 8 == 0 else b"GET /" * (number % 2)))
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
        head = f"PUT /webhdfs/v1/slow?op=CREATE&{query} HTTP/1.1\r\nContent-Length: {MIB}\r\n\r\n"
        trickler = connect(stack, cluster.http_port("dn1"), head.encode())
        wait_for("the upload to begin", lambda: "/slow" in cluster.run("fs", "-ls", "/"))

        def download():
            offer(trickler, b"x")
            status, text, _ = cluster.get("dn1", f"/webhdfs/v1/file?op=OPEN&{query}")
            assert status == 200 or "RetriableException" in text
            return status == 200 and text

        assert wait_for("the download", download) == "some bytes"
        assert "/slow" not in cluster.run("fs", "-ls", "/")
