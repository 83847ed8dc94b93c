"""The four clients behind one set of methods, and small helpers for the Java API."""

import grp
import os
import pwd
import random
import re
import shutil
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import PurePosixPath
from unittest import mock

import hdfs_native
import pytest

from harness.jvm import JavaError
from harness.staddle import run_staddle
from harness.support import PATIENCE_SECONDS, TOOLS, client_environment, wait_for

CLIENTS = ("java", "go", "native", "staddle")
BLOCK = 1 << 20
# A user that the NameNode's machine knows, and so has a group.
MEMBER = "nobody"
GROUP = grp.getgrgid(pwd.getpwnam(MEMBER).pw_gid).gr_name

IO = "java.io.IOException"
NOT_FOUND = "java.io.FileNotFoundException"
ALREADY_EXISTS = "org.apache.hadoop.fs.FileAlreadyExistsException"
PARENT_NOT_DIRECTORY = "org.apache.hadoop.fs.ParentNotDirectoryException"
NOT_DIRECTORY = "org.apache.hadoop.fs.PathIsNotDirectoryException"
NOT_EMPTY = "org.apache.hadoop.fs.PathIsNotEmptyDirectoryException"
INVALID_PATH = "org.apache.hadoop.fs.InvalidPathException"
ILLEGAL_ARGUMENT = "org.apache.hadoop.HadoopIllegalArgumentException"
UNSUPPORTED = "java.lang.UnsupportedOperationException"
ACCESS_CONTROL = "org.apache.hadoop.security.AccessControlException"
ALREADY_BEING_CREATED = "org.apache.hadoop.hdfs.protocol.AlreadyBeingCreatedException"
LEASE_EXPIRED = "org.apache.hadoop.hdfs.server.namenode.LeaseExpiredException"


@contextmanager
def throws(name, saying=""):
    """Expects exactly this Java class, since clients never match a subclass."""
    with pytest.raises(JavaError) as caught:
        yield
    assert caught.value.name == name, caught.value.message
    assert saying in caught.value.message


def content(length, seed=0):
    return random.Random(f"{length}/{seed}").randbytes(length)


def write(fs, path, data=b""):
    fs.jvm.java_class("Hadoop").write(fs, path, data)


def append(fs, path, data):
    out = fs.append(path)
    out.write(data)
    out.close()


def truncate(fs, path, length):
    fs.truncate(path, length)
    wait_for("the truncation", lambda: fs.isFileClosed(path))


def read(fs, path):
    return fs.jvm.java_class("Hadoop").read(fs, path)


def read_range(fs, path, offset, length):
    return fs.jvm.java_class("Hadoop").readRange(fs, path, offset, length)


def names(fs, path):
    return [PurePosixPath(status.getPath()).name for status in fs.listStatus(path)]


def build(fs, top, entries):
    """Makes "dir/" a directory, and anything else a file that holds its own name."""
    for entry in entries.split():
        if entry.endswith("/"):
            assert fs.mkdirs(f"{top}/{entry}")
        else:
            write(fs, f"{top}/{entry}", entry.encode())


def walk(fs, path):
    for status in fs.listStatus(path):
        yield status
        if status.isDirectory():
            yield from walk(fs, status.getPath())


def tree(fs, top):
    """Everything under `top`, in the notation of `build`."""
    entries = (s.getPath().removeprefix(f"{top}/") + "/" * s.isDirectory() for s in walk(fs, top))
    return " ".join(entries)


def figure(report, label):
    """A number in the summary of fsck."""
    return int(re.search(rf"^ {re.escape(label)}:\s+(\d+)", report, re.MULTILINE)[1])


class Shell:
    """Hadoop's FsShell, or `staddle fs`."""

    def __init__(self, run):
        self.run = run

    @classmethod
    def of_hadoop(cls, jvm):
        return cls(partial(jvm.run_tool, "fs.FsShell"))

    @classmethod
    def of_staddle(cls, conf_dir, who=None):
        return cls(partial(run_staddle, conf_dir, "fs", who=who))

    def _succeed(self, *arguments):
        done = self.run(*map(str, arguments))
        assert (done.code, done.err) == (0, "")
        return done.out

    def put(self, local, path):
        self._succeed("-put", local, path)

    def get(self, path, local):
        self._succeed("-get", path, local)

    def mkdir(self, path):
        self._succeed("-mkdir", "-p", path)

    def names(self, path):
        return [line.rpartition("/")[2] for line in self._succeed("-ls", path).splitlines()[1:]]


class FileByFile:
    """Copies trees for the clients that know only single files."""

    def put(self, local, path):
        if not local.is_dir():
            self.put_file(local, path)
            return
        self.mkdir(path)
        for child in local.iterdir():
            self.put(child, f"{path}/{child.name}")


class GoClient(FileByFile):
    def __init__(self, conf_dir, retry_close=False, who=None):
        self._environment = client_environment(conf_dir, who)
        self._command = [TOOLS / "goclient", f"-retry-close={retry_close}"]

    def run(self, *arguments):
        command = [*self._command, *map(str, arguments)]
        return subprocess.run(command, env=self._environment, capture_output=True, timeout=PATIENCE_SECONDS)

    def _succeed(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def put_file(self, local, path):
        self._succeed("put", local, path)

    def get(self, path, local):
        self._succeed("get", path, local)

    def mkdir(self, path):
        self._succeed("mkdir", path)

    def names(self, path):
        return self._succeed("ls", path).decode().splitlines()

    def read_range(self, path, offset, length):
        return self._succeed("range", path, offset, length)


class NativeClient(FileByFile):
    def __init__(self, conf_dir):
        with mock.patch.dict(os.environ, client_environment(conf_dir), clear=True):
            self.client = hdfs_native.Client()

    def put_file(self, local, path):
        with local.open("rb") as source, self.client.create(path) as target:
            shutil.copyfileobj(source, target, BLOCK // 3)

    def get(self, path, local):
        with self.client.read(path) as source, local.open("wb") as target:
            target.writelines(source)

    def mkdir(self, path):
        self.client.mkdirs(path, create_parent=True)

    def names(self, path):
        return [PurePosixPath(status.path).name for status in self.client.list_status(path)]

    def read_range(self, path, offset, length):
        return self.client.read(path).read_range(offset, length)
