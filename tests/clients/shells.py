"""Gives the same commands to Hadoop's tools and to Staddle's, and compares what they print and leave behind.

A command is a line as a user would type it. `@` stands for a directory in the cluster and `^^` for one on
the local disk. It may start with `USER:`, name another tool than `fs` first, and end with `< INPUT`.
"""

import getpass
import re
import shlex
from contextlib import contextmanager

import pytest

from drivers import build
from harness.jvm import Output
from harness.staddle import run_staddle

TOOLS = {
    "fs": "fs.FsShell",
    "dfsadmin": "hdfs.tools.DFSAdmin",
    "snapshotDiff": "hdfs.tools.snapshot.SnapshotDiff",
    "lsSnapshottableDir": "hdfs.tools.snapshot.LsSnapshottableDir",
    "lsSnapshot": "hdfs.tools.snapshot.LsSnapshot",
    "storagepolicies": "hdfs.tools.StoragePolicyAdmin",
    "groups": "hdfs.tools.GetGroups",
}
OLD_SECONDS = 1_750_000_000
# Each program has its own usage text, and Java adds a stack trace to some errors.
OWN_TEXT = re.compile(
    r"^(Usage:|Did you mean|Please specify|Can't understand|Invalid no|(\S+Exception[^\n]*\n)?\tat ).*",
    re.M | re.S,
)
# Hadoop sends these to its log, which is not captured.
LOGGED = re.compile(r"^(Moved: |Created trash checkpoint|Deleted trash checkpoint).*\n", re.M)
# Inside a tree, Apache HDFS gives the sticky directory the owner and mode of the tree's top.
STICKY_PARENT = re.compile(r'(by sticky bit: .*parent="[^"]*"):\S+')
# What the clock decides: dates of this year or later, and the names of checkpoints and their like.
CLOCK = re.compile(
    r"20(2[6-9]|[3-9]\d)-\d\d-\d\d \d\d:\d\d(:\d\d)?"
    r"|(?<!\d)(?!1[0-6]\d{11})\d{12,13}(-\d+)?"
    r"|s\d{8}-\d{6}\.\d{3}"
)


def lines(script):
    return [line.strip() for line in script.splitlines() if line.strip()]


def fail_on(differences):
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)


class Side:
    """One of the two shells, with the directories that it works in. Home directories are in `@/user`."""

    def __init__(self, running, top, local, is_hadoop):
        self.cluster, jvm = running
        self.top, self.local, self.is_hadoop = top, local, is_hadoop
        self.fs = jvm.file_system()
        self.java = jvm.java_class("Shells").new({"dfs.user.home.dir.prefix": f"{top}/user"})
        self.uri = self.fs.getUri().toString()

    def close(self):
        self.java.close()
        self.fs.close()

    def fill(self):
        """`ann` owns `@/dir`, and all may write to `@/shared`."""
        build(self.fs, self.top, "dir/inner dir/sub/ empty/ file é shared/ user/ann/ user/bob/")
        for path in ("dir", "dir/inner", "dir/sub", "user/ann"):
            self.fs.setOwner(f"{self.top}/{path}", "ann", "staff")
        self.fs.setOwner(f"{self.top}/user/bob", "bob", "staff")
        self.fs.setPermission(f"{self.top}/shared", 0o1777)
        (self.local / "folder/below").mkdir(parents=True)
        for name in ("one", "two", "folder/three"):
            (self.local / name).write_text(name)
        (self.local / "nothing").touch()

    def run(self, command):
        """Returns the output, with `@` and `^^` for the directories."""
        words = shlex.split(command.replace("hdfs://NN", self.uri))
        words = [word.replace("@", self.top).replace("^^", str(self.local)) for word in words]
        user = words.pop(0)[:-1] if words and words[0].endswith(":") else getpass.getuser()
        tool = words.pop(0) if words and words[0] in TOOLS else "fs"
        typed = ""
        if words[-2:-1] == ["<"]:
            words, typed = words[:-2], words[-1].replace("|", "\n")
        if self.is_hadoop:
            code, out, err = self.java.run(TOOLS[tool], user, typed, words)
        else:
            homes = f"-Ddfs.user.home.dir.prefix={self.top}/user"
            code, out, err = run_staddle(self.cluster.conf_dir, tool, homes, *words, user=user, typed=typed)
        return Output(code % 256, self._general(out), self._general(err))

    def _general(self, text):
        return text.replace(self.uri, "hdfs://NN").replace(str(self.local), "^^").replace(self.top, "@")

    def files(self):
        def describe(path):
            found = path.stat()
            time = int(found.st_mtime) if found.st_mtime < OLD_SECONDS else "recent"
            return f"{path} {found.st_mode:o} {found.st_uid} {time} {path.is_file() and path.read_bytes()}"

        local = [describe(path) for path in self.local.rglob("*") if path.suffix != ".crc"]
        return sorted(
            CLOCK.sub("#", self._general(line)) for line in self.java.describe(self.fs, self.top) + local
        )


class Twins:
    def __init__(self, hadoop, staddle):
        self.hadoop, self.staddle = hadoop, staddle

    def outputs(self, command):
        """Hadoop's and Staddle's, without what may differ."""
        theirs, ours = self.hadoop.run(command), self.staddle.run(command)
        if "Fatal internal error" in theirs.err and ours.err:
            # Where Hadoop prints a stack trace, Staddle names the cause.
            theirs = theirs._replace(err=ours.err)
        share_files = self.hadoop.top == self.staddle.top

        def comparable(code, out, err):
            # After a cause that has a stack trace, Hadoop's advice is cut off.
            err = LOGGED.sub("", OWN_TEXT.sub("", err)).replace(". Consider using -skipTrash option", "")
            err = STICKY_PARENT.sub(r"\1", err)
            # Java names a NameNode's host only if it happens to have looked it up.
            out = out.replace(" localhost/", " /")
            return Output(code, *(text if share_files else CLOCK.sub("#", text) for text in (out, err)))

        return comparable(*theirs), comparable(*ours)

    def check(self, script, changes_files=True):
        fail_on(self.differences(script, changes_files))

    def differences(self, script, changes_files):
        """Runs every command, or those up to the first that leaves the trees unlike."""
        differences = []
        for command in lines(script):
            theirs, ours = self.outputs(command)
            if ours != theirs:
                differences.append(f"{command}\n   Hadoop: {theirs}\n  Staddle: {ours}")
            if changes_files and (left := self.unlike_files()):
                differences.append(f"{command}\n{left}")
                break
        return differences

    def unlike_files(self):
        theirs, ours = self.hadoop.files(), self.staddle.files()
        only = [f"   Hadoop left {line}" for line in theirs if line not in ours]
        return "\n".join(only + [f"  Staddle left {line}" for line in ours if line not in theirs])


@contextmanager
def twins_in(hadoop_cluster, staddle_cluster, local, share_files=False):
    """The two shells, each with a tree of its own unless they only read."""
    top = f"/shell-{local.name}"
    sides = [
        Side(cluster, f"{top}/{name}", local / name, is_hadoop)
        for cluster, name, is_hadoop in (
            (hadoop_cluster, "a", True),
            (staddle_cluster, "ba"[share_files], False),
        )
    ]
    try:
        for side in sides[: 2 - share_files]:
            side.fill()
        yield Twins(*sides)
    finally:
        for side in sides:
            side.close()
