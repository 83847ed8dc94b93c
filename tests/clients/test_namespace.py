"""The NameNode's calls on names, as Hadoop's Java client sees them."""

import getpass

import pytest

from drivers import (
    ACCESS_CONTROL,
    ALREADY_EXISTS,
    BLOCK,
    ILLEGAL_ARGUMENT,
    INVALID_PATH,
    IO,
    NOT_EMPTY,
    NOT_FOUND,
    PARENT_NOT_DIRECTORY,
    build,
    content,
    names,
    read,
    throws,
    tree,
    write,
)
from harness.support import wait_for

SAMPLE = "dir/ dir/inner empty/ file other"


def test_mkdirs_makes_parents_and_accepts_an_existing_directory(fs, top):
    assert fs.mkdirs(f"{top}/a/b/c")
    assert fs.mkdirs(f"{top}/a/b")
    assert fs.mkdirs("/")
    assert tree(fs, top) == "a/ a/b/ a/b/c/"


def test_mkdirs_refusals(fs, top):
    write(fs, f"{top}/file")
    with throws(ALREADY_EXISTS):
        fs.mkdirs(f"{top}/file")
    with throws(PARENT_NOT_DIRECTORY):
        fs.mkdirs(f"{top}/file/below/deeper")
    with throws(NOT_FOUND):
        fs.mkdir(f"{top}/missing/child", 0o755)
    assert tree(fs, top) == "file"


@pytest.mark.parametrize("path", ["relative", "/a/../b", "/a/./b", "/a:b", "/a//b"])
def test_mkdirs_refuses_an_invalid_path(namenode, path):
    with throws(INVALID_PATH):
        namenode.mkdirs(path, 0o755, True)


def test_a_reserved_name_is_refused(fs, top):
    with throws(ILLEGAL_ARGUMENT):
        fs.mkdirs(f"{top}/.snapshot")
    assert names(fs, top) == []


def test_status_of_a_file_and_a_directory(fs, top):
    write(fs, f"{top}/file", content(1234))
    file, directory = fs.getFileStatus(f"{top}/file"), fs.getFileStatus(top)

    def facts(s):
        return s.isDirectory(), s.getLen(), s.getReplication(), s.getBlockSize(), s.getPermission()

    assert facts(file) == (False, 1234, 3, BLOCK, 0o644)
    assert facts(directory) == (True, 0, 0, 0, 0o755)
    assert (file.getOwner(), file.getGroup()) == (getpass.getuser(), "supergroup")
    assert (directory.getChildrenNum(), directory.getAccessTime()) == (1, 0)
    assert 0 < file.getAccessTime() <= file.getModificationTime()
    assert file.getFileId() > directory.getFileId() > fs.getFileStatus("/").getFileId()
    assert not any((file.isErasureCoded(), file.isEncrypted(), file.hasAcl(), file.isSymlink()))


def test_a_missing_path_has_no_status_and_no_listing(fs, namenode, top):
    write(fs, f"{top}/file")
    for path in (f"{top}/missing", f"{top}/missing/below", f"{top}/file/below"):
        assert namenode.getFileInfo(path) is None
    assert namenode.getListing(f"{top}/missing", b"", False) is None
    with throws(NOT_FOUND):
        fs.listStatus(f"{top}/missing")


def test_listing_a_file_gives_one_nameless_entry(namenode, fs, top):
    write(fs, f"{top}/file", b"abc")
    [entry] = namenode.getListing(f"{top}/file", b"", False).getPartialListing()
    assert (entry.getLocalName(), entry.getLen()) == ("", 3)


def test_listings_are_ordered_by_signed_bytes(fs, top):
    expected = ["é", "日本", "-", "10", "9", "B", "a", "aé", "a0", "ab", "~"]
    for name in sorted(expected):
        fs.mkdirs(f"{top}/{name}")
    assert names(fs, top) == expected


def test_listings_come_in_pages(fs, namenode, top):
    expected = [f"{number:04}" for number in range(1_005)]
    for number in range(len(expected)):
        fs.mkdirs(f"{top}/{expected[number * 7 % len(expected)]}")

    def page(after):
        listing = namenode.getListing(top, after.encode(), False)
        return [entry.getLocalName() for entry in listing.getPartialListing()], listing.getRemainingEntries()

    assert page("") == (expected[:1000], 5)
    assert page("0999") == (expected[1000:], 0)
    assert page("1002-absent") == (expected[1003:], 0)
    assert page("1004") == ([], 0)


def test_a_located_listing_carries_the_blocks(fs, top):
    write(fs, f"{top}/file", content(BLOCK + 5))
    entry = fs.listLocatedStatus(top).next()
    assert [(b.getOffset(), b.getLength()) for b in entry.getBlockLocations()] == [(0, BLOCK), (BLOCK, 5)]


