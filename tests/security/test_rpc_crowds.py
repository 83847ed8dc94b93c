"""Idle, trickling and flooding clients of RPC keep nobody else out, and cost a NameNode bounded memory."""

import re
from contextlib import ExitStack
from pathlib import Path

from harness.crowds import CONNECTIONS, connect, make_room, offer
from harness.staddle import STEADY_ROLES, StaddleCluster, run_staddle

MIB = 1 << 20
BUDGET = 64 * MIB
PREAMBLE = b"hrpc\x09\0\0"
PROTOCOL = b"org.apache.hadoop.hdfs.protocol.ClientProtocol"


def delimited(message):
    assert len(message) < 128
    return bytes([len(message)]) + message


def field(number, value):
    return bytes([number << 3 | 2]) + delimited(value)


def frame(zigzag_call_id, *messages):
    header = bytes([8, 2, 16, 0, 24, zigzag_call_id]) + field(4, b"")
    body = b"".join(map(delimited, (header, *messages)))
    return len(body).to_bytes(4, "big") + body


OPENING = PREAMBLE + frame(5, field(2, field(1, b"mallory")) + field(3, PROTOCOL))
LISTING = frame(
    2, field(1, b"getListing") + field(2, PROTOCOL) + b"\x18\1", field(1, b"/") + field(2, b"") + b"\x18\0"
)
CROWD = (
    b"",
    b"hrpc",
    OPENING,
    OPENING + (100 * MIB).to_bytes(4, "big") + b"x",
    # Unbounded, these two alone would take 320 MiB.
    PREAMBLE + (120_000).to_bytes(4, "big") + bytes(100_000),
    OPENING + MIB.to_bytes(4, "big") + bytes(100_000),
)


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def test_ten_thousand_connections_and_a_flooder(tmp_path):
    make_room()
    # Lower than by default, so that both limits are reached.
    settings = STEADY_ROLES | {
        "staddle.rpc.max.buffered.bytes": str(BUDGET),
        "ipc.server.max.connections": "6000",
    }
    with StaddleCluster(tmp_path / "staddle", settings, datanodes=1) as cluster, ExitStack() as stack:
        active, _ = cluster.roles()
        pid, port = cluster.pids()[active], int(cluster.rpc_address(active).rpartition(":")[2])

        def shell(*arguments, typed=""):
            done = run_staddle(cluster.conf_dir, "fs", *arguments, typed=typed)
            assert done.code == 0, done.err
            return done.out

        shell("-mkdir", *(f"/{number}" for number in range(100)))
        before, crowd, flooder, flood = peak_memory(pid), [], connect(stack, port, OPENING), b""
        for number in range(CONNECTIONS):
            crowd.append(connect(stack, port, CROWD[number % len(CROWD)]))
            if number % 100 == 0:
                flood = flood or LISTING * 10_000
                flood = flood[offer(flooder, flood) :]
            if number % 1_000 == 0:
                shell("-touchz", f"/0/{number}")
        for connection in crowd[3 :: len(CROWD)]:
            offer(connection, b"x")
        shell("-put", "-", "/file", typed="some bytes")
        assert shell("-cat", "/file") == "some bytes"
        growth, descriptors = peak_memory(pid) - before, len(list(Path(f"/proc/{pid}/fd").iterdir()))
        print(f"{growth // MIB} MiB more, {descriptors} descriptors")
        assert growth < BUDGET + 128 * MIB
        assert descriptors < 6_000 + 300
        # The warnings share one throttle, so only the first is certain.
        log = cluster.log(active).read_text()
        assert re.search(f"limit of (6000 connections|{BUDGET} buffered bytes)", log)
        assert cluster.state(active) == "active"
