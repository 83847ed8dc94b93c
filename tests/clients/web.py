"""WebHDFS: raw requests, and its four clients behind one set of methods."""

import getpass
import io
import json
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import hdfs
from fsspec.implementations.webhdfs import WebHDFS

import drivers
from harness.cluster import NAMENODES
from harness.support import HOST, PATIENCE_SECONDS, wait_for

SUPERUSER = getpass.getuser()


class Reply(NamedTuple):
    status: int
    headers: object
    body: bytes

    def json(self):
        assert self.headers["Content-Type"].startswith("application/json")
        return json.loads(self.body)

    def exception(self):
        return self.json()["RemoteException"]


def send(method, url, body=None, headers=None):
    """One request, with its target exactly as it is given. It reads nothing until all is sent."""
    parts = urlsplit(url)
    with closing(HTTPConnection(parts.netloc, timeout=PATIENCE_SECONDS)) as connection:
        connection.request(method, url.removeprefix(f"http://{parts.netloc}"), body, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())


def address(cluster, node):
    return f"http://{HOST}:{cluster.http_port(node)}"


def balanced(addresses):
    """The NameNode that a load balancer would choose."""

    def is_active(base):
        try:
            return send("GET", f"{base}/isActive").status == 200
        except OSError:
            return False

    return wait_for("/isActive to name a NameNode", lambda: next(filter(is_active, addresses), None))


class Web:
    """Raw requests to one NameNode. A target is a path and its query."""

    def __init__(self, base):
        self.base = base

    def url(self, target):
        user = "" if "user.name=" in target else f"&user.name={SUPERUSER}"
        return f"{self.base}/webhdfs/v1{target}{user}"

    def ask(self, method, target, body=None, headers=None):
        return send(method, self.url(target), body, headers)

    def location(self, method, target):
        reply = self.ask(method, target)
        assert reply.status == 307, reply.body
        return reply.headers["Location"]

    def follow(self, method, target, body=None):
        reply = self.ask(method, target)
        return send(method, reply.headers["Location"], body) if reply.status == 307 else reply


class JavaClient:
    def __init__(self, jvm, _addresses):
        self.fs = jvm.file_system(settings={"fs.defaultFS": "webhdfs://local"})

    def write(self, path, data):
        drivers.write(self.fs, path, data)

    def append(self, path, data):
        drivers.append(self.fs, path, data)

    def read(self, path, offset, length):
        return drivers.read_range(self.fs, path, offset, length)

    def rename(self, path, destination):
        assert self.fs.rename(path, destination)

    def names(self, path):
        return drivers.names(self.fs, path)


class HdfsCli:
    def __init__(self, _jvm, addresses):
        self.client = hdfs.InsecureClient(";".join(addresses), user=SUPERUSER)
        self.client._session.trust_env = False
        self.rename, self.names = self.client.rename, self.client.list

    def write(self, path, data):
        self.client.write(path, io.BytesIO(data))

    def append(self, path, data):
        self.client.write(path, iter([data]), append=True)

    def read(self, path, offset, length):
        with self.client.read(path, offset=offset, length=length) as reader:
            return reader.read()


class Fsspec:
    """It knows one NameNode, so it stands behind a load balancer."""

    def __init__(self, _jvm, addresses):
        self.addresses = addresses

    @property
    def fs(self):
        fs = WebHDFS(HOST, urlsplit(balanced(self.addresses)).port, user=SUPERUSER, skip_instance_cache=True)
        fs.session.trust_env = False
        return fs

    def write(self, path, data):
        self.fs.pipe_file(path, data)

    def append(self, path, data):
        # Its own "ab" mode fails before it sends a byte; a second chunk of a new file is an APPEND.
        with self.fs.open(path, "rb") as old:
            before = old.read()
        with self.fs.open(path, "wb", block_size=len(before)) as file:
            file.write(before)
            file.write(data)

    def read(self, path, offset, length):
        return self.fs.cat_file(path, offset, offset + length)

    def rename(self, path, destination):
        self.fs.mv(path, destination)

    def names(self, path):
        return [name.removeprefix(f"{path}/") for name in self.fs.ls(path)]


class Curl:
    """Likewise behind a load balancer."""

    def __init__(self, _jvm, addresses):
        self.addresses = addresses

    def run(self, method, path, query, data=None):
        url = Web(balanced(self.addresses)).url(f"{quote(path)}?{query}")
        upload = (
            [] if data is None else ["--data-binary", "@-", "-H", "Content-Type: application/octet-stream"]
        )
        command = ["curl", "-q", "-sSfL", "--noproxy", "*", "-X", method, *upload, url]
        done = subprocess.run(command, input=data or b"", capture_output=True, timeout=PATIENCE_SECONDS)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def write(self, path, data):
        self.run("PUT", path, "op=CREATE", data)

    def append(self, path, data):
        self.run("POST", path, "op=APPEND", data)

    def read(self, path, offset, length):
        return self.run("GET", path, f"op=OPEN&offset={offset}&length={length}")

    def rename(self, path, destination):
        assert json.loads(self.run("PUT", path, f"op=RENAME&destination={quote(destination)}"))["boolean"]

    def names(self, path):
        listing = json.loads(self.run("GET", path, "op=LISTSTATUS"))
        return [status["pathSuffix"] for status in listing["FileStatuses"]["FileStatus"]]


def all_clients(cluster, jvm):
    addresses = [address(cluster, node) for node in NAMENODES]
    return {kind.__name__: kind(jvm, addresses) for kind in (JavaClient, HdfsCli, Fsspec, Curl)}
