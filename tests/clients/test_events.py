"""Hadoop's DFSInotifyEventInputStream gets every kind of event, in order, from any txid that is held."""

import getpass

import pytest

from drivers import ACCESS_CONTROL, BLOCK, build, content, throws, write
from harness.jvm import JavaError
from harness.support import wait_for

MISSING_EVENTS = "org.apache.hadoop.hdfs.inotify.MissingEventsException"
SUPERUSER = getpass.getuser()

# The getters that matter for each kind of event, and each kind of metadata.
FIELDS = {
    "CREATE": "getiNodeType getOwnerName getGroupName getPerms "
    "getReplication getOverwrite getDefaultBlockSize",
    "CLOSE": "getFileSize",
    "APPEND": "toNewBlock",
    "RENAME": "getDstPath",
    "UNLINK": "",
    "TRUNCATE": "getFileSize",
    "TIMES": "getMtime getAtime",
    "REPLICATION": "getReplication",
    "OWNER": "getOwnerName getGroupName",
    "PERMS": "getPerms",
    "ACLS": "",
    "XATTRS": "isxAttrsRemoved",
}


def describe(event):
    kind = event.getEventType()
    path = event.getSrcPath() if kind == "RENAME" else event.getPath()
    kind = event.getMetadataType() if kind == "METADATA" else kind
    values = [getattr(event, getter)() for getter in FIELDS[kind].split()]
    if kind == "ACLS":
        values.append(",".join(entry.toString() for entry in event.getAcls() or []))
    if kind == "XATTRS":
        values += [(xattr.getName(), xattr.getValue() or b"") for xattr in event.getxAttrs()]
    return (kind, path, *values)


def directory(path, mode=0o755, group="supergroup"):
    return ("CREATE", path, "DIRECTORY", SUPERUSER, group, mode, 0, False, 0)


def file(path, mode=0o644, overwrite=True):
    return ("CREATE", path, "FILE", SUPERUSER, "supergroup", mode, 3, overwrite, BLOCK)


def drain(fs, stream, top):
    """The events under `top` so far. A mark ends them, since a poll can come back empty before the end."""
    fs.setTimes(top, 1, 1)
    events = []
    while ("TIMES", top, 1, 1) not in events:
        events += map(describe, wait_for("an event", stream.poll, 0.01).getEvents())
    return [event for event in events if event[1].startswith(f"{top}/")]


def add_to_acl(jvm, path, spec):
    assert jvm.run_tool("fs.FsShell", "-setfacl", "-m", spec, path).code == 0


def test_files_and_names(fs, top):
    stream = fs.getInotifyEventStream()
    path, other = f"{top}/a/é/file", f"{top}/a/é/other"
    write(fs, path, content(BLOCK + 5))
    out = fs.append(path)
    out.write(b"more")
    out.close()
    fs.create(other, False).close()
    fs.append(other, True).close()
    write(fs, other, b"xy")
    assert fs.truncate(path, BLOCK)
    fs.concat(path, [other])
    assert fs.rename(path, top)
    fs.rename(f"{top}/a", f"{top}/b", ["OVERWRITE"])
    assert fs.delete(f"{top}/b", True)
    assert not fs.delete(f"{top}/b", True)

    assert drain(fs, stream, top) == [
        directory(f"{top}/a"),
        directory(f"{top}/a/é"),
        file(path),
        ("CLOSE", path, BLOCK + 5),
        ("APPEND", path, False),
        ("CLOSE", path, BLOCK + 9),
        file(other, overwrite=False),
        ("CLOSE", other, 0),
        ("APPEND", other, True),
        ("CLOSE", other, 0),
        file(other),
        ("CLOSE", other, 2),
        ("TRUNCATE", path, BLOCK),
        ("APPEND", path, False),
        ("UNLINK", other),
        ("CLOSE", path, -1),
        ("RENAME", path, f"{top}/file"),
        ("RENAME", f"{top}/a", f"{top}/b"),
        ("UNLINK", f"{top}/b"),
    ]