@pytest.mark.parametrize(
    ("source", "target", "after"),
    [
        ("file", "new", "dir/ dir/inner empty/ new other"),
        ("file", "empty", "dir/ dir/inner empty/ empty/file other"),
        ("dir", "empty", "empty/ empty/dir/ empty/dir/inner file other"),
        ("dir", "new", "empty/ file new/ new/inner other"),
        ("file", "file", SAMPLE),
        ("dir/inner", "dir", SAMPLE),
    ],
)
def test_rename_moves(fs, top, source, target, after):
    build(fs, top, SAMPLE)
    assert fs.rename(f"{top}/{source}", f"{top}/{target}") is True
    assert tree(fs, top) == after


@pytest.mark.parametrize(
    ("source", "target"),
    [("missing", "new"), ("file", "other"), ("dir", "file"), ("file", "missing/new"), ("dir", "dir/new")],
)
def test_rename_answers_false(fs, top, source, target):
    build(fs, top, SAMPLE)
    assert fs.rename(f"{top}/{source}", f"{top}/{target}") is False
    assert tree(fs, top) == SAMPLE


def test_the_root_stays_where_it_is(fs, top):
    assert fs.rename("/", f"{top}/new") is False
    assert fs.delete("/", True) is False
    with throws(IO):
        fs.rename("/", f"{top}/new", ["NONE"])
    with throws(IO):
        fs.rename(top, "/", ["OVERWRITE"])
    assert fs.exists(top)


@pytest.mark.parametrize(
    ("source", "target", "option", "after"),
    [
        ("file", "new", "NONE", "dir/ dir/inner empty/ new other"),
        ("file", "other", "OVERWRITE", "dir/ dir/inner empty/ other"),
        ("dir", "empty", "OVERWRITE", "empty/ empty/inner file other"),
    ],
)
def test_rename2_moves(fs, top, source, target, option, after):
    build(fs, top, SAMPLE)
    inode = fs.getFileStatus(f"{top}/{source}").getFileId()
    fs.rename(f"{top}/{source}", f"{top}/{target}", [option])
    assert tree(fs, top) == after
    assert fs.getFileStatus(f"{top}/{target}").getFileId() == inode


@pytest.mark.parametrize(
    ("source", "target", "option", "error"),
    [
        ("missing", "new", "NONE", NOT_FOUND),
        ("file", "missing/new", "NONE", NOT_FOUND),
        ("file", "other/new", "NONE", PARENT_NOT_DIRECTORY),
        ("file", "other", "NONE", ALREADY_EXISTS),
        ("file", "file", "OVERWRITE", ALREADY_EXISTS),
        ("dir", "empty", "NONE", ALREADY_EXISTS),
        ("file", "empty", "OVERWRITE", IO),
        ("empty", "file", "OVERWRITE", IO),
        ("empty", "dir", "OVERWRITE", IO),
        ("dir", "dir/new", "NONE", IO),
    ],
)
def test_rename2_refuses(fs, top, source, target, option, error):
    build(fs, top, SAMPLE)
    with throws(error):
        fs.rename(f"{top}/{source}", f"{top}/{target}", [option])
    assert tree(fs, top) == SAMPLE


def test_delete(fs, top):
    build(fs, top, SAMPLE)
    assert fs.delete(f"{top}/missing", True) is False
    with throws(NOT_EMPTY):
        fs.delete(f"{top}/dir", False)
    assert tree(fs, top) == SAMPLE
    assert fs.delete(f"{top}/file", False)
    assert fs.delete(f"{top}/empty", False)
    assert fs.delete(f"{top}/dir", True)
    assert tree(fs, top) == "other"


def test_a_file_is_no_ancestor(fs, top):
    write(fs, f"{top}/file")
    below = f"{top}/file/below"
    for call in (
        lambda: fs.setPermission(below, 0o600),
        lambda: fs.open(below),
        lambda: fs.listStatus(below),
    ):
        with throws(ACCESS_CONTROL, "is not a directory"):
            call()


@pytest.mark.parametrize("change", ["create", "mkdirs", "rename", "delete"])
def test_a_change_of_children_touches_the_directory(fs, top, change):
    write(fs, f"{top}/old")
    fs.setTimes(top, 1_000, -1)
    old, new = f"{top}/old", f"{top}/new"
    {
        "create": lambda: write(fs, new),
        "mkdirs": lambda: fs.mkdirs(new),
        "rename": lambda: fs.rename(old, new),
        "delete": lambda: fs.delete(old, False),
    }[change]()
    assert fs.getFileStatus(top).getModificationTime() > 1_000


