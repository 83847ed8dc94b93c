"""Owners and modes are enforced for users other than the superuser."""

import pytest

from drivers import ACCESS_CONTROL, GROUP, MEMBER, build, names, read, throws, tree, write


@pytest.fixture
def alice(connect):
    return connect("alice")


@pytest.fixture
def bob(connect):
    return connect("bob")


@pytest.fixture
def home(fs, alice, top):
    """Alice's directory, which others may read."""
    fs.setOwner(top, "alice", "staff")
    build(alice, top, "dir/ dir/inner file")
    return top


def test_a_new_inode_has_its_maker_and_its_parents_group(alice, home):
    for path in (f"{home}/dir", f"{home}/file"):
        status = alice.getFileStatus(path)
        assert (status.getOwner(), status.getGroup()) == ("alice", "staff")


def test_parents_made_by_mkdirs_get_its_mode_and_the_owners_w_and_x(alice, home):
    assert alice.mkdirs(f"{home}/a/b", 0o400)
    assert alice.getFileStatus(f"{home}/a/b").getPermission() == 0o400
    assert alice.getFileStatus(f"{home}/a").getPermission() == 0o700


def test_parents_made_by_create_get_their_ancestors_mode(alice, home):
    alice.setPermission(home, 0o371)
    write(alice, f"{home}/a/file")
    assert alice.getFileStatus(f"{home}/a").getPermission() == 0o371


CHANGES = {
    "mkdirs": lambda fs, home: fs.mkdirs(f"{home}/new/deeper"),
    "create": lambda fs, home: fs.create(f"{home}/new"),
    "overwrite": lambda fs, home: fs.create(f"{home}/file", True),
    "append": lambda fs, home: fs.append(f"{home}/file"),
    "delete": lambda fs, home: fs.delete(f"{home}/file", False),
    "rename": lambda fs, home: fs.rename(f"{home}/file", f"{home}/new"),
    "rename2": lambda fs, home: fs.rename(f"{home}/file", f"{home}/new", ["NONE"]),
    "setPermission": lambda fs, home: fs.setPermission(f"{home}/file", 0o666),
    "setOwner": lambda fs, home: fs.setOwner(f"{home}/file", "bob", None),
    "setTimes": lambda fs, home: fs.setTimes(f"{home}/file", 1, 1),
    "setReplication": lambda fs, home: fs.setReplication(f"{home}/file", 1),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_reader_changes_nothing(bob, home, change):
    before = bob.getFileStatus(f"{home}/file").toString()
    with throws(ACCESS_CONTROL, "Permission denied"):
        CHANGES[change](bob, home)
    assert tree(bob, home) == "dir/ dir/inner file"
    assert bob.getFileStatus(f"{home}/file").toString() == before


def test_reading_needs_r(fs, alice, bob, home):
    assert read(bob, f"{home}/file") == b"file"
    alice.setPermission(f"{home}/file", 0o600)
    with throws(ACCESS_CONTROL, "user=bob, access=READ"):
        bob.open(f"{home}/file")
    assert bob.getFileStatus(f"{home}/file").getLen() == 4
    assert read(alice, f"{home}/file") == read(fs, f"{home}/file") == b"file"


def test_passing_through_a_directory_needs_x(alice, bob, home):
    alice.setPermission(f"{home}/dir", 0o744)
    for name in ("inner", "missing"):
        with throws(ACCESS_CONTROL, "access=EXECUTE"):
            bob.getFileStatus(f"{home}/dir/{name}")


def test_listing_and_summing_need_r_and_x(alice, bob, home):
    alice.setPermission(f"{home}/dir", 0o711)
    assert read(bob, f"{home}/dir/inner") == b"dir/inner"
    with throws(ACCESS_CONTROL, "access=READ_EXECUTE"):
        bob.listStatus(f"{home}/dir")
    with throws(ACCESS_CONTROL, "access=READ_EXECUTE"):
        bob.getContentSummary(home)


def test_the_owners_bits_bind_the_owner(alice, bob, home):
    alice.setPermission(f"{home}/file", 0o044)
    with throws(ACCESS_CONTROL):
        alice.open(f"{home}/file")
    assert read(bob, f"{home}/file") == b"file"


def test_the_groups_bits_bind_its_members(fs, connect, bob, home):
    member, path = connect(MEMBER), f"{home}/file"
    fs.setOwner(path, None, GROUP)
    for mode, allowed, refused in [(0o640, member, bob), (0o604, bob, member)]:
        fs.setPermission(path, mode)
        assert read(allowed, path) == b"file"
        with throws(ACCESS_CONTROL):
            refused.open(path)


def test_an_owner_may_choose_only_among_its_own_groups(fs, connect, home):
    member, path = connect(MEMBER), f"{home}/file"
    fs.setOwner(path, MEMBER, None)
    member.setOwner(path, MEMBER, GROUP)
    for owner, group in [("bob", None), (None, "strangers")]:
        with throws(ACCESS_CONTROL):
            member.setOwner(path, owner, group)
    status = fs.getFileStatus(path)
    assert (status.getOwner(), status.getGroup()) == (MEMBER, GROUP)


def test_the_sticky_bit_protects_each_users_files(fs, alice, bob, connect, top):
    fs.setOwner(top, "carol", None)
    fs.setPermission(top, 0o1777)
    build(alice, top, "first second")
    with throws(ACCESS_CONTROL, "sticky bit"):
        bob.delete(f"{top}/first", False)
    with throws(ACCESS_CONTROL, "sticky bit"):
        bob.rename(f"{top}/first", f"{top}/stolen")
    assert alice.delete(f"{top}/first", False)
    assert connect("carol").delete(f"{top}/second", False)


def test_a_recursive_delete_needs_every_directory_that_has_children(fs, alice, home):
    build(fs, home, "dir/empty/ dir/locked/kept")
    with throws(ACCESS_CONTROL):
        alice.delete(f"{home}/dir", True)
    assert names(fs, f"{home}/dir") == ["empty", "inner", "locked"]
    assert fs.delete(f"{home}/dir/locked", True)
    assert alice.delete(f"{home}/dir", True)


def test_a_rename_needs_both_parents(fs, alice, home):
    build(fs, home, "locked/kept")
    for source, target in [("file", "locked/new"), ("locked/kept", "new")]:
        with throws(ACCESS_CONTROL, "access=WRITE"):
            alice.rename(f"{home}/{source}", f"{home}/{target}")


def test_an_existing_directory_needs_no_permission_to_make(bob, home):
    assert bob.mkdirs(f"{home}/dir")


def test_a_path_through_a_file_is_refused_to_ordinary_users(bob, home):
    with throws(ACCESS_CONTROL, "is not a directory"):
        bob.getFileStatus(f"{home}/file/below")


def test_check_access(bob, home):
    bob.access(f"{home}/file", "READ")
    with throws(ACCESS_CONTROL):
        bob.access(f"{home}/file", "WRITE")


def test_the_superuser_ignores_modes(fs, alice, home):
    alice.setPermission(home, 0)
    write(fs, f"{home}/new")
    assert names(fs, home) == ["dir", "file", "new"]
