"""Snapshots, and paths through /.reserved, from Hadoop's Java client."""

import re

import pytest

from drivers import (
    ACCESS_CONTROL,
    BLOCK,
    ILLEGAL_ARGUMENT,
    INVALID_PATH,
    IO,
    NOT_DIRECTORY,
    NOT_FOUND,
    append,
    build,
    content,
    names,
    read,
    throws,
    tree,
    truncate,
    write,
)
from harness.staddle import run_staddle
from harness.support import wait_for

SNAPSHOT = "org.apache.hadoop.hdfs.protocol.SnapshotException"
READ_ONLY = "org.apache.hadoop.hdfs.protocol.SnapshotAccessControlException"


@pytest.fixture
def root(fs, top):
    """`top` with snapshots allowed. They are deleted afterwards, since other tests walk the whole tree."""
    fs.allowSnapshot(top)
    yield top
    for name in names(fs, f"{top}/.snapshot"):
        fs.deleteSnapshot(top, name)
    fs.disallowSnapshot(top)


def diff(fs, path, start, end):
    entries = fs.getSnapshotDiffReport(path, start, end).getDiffList()
    return [entry.toString().replace("\t", " ") for entry in entries]


def summary(fs, path):
    """Directories, files, length and space: of all, and of what only snapshots hold."""
    of = fs.getContentSummary(path)
    whole = (of.getDirectoryCount(), of.getFileCount(), of.getLength(), of.getSpaceConsumed())
    held = (of.getSnapshotDirectoryCount(), of.getSnapshotFileCount(), of.getSnapshotLength())
    return whole, (*held, of.getSnapshotSpaceConsumed())


def test_a_snapshot_keeps_names_bytes_and_attributes(fs, root):
    build(fs, root, "d/ d/gone d/moved kept replaced")
    fs.setXAttr(f"{root}/kept", "user.a", b"old")
    assert fs.createSnapshot(root, "s") == f"{root}/.snapshot/s"
    fs.delete(f"{root}/d/gone", False)
    assert fs.rename(f"{root}/d/moved", f"{root}-outside")
    append(fs, f"{root}-outside", b" and more")
    fs.delete(f"{root}/d", True)
    write(fs, f"{root}/replaced", b"new")
    write(fs, f"{root}/later")
    fs.setPermission(f"{root}/kept", 0o600)
    fs.setXAttr(f"{root}/kept", "user.a", b"new")
    fs.setReplication(f"{root}/kept", 2)

    old = f"{root}/.snapshot/s"
    assert (tree(fs, old), tree(fs, root)) == ("d/ d/gone d/moved kept replaced", "kept later replaced")
    for name in ("d/gone", "d/moved", "kept", "replaced"):
        assert read(fs, f"{old}/{name}") == name.encode()
    kept = fs.getFileStatus(f"{old}/kept")
    assert (kept.getPermission(), kept.getReplication()) == (0o644, 3)
    assert fs.getXAttr(f"{old}/kept", "user.a") == b"old"


@pytest.mark.staddle_only
def test_no_client_reads_past_a_snapshots_length(fs, root, clients, tmp_path):
    """From Apache's DataNodes, the Go client gets the rest of the last chunk too."""
    write(fs, f"{root}/file", b"old")
    fs.createSnapshot(root, "s")
    append(fs, f"{root}/file", b" and more")
    for name, client in clients.items():
        client.get(f"{root}/.snapshot/s/file", tmp_path / name)
        assert (tmp_path / name).read_bytes() == b"old", name


@pytest.mark.parametrize("length", [0, 700, BLOCK, BLOCK + 512])
def test_each_snapshot_keeps_its_bytes_through_truncate_append_and_delete(fs, root, length):
    path, first = f"{root}/file", content(BLOCK + 2_000)
    write(fs, path, first)
    checksum = fs.getFileChecksum(path).toString()
    fs.createSnapshot(root, "first")
    truncate(fs, path, length)
    fs.createSnapshot(root, "cut")
    append(fs, path, content(3_000))
    fs.createSnapshot(root, "grown")
    assert read(fs, path) == first[:length] + content(3_000)
    fs.delete(path, False)

    expected = {"first": first, "cut": first[:length], "grown": first[:length] + content(3_000)}
    assert fs.getFileChecksum(f"{root}/.snapshot/first/file").toString() == checksum
    for deleted in ("first", "grown", "cut"):
        for name, data in expected.items():
            assert read(fs, f"{root}/.snapshot/{name}/file") == data, name
        fs.deleteSnapshot(root, deleted)
        del expected[deleted]
    assert summary(fs, root) == ((1, 0, 0, 0), (0, 0, 0, 0))