def test_metadata(jvm, fs, top):
    build(fs, top, "dir/ file")
    stream = fs.getInotifyEventStream()
    path, parent = f"{top}/file", f"{top}/dir"
    fs.setTimes(path, 5, -1)
    fs.setReplication(path, 2)
    fs.setOwner(parent, None, "staff")
    fs.setPermission(path, 0o640)
    add_to_acl(jvm, path, "user:bob:r--")
    fs.removeAcl(path)
    fs.setXAttr(path, "user.colour", b"red")
    fs.removeXAttr(path, "user.colour")
    defaults = "default:user::rwx,default:group::r--,default:other::---"
    add_to_acl(jvm, parent, defaults)
    assert fs.mkdirs(f"{parent}/heir")

    assert drain(fs, stream, top) == [
        ("TIMES", path, 5, -1),
        ("REPLICATION", path, 2),
        ("OWNER", parent, None, "staff"),
        ("PERMS", path, 0o640),
        ("ACLS", path, "user::rw-,user:bob:r--,group::r--,mask::r--,other::---"),
        ("ACLS", path, ""),
        ("XATTRS", path, False, ("colour", b"red")),
        ("XATTRS", path, True, ("colour", b"")),
        ("ACLS", parent, f"user::rwx,group::r-x,other::r-x,{defaults}"),
        directory(f"{parent}/heir", 0o740, "staff"),
    ]


def test_an_event_has_the_real_path_of_its_moment(fs, top):
    out = fs.create(f"{top}/old/file")
    stream = fs.getInotifyEventStream()
    assert fs.rename(f"{top}/old", f"{top}/new")
    out.close()
    assert fs.rename(f"{top}/new", f"{top}/last")
    fs.setPermission(f"/.reserved/.inodes/{fs.getFileStatus(f'{top}/last').getFileId()}/file", 0o600)
    assert drain(fs, stream, top)[1::2] == [
        ("CLOSE", f"{top}/new/file", 0),
        ("PERMS", f"{top}/last/file", 0o600),
    ]


def test_only_the_superuser_may_read(connect):
    alice = connect("alice")
    with throws(ACCESS_CONTROL, "Superuser privilege is required"):
        alice.getInotifyEventStream()
    with throws(ACCESS_CONTROL, "Superuser privilege is required"):
        alice.getInotifyEventStream(1).poll()


@pytest.mark.staddle_only
def test_a_stream_outlives_failover_and_restart_and_is_told_of_a_purge(new_cluster):
    with new_cluster({"dfs.namenode.inotify.max.events.per.rpc": "2"}, datanodes=1) as (cluster, jvm):
        fs = jvm.file_system(settings={"dfs.client.failover.sleep.base.millis": "20"})
        stream = fs.getInotifyEventStream()
        expected = []

        def make(*names):
            for name in names:
                assert fs.mkdirs(f"/top/{name}")
                expected.append(directory(f"/top/{name}"))

        make("a", "b", "c")
        first = wait_for("an event", stream.poll).getTxid()
        assert stream.getTxidsBehindEstimate() > 0
        active, standby = cluster.roles()
        cluster.kill(active)
        make("d")
        fs.rollEdits()
        cluster.restart(active)
        cluster.kill(standby)
        make("e", "f")
        cluster.restart(standby)
        assert drain(fs, stream, "/top") == expected[1:]
        assert drain(fs, fs.getInotifyEventStream(first - 1), "/top") == expected

        def purge():
            fs.setTimes("/top", 2, 2)
            fs.rollEdits()
            fs.saveNamespace()
            try:
                fs.getInotifyEventStream(first - 1).poll()
            except JavaError as error:
                return error
            return None

        error = wait_for("a purge", purge, 0.5)
        assert error.name == MISSING_EVENTS
        assert f"start with transaction ID {first}," in str(error)