def test_set_times_keeps_what_is_minus_one(fs, top):
    path = f"{top}/file"
    write(fs, path)
    for given, expected in [((5, 7), (5, 7)), ((-1, 8), (5, 8)), ((6, -1), (6, 8))]:
        fs.setTimes(path, *given)
        status = fs.getFileStatus(path)
        assert (status.getModificationTime(), status.getAccessTime()) == expected


def test_set_owner_keeps_what_is_null(fs, top):
    for given, expected in [(("zoë", "équipe"),) * 2, ((None, "g"), ("zoë", "g")), (("u", None), ("u", "g"))]:
        fs.setOwner(top, *given)
        status = fs.getFileStatus(top)
        assert (status.getOwner(), status.getGroup()) == expected


def test_set_permission(fs, top):
    for mode in (0, 0o640, 0o1777):
        fs.setPermission(top, mode)
        assert fs.getFileStatus(top).getPermission() == mode


@pytest.mark.parametrize(
    "call",
    [("setPermission", 0o600), ("setOwner", "u", "g"), ("setTimes", 1, 1), ("getContentSummary",), ("open",)],
    ids=lambda call: call[0],
)
def test_calls_on_a_missing_path(fs, top, call):
    with throws(NOT_FOUND):
        getattr(fs, call[0])(f"{top}/missing", *call[1:])


def test_set_replication_answers(fs, top):
    write(fs, f"{top}/file")
    assert fs.setReplication(f"{top}/file", 512) is True
    assert fs.setReplication(f"{top}/missing", 2) is False
    assert fs.setReplication(top, 2) is False
    for refused in (0, 513):
        with throws(IO):
            fs.setReplication(f"{top}/file", refused)
    assert fs.getFileStatus(f"{top}/file").getReplication() == 512


def test_set_replication_adds_and_removes_replicas(fs, top):
    path = f"{top}/file"
    write(fs, path, content(1_000))
    for count in (3, 1, 2):
        assert fs.setReplication(path, count)
        wait_for(
            f"{count} replicas", lambda n=count: len(fs.getFileBlockLocations(path, 0, 1)[0].getNames()) == n
        )
    assert read(fs, path) == content(1_000)


def test_content_summary(fs, top):
    build(fs, top, SAMPLE)
    fs.setReplication(f"{top}/file", 1)

    def summary(path):
        s = fs.getContentSummary(path)
        assert (s.getQuota(), s.getSpaceQuota()) == (-1, -1)
        return s.getDirectoryCount(), s.getFileCount(), s.getLength(), s.getSpaceConsumed()

    assert summary(top) == (3, 3, 9 + 4 + 5, 9 * 3 + 4 + 5 * 3)
    assert summary(f"{top}/other") == (0, 1, 5, 15)
    assert summary(f"{top}/empty") == (1, 0, 0, 0)


def test_file_system_statistics(fs, top):
    write(fs, f"{top}/file", content(BLOCK))
    wait_for("the space to be counted", lambda: fs.getStatus().getUsed() >= 3 * BLOCK)
    status = fs.getStatus()
    assert 0 < status.getRemaining() < status.getCapacity()
    assert fs.getMissingBlocksCount() == 0


def test_a_directory_can_be_marked_as_replicated(fs, connect, top):
    """MapReduce does so before it submits any job."""
    build(fs, top, "file")
    fs.setErasureCodingPolicy(top, "replication")
    assert fs.getErasureCodingPolicy(top) is None
    with throws(NOT_FOUND):
        fs.setErasureCodingPolicy(f"{top}/missing", "replication")
    with throws(IO, "for a file"):
        fs.setErasureCodingPolicy(f"{top}/file", "replication")
    with throws(ACCESS_CONTROL):
        connect("alice").setErasureCodingPolicy(top, "replication")


def test_the_probes_that_clients_make(fs, namenode, top):
    defaults = fs.getServerDefaults()
    assert (defaults.getBlockSize(), defaults.getReplication()) == (BLOCK, 3)
    assert (defaults.getChecksumType(), defaults.getBytesPerChecksum()) == ("CRC32C", 512)
    assert (defaults.getTrashInterval(), defaults.getEncryptDataTransfer()) == (0, False)
    assert not defaults.getKeyProviderUri()
    assert fs.getEZForPath(top) is None
    assert fs.getErasureCodingPolicy(top) is None
    assert fs.getDelegationToken("renewer") is None
    assert namenode.getDataEncryptionKey() is None
    assert fs.getTrashRoot(top) == f"/user/{getpass.getuser()}/.Trash"
    assert fs.getFileLinkStatus(top).isDirectory()
    assert fs.isInSafeMode() is False
    fs.msync()
    assert namenode.getHAServiceState() == "ACTIVE"
