"""Truncating and joining files from Hadoop's Java client."""

import pytest

from drivers import (
    ALREADY_BEING_CREATED,
    BLOCK,
    ILLEGAL_ARGUMENT,
    NOT_FOUND,
    append,
    content,
    names,
    read,
    throws,
    truncate,
    write,
)
from harness.support import wait_for


@pytest.mark.parametrize("length", [0, 1, 512, BLOCK, BLOCK + 700, 2 * BLOCK + 9])
def test_truncate_then_append(fs, top, length):
    path, data = f"{top}/file", content(2 * BLOCK + 9)
    write(fs, path, data)
    # Only a cut inside a block needs the DataNodes.
    assert fs.truncate(path, length) == (length % BLOCK == 0 or length == len(data))
    wait_for("the truncation", lambda: fs.isFileClosed(path))
    assert fs.getFileStatus(path).getLen() == length
    assert read(fs, path) == data[:length]
    append(fs, path, content(600))
    assert read(fs, path) == data[:length] + content(600)


def test_truncate_refusals(fs, connect, top):
    write(fs, f"{top}/file", b"abc")
    with throws(ILLEGAL_ARGUMENT):
        fs.truncate(f"{top}/file", 4)
    for path in (f"{top}/missing", top):
        with throws(NOT_FOUND):
            fs.truncate(path, 0)
    fs.append(f"{top}/file")
    with throws(ALREADY_BEING_CREATED):
        connect().truncate(f"{top}/file", 1)
    assert read(fs, f"{top}/file") == b"abc"


def test_concat_joins_uneven_blocks_which_can_then_be_cut_and_extended(fs, top):
    parts = {f"{top}/{name}": content(length) for name, length in (("a", 700), ("b", BLOCK + 1), ("c", 513))}
    for path, data in parts.items():
        write(fs, path, data)
    target, *sources = parts
    fs.concat(target, sources)
    joined = b"".join(parts.values())
    assert (names(fs, top), read(fs, target)) == (["a"], joined)

    truncate(fs, target, 1_000)
    append(fs, target, b"more")
    assert read(fs, target) == joined[:1_000] + b"more"


def test_a_refused_concat_changes_nothing(fs, top):
    for name in ("a", "b", "sub/c"):
        write(fs, f"{top}/{name}", name.encode())
    write(fs, f"{top}/empty")
    for source in ("a", "b", "empty", "sub/c"):
        with throws(ILLEGAL_ARGUMENT):
            fs.concat(f"{top}/a", [f"{top}/b", f"{top}/{source}"])
    with throws(NOT_FOUND):
        fs.concat(f"{top}/a", [f"{top}/b", f"{top}/missing"])
    assert (names(fs, top), read(fs, f"{top}/a")) == (["a", "b", "empty", "sub"], b"a")
