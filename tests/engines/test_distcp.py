"""DistCp between Apache HDFS and Staddle. The first copy runs on YARN, and the others in the client's JVM."""

import pytest

from drivers import BLOCK, build, content, read, tree, walk, write

SIZES = {"empty": 0, "small": 700, "a b/één+%#": BLOCK, "a b/deep/blocks": 2 * BLOCK + 513}
ON_YARN = "-Dmapreduce.framework.name=yarn"
CHECKSUMS_DIFFER = "Checksum mismatch between"


class Side:
    """A directory in one of the two file systems."""

    def __init__(self, fs, path):
        self.fs, self.path, self.uri = fs, path, fs.getUri().toString() + path

    def beside(self, name):
        return Side(self.fs, f"{self.path}-{name}")

    def fill(self):
        for name, size in SIZES.items():
            write(self.fs, f"{self.path}/{name}", content(size))
        build(self.fs, self.path, "hollow/")

    def describe(self, aspect):
        return {it.getPath().removeprefix(f"{self.path}/"): aspect(it) for it in walk(self.fs, self.path)}

    def contents(self):
        """Each file's bytes and checksum."""

        def of(status):
            path = status.getPath()
            return status.isFile() and (read(self.fs, path), self.fs.getFileChecksum(path).toString())

        return self.describe(of)

    def file_ids(self):
        return self.describe(lambda status: status.getFileId())

    def attributes(self):
        """All that -p can keep. A read moves an old access time, so that is left out."""

        def of(status):
            path = status.getPath()
            attributes = self.fs.getXAttrs(path)
            return (
                (status.getOwner(), status.getGroup(), status.getPermission()),
                (status.getReplication(), status.getBlockSize(), status.getModificationTime()),
                [entry.toString() for entry in self.fs.getAclStatus(path).getEntries()],
                {name: attributes.get(name) for name in self.fs.listXAttrs(path)},
            )

        return self.describe(of)


@pytest.fixture
def theirs(apache, top):
    return Side(apache[1].file_system(), f"{top}/tree")


@pytest.fixture
def ours(fs, top):
    return Side(fs, f"{top}/tree")


@pytest.fixture(params=["in", "out"])
def sides(request, theirs, ours):
    """A filled source, and a target that does not exist."""
    source, target = (theirs, ours) if request.param == "in" else (ours, theirs)
    source.fill()
    return source, target


@pytest.fixture
def distcp(jvm):
    def run(source, target, *options, failing_with=None):
        start = jvm.log.stat().st_size
        arguments = ["-Dmapreduce.framework.name=local", *options, source.uri, target.uri]
        code = jvm.java_class("Jobs").distCp(arguments)
        log = jvm.log.read_bytes()[start:].decode()
        assert (code != 0) == bool(failing_with), log
        assert (failing_with or "") in log

    return run


@pytest.mark.usefixtures("yarn")
def test_a_tree_is_copied_in_and_back(theirs, ours, distcp):
    theirs.fill()
    distcp(theirs, ours, ON_YARN, "-m", "2")
    assert ours.contents() == theirs.contents()
    distcp(ours, theirs.beside("back"), "-atomic")
    assert theirs.beside("back").contents() == theirs.contents()


def test_a_copy_whose_checksums_differ_is_refused(sides, distcp):
    """The usual checksum depends on the block size, which -pp does not keep. The composite one does not."""
    source, target = sides
    options = (f"-Ddfs.blocksize={2 * BLOCK}", "-pp")
    distcp(source, target, *options, failing_with=CHECKSUMS_DIFFER)
    assert not target.fs.exists(f"{target.path}/a b/deep/blocks")

    distcp(source, target, "-Ddfs.checksum.combine.mode=COMPOSITE_CRC", *options, "-overwrite")
    assert tree(target.fs, target.path) == tree(source.fs, source.path)
    assert read(target.fs, f"{target.path}/a b/deep/blocks") == content(SIZES["a b/deep/blocks"])
    assert target.fs.getFileStatus(f"{target.path}/a b/deep/blocks").getBlockSize() == 2 * BLOCK


def test_update_copies_what_changed_and_deletes_what_is_gone(sides, distcp):
    source, target = sides
    distcp(source, target, "-blocksperchunk", "1")
    assert target.contents() == source.contents()
    before = target.file_ids()

    # Only its checksum shows the change: it has the same length, and is older than its copy.
    write(source.fs, f"{source.path}/small", content(SIZES["small"], seed=1))
    source.fs.setTimes(f"{source.path}/small", 1, 1)
    grown = source.fs.append(f"{source.path}/a b/deep/blocks")
    grown.write(content(BLOCK))
    grown.close()
    assert source.fs.delete(f"{source.path}/empty", False)
    assert source.fs.delete(f"{source.path}/hollow", False)
    build(source.fs, source.path, "added")

    distcp(source, target, "-update", "-append", "-delete")
    assert target.contents() == source.contents()
    assert [name for name, number in target.file_ids().items() if before.get(name) != number] == [
        "added",
        "small",
    ]


def test_everything_is_preserved(sides, distcp):
    source, target = sides
    fs, directory, file = source.fs, f"{source.path}/a b", f"{source.path}/small"
    for path, mode, entries in (
        (directory, 0o1750, "user:bob:r-x,default:group:staff:rwx"),
        (file, 0o604, "user:bob:rw-,group:staff:r--,mask::r--"),
    ):
        fs.setOwner(path, "carol", "sales")
        fs.setPermission(path, mode)
        assert fs.jvm.run_tool("fs.FsShell", "-setfacl", "-m", entries, path).code == 0
        fs.setXAttr(path, "user.origin", path.encode())
        fs.setXAttr(path, "trusted.binary", bytes(range(256)))
        fs.setTimes(path, 1_000_000_000_123, 1_100_000_000_456)
    assert fs.setReplication(file, 2)
    odd = fs.create(f"{source.path}/odd", True, 4096, 1, 3 * BLOCK)
    odd.write(content(3 * BLOCK + 1))
    odd.close()

    distcp(source, target, "-prbugpcaxt")
    assert target.fs.getFileStatus(f"{target.path}/small").getAccessTime() == 1_100_000_000_456
    assert target.attributes() == source.attributes()
    assert target.contents() == source.contents()


def test_diff_applies_the_changes_between_two_snapshots(sides, distcp):
    source, target = sides
    distcp(source, target)
    for side in sides:
        side.fs.allowSnapshot(side.path)
        side.fs.createSnapshot(side.path, "first")
    before = target.file_ids()

    fs, path = source.fs, source.path
    assert fs.rename(f"{path}/a b/deep", f"{path}/moved")
    assert fs.rename(f"{path}/small", f"{path}/hollow/renamed")
    assert fs.delete(f"{path}/empty", False)
    grown = fs.append(f"{path}/a b/één+%#")
    grown.write(b"more")
    grown.close()
    build(fs, path, "new/file moved/added")
    fs.createSnapshot(path, "second")
    build(fs, path, "too-late")

    distcp(source, target, "-update", "-diff", "first", "second")
    assert target.contents() == Side(fs, f"{path}/.snapshot/second").contents()
    after = target.file_ids()
    assert (after["moved/blocks"], after["hollow/renamed"]) == (before["a b/deep/blocks"], before["small"])

    # The target's own diff shows that it is no longer the first snapshot.
    distcp(source, target, "-update", "-diff", "first", "second", failing_with="target has been modified")
