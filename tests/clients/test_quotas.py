"""Quotas on names, space and storage types, from Hadoop's Java client."""

from drivers import (
    ACCESS_CONTROL,
    BLOCK,
    NOT_DIRECTORY,
    NOT_FOUND,
    build,
    content,
    names,
    read,
    throws,
    write,
)

NAMES = "org.apache.hadoop.hdfs.protocol.NSQuotaExceededException"
SPACE = "org.apache.hadoop.hdfs.protocol.DSQuotaExceededException"
BY_TYPE = "org.apache.hadoop.hdfs.protocol.QuotaByStorageTypeExceededException"
KEPT, CLEARED = (1 << 63) - 1, -1


def usage(fs, path):
    of = fs.getQuotaUsage(path)
    return of.getFileAndDirectoryCount(), of.getQuota(), of.getSpaceConsumed(), of.getSpaceQuota()


def test_a_name_quota_counts_the_directory_and_all_below(fs, top):
    build(fs, top, "limited/ limited/a outside/ outside/b outside/c")
    limited = f"{top}/limited"
    fs.setQuota(limited, 3, KEPT)
    assert usage(fs, limited) == (2, 3, 27, -1)
    with throws(NAMES, f"of directory {limited} is exceeded: quota=3 file count=5"):
        fs.rename(f"{top}/outside", limited)
    assert fs.rename(f"{top}/outside/b", limited)
    for make in (fs.mkdirs, fs.create):
        with throws(NAMES, "quota=3 file count=4"):
            make(f"{limited}/x/y")

    assert fs.rename(f"{limited}/a", f"{limited}/renamed")
    write(fs, f"{limited}/b", b"overwritten")
    assert names(fs, limited) == ["b", "renamed"]
    fs.setQuota(limited, CLEARED, KEPT)
    assert fs.mkdirs(f"{limited}/x/y")
    assert usage(fs, limited)[:2] == (5, -1)
    assert usage(fs, "/")[1] == KEPT


def test_a_space_quota_counts_replicas_and_whole_blocks_being_written(fs, connect, top):
    path, data = f"{top}/file", content(1_000)
    fs.setQuota(top, KEPT, 3 * BLOCK)
    write(fs, path, data)
    assert usage(fs, top) == (2, -1, 3_000, 3 * BLOCK)
    saying = f"quota = {3 * BLOCK} B = 3 MB but diskspace consumed = {3 * BLOCK + 3_000} B = 3.00 MB"
    with throws(SPACE, saying):
        write(connect(), f"{top}/second", b"x")

    fs.setQuota(top, KEPT, 3_500)
    for change in (
        lambda: fs.append(path),
        lambda: fs.truncate(path, 10),
        lambda: fs.setReplication(path, 4),
    ):
        with throws(SPACE):
            change()
    assert read(fs, path) == data
    assert fs.setReplication(path, 2)
    assert usage(fs, top)[2] == 2_000


def test_concat_counts_the_sources_at_the_targets_replication(fs, top):
    for name in ("target", "source"):
        write(fs, f"{top}/{name}", content(100))
    fs.setReplication(f"{top}/source", 1)
    fs.setQuota(top, KEPT, 599)
    with throws(SPACE):
        fs.concat(f"{top}/target", [f"{top}/source"])
    fs.setQuota(top, KEPT, 600)
    fs.concat(f"{top}/target", [f"{top}/source"])
    assert usage(fs, top) == (2, -1, 600, 600)


def test_a_storage_types_quota_follows_the_policy(fs, top):
    build(fs, top, "warm/ plain/")
    fs.setStoragePolicy(f"{top}/warm", "WARM")
    fs.setQuotaByStorageType(top, "ARCHIVE", 250)
    for name in ("a", "b"):
        write(fs, f"{top}/plain/{name}", content(100))
    assert fs.rename(f"{top}/plain/a", f"{top}/warm")
    of = fs.getContentSummary(top)
    assert [of.getTypeConsumed(kind) for kind in ("DISK", "ARCHIVE", "SSD")] == [100, 200, 0]
    assert [of.getTypeQuota(kind) for kind in ("DISK", "ARCHIVE")] == [-1, 250]
    with throws(BY_TYPE, f"ARCHIVE on path : {top} is exceeded. quota = 250 B but space consumed = 300 B"):
        fs.setReplication(f"{top}/warm/a", 4)


def test_what_a_snapshot_holds_counts_until_it_is_deleted(fs, top):
    build(fs, top, "a b")
    fs.setQuota(top, 3, KEPT)
    fs.allowSnapshot(top)
    fs.createSnapshot(top, "s")
    fs.delete(f"{top}/a", False)
    assert usage(fs, top) == (3, 3, 6, -1)
    for change in (lambda: fs.mkdirs(f"{top}/c"), lambda: fs.rename(f"{top}/b", f"{top}/c")):
        with throws(NAMES):
            change()
    fs.deleteSnapshot(top, "s")
    fs.disallowSnapshot(top)
    assert usage(fs, top) == (2, 3, 3, -1)
    assert fs.mkdirs(f"{top}/c")


def test_refusals(fs, connect, namenode, top):
    build(fs, top, "file open/ open/locked/")
    ann = connect("ann")
    with throws(ACCESS_CONTROL):
        ann.setQuota(top, 5, KEPT)
    with throws(NOT_DIRECTORY):
        fs.setQuota(f"{top}/file", 5, KEPT)
    with throws(NOT_FOUND):
        fs.setQuota(f"{top}/missing", 5, KEPT)
    with throws("java.lang.IllegalArgumentException"):
        namenode.setQuota(top, -2, KEPT, None)
    assert ann.getContentSummary(top).getDirectoryCount() == 3
    fs.setPermission(f"{top}/open/locked", 0o700)
    for summarize in (ann.getContentSummary, ann.getQuotaUsage):
        with throws(ACCESS_CONTROL, "locked"):
            summarize(top)
