"""What `staddle fs` does beyond Hadoop's shell, or on purpose otherwise."""

import fcntl
import os
import pty
import signal
import struct
import subprocess
import termios
from contextlib import contextmanager, suppress

import pytest

from drivers import BLOCK, content, names, read, write
from harness.staddle import run_staddle
from harness.support import PATIENCE_SECONDS, client_environment, wait_for
from shells import twins_in


@pytest.fixture
def side(running, tmp_path_factory):
    with twins_in(running, running, tmp_path_factory.mktemp("own"), share_files=True) as both:
        yield both.staddle


@contextmanager
def started(cluster, *arguments, **streams):
    environment = client_environment(cluster.conf_dir) | {"TERM": "xterm"}
    command = [os.environ["STADDLE_BIN"], "fs", *map(str, arguments)]
    with subprocess.Popen(command, env=environment, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def contents_of(directory):
    return {
        path.relative_to(directory): path.is_file() and path.read_bytes() for path in directory.rglob("*")
    }


def test_a_tree_goes_to_another_cluster_and_back_whole(side, apache):
    for number in range(24):
        path = side.local / f"tree/part={number % 6}/{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content(BLOCK + 1 if number == 7 else number * 100, number))
    other = f"{apache[0].uri}{side.top}/other"
    assert side.run(f"-mkdir -p {apache[0].uri}@").code == 0
    for command in ("-put ^^/tree @", f"-cp @/tree {other}", f"-cp {other} @/back", "-get @/back ^^"):
        assert side.run(command) == (0, "", "")
    assert contents_of(side.local / "back") == contents_of(side.local / "tree")
    assert "Does not match target filesystem" in side.run(f"-mv @/file {other}").err
    assert side.run(f"-fs {apache[0].uri} -ls -C @/other/part=0/0").out == "@/other/part=0/0\n"


def test_only_a_terminal_gets_a_progress_bar(side):
    near, far = pty.openpty()
    fcntl.ioctl(far, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    shown = b""
    with started(
        side.cluster, "-put", side.local / "folder", side.local / "none", side.top, stderr=far
    ) as process:
        os.close(far)
        with open(near, "rb", buffering=0) as terminal, suppress(OSError):
            while piece := terminal.read(4096):
                shown += piece
        assert process.wait(PATIENCE_SECONDS) == 1
    assert b" left " in shown
    assert b"none': No such file or directory\r\n" in shown
    assert side.run("-put ^^/folder @/again") == (0, "", "")


@contextmanager
def replacing_from_a_pipe(side, number, disposition):
    """The command inherits a signal that is ignored, and takes any other as if it had no handler."""
    before = signal.signal(number, disposition)
    try:
        with started(
            side.cluster, "-put", "-f", "-", f"{side.top}/dir/inner", stdin=subprocess.PIPE
        ) as process:
            signal.signal(number, before)
            wait_for("the temporary file", lambda: len(names(side.fs, f"{side.top}/dir")) == 3)
            yield process
    finally:
        signal.signal(number, before)
    assert names(side.fs, f"{side.top}/dir") == ["inner", "sub"]


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_copy_leaves_the_target_as_it_was(side, number):
    with replacing_from_a_pipe(side, number, signal.SIG_DFL) as process:
        process.send_signal(number)
        assert process.wait(PATIENCE_SECONDS) == 128 + number
    assert read(side.fs, f"{side.top}/dir/inner") == b"dir/inner"


def test_a_copy_under_nohup_outlives_its_terminal(side):
    with replacing_from_a_pipe(side, signal.SIGHUP, signal.SIG_IGN) as process:
        process.send_signal(signal.SIGHUP)
        process.communicate(b"new", PATIENCE_SECONDS)
        assert process.returncode == 0
    assert read(side.fs, f"{side.top}/dir/inner") == b"new"


def test_an_error_that_ends_the_command_leaves_no_temporary_file(side):
    write(side.fs, f"{side.top}/large", content(3 * BLOCK))
    assert side.run("-setfattr -n user.colour @/file").code == 0
    done = side.run("-cp -px @/file @/large file://^^/folder/below")
    assert (done.code, "unsupported" in done.err) == (255, True)
    assert list(side.local.rglob("*._COPYING_")) == []


@pytest.mark.staddle_only
def test_nothing_is_copied_onto_or_into_itself_by_another_path(side):
    (side.local / "alias").symlink_to("folder")
    (side.local / "deep").symlink_to("folder/below")
    direct = f"hdfs://{side.cluster.rpc_address(side.cluster.roles()[0])}"
    before = side.files()
    for command, complaint in (
        ("-moveFromLocal -f ^^/folder/three file://^^/alias/three", "are identical"),
        ("-cp -f -d file://^^/folder/three file://^^/alias", "are identical"),
        (f"-cp -f -d @/file {direct}@/file", "are identical"),
        ("-cp file://^^/folder file://^^/deep", "is a subdirectory of itself"),
        (f"-cp @/dir {direct}@/dir/sub", "is a subdirectory of itself"),
    ):
        done = side.run(command)
        assert (done.code, done.err.endswith(f"{complaint}\n")) == (1, True), done
    assert side.files() == before


def test_a_target_that_is_a_link_is_written_through(side):
    link = side.local / "link"
    link.symlink_to("folder/three")
    for command, expected in (("-get -f @/file ^^/link", "file"), ("-getmerge @/dir ^^/link", "dir/inner")):
        assert side.run(command) == (0, "", "")
        assert (link.is_symlink(), (side.local / "folder/three").read_text()) == (True, expected)


def test_a_copy_that_fails_leaves_the_target_and_the_source(side):
    assert side.run("dfsadmin -setSpaceQuota 100 @/dir").code == 0
    before = side.files()
    done = side.run("-moveFromLocal -f ^^/one @/dir/inner")
    assert (done.code, "quota" in done.err) == (1, True)
    for command in ("-cp -f -d @/file @/file", "-moveFromLocal -f ^^/one file://^^/one"):
        assert side.run(command).err.endswith("are identical\n")
    assert side.run("-appendToFile ^^/one ^^/missing @/file").code == 1
    assert side.run("-getmerge @/file @/nothing* ^^/one").code == 1
    assert side.files() == before


def test_links_pipes_and_broken_names_in_a_local_tree(side):
    tree = side.local / "tree"
    tree.mkdir()
    (tree / "dangling").symlink_to("nowhere")
    (tree / "linked").symlink_to(side.local / "folder")
    (tree / os.fsdecode(b"latin-\xe9")).touch()
    os.mkfifo(tree / "pipe")
    done = side.run("-moveFromLocal ^^/tree @")
    for complaint in (
        "dangling': No such file or directory; skipped",
        "not UTF-8",
        "pipe': Is neither a file",
    ):
        assert complaint in done.err
    assert done.code == 1
    assert read(side.fs, f"{side.top}/tree/linked/three") == b"folder/three"
    assert (side.local / "folder/three").exists()
    assert not (tree / "linked").is_symlink()


def test_checksum_files_are_hadoops_and_never_stale(running, tmp_path_factory):
    with twins_in(running, running, tmp_path_factory.mktemp("crc"), share_files=True) as both:
        side = both.staddle
        write(side.fs, f"{side.top}/large", content(BLOCK + 700))
        assert both.hadoop.run("-get -crc @/large ^^/theirs") == side.run("-get -crc @/large ^^/ours")
        assert (side.local / ".ours.crc").read_bytes() == (side.local / ".theirs.crc").read_bytes()
        both.check("-ls -C file://^^", changes_files=False)
        assert side.run("-get -f @/file ^^/ours").code == 0
        assert both.hadoop.run("-cat file://^^/ours") == (0, "file", "")


def test_tail_follows_a_file_that_is_being_written(side):
    path = f"{side.top}/log"
    stream = side.fs.create(path)
    with started(side.cluster, "-tail", "-f", "-s", "20", path, stdout=subprocess.PIPE) as process:
        for line in (b"first\n", b"second\n"):
            stream.write(line)
            stream.hflush()
            assert process.stdout.readline() == line
    stream.close()


def test_setrep_waits_and_a_lazy_put_keeps_one_replica(side):
    assert side.run("-put -l ^^/one @/lazy").code == 0
    assert side.run("-stat %r @/lazy").out == "1\n"
    done = side.run("-setrep -w 2 @/lazy")
    assert done.out.startswith("Replication 2 set: @/lazy\nWaiting for @/lazy ...")
    assert done.out.endswith(". done\n")
    assert len(side.fs.getClient().getBlockLocations(f"{side.top}/lazy", 0, 1)[0].getHosts()) == 2


def test_a_cut_inside_a_block_says_that_it_goes_on(side):
    assert side.run("-truncate 1 @/file").out.startswith(
        "Truncating @/file to length: 1. Wait for block recovery"
    )


def test_generic_options_and_other_names(side):
    settings = side.local / "more.xml"
    settings.write_text(
        "<configuration><property><name>dfs.replication</name><value>2</value></property></configuration>"
    )
    assert side.run("-conf ^^/more.xml -libjars a.jar -jt local -touchz @/twice").code == 0
    assert run_staddle(side.cluster.conf_dir, "dfs", "-stat", "%r", f"{side.top}/twice") == (0, "2\n", "")
    assert "none.xml" in side.run("-conf ^^/none.xml -ls @").err
    assert side.run("-fs local -cat ^^/one").out == "one"
    for command in ("-ls s3a://bucket/a", "-fs s3a://bucket -ls /"):
        assert side.run(command) == (1, "", 'ls: unsupported file system "s3a"\n')
    for command in ("-ls @/a:b", "-rm -r /../@/dir"):
        done = side.run(command)
        assert (done.code, "is not a valid DFS filename" in done.err) == (255, True)
    for tool in ("ec", "crypto", "cacheadmin"):
        done = run_staddle(side.cluster.conf_dir, tool, "-help")
        assert (done.code, done.err.startswith("staddle: unsupported: ")) == (1, True)
