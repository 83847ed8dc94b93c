"""Each limit admits its last value and refuses the next, and a feature that is turned off says so."""

import pytest

from attributes import ACL, modify_acl, xattrs
from drivers import ACCESS_CONTROL, ILLEGAL_ARGUMENT, IO, NOT_FOUND, build, names, read, throws, write

LIMIT = "org.apache.hadoop.hdfs.protocol.FSLimitException$"
NARROW = {
    "dfs.namenode.fs-limits.max-directory-items": "6",
    "dfs.namenode.fs-limits.max-component-length": "10",
    "dfs.ls.limit": "3",
    "dfs.batched.ls.limit": "6",
    "dfs.replication": "1",
    "dfs.namenode.acls.enabled": "false",
    "dfs.namenode.xattrs.enabled": "false",
    "dfs.storage.policy.enabled": "false",
    "dfs.namenode.accesstime.precision": "0",
}


@pytest.fixture(scope="module")
def narrow(new_cluster):
    """The superuser's client of a cluster with low limits and its features off."""
    with new_cluster(NARROW, datanodes=1) as (_, jvm):
        yield jvm.file_system()


def each_way_to_name(fs, source):
    return (
        fs.mkdirs,
        lambda path: write(fs, path),
        lambda path: fs.rename(source, path),
        lambda path: fs.rename(source, path, ["NONE"]),
    )


def test_the_length_of_a_name_is_in_bytes(fs, top):
    build(fs, top, f"file {'n' * 255}/")
    for name in ("n" * 256, "é" * 128):
        for make in each_way_to_name(fs, f"{top}/file"):
            with throws(f"{LIMIT}PathComponentTooLongException", "limit=255 length=256"):
                make(f"{top}/{name}")
    assert names(fs, top) == ["file", "n" * 255]


@pytest.mark.parametrize(
    "longest",
    [lambda top: top + "/d" * 999, lambda top: (top + f"/{'é' * 99}" * 79 + "/").ljust(8000, "n")],
    ids=["depth", "length"],
)
def test_the_longest_path(fs, top, longest):
    build(fs, top, "file")
    assert fs.mkdirs(longest(top))
    for make in each_way_to_name(fs, f"{top}/file"):
        with throws(IO, "Pathname too long.  Limit 8000 characters, 1000 levels."):
            make(f"{longest(top)}/x")
    assert fs.delete(top, True)


@pytest.mark.parametrize("prefix", ["", "default:"])
def test_acl_entries_count_those_of_the_mode(fs, top, prefix):
    modify_acl(fs, top, ",".join(f"{prefix}user:u{number}:r--" for number in range(28)))
    scope = prefix.rstrip(":") or "access"
    with throws(ACL, f"ACL has 33 {scope} entries, which exceeds maximum of 32."):
        modify_acl(fs, top, f"{prefix}group:more:r--")


def test_the_number_and_size_of_attributes(fs, top):
    for number in range(32):
        fs.setXAttr(top, f"{'trusted' if number % 2 else 'user'}.{number}", b"")
    with throws(IO, "Cannot add additional XAttr to inode, would exceed limit of 32"):
        fs.setXAttr(top, "user.more", b"")
    fs.setXAttr(top, "user.0", bytes(16_383))
    with throws(ILLEGAL_ARGUMENT, "name and value is 16384, but the total size is 16385"):
        fs.setXAttr(top, "user.0", bytes(16_384))
    assert sorted(map(len, xattrs(fs, top).values())) == [0] * 31 + [16_383]


@pytest.mark.staddle_only
def test_a_name_in_an_acl(fs, top):
    modify_acl(fs, top, f"user:{'n' * 1024}:r--")
    with throws(ILLEGAL_ARGUMENT, "has 1025 bytes, and the limit is 1024"):
        modify_acl(fs, top, f"user:{'n' * 1025}:r--")


def test_lowered_limits_on_directories_and_names(narrow):
    build(narrow, "/items", "file full/1 full/2 full/3 full/4 full/5 full/6/")
    for make in each_way_to_name(narrow, "/items/file"):
        with throws(f"{LIMIT}MaxDirectoryItemsExceededException", "is exceeded: limit=6 items=6"):
            make("/items/full/7")
        with throws(f"{LIMIT}PathComponentTooLongException", "limit=10 length=11"):
            make("/items/elevenbytes")
    assert narrow.rename("/items/full/1", "/items/full/tenletters")


def test_features_that_are_off(narrow):
    write(narrow, "/off", b"text")
    for call in (narrow.getAclStatus, narrow.removeAcl):
        with throws(ACL, "setting dfs.namenode.acls.enabled to false."):
            call("/off")
    for call in (narrow.listXAttrs, lambda path: narrow.setXAttr(path, "user.a", b"")):
        with throws(IO, "setting dfs.namenode.xattrs.enabled to false."):
            call("/off")
    with throws(IO, "Failed to set storage policy since dfs.storage.policy.enabled is set to false."):
        narrow.setStoragePolicy("/off", "COLD")
    narrow.setTimes("/off", -1, 5)
    read(narrow, "/off")
    assert narrow.getFileStatus("/off").getAccessTime() == 5


def batched(fs, paths, with_locations):
    """Each page, as its parts: the index of a path with its entries' names, or with its exception."""
    namenode, cursor = fs.getClient().getNamenode(), b""
    while True:
        page = namenode.getBatchedListing(paths, cursor, with_locations)
        yield [
            (
                part.getParentIdx(),
                part.getException().getClassName()
                if part.getException()
                else " ".join(status.getLocalName() for status in part.getPartialListing()),
            )
            for part in page.getListings()
        ]
        if not page.hasMore():
            return
        cursor = page.getStartAfter()


@pytest.mark.parametrize("with_locations", [False, True])
def test_a_batched_listing_comes_in_pages_with_an_error_for_each_path(narrow, with_locations):
    build(narrow, "/batch", "a/1 a/2 b/1 b/2 b/3 b/4 closed/ empty/ file")
    narrow.setPermission("/batch/closed", 0o700)
    paths = [f"/batch/{name}" for name in ("a", "absent", "b", "closed", "empty", "file")]
    assert list(batched(narrow.jvm.file_system("bob"), paths, with_locations)) == [
        [(0, "1 2"), (1, NOT_FOUND), (2, "1 2 3")],
        [(2, "4"), (3, ACCESS_CONTROL), (4, ""), (5, "")],
    ]
    namenode = narrow.getClient().getNamenode()
    with throws("java.lang.IllegalArgumentException", "Too many source paths (7 > 6)"):
        namenode.getBatchedListing([*paths, "/"], b"", with_locations)
    cursor = namenode.getBatchedListing(paths, b"", with_locations).getStartAfter()
    with throws("java.lang.IllegalArgumentException"):
        namenode.getBatchedListing(paths[1:], cursor, with_locations)


@pytest.mark.staddle_only
def test_a_batched_listing_skips_nothing_when_locations_end_a_page(narrow):
    build(narrow, "/located", "1 2")
    assert narrow.setReplication("/located/1", 3)
    assert list(batched(narrow, ["/located"], True)) == [[(0, "1")], [(0, "2")]]