@pytest.mark.staddle_only
def test_a_file_that_is_deleted_while_open_is_recovered_for_its_snapshot(fs, jvm, cluster, root):
    out = fs.create(f"{root}/log")
    out.write(b"synced")
    jvm.java_class("Hadoop").hsyncWithLength(out)
    fs.createSnapshot(root, "s")
    out.write(b" and later")
    out.hsync()
    assert read(fs, f"{root}/.snapshot/s/log") == b"synced"
    fs.delete(f"{root}/log", False)

    # The block has its full size set aside until it is recovered.
    wait_for("the recovery", lambda: summary(fs, root)[0][3] == 3 * len(b"synced and later"))
    assert read(fs, f"{root}/.snapshot/s/log") == b"synced"
    checked = run_staddle(cluster.conf_dir, "fsck", root, "-includeSnapshots", "-files")
    assert (checked.code, f"{root}/.snapshot/s/log 6 bytes" in checked.out) == (0, True), checked
    assert "/log" not in run_staddle(cluster.conf_dir, "fsck", root, "-files").out


def test_summaries_count_what_snapshots_hold(fs, root):
    build(fs, root, "d/ d/aa d/bbb")
    fs.createSnapshot(root, "s")
    write(fs, f"{root}/d/new", b"12345")
    fs.delete(f"{root}/d/aa", False)
    assert summary(fs, f"{root}/d") == ((1, 3, 14, 42), (0, 1, 4, 12))
    fs.delete(f"{root}/d", True)
    assert summary(fs, root) == ((2, 2, 9, 27), (1, 2, 9, 27))
    assert summary(fs, f"{root}/.snapshot/s") == ((2, 2, 9, 27), (0, 0, 0, 0))


def test_differences(fs, root):
    build(fs, root, "d/ d/grown d/moved e/ e/in gone out same")
    fs.createSnapshot(root, "s0")
    append(fs, f"{root}/d/grown", b"!")
    fs.rename(f"{root}/d/moved", f"{root}/arrived")
    fs.rename(f"{root}/e", f"{root}/f")
    fs.setPermission(f"{root}/f/in", 0o600)
    fs.delete(f"{root}/gone", False)
    fs.rename(f"{root}/out", f"{root}-out")
    build(fs, root, "new/ new/below")
    fs.setTimes(f"{root}/same", 1, 1)
    fs.createSnapshot(root, "s1")

    below = ["M ./d", "R ./d/moved -> ./arrived", "M ./d/grown", "M ./e/in"]
    expected = ["M .", "+ ./new", "R ./e -> ./f", "- ./gone", "- ./out", *below]
    assert diff(fs, root, "s0", "s1") == diff(fs, root, "s0", "") == expected
    assert diff(fs, root, "s1", "s0")[:4] == ["M .", "- ./new", "R ./f -> ./e", "+ ./gone"]
    assert diff(fs, f"{root}/d", "s0", "s1") == ["M .", "- ./moved", "M ./grown"]
    assert diff(fs, root, "s1", "") == diff(fs, root, "s1", "s1") == []
    with throws(SNAPSHOT, "Cannot find the snapshot"):
        diff(fs, root, "s0", "missing")


def test_snapshots_are_listed_and_renamed(fs, connect, root):
    made = fs.createSnapshot(root, None).rpartition("/")[2]
    assert re.fullmatch(r"s\d{8}-\d{6}\.\d{3}", made)
    fs.createSnapshot(root, "a")
    fs.renameSnapshot(root, "a", "z")
    assert names(fs, f"{root}/.snapshot") == [made, "z"]
    assert fs.getFileStatus(f"{root}/.snapshot").isDirectory()
    assert not fs.exists(f"{root}/.snapshot/a")
    assert fs.getFileStatus(root).isSnapshotEnabled()
    first, second = fs.getSnapshotListing(root)
    assert second.getFullPath() == f"{root}/.snapshot/z"
    assert second.getSnapshotID() == first.getSnapshotID() + 1
    listed = {each.getFullPath(): each.getSnapshotNumber() for each in fs.getSnapshottableDirListing()}
    assert listed[root] == 2
    assert not connect("stranger").getSnapshottableDirListing()


