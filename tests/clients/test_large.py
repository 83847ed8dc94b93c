"""Real data at Hadoop's default block size."""

import filecmp
import shutil
from pathlib import Path

import pytest

from drivers import CLIENTS, content

pytestmark = pytest.mark.full

MIB = 1 << 20


@pytest.fixture(scope="module")
def running(new_cluster):
    with new_cluster(settings={}) as started:
        yield started


@pytest.fixture(scope="module")
def gibibyte(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "gibibyte"
    with path.open("wb") as out:
        out.writelines(content(MIB, seed) for seed in range(1024))
    return path


@pytest.fixture(scope="module")
def jdk(tmp_path_factory):
    """The JDK on the PATH, with its links replaced by what they point at."""
    home = Path(shutil.which("javac")).resolve().parents[1]

    def dangling(directory, entries):
        return [entry for entry in entries if not Path(directory, entry).exists()]

    return shutil.copytree(home, tmp_path_factory.mktemp("large") / "jdk", ignore=dangling)


def assert_everyone_reads(clients, path, original, copy):
    for name, reader in clients.items():
        reader.get(path, copy)
        assert filecmp.cmp(original, copy, shallow=False), f"{name} read other bytes from {path}"
        copy.unlink()
        filecmp.clear_cache()


@pytest.mark.parametrize("writer", CLIENTS)
def test_a_gibibyte(clients, fs, top, tmp_path, gibibyte, writer):
    clients[writer].put(gibibyte, f"{top}/file")
    assert len(fs.getFileBlockLocations(f"{top}/file", 0, 1024 * MIB)) == 8
    assert_everyone_reads(clients, f"{top}/file", gibibyte, tmp_path / "copy")
    assert fs.delete(top, True)


@pytest.mark.parametrize("writer", CLIENTS)
def test_a_jdk(clients, fs, top, tmp_path, jdk, writer):
    clients[writer].put(jdk, f"{top}/jdk")
    for local in [jdk, *jdk.rglob("*")]:
        path = f"{top}/{local.relative_to(jdk.parent)}"
        if local.is_dir():
            expected = sorted(child.name for child in local.iterdir())
            for name, reader in clients.items():
                assert sorted(reader.names(path)) == expected, name
        else:
            assert_everyone_reads(clients, path, local, tmp_path / "copy")
    assert fs.delete(top, True)
