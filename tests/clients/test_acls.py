"""POSIX ACLs: changing them, what they grant, and what new children inherit."""

import pytest

from attributes import ACL, acl, modify_acl, remove_acl_entries, set_acl
from drivers import ACCESS_CONTROL, GROUP, MEMBER, NOT_FOUND, build, names, read, throws, write

BASE = "user::rw-,group::r--,other::---"
DEFAULTS = "default:user::rwx,default:user:bob:rwx,default:group::r-x,default:mask::rwx,default:other::r-x"


@pytest.fixture
def file(fs, top):
    write(fs, f"{top}/file", b"text")
    fs.setPermission(f"{top}/file", 0o640)
    return f"{top}/file"


def test_the_mask_is_computed_unless_it_is_given(fs, file):
    assert (acl(fs, file), fs.getFileStatus(file).hasAcl()) == ((0o640, ""), False)
    modify_acl(fs, file, "user:bob:-w-,user:ann:--x")
    assert acl(fs, file) == (0o670, "user:ann:--x,user:bob:-w-,group::r--")
    assert [status.hasAcl() for status in (fs.getFileStatus(file), *fs.listStatus(file))] == [True, True]
    modify_acl(fs, file, "user:ann:rwx,mask::r--")
    assert acl(fs, file) == (0o640, "user:ann:rwx,user:bob:-w-,group::r--")
    remove_acl_entries(fs, file, "user:ann,user:absent")
    assert acl(fs, file) == (0o660, "user:bob:-w-,group::r--")
    remove_acl_entries(fs, file, "user:bob")
    assert acl(fs, file) == (0o640, "group::r--")
    remove_acl_entries(fs, file, "mask:")
    assert (acl(fs, file), fs.getFileStatus(file).hasAcl()) == ((0o640, ""), False)


def test_chmod_sets_the_mask_and_removal_restores_the_group(fs, file):
    modify_acl(fs, file, "user:bob:rwx")
    fs.setPermission(file, 0o1711)
    assert acl(fs, file) == (0o1711, "user:bob:rwx,group::r--")
    assert fs.getAclStatus(file).isStickyBit()
    fs.removeAcl(file)
    assert acl(fs, file) == (0o1741, "")


def test_set_replaces_only_the_scopes_that_it_names(fs, top):
    modify_acl(fs, top, "user:ann:r--,default:user:bob:rwx")
    assert acl(fs, top) == (0o755, f"user:ann:r--,group::r-x,{DEFAULTS}")
    set_acl(fs, top, BASE)
    assert acl(fs, top) == (0o640, DEFAULTS)
    set_acl(fs, top, "default:other::--x")
    assert acl(fs, top) == (0o640, "default:user::rw-,default:group::r--,default:other::--x")
    modify_acl(fs, top, "group:staff:-w-")
    fs.removeDefaultAcl(top)
    assert acl(fs, top) == (0o660, "group::r--,group:staff:-w-")


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("user:bob:r--", "the user, group and other entries are required"),
        (f"{BASE},user:bob:r--,user:bob:rw-", "multiple entries with same scope, type and name"),
        (f"{BASE},mask:bob:r--", "this entry type must not have a name: mask:bob:r--."),
        (f"{BASE},other:bob:r--", "this entry type must not have a name: other:bob:r--."),
        ("default:user:bob:r--", "only directories may have a default ACL"),
    ],
)
def test_an_invalid_acl_changes_nothing(fs, file, text, saying):
    with throws(ACL, saying):
        set_acl(fs, file, text)
    assert acl(fs, file) == (0o640, "")


def test_a_needed_mask_stays(fs, file):
    modify_acl(fs, file, "user:bob:r--")
    with throws(ACL, f"Invalid ACL: mask is required and cannot be deleted. Path: {file}"):
        remove_acl_entries(fs, file, "mask:")


def test_only_the_owner_changes_an_acl_and_anybody_reads_it(fs, connect, file, top):
    modify_acl(fs, file, "user:bob:rwx")
    bob = connect("bob")
    for change in (bob.removeAcl, bob.removeDefaultAcl, lambda path: modify_acl(bob, path, "other::rwx")):
        with throws(ACCESS_CONTROL, "is not the owner"):
            change(file)
        with throws(NOT_FOUND):
            change(f"{top}/absent")
    assert acl(connect("ann"), file) == (0o670, "user:bob:rwx,group::r--")
    with throws(NOT_FOUND):
        acl(fs, f"{top}/absent")