def test_nothing_in_a_snapshot_can_be_changed(fs, root):
    build(fs, root, "file other")
    fs.createSnapshot(root, "s")
    old = f"{root}/.snapshot/s/file"
    for change in (
        lambda: fs.mkdirs(f"{root}/.snapshot/s/new"),
        lambda: fs.create(old),
        lambda: fs.append(old),
        lambda: fs.truncate(old, 0),
        lambda: fs.delete(old, False),
        lambda: fs.delete(f"{root}/.snapshot/s", True),
        lambda: fs.rename(old, f"{root}/back"),
        lambda: fs.rename(f"{root}/other", f"{root}/.snapshot/s/new"),
        lambda: fs.setPermission(old, 0o600),
        lambda: fs.setOwner(old, "ann", None),
        lambda: fs.setTimes(old, 1, 1),
        lambda: fs.setReplication(old, 1),
        lambda: fs.setXAttr(old, "user.a", b""),
        lambda: fs.removeAcl(old),
        lambda: fs.setQuota(f"{root}/.snapshot/s", 5, 5),
    ):
        with throws(READ_ONLY):
            change()
    assert (read(fs, old), read(fs, f"{root}/file")) == (b"file", b"file")


def test_refusals(fs, connect, root):
    build(fs, root, "a b d/")
    other = f"{root}-other"
    fs.mkdirs(other)
    fs.createSnapshot(root, "s")
    for name, saying, call in (
        (SNAPSHOT, "already has snapshots", lambda: fs.delete(root, True)),
        (SNAPSHOT, "already has snapshots", lambda: fs.rename(root, f"{root}-moved")),
        (SNAPSHOT, "has snapshot(s)", lambda: fs.disallowSnapshot(root)),
        (SNAPSHOT, "the ancestor", lambda: fs.allowSnapshot(f"{root}/d")),
        (SNAPSHOT, "the subdirectory", lambda: fs.allowSnapshot("/")),
        (SNAPSHOT, "same name", lambda: fs.createSnapshot(root, "s")),
        (SNAPSHOT, "not a snapshottable", lambda: fs.createSnapshot(other, "s")),
        (SNAPSHOT, "not a snapshottable", lambda: fs.listStatus(f"{other}/.snapshot")),
        (SNAPSHOT, "does not exist", lambda: fs.deleteSnapshot(root, "t")),
        (SNAPSHOT, "does not exist", lambda: fs.renameSnapshot(root, "t", "u")),
        (SNAPSHOT, "is in snapshot", lambda: fs.concat(f"{root}/a", [f"{root}/b"])),
        (INVALID_PATH, "Invalid snapshot name", lambda: fs.createSnapshot(root, "a:b")),
        (ILLEGAL_ARGUMENT, "reserved name", lambda: fs.renameSnapshot(root, "s", ".snapshot")),
        (NOT_DIRECTORY, "", lambda: fs.allowSnapshot(f"{root}/a")),
        (NOT_FOUND, "", lambda: fs.createSnapshot(f"{root}/missing", "s")),
        (ACCESS_CONTROL, "", lambda: connect("ann").allowSnapshot(other)),
        (ACCESS_CONTROL, "", lambda: connect("ann").deleteSnapshot(root, "s")),
    ):
        with throws(name, saying):
            call()
    fs.allowSnapshot(other)
    with throws(SNAPSHOT, "nested"):
        fs.rename(other, f"{root}/d")
    assert fs.delete(other, True)


