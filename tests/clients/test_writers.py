"""Creating, flushing, appending and recovering files from Hadoop's Java client."""

import pytest

from drivers import (
    ALREADY_BEING_CREATED,
    ALREADY_EXISTS,
    BLOCK,
    IO,
    LEASE_EXPIRED,
    NOT_FOUND,
    PARENT_NOT_DIRECTORY,
    build,
    content,
    read,
    throws,
    tree,
    write,
)
from harness.jvm import JavaError
from harness.support import wait_for
from writers import BareWriter, addresses, start_writing

BUFFER = 4096


@pytest.fixture
def path(top):
    return f"{top}/file"


def test_create_refusals(fs, top):
    build(fs, top, "dir/ file")
    with throws(ALREADY_EXISTS):
        fs.create(f"{top}/file", False)
    with throws(ALREADY_EXISTS):
        fs.create(f"{top}/dir", True)
    with throws(PARENT_NOT_DIRECTORY):
        fs.create(f"{top}/file/below")
    with throws(NOT_FOUND):
        fs.createNonRecursive(f"{top}/missing/new", False, BUFFER, 3, BLOCK, None)
    for replication, block_size in [(0, BLOCK), (513, BLOCK), (3, 512)]:
        with throws(IO):
            fs.create(f"{top}/new", False, BUFFER, replication, block_size)
    assert tree(fs, top) == "dir/ file"


def test_create_keeps_the_mode_replication_and_block_size(fs, top):
    path = f"{top}/new/parent/file"
    out = fs.create(path, 0o640, False, BUFFER, 2, 2 * BLOCK, None)
    out.write(content(2 * BLOCK + 1))
    out.close()
    status = fs.getFileStatus(path)
    assert (status.getPermission(), status.getReplication(), status.getBlockSize()) == (0o640, 2, 2 * BLOCK)
    assert [block.getLength() for block in fs.getFileBlockLocations(path, 0, 3 * BLOCK)] == [2 * BLOCK, 1]


def test_overwriting_makes_a_new_inode(fs, path):
    write(fs, path, b"first and longer")
    first = fs.getFileStatus(path).getFileId()
    write(fs, path, b"second")
    assert read(fs, path) == b"second"
    assert fs.getFileStatus(path).getFileId() > first


def test_a_file_has_one_writer(fs, connect, path):
    out = start_writing(fs, path, b"mine")
    for rival in (fs, connect()):
        with throws(ALREADY_BEING_CREATED):
            rival.create(path, False)
        with throws(ALREADY_BEING_CREATED):
            rival.append(path)
    out.close()
    assert read(fs, path) == b"mine"


def test_overwriting_an_open_file_ends_its_writer(fs, connect, path):
    out = fs.create(path)
    write(connect(), path, b"new")
    with throws(NOT_FOUND):
        out.close()
    assert read(fs, path) == b"new"


def test_a_writer_in_the_middle_of_a_block_cannot_undo_an_overwrite(fs, connect, path):
    out = start_writing(fs, path, b"old")
    write(connect(), path, b"new")
    with pytest.raises(JavaError) as caught:
        out.close()
    # IO if the DataNodes have deleted the old block already, and the writer tries to recover its pipeline.
    assert caught.value.name in (NOT_FOUND, IO)
    assert read(fs, path) == b"new"


def test_deleting_an_open_file_ends_its_writer(fs, path):
    out = fs.create(path)
    assert fs.delete(path, False)
    with throws(NOT_FOUND):
        out.close()
    assert not fs.exists(path)


def test_an_open_file_survives_a_rename(fs, top):
    data = content(BLOCK + 10)
    out = start_writing(fs, f"{top}/before/file", data[:10])
    assert fs.rename(f"{top}/before", f"{top}/after")
    out.write(data[10:])
    out.close()
    assert read(fs, f"{top}/after/file") == data


@pytest.mark.parametrize("flush", ["hflush", "hsync"])
def test_flushed_bytes_are_readable_while_the_file_is_open(fs, connect, path, flush):
    reader, out, written = connect(), fs.create(path), b""
    assert read(reader, path) == b""
    # Within a chunk, up to its end, across packets, up to a block's end, and past it.
    for length in (1, 100, 411, 70_000, BLOCK - 70_512, 5):
        out.write(content(length))
        written += content(length)
        getattr(out, flush)()
        assert read(reader, path) == written
    assert not reader.isFileClosed(path)
    out.close()
    assert reader.isFileClosed(path)
    assert reader.getFileStatus(path).getLen() == len(written)


def test_hsync_can_publish_the_length(jvm, fs, path):
    out = start_writing(fs, path, content(100))
    out.write(content(23))
    jvm.java_class("Hadoop").hsyncWithLength(out)
    assert fs.getFileStatus(path).getLen() == 123


