"""`staddle import` and `cluster start --import`, on directories that a real Apache HDFS has written."""

import hashlib
import os
import shutil
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager

import pytest

from drivers import content, read, write
from harness.apache import JOURNALNODES, ApacheCluster, small_apache
from harness.jvm import LIBRARIES, QUICK_START, Jvm
from harness.staddle import STEADY_ROLES, StaddleCluster, run_staddle
from harness.support import TOOLS, wait_for

pytestmark = pytest.mark.staddle_only

OLDEST = f"{TOOLS}/classes:{TOOLS}/oldest-jars/*"
# Reads must move no access time, since the trees are compared.
BOTH = {"dfs.namenode.accesstime.precision": str(3 * 10**12), "dfs.namenode.safemode.threshold-pct": "1"}
APACHE = BOTH | {
    "dfs.namenode.acls.enabled": "true",
    "dfs.namenode.fs-limits.min-block-size": "1024",
    "dfs.namenode.safemode.extension": "0",
    "dfs.heartbeat.interval": "1",
}
COMPRESSED = {
    "dfs.image.compress": "true",
    "dfs.image.parallel.load": "true",
    "dfs.image.parallel.inode.threshold": "1",
}
CLIENT = {
    "dfs.replication": "2",
    "dfs.client.block.write.replace-datanode-on-failure.policy": "NEVER",
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": "2",
    "dfs.client.block.write.locateFollowingBlock.retries": "20",
}
FLUSHED = content(3_000)


class Java:
    """One JVM, whose clients reach any NameNode by its address."""

    def __init__(self, jvm):
        self.jvm = jvm
        self.imports = jvm.java_class("Imports")

    @contextmanager
    def client(self, uri):
        with closing(self.jvm.file_system(None, CLIENT | {"fs.defaultFS": uri})) as fs:
            try:
                yield fs
            finally:
                fs.getClient().closeAllFilesBeingWritten(True)

    @contextmanager
    def apache(self, home, settings=COMPRESSED, libraries=LIBRARIES, datanodes=2):
        with (
            small_apache(home, APACHE | settings, datanodes, libraries) as cluster,
            self.client(cluster.uri) as fs,
        ):
            wait_for("Apache HDFS to leave safe mode", lambda: not fs.isInSafeMode())
            yield fs

    def staddle(self, cluster):
        return self.client(f"hdfs://{cluster.rpc_address(cluster.roles()[0])}")

    def describe(self, fs, roots, is_quick=False, skipped=()):
        texts = (self.imports.describe(fs, root, is_quick, skipped) for root in roots)
        return [line for text in texts for line in text.splitlines()]


def save(fs):
    fs.setSafeMode("ENTER")
    fs.saveNamespace()


def leave_files_open(fs):
    """One of them is deleted, and only a snapshot holds it."""
    for name in ("kept", "deleted"):
        stream = fs.create(f"/open/{name}")
        stream.write(FLUSHED)
        fs.jvm.java_class("Hadoop").hsyncWithLength(stream)
    fs.allowSnapshot("/open")
    fs.createSnapshot("/open", "then")
    fs.delete("/open/deleted", False)


def check_open_files(fs):
    wait_for("the lease to be recovered", lambda: fs.recoverLease("/open/kept"), pause_seconds=0.5)
    assert read(fs, "/open/kept") == FLUSHED
    assert read(fs, "/open/.snapshot/then/deleted") == FLUSHED


def directories(home):
    return [home / "name", *sorted(home.glob("dn?"))]


def assert_same(shown, expected):
    """Apache fails to locate the blocks of a few files in snapshots, so those are left out."""
    assert not any(line.endswith("UNREADABLE") for line in shown)
    failed = {line.split()[0] for line in expected if line.endswith("UNREADABLE")}
    print(f"Apache HDFS cannot read {sorted(failed)}")
    assert len(failed) < 30
    shown, expected = ([line for line in side if line.split()[0] not in failed] for side in (shown, expected))
    is_same = shown == expected
    assert is_same, "\n".join(sorted(set(shown) ^ set(expected))[:40])


