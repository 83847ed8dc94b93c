"""What one client writes, every client reads back identically."""

import pytest

from drivers import BLOCK, CLIENTS, content, read, read_range, write

# Either side of a checksum chunk, a packet and a block.
SIZES = (0, 1, 511, 512, 513, 65_537, BLOCK - 1, BLOCK, BLOCK + 1, 3 * BLOCK + 12_345)
NAMES = ("plain", "données", "日本語", "עברית", "🌾", "e\u0301", "\u00e9", "a+b=c&d")


@pytest.mark.parametrize("writer", CLIENTS)
@pytest.mark.parametrize("size", SIZES)
def test_every_client_reads_what_one_wrote(clients, fs, top, tmp_path, writer, size):
    data = content(size, writer)
    (tmp_path / "source").write_bytes(data)
    clients[writer].put(tmp_path / "source", f"{top}/file")

    blocks = fs.getFileBlockLocations(f"{top}/file", 0, size)
    assert [block.getLength() for block in blocks] == [min(BLOCK, size - at) for at in range(0, size, BLOCK)]
    for name, reader in clients.items():
        reader.get(f"{top}/file", tmp_path / name)
        assert (tmp_path / name).read_bytes() == data, f"{name} read other bytes"


@pytest.mark.parametrize("writer", CLIENTS)
def test_non_ascii_names(clients, top, tmp_path, writer):
    directory = f"{top}/répertoire/目录"
    clients[writer].mkdir(directory)
    for name in NAMES:
        (tmp_path / "source").write_text(name, encoding="utf-8")
        clients[writer].put(tmp_path / "source", f"{directory}/{name}")

    for reader_name, reader in clients.items():
        assert sorted(reader.names(directory)) == sorted(NAMES), reader_name
        for number, name in enumerate(NAMES):
            copy = tmp_path / f"{reader_name}{number}"
            reader.get(f"{directory}/{name}", copy)
            assert copy.read_text(encoding="utf-8") == name, reader_name


@pytest.mark.parametrize("reader", ["java", "go", "native"])
def test_ranged_reads(clients, fs, top, reader):
    path, data = f"{top}/file", content(3 * BLOCK + 777)
    write(fs, path, data)
    ranges = [(0, 1), (1, 1), (511, 2), (512, 512), (1000, 70_000), (BLOCK - 1, 2), (BLOCK, BLOCK)]
    ranges += [(BLOCK // 2, 2 * BLOCK + 3), (len(data) - 1, 1), (0, len(data))]
    for offset, length in ranges:
        if reader == "java":
            got = read_range(fs, path, offset, length)
        else:
            got = clients[reader].read_range(path, offset, length)
        assert got == data[offset : offset + length], (offset, length)


def test_every_client_pages_through_a_large_directory(clients, fs, top):
    expected = [f"{number:04}" for number in range(1_100)]
    for name in expected:
        fs.mkdirs(f"{top}/{name}")
    for name, client in clients.items():
        assert client.names(top) == expected, name


def test_hdfs_native_appends_to_a_file_from_java(clients, fs, top):
    first, second = content(1_000), content(BLOCK)
    write(fs, f"{top}/file", first)
    with clients["native"].client.append(f"{top}/file") as out:
        out.write(second)
    assert read(fs, f"{top}/file") == first + second