def test_block_locations(fs, namenode, top, path):
    write(fs, path, content(2 * BLOCK + 7))

    def offsets(start, length):
        return [
            b.getStartOffset() for b in namenode.getBlockLocations(path, start, length).getLocatedBlocks()
        ]

    assert offsets(0, 1) == [0]
    assert offsets(BLOCK - 1, 2) == [0, BLOCK]
    assert offsets(BLOCK, 10 * BLOCK) == [BLOCK, 2 * BLOCK]
    assert offsets(3 * BLOCK, 1) == []
    located = namenode.getBlockLocations(path, 0, 1)
    assert (located.getFileLength(), located.isUnderConstruction()) == (2 * BLOCK + 7, False)
    assert (located.getLastLocatedBlock().getBlockSize(), located.isLastBlockComplete()) == (7, True)
    wait_for("three replicas", lambda: len(set(fs.getFileBlockLocations(path, 0, 1)[0].getNames())) == 3)
    with throws(NOT_FOUND):
        namenode.getBlockLocations(top, 0, 1)


def test_block_locations_leave_an_unfinished_block_out_of_the_length(fs, namenode, path):
    start_writing(fs, path, content(BLOCK + 7))
    located = namenode.getBlockLocations(path, 0, 2 * BLOCK)
    assert (located.getFileLength(), located.isUnderConstruction()) == (BLOCK, True)
    assert (located.getLastLocatedBlock().getStartOffset(), located.isLastBlockComplete()) == (BLOCK, False)


@pytest.mark.parametrize("first", [0, 1, 512, 1_000, BLOCK - 1, BLOCK])
def test_append(fs, path, first):
    expected = content(first)
    write(fs, path, expected)
    for length in (0, 3, 700, BLOCK):
        out = fs.append(path)
        out.write(content(length, "more"))
        out.close()
        expected += content(length, "more")
        assert fs.getFileStatus(path).getLen() == len(expected)
        assert read(fs, path) == expected


def test_append_needs_a_file(fs, top):
    with throws(NOT_FOUND):
        fs.append(f"{top}/missing")
    with throws(ALREADY_EXISTS):
        fs.append(top)


@pytest.mark.parametrize("length", [0, 1_000, BLOCK + 1_000])
def test_recover_lease_keeps_flushed_bytes_and_frees_the_file(fs, connect, path, length):
    start_writing(fs, path, content(length))
    heir = connect()
    heir.recoverLease(path)
    wait_for("the file to be closed", lambda: heir.isFileClosed(path))
    assert heir.recoverLease(path) is True
    assert heir.getFileStatus(path).getLen() == length

    out = heir.append(path)
    out.write(b"more")
    out.close()
    assert read(heir, path) == content(length) + b"more"


def test_recover_lease_needs_a_file(fs, top):
    for call in (fs.recoverLease, fs.isFileClosed):
        with throws(NOT_FOUND):
            call(f"{top}/missing")


def test_add_block_repeated_gives_the_same_block(namenode, path):
    writer = BareWriter(namenode, path)
    first, again = writer.add_block(), writer.add_block()
    assert first.getBlock().getBlockId() == again.getBlock().getBlockId()
    assert len(addresses(first)) == len(first.getStorageIDs()) == 3


def test_an_abandoned_block_is_replaced_without_the_excluded_node(fs, namenode, path):
    writer = BareWriter(namenode, path)
    first = writer.add_block()
    writer.abandon(first)
    writer.abandon(first)
    bad = first.getLocations()[0]
    second = writer.add_block(excluded=[bad])
    assert second.getBlock().getBlockId() != first.getBlock().getBlockId()
    assert addresses(second) == addresses(first) - {bad.getXferAddr()}
    writer.abandon(second)
    with throws(IO):
        writer.add_block(excluded=first.getLocations())
    assert writer.complete() is True
    assert fs.getFileStatus(path).getLen() == 0


def test_update_block_for_pipeline_only_allocates_a_stamp(namenode, path):
    block = BareWriter(namenode, path).add_block().getBlock()
    stamps = [namenode.updateBlockForPipeline(block, "holder").getBlock().getGenerationStamp() for _ in "12"]
    assert block.getGenerationStamp() < stamps[0] < stamps[1]
    stored = namenode.getBlockLocations(path, 0, 1).getLastLocatedBlock().getBlock()
    assert stored.getGenerationStamp() == block.getGenerationStamp()
    with throws(LEASE_EXPIRED):
        namenode.updateBlockForPipeline(block, "stranger")


def test_only_the_lease_holder_writes(namenode, path):
    writer = BareWriter(namenode, path)
    with throws(LEASE_EXPIRED):
        writer.add_block(client="stranger")
    with throws(LEASE_EXPIRED):
        writer.complete(client="stranger")
    with throws(LEASE_EXPIRED):
        namenode.fsync(path, writer.inode, "stranger", -1)
    namenode.fsync(path, writer.inode, "holder", -1)
    for client in ("holder", "stranger"):
        namenode.renewLease(client, None)
    assert writer.complete() is True
    assert writer.complete() is True
    with throws(LEASE_EXPIRED):
        writer.add_block()


def test_recover_lease_drops_a_block_that_got_no_byte(fs, namenode, path):
    BareWriter(namenode, path).add_block()
    wait_for("the file to be closed", lambda: fs.recoverLease(path))
    assert read(fs, path) == b""
