"""Extended attributes and their namespaces, and access times."""

import pytest

from attributes import xattrs
from drivers import ACCESS_CONTROL, ILLEGAL_ARGUMENT, IO, NOT_FOUND, read, throws, write

ABSENT = "org.apache.hadoop.hdfs.protocol.XAttrNotFoundException"
UNREADABLE = "security.hdfs.unreadable.by.superuser"


@pytest.fixture
def file(fs, top):
    """Ann's file, which others may read."""
    write(fs, f"{top}/file", b"text")
    fs.setOwner(f"{top}/file", "ann", None)
    return f"{top}/file"


def test_set_get_list_and_remove(fs, top, file):
    values = {"user.long": bytes(2000), "user.é.b": bytes(range(256)), "user.empty": b"", "user.Empty": b"x"}
    for name, value in values.items():
        fs.setXAttr(file, name, value)
    assert xattrs(fs, file) == values
    assert fs.getXAttrs(file).size() == 4
    fs.removeXAttr(file, "USER.long")
    fs.setXAttr(file, "user.é.b", None)
    fs.setPermission(file, 0o600)
    assert fs.rename(file, f"{top}/moved")
    assert xattrs(fs, f"{top}/moved") == {"user.é.b": b"", "user.empty": b"", "user.Empty": b"x"}
    write(fs, f"{top}/moved")
    assert xattrs(fs, f"{top}/moved") == {}


def test_children_and_twins_get_none(fs, top):
    fs.setXAttr(top, "user.a", b"1")
    for name in "ab":
        assert fs.mkdirs(f"{top}/{name}")
        fs.setXAttr(f"{top}/{name}", "user.b", b"2")
    fs.setXAttr(f"{top}/a", "user.b", b"3")
    assert (xattrs(fs, f"{top}/a"), xattrs(fs, f"{top}/b")) == ({"user.b": b"3"}, {"user.b": b"2"})


def test_flags(fs, jvm, file):
    def set_with(*flags):
        fs.setXAttr(file, "user.a", "".join(flags).encode(), jvm.java_class("Hadoop").xattrFlags(flags))

    with throws(IO, "XAttr: a does not exist. The CREATE flag must be specified."):
        set_with("REPLACE")
    set_with("CREATE")
    with throws(IO, "XAttr: a already exists. The REPLACE flag must be specified."):
        set_with("CREATE")
    set_with("REPLACE")
    with throws(ILLEGAL_ARGUMENT, "A flag must be specified."):
        set_with()
    assert xattrs(fs, file) == {"user.a": b"REPLACE"}


def test_what_is_absent(fs, top, file):
    with throws(ABSENT, "At least one of the attributes provided was not found."):
        fs.getXAttr(file, "user.a")
    with throws(IO, "No matching attributes found for remove operation"):
        fs.removeXAttr(file, "user.a")
    for call in (fs.listXAttrs, fs.getXAttrs, lambda path: fs.setXAttr(path, "user.a", b"")):
        with throws(NOT_FOUND, f"cannot find {top}/absent"):
            call(f"{top}/absent")


def test_user_attributes_go_by_the_mode(fs, connect, file):
    ann, bob = connect("ann"), connect("bob")
    ann.setXAttr(file, "user.a", b"1")
    assert xattrs(bob, file) == {"user.a": b"1"}
    with throws(ACCESS_CONTROL, "access=WRITE"):
        bob.removeXAttr(file, "user.a")
    fs.setPermission(file, 0o602)
    bob.setXAttr(file, "user.a", b"2")
    for call in (bob.listXAttrs, bob.getXAttrs):
        with throws(ACCESS_CONTROL, "access=READ"):
            call(file)


def test_on_a_sticky_directory_only_the_owner_changes_them(fs, connect, top):
    fs.setOwner(top, "ann", None)
    fs.setPermission(top, 0o1577)
    connect("ann").setXAttr(top, "user.a", b"1")
    with throws(ACCESS_CONTROL, "is not the owner"):
        connect("bob").setXAttr(top, "user.a", b"2")


def test_trusted_attributes_are_the_superusers(fs, connect, file):
    ann = connect("ann")
    fs.setXAttr(file, "trusted.a", b"1")
    assert (xattrs(fs, file), xattrs(ann, file)) == ({"trusted.a": b"1"}, {})
    for call in (ann.getXAttr, ann.removeXAttr, lambda *named: ann.setXAttr(*named, b"")):
        with throws(ACCESS_CONTROL, "User doesn't have permission for xattr: trusted.a"):
            call(file, "trusted.a")


@pytest.mark.parametrize("name", ["system.a", "security.a", "raw.a"])
def test_other_namespaces_are_closed_even_to_the_superuser(fs, file, name):
    with throws(ACCESS_CONTROL, f"User doesn't have permission for xattr: {name}"):
        fs.setXAttr(file, name, b"")


def test_raw_attributes_show_only_under_the_raw_path(fs, connect, file):
    ann, raw = connect("ann"), f"/.reserved/raw{file}"
    fs.setXAttr(raw, "raw.a", b"1")
    assert (xattrs(ann, raw), xattrs(fs, file)) == ({"raw.a": b"1"}, {})
    with throws(ACCESS_CONTROL, "Superuser privilege is required"):
        ann.removeXAttr(raw, "raw.a")


def test_a_file_can_be_closed_to_the_superuser_for_good(fs, connect, top, file):
    ann = connect("ann")
    with throws(ACCESS_CONTROL, "Values are not allowed for this xattr."):
        ann.setXAttr(file, UNREADABLE, b"1")
    with throws(IO, "on a file."):
        fs.setXAttr(top, UNREADABLE, None)
    ann.setXAttr(file, UNREADABLE, None)
    with throws(ACCESS_CONTROL, "can not be deleted."):
        fs.removeXAttr(file, UNREADABLE)
    with throws(ACCESS_CONTROL, "the superuser is not allowed to perform this operation"):
        read(fs, file)
    assert read(ann, file) == b"text"
    assert fs.delete(file, False)


def test_a_read_moves_an_access_time_only_when_it_is_an_hour_old(fs, file):
    def times():
        status = fs.getFileStatus(file)
        return status.getModificationTime(), status.getAccessTime()

    modified, created = times()
    fs.setTimes(file, -1, created - 1000)
    read(fs, file)
    assert times() == (modified, created - 1000)
    fs.setTimes(file, -1, created - 3_700_000)
    fs.listLocatedStatus(file).next()
    assert times() == (modified, created - 3_700_000)
    read(fs, file)
    assert times()[0] == modified
    assert times()[1] > created - 60_000


def test_a_read_in_safe_mode_or_of_a_snapshot_leaves_the_access_time(fs, top, file):
    fs.setTimes(file, -1, 5)
    fs.setXAttr(file, "user.a", b"old")
    fs.allowSnapshot(top)
    old = fs.createSnapshot(top, "old") + "/file"
    assert read(fs, old) == b"text"
    fs.setXAttr(file, "user.a", b"new")
    assert (read(fs, old), xattrs(fs, old)) == (b"text", {"user.a": b"old"})
    fs.deleteSnapshot(top, "old")
    fs.disallowSnapshot(top)
    dfsadmin = ("hdfs.tools.DFSAdmin", "-safemode")
    assert fs.jvm.run_tool(*dfsadmin, "enter").code == 0
    try:
        assert read(fs, file) == b"text"
    finally:
        assert fs.jvm.run_tool(*dfsadmin, "leave").code == 0
    assert fs.getFileStatus(file).getAccessTime() == 5