def digests(home):
    """Of every file of Apache's."""
    files = (path for top in directories(home) for path in (top / "current").rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


def everything(home):
    return sorted(home.rglob("*"))


def newest_image(name_directory):
    return max(name_directory.glob("current/fsimage_" + "[0-9]" * 19))


def options(home):
    return [word for top in directories(home) for word in ("--import", str(top))]


def import_(*arguments):
    return run_staddle(TOOLS, "import", *map(str, arguments))


def refusal(*arguments):
    done = import_(*arguments)
    assert done.code == 1, done
    return done.err


def assert_healthy(cluster):
    done = run_staddle(cluster.conf_dir, "fsck", "/", "-includeSnapshots")
    assert (done.code, done.out.split()[-1]) == (0, "HEALTHY"), done


class Imported(StaddleCluster):
    def __init__(self, directory, *arguments, datanodes=2):
        super().__init__(directory, BOTH | STEADY_ROLES, datanodes=datanodes)
        self.arguments = arguments

    def start(self):
        self._start(*self.arguments)

    def add(self, *nodes):
        self._command("start", *nodes)


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    home = tmp_path_factory.mktemp("java")
    for pages in ("hdfs", "static"):
        (home / "webapps" / pages).mkdir(parents=True)
    with closing(Jvm(home, home / "log")) as jvm:
        yield Java(jvm)


@pytest.fixture(scope="module")
def saved(java, tmp_path_factory):
    """A stopped cluster that no test changes, with the name directory as it was earlier in `standby`."""
    home = tmp_path_factory.mktemp("saved")
    with java.apache(home) as fs:
        shutil.copytree(home / "name", home / "standby", ignore=shutil.ignore_patterns("edits_*"))
        java.imports.history(fs, "/history", 1, 250)
        leave_files_open(fs)
        write(fs, "/last", b"the last change")
        save(fs)
    return home


@pytest.fixture
def home(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "apache")


def move_in(java, home, roots, **how):
    """Imports, changes every file below the first root, and returns what Staddle showed before that."""
    before = digests(home)
    with Imported(home.parent / "staddle", *options(home)) as cluster, java.staddle(cluster) as fs:
        shown = java.describe(fs, roots, **how)
        check_open_files(fs)
        assert_healthy(cluster)
        assert any(path.name.startswith("blk_") and path.stat().st_nlink == 2 for path in before)
        assert java.imports.changeFiles(fs, roots[0]) > 0
        write(fs, "/new", b"new")
        snapshots = [line for line in shown if line.startswith(roots[0] + "/") and "/.snapshot/" in line]
        assert snapshots
        assert [line for line in java.describe(fs, roots[:1], **how) if "/.snapshot/" in line] == snapshots
        assert_healthy(cluster)
    assert digests(home) == before
    return shown


def test_staddle_shows_what_apache_does_and_apache_starts_again(java, home):
    shown = move_in(java, home, ["/history"])
    with java.apache(home) as fs:
        assert_same(shown, java.describe(fs, ["/history"]))
        assert not fs.exists("/new")
        assert "Apache HDFS is running on it" in refusal(home / "dn1")
        fs.mkdirs("/coded")
        fs.setErasureCodingPolicy("/coded", "RS-6-3-1024k")
        write(fs, "/coded/striped")
        save(fs)
        coded = shutil.copy(newest_image(home / "name"), home.parent)
        fs.setSafeMode("LEAVE")
        fs.mkdirs("/late")

    before = everything(home)
    late = refusal(home / "dn1", home / "name")
    assert "holds changes after the image" in late
    assert '"/late"' in late
    for edits in home.glob("name/current/edits_inprogress_*"):
        edits.write_bytes(edits.read_bytes()[:25])
    for lacking in (refusal("--check", coded), refusal(home / "dn1", home / "name")):
        assert 'erasure coding policies (unset them with `hdfs ec -unsetPolicy`):\n  "/coded"\n' in lacking
        assert ':\n  "/coded/striped"\n' in lacking
    assert everything(home) == before


def test_a_damaged_image_is_refused_unless_a_copy_is_intact(home, tmp_path):
    second = shutil.copytree(home / "name", home / "second")
    image = newest_image(home / "name")
    whole = image.read_bytes()
    image.write_bytes(whole[:99] + bytes([whole[99] ^ 1]) + whole[100:])
    done = run_staddle(TOOLS, "cluster", "start", "--dir", str(tmp_path / "staddle"), *options(home))
    assert done.code == 1
    assert f'"{image}" is damaged: its MD5 is' in done.err
    assert not (tmp_path / "staddle").exists()
    assert "another copy is used" in import_("--check", home / "name", second).out

    image.write_bytes(whole[: len(whole) // 2])
    image.with_suffix(".md5").write_text(f"{hashlib.md5(image.read_bytes()).hexdigest()} *{image.name}\n")
    assert "the image is damaged" in refusal(home / "name")
    assert not list(home.glob("*/staddle*"))


def test_directories_that_do_not_fit_are_refused(home):
    assert "no directory of Apache HDFS" in refusal(home / "conf")
    assert "is newer than the image" in refusal(home / "standby", home / "dn1")
    assert "cannot import" in refusal("--standby", home / "standby", home / "typo")
    (home / "dn1/current/BP-other").mkdir()
    assert "give --pool" in refusal(home / "dn1")
    assert 'block pool "BP-other" are left out' in import_("--check", home / "name", home / "dn1").out
    (home / "name/current/seen_txid").write_text("999999\n")
    assert "to 999999, which are missing" in refusal(home / "name")
    version = home / "dn2/current/VERSION"
    version.write_text(version.read_text().replace("clusterID=", "clusterID=other"))
    assert 'has "otherCID-' in refusal(home / "dn1", home / "dn2")
    assert not list(home.glob("*/staddle*"))

    assert import_(home / "dn2").code == 0
    assert "was imported before" in import_(home / "dn2").out
    max(home.glob("dn2/current/**/finalized/**/*.meta")).unlink()
    assert "was not imported from what is there now" in refusal(home / "dn2")


def test_an_import_that_is_killed_can_be_run_again(java, home, tmp_path):
    # Opening a pipe holds the import at its last replica. A read-only file is copied.
    first, *_, last = sorted(home.glob("dn1/current/**/blk_*.meta"), key=lambda path: path.name)
    first.chmod(0o444)
    aside = last.rename(tmp_path / "aside")
    os.mkfifo(last)
    directory = tmp_path / "staddle"
    start = ["cluster", "start", "--dir", str(directory)]
    with subprocess.Popen([os.environ["STADDLE_BIN"], *start, *options(home)]) as process:
        try:
            wait_for("the last replica", lambda: list(directory.glob("dn1.importing/**/" + last.stem + "*")))
        finally:
            process.kill()
    aside.replace(last)
    assert "was interrupted" in run_staddle(TOOLS, *start).err

    with Imported(directory, *options(home)) as cluster, java.staddle(cluster) as fs:
        assert first.stat().st_nlink == 1
        check_open_files(fs)
        assert_healthy(cluster)
        write(fs, "/new", b"new")
        cluster.start()
        assert read(fs, "/new") == b"new"


def in_place(directory, nodes):
    """A local cluster whose nodes' settings name Apache's directories, as unchanged site files do."""
    directory.mkdir()
    for node, path in nodes.items():
        (directory / node).symlink_to(path)
    return directory


def test_only_the_last_image_creates_the_cluster(java, home, tmp_path):
    # A journal holds the same segments as the active's name directory.
    journals = {node: home / node for node in JOURNALNODES}
    for path in journals.values():
        current = shutil.copytree(
            home / "name/current", path / "ns/current", ignore=shutil.ignore_patterns("fs*")
        )
        (current / "VERSION").write_text(
            (current / "VERSION").read_text().replace("NAME_NODE", "JOURNAL_NODE")
        )
    nodes = {
        "nn1": home / "name",
        "nn2": home / "standby",
        "dn1": home / "dn1",
        "dn2": home / "dn2",
    } | journals
    assert "import it with --standby" in refusal(home / "standby", home / "jn1")
    for node in nodes.keys() - {"nn1"}:
        assert import_(nodes[node]).code == 0
    assert (home / "jn1/ns/staddle").is_dir()

    before = digests(home)
    directory = in_place(tmp_path / "staddle", nodes)
    with (
        Imported(directory, "--namenodes", "3", *JOURNALNODES) as cluster,
        ExitStack() as stack,
    ):
        assert (
            "run `staddle import` on it"
            in run_staddle(TOOLS, "cluster", "start", "--dir", str(directory), "nn1").err
        )
        # These wait for nodes that stay starting.
        for node in ("nn2", "nn3", "dn1", "dn2"):
            command = [os.environ["STADDLE_BIN"], "cluster", "start", "--dir", str(directory), node]
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        wait_for("the standby", lambda: "and this one's image is at 0" in (cluster.detail("nn2") or ""))
        wait_for("the new NameNode", lambda: "this NameNode was not" in (cluster.detail("nn3") or ""))
        assert import_(nodes["nn1"]).code == 0
        cluster.add()
        assert run_staddle(cluster.conf_dir, "fs", "-cat", "/last").out == "the last change"
        assert_healthy(cluster)
    assert digests(home) == before


@pytest.mark.full
def test_a_hundred_thousand_files(java, tmp_path):
    """2,000 of them have a block. Ten random histories of snapshots and renames stand beside them."""
    home, histories = tmp_path / "apache", [f"/history{seed}" for seed in range(2, 12)]
    bulk = [f"/bulk{number}" for number in range(20)]
    with java.apache(home, {}) as fs:
        for seed, root in enumerate(histories, 2):
            java.imports.history(fs, root, seed, 250)
        for number in range(100):
            java.imports.fill(fs, f"{bulk[number % 20]}/day={number}", 1_000, 50)
        fs.allowSnapshot(bulk[0])
        fs.createSnapshot(bulk[0], "all")
        fs.rename(f"{bulk[0]}/day=0", f"{bulk[1]}/moved")
        leave_files_open(fs)
        save(fs)
    started = time.monotonic()
    checked = import_("--check", *directories(home))
    assert checked.code == 0, checked
    print(f"{checked.out.splitlines()[0]}; read and converted in {time.monotonic() - started:.1f} s")
    # The note names the files in snapshots whose blocks Apache has deleted.
    lost = [line.strip(' "') for line in checked.out.splitlines() if line.startswith('  "/history')]
    assert len(lost) < 20
    shown = move_in(java, home, histories + bulk, is_quick=True, skipped=lost)
    assert sum("/part-" in line and "/.snapshot/" not in line for line in shown) == 100_000
    # Apache's diffs still list a few blocks that it has deleted, and it would wait for those.
    with java.apache(home, {"dfs.namenode.safemode.threshold-pct": "0.99"}) as fs:
        assert_same(shown, java.describe(fs, histories + bulk, is_quick=True, skipped=lost))


@pytest.mark.full
def test_hadoop_2_7(java, tmp_path):
    home, roots = tmp_path / "apache", ["/history1", "/history2"]
    with java.apache(home, COMPRESSED, OLDEST, datanodes=1) as fs:
        for seed, root in enumerate(roots, 1):
            java.imports.history(fs, root, seed, 250)
        leave_files_open(fs)
        save(fs)
    assert "layoutVersion=-56" in (home / "dn1/current/VERSION").read_text()
    shown = move_in(java, home, roots)
    with java.apache(home, COMPRESSED, OLDEST, datanodes=1) as fs:
        assert_same(shown, java.describe(fs, roots))


@pytest.mark.full
def test_other_codecs(java, home, tmp_path):
    codecs = ["GzipCodec", "BZip2Codec", "SnappyCodec"]
    expected = import_("--check", newest_image(home / "name")).out.partition(" holds ")[2]
    java.imports.saveWithCodecs(str(home / "name"), str(tmp_path), codecs, COMPRESSED)
    for codec in codecs:
        assert codec.encode() in (tmp_path / codec).read_bytes()
        done = import_("--check", tmp_path / codec)
        assert (done.code, done.out.partition(" holds ")[2]) == (0, expected), done


@pytest.mark.full
def test_a_highly_available_cluster_in_place(java, tmp_path):
    with ApacheCluster(tmp_path / "apache", APACHE, QUICK_START, datanodes=2) as apache:
        active, standby = apache.roles()
        with java.client(f"hdfs://{apache.rpc_address(active)}") as fs:
            java.imports.history(fs, "/history", 1, 250)
            expected = java.describe(fs, ["/history"])
            save(fs)
            assert "Apache HDFS is running on it" in refusal(tmp_path / "apache/jn1/data")
        # The standby first, so that it does not take over.
        apache.kill(standby)
    nodes = {
        node: tmp_path / "apache" / node / "data" for node in (active, standby, *JOURNALNODES, "dn1", "dn2")
    }
    for node, path in nodes.items():
        done = import_(*["--standby"] * (node == standby), path)
        assert done.code == 0, done
    with Imported(in_place(tmp_path / "staddle", nodes)) as cluster, java.staddle(cluster) as fs:
        assert_same(java.describe(fs, ["/history"]), expected)
        assert_healthy(cluster)
