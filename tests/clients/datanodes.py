"""Harms a Staddle cluster's DataNodes, and looks at what is on their disks."""

import os
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

from harness.support import HOST, client_environment, free_address, is_listening, wait_for


def blocks(fs, path):
    return fs.getClient().getLocatedBlocks(path, 0, 1 << 40).getLocatedBlocks()


def node_names(cluster, locations):
    by_port = {cluster.http_port(node): node for node in cluster.datanodes}
    return [by_port[location.getInfoPort()] for location in locations]


def pipeline(cluster, stream):
    return node_names(cluster, stream.getWrappedStream().getPipeline())


def data_file(directory, located):
    """Where the block's data is, or would be, in a data directory."""
    number = located.getBlock().getBlockId()
    return directory / f"blocks/subdir{number >> 16 & 31}/subdir{number >> 8 & 31}/blk_{number}"


def contents(file):
    """None if it is not there, as while a replica is being replaced."""
    with suppress(FileNotFoundError):
        return file.read_bytes()


def flip(file, offset):
    with file.open("r+b", buffering=0) as opened:
        if byte := os.pread(opened.fileno(), 1, offset):
            os.pwrite(opened.fileno(), bytes([byte[0] ^ 0x10]), offset)


def wait_until_whole(fs, path, data, directories):
    """Waits until every block is offered in three places, and has the right bytes in three directories."""

    def is_whole(located):
        expected = data[located.getStartOffset() :][: located.getBlockSize()]
        intact = sum(contents(data_file(directory, located)) == expected for directory in directories)
        return not located.isCorrupt() and len(located.getLocations()) == intact == 3

    assert fs.getFileStatus(path).getLen() == len(data)
    wait_for(f"three good replicas of {path}", lambda: all(map(is_whole, blocks(fs, path))))


@contextmanager
def down(cluster, *nodes):
    for node in nodes:
        cluster.kill(node)
    try:
        wait_for("the nodes to be down", lambda: not cluster.pids().keys() & nodes)
        yield
    finally:
        for node in nodes:
            cluster.restart(node)


@contextmanager
def running_with(cluster, node, settings):
    """Replaces a DataNode, for a while, by a process with the same data and these settings."""
    own = {
        "dfs.datanode.data.dir": cluster.storage(node),
        "dfs.datanode.address": free_address(),
        "dfs.datanode.ipc.address": free_address(),
        "dfs.datanode.http.address": f"{HOST}:{cluster.http_port(node)}",
    } | settings
    options = [word for key, value in own.items() for word in ("-D", f"{key}={value}")]
    command = [os.environ["STADDLE_BIN"], "datanode", *options]
    with down(cluster, node), subprocess.Popen(command, env=client_environment(cluster.conf_dir)) as process:
        try:
            wait_for(f"{node} to listen", lambda: is_listening(own["dfs.datanode.address"]))
            yield
        finally:
            process.kill()


class Forward:
    """A port forward on 127.0.0.1, which can hold back what is sent to its target.

    It gives each piece that passes, in either direction, to `overhear`.
    """

    def __init__(self, target, overhear=lambda _: None):
        self._overhear = overhear
        host, port = target.split(":")
        self._target = (host, int(port))
        self._listener = socket.create_server((HOST, 0))
        self.address = f"{HOST}:{self._listener.getsockname()[1]}"
        self.forwarded_bytes = 0
        self._counting = threading.Lock()
        self.is_open = threading.Event()
        self.is_open.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.is_open.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, near):
        with suppress(OSError), ExitStack() as stack:
            stack.enter_context(near)
            far = stack.enter_context(socket.create_connection(self._target))
            back = threading.Thread(target=self._copy, args=[far, near, lambda: None], daemon=True)
            back.start()
            self._copy(near, far, self.is_open.wait)
            back.join()

    def _copy(self, source, sink, wait):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 16):
                wait()
                self._overhear(chunk)
                sink.sendall(chunk)
                with self._counting:
                    self.forwarded_bytes += len(chunk)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