def test_paths_by_inode_and_raw_paths(fs, connect, namenode, top):
    build(fs, top, "d/ d/file")
    directory, file = (
        f"/.reserved/.inodes/{namenode.getFileInfo(f'{top}/{name}').getFileId()}" for name in ("d", "d/file")
    )
    fs.rename(f"{top}/d", f"{top}/e")
    assert read(fs, file) == read(fs, f"{directory}/file") == read(fs, f"/.reserved/raw{top}/e/file")
    assert namenode.getFileInfo(f"{directory}/..").getFileId() == namenode.getFileInfo(top).getFileId()
    assert names(fs, "/.reserved") == [".inodes", "raw"]
    assert fs.mkdirs(f"{directory}/sub")
    assert fs.rename(file, f"{directory}/sub")
    assert tree(fs, top) == "e/ e/sub/ e/sub/file"
    with throws(IO, "doesn't support"):
        namenode.concat(file, [f"{top}/other"])
    with throws(INVALID_PATH):
        fs.delete("/.reserved", True)

    fs.setPermission(top, 0o777)
    with throws(ACCESS_CONTROL):
        connect("ann").mkdirs(f"/.reserved/raw{top}/new")
    fs.setPermission(top, 0o700)
    with throws(ACCESS_CONTROL):
        connect("ann").getFileStatus(file)
    write(fs, file, b"overwritten")
    assert read(fs, f"{top}/e/sub/file") == b"overwritten"
    for gone in (file, "/.reserved/.inodes/x"):
        with throws(NOT_FOUND):
            namenode.getFileInfo(gone)


@pytest.mark.staddle_only
def test_snapshots_and_quotas_outlive_failover_checkpoint_and_restart(new_cluster):
    settings = {"dfs.blocksize": str(BLOCK), "dfs.namenode.snapshotdiff.listing.limit": "1"}
    with new_cluster(settings) as (cluster, jvm):
        fs, data = jvm.file_system(), content(BLOCK + 900)
        build(fs, "/top", "d/ d/gone moved")
        write(fs, "/top/cut", data)
        fs.setQuota("/top", 50, 1 << 40)
        fs.allowSnapshot("/top")
        fs.createSnapshot("/top", "s0")
        fs.delete("/top/d", True)
        truncate(fs, "/top/cut", BLOCK + 100)
        for order in ("-safemode enter", "-saveNamespace", "-safemode leave"):
            assert run_staddle(cluster.conf_dir, "dfsadmin", *order.split()).code == 0
        fs.rename("/top/moved", "/top/arrived")
        fs.createSnapshot("/top", "s1")

        def observe():
            cuts = [read(fs, f"/top/.snapshot/{name}/cut") for name in ("s0", "s1")]
            assert cuts == [data, data[: BLOCK + 100]]
            assert read(fs, "/top/.snapshot/s0/d/gone") == b"d/gone"
            assert diff(fs, "/top", "s0", "s1") == ["M .", "- ./d", "R ./moved -> ./arrived", "M ./cut"]
            return summary(fs, "/top"), fs.getQuotaUsage("/top").toString()

        before = observe()
        for victims in ([cluster.roles()[0]], ["nn1", "nn2"]):
            for victim in victims:
                cluster.kill(victim)
            for victim in victims:
                cluster.restart(victim)
            cluster.roles()
            # A DataNode reports to a new NameNode in its own time.
            wait_for("the reports", lambda: fsck_is_clean(cluster))
            assert observe() == before

        for name in ("s0", "s1"):
            fs.deleteSnapshot("/top", name)
        fs.delete("/top", True)
        wait_for("the replicas to go", lambda: not any(cluster.directory.rglob("blk_*")))


def fsck_is_clean(cluster):
    return run_staddle(cluster.conf_dir, "fsck", "/", "-includeSnapshots").code == 0


def test_the_way_into_a_snapshot_has_the_mode_of_that_moment(fs, root, connect):
    write(fs, f"{root}/file", b"old")
    fs.setPermission(root, 0o755)
    fs.createSnapshot(root, "open")
    fs.setPermission(root, 0o700)
    fs.createSnapshot(root, "closed")
    assert read(connect("ann"), f"{root}/.snapshot/open/file") == b"old"
    fs.setPermission(root, 0o755)
    for path in ("closed", "closed/file"):
        with throws(ACCESS_CONTROL):
            connect("ann").getFileStatus(f"{root}/.snapshot/{path}")
