"""File checksums are Apache HDFS's. The values here are checked against it by --apache."""

import pytest

from drivers import BLOCK, append, content, truncate, write

DATA = content(2 * BLOCK + 777)
MODES = ("MD5MD5CRC", "COMPOSITE_CRC")

# By checksum type and length, one for each mode.
EXPECTED = {
    ("CRC32C", 0): (
        "MD5-of-0MD5-of-0CRC32:70bc8f4b72a86921468bf8e8441dce51",
        "MD5-of-0MD5-of-0CRC32:70bc8f4b72a86921468bf8e8441dce51",
    ),
    ("CRC32C", 1): (
        "MD5-of-0MD5-of-512CRC32C:ccedc4c2890f1745e28d5dbe87ed6d03",
        "COMPOSITE-CRC32C:0x8c938ce0",
    ),
    ("CRC32C", 1_000): (
        "MD5-of-0MD5-of-512CRC32C:5790a0a15cdb520a344c2b307fcce415",
        "COMPOSITE-CRC32C:0x1bce68f9",
    ),
    ("CRC32C", BLOCK): (
        "MD5-of-0MD5-of-512CRC32C:4ab6da676efb527b8c81a68fc890ebed",
        "COMPOSITE-CRC32C:0x17fdd0ee",
    ),
    ("CRC32C", BLOCK + 1_000): (
        "MD5-of-2048MD5-of-512CRC32C:de399e8c92e14f51e5e88fce158b90c2",
        "COMPOSITE-CRC32C:0x65ebdc5a",
    ),
    ("CRC32C", len(DATA)): (
        "MD5-of-2048MD5-of-512CRC32C:fe37b36a2ee07a13595b2df9f3aa300c",
        "COMPOSITE-CRC32C:0x97c4b16b",
    ),
    ("CRC32", len(DATA)): (
        "MD5-of-2048MD5-of-512CRC32:b6bf0478bb2c87dcd7e6b825df9026ea",
        "COMPOSITE-CRC32:0x9e1c1daf",
    ),
}


@pytest.fixture
def checksums(connect):
    readers = [connect(None, {"dfs.checksum.combine.mode": mode}) for mode in MODES]
    return lambda *arguments: tuple(reader.getFileChecksum(*arguments).toString() for reader in readers)


@pytest.mark.parametrize(("kind", "length"), EXPECTED)
def test_a_whole_file(connect, checksums, top, kind, length):
    write(connect(None, {"dfs.checksum.type": kind}), f"{top}/file", DATA[:length])
    assert checksums(f"{top}/file") == EXPECTED[kind, length]


def test_a_prefix_a_truncation_and_an_append_give_the_checksum_of_the_bytes(fs, checksums, top):
    path, length = f"{top}/file", BLOCK + 1_000
    write(fs, path, DATA)
    assert checksums(path, length) == EXPECTED["CRC32C", length]
    truncate(fs, path, length)
    assert checksums(path) == EXPECTED["CRC32C", length]
    append(fs, path, DATA[length:])
    assert checksums(path) == EXPECTED["CRC32C", len(DATA)]