@pytest.mark.parametrize(
    ("owner", "group", "text", "granted"),
    [
        ("ann", "staff", f"user:{MEMBER}:rw-", "READ WRITE READ_WRITE"),
        ("ann", "staff", f"user:{MEMBER}:rw-,mask::r--", "READ"),
        ("ann", "staff", f"user:{MEMBER}:---,group:{GROUP}:rw-,other::rw-", ""),
        ("ann", "staff", f"group:{GROUP}:-w-,other::r--", "WRITE"),
        ("ann", "staff", "user:bob:---,mask::---,other::r--", "READ"),
        # No one entry grants both.
        ("ann", GROUP, f"group:{GROUP}:-w-", "READ WRITE"),
        ("ann", GROUP, "mask::-w-,other::rw-", ""),
        (MEMBER, "staff", f"user::r--,user:{MEMBER}:rw-,mask::-w-", "READ"),
    ],
)
def test_the_first_class_that_matches_decides(fs, connect, file, owner, group, text, granted):
    fs.setOwner(file, owner, group)
    modify_acl(fs, file, text)
    member = connect(MEMBER)
    for action in ("READ", "WRITE", "READ_WRITE", "EXECUTE"):
        if action in granted.split():
            member.access(file, action)
        else:
            with throws(ACCESS_CONTROL, f'user={MEMBER}, access={action}, inode="{file}":{owner}:{group}:-'):
                member.access(file, action)


def test_operations_go_by_the_acl(fs, connect, top):
    build(fs, top, "dir/inner/file")
    fs.setPermission(top, 0o700)
    bob = connect("bob")
    modify_acl(fs, top, "default:user:bob:rwx")
    with throws(ACCESS_CONTROL, "access=EXECUTE"):
        read(bob, f"{top}/dir/inner/file")
    modify_acl(fs, top, "user:bob:rwx")
    assert read(bob, f"{top}/dir/inner/file") == b"dir/inner/file"
    assert bob.rename(f"{top}/dir", f"{top}/moved")
    for path in ("moved", "moved/inner"):
        with throws(ACCESS_CONTROL, f'access=ALL, inode="{top}/{path}"'):
            bob.delete(f"{top}/moved", True)
        modify_acl(fs, f"{top}/{path}", "user:bob:rwx")
    assert bob.delete(f"{top}/moved", True)
    assert names(bob, top) == []


def test_children_inherit_the_default_acl_in_place_of_the_umask(fs, connect, top):
    modify_acl(fs, top, "default:user:bob:rwx")
    strict = connect(None, {"fs.permissions.umask-mode": "077"})
    write(strict, f"{top}/file")
    strict.mkdirs(f"{top}/a/b", 0o770)
    write(strict, f"{top}/c/file")
    access = "user:bob:rwx,group::r-x"
    assert acl(fs, f"{top}/file") == acl(fs, f"{top}/c/file") == (0o664, access)
    assert acl(fs, f"{top}/a") == acl(fs, f"{top}/a/b") == (0o770, f"{access},{DEFAULTS}")
    assert acl(fs, f"{top}/c") == (0o755, f"{access},{DEFAULTS}")


def test_a_client_that_sends_one_mode_gets_that_filtered(fs, namenode, top):
    modify_acl(fs, top, "default:user:bob:rwx")
    assert namenode.mkdirs(f"{top}/dir", 0o711, False)
    assert acl(fs, f"{top}/dir") == (0o711, f"user:bob:rwx,group::r-x,{DEFAULTS}")


def test_a_minimal_default_acl_gives_a_file_only_a_mode(fs, top):
    modify_acl(fs, top, "default:group::-w-,default:other::---")
    write(fs, f"{top}/file")
    assert (acl(fs, f"{top}/file"), fs.getFileStatus(f"{top}/file").hasAcl()) == ((0o620, ""), False)


def test_nothing_is_inherited_later_or_by_a_rename(fs, top, file):
    build(fs, top, "dir/")
    for path in (top, f"{top}/dir"):
        modify_acl(fs, path, "default:user:bob:rwx")
    assert fs.rename(file, f"{top}/dir")
    assert acl(fs, f"{top}/dir/file") == (0o640, "")


def test_a_snapshot_keeps_the_acl_of_its_time(fs, connect, top, file):
    modify_acl(fs, file, "user:bob:r--")
    fs.allowSnapshot(top)
    old = fs.createSnapshot(top, "old") + "/file"
    fs.removeAcl(file)
    assert (acl(fs, old), acl(fs, file)) == ((0o640, "user:bob:r--,group::r--"), (0o640, ""))
    assert fs.getAclStatus(f"{top}/.snapshot").getEntries() == []
    assert read(connect("bob"), old) == b"text"
    with throws("org.apache.hadoop.hdfs.protocol.SnapshotAccessControlException"):
        fs.removeAcl(old)
    fs.deleteSnapshot(top, "old")
    fs.disallowSnapshot(top)
