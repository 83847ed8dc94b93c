"""Operators' rarer calls, and the answers about features that Staddle lacks."""

from functools import partial

import pytest

from drivers import (
    ACCESS_CONTROL,
    BLOCK,
    ILLEGAL_ARGUMENT,
    IO,
    NOT_FOUND,
    UNSUPPORTED,
    content,
    throws,
    write,
)
from harness.support import wait_for


def test_symlinks_are_disabled(fs, namenode, top):
    with throws(UNSUPPORTED, "Symlinks not supported"):
        namenode.createSymlink(top, f"{top}/link", 0o755, False)
    with throws(IO, f"Path {top} is not a symbolic link"):
        namenode.getLinkTarget(top)
    with throws(NOT_FOUND, "File does not exist"):
        namenode.getLinkTarget(f"{top}/link")


def test_probes_find_nothing(fs, connect, top):
    assert (fs.getErasureCodingPolicy(top), fs.getEZForPath(top), fs.getEZForPath(f"{top}/no")) == (None,) * 3
    with throws(NOT_FOUND):
        fs.getErasureCodingPolicy(f"{top}/no")
    for listing in (fs.listEncryptionZones(), fs.listCachePools(), fs.listCacheDirectives(None)):
        assert not listing.hasNext()
    with throws(ACCESS_CONTROL):
        connect("alice").listEncryptionZones().hasNext()


def test_no_upgrade_is_under_way(fs, namenode, connect):
    assert namenode.upgradeStatus() is True
    assert (fs.rollingUpgrade("QUERY"), fs.rollingUpgrade("FINALIZE")) == (None, None)
    fs.finalizeUpgrade()
    assert fs.restoreFailedStorage("true") is True
    with throws(ACCESS_CONTROL):
        connect("alice").finalizeUpgrade()


def test_a_client_can_ask_which_methods_are_supported(jvm, fs, request):
    supported = partial(jvm.java_class("Callers").isSupported, fs)
    for method in ("mkdirs", "getFsStats", "getHAServiceState", "setAcl", "getXAttrs", "getEZForPath"):
        assert supported(method), method
    assert supported("addCachePool") == request.config.getoption("apache")


@pytest.mark.staddle_only
def test_tools_print_what_is_unsupported(jvm, fs, top):
    for tool, command, feature in [
        ("ECAdmin", f"-setPolicy -path {top} -policy RS-6-3-1024k", "Erasure coding is"),
        ("ECAdmin", "-enablePolicy -policy RS-6-3-1024k", "Erasure coding is"),
        ("CryptoAdmin", f"-createZone -keyName key -path {top}", "Encryption zones are"),
        ("CacheAdmin", "-addPool pool", "Cache pools and directives are"),
        ("DFSAdmin", "-rollingUpgrade prepare", "Preparing a rolling upgrade is"),
    ]:
        done = jvm.run_tool(f"hdfs.tools.{tool}", *command.split())
        assert done.code != 0
        assert f"{feature} unsupported" in done.err.splitlines()[0]
    for tool, command in [
        ("ECAdmin", "-listPolicies"),
        ("ECAdmin", "-listCodecs"),
        ("CacheAdmin", "-listPools"),
    ]:
        assert jvm.run_tool(f"hdfs.tools.{tool}", command).code == 0
    with throws(UNSUPPORTED, "Erasure coding is unsupported"):
        fs.createFile(f"{top}/striped").ecPolicyName("RS-6-3-1024k").build()
    fs.createFile(f"{top}/plain").replicate().build().close()


@pytest.mark.staddle_only
def test_lost_blocks_are_listed_in_pages_and_saved(new_cluster, tmp_path):
    settings = {
        "dfs.blocksize": str(BLOCK),
        "dfs.replication": "1",
        "dfs.namenode.max-corrupt-file-blocks-returned": "2",
        "hadoop.log.dir": str(tmp_path),
    }
    with new_cluster(settings, datanodes=1) as (cluster, jvm):
        fs = jvm.file_system()
        for path, length in [("/a/twice", BLOCK + 1), ("/a/once", 1), ("/ab", 1), ("/a/whole", 7)]:
            write(fs, path, content(length))
        out = fs.create("/open")
        assert fs.listOpenFiles().next().getClientMachine() == "127.0.0.1"
        out.close()
        cluster.kill("dn1")
        for replica in cluster.storage("dn1").rglob("blk_*[0-9]"):
            if replica.is_file() and replica.stat().st_size != 7:
                replica.unlink()
        cluster.restart("dn1")

        def corrupt(path):
            found, files = [], fs.listCorruptFileBlocks(path)
            while files.hasNext():
                found.append(files.next())
            return sorted(found)

        wait_for("the losses", lambda: corrupt("/") == ["/a/once", "/a/twice", "/a/twice", "/ab"])
        wait_for("the losses in /a", lambda: corrupt("/a") == ["/a/once", "/a/twice", "/a/twice"])
        assert corrupt("/absent") == []
        with throws(ACCESS_CONTROL):
            jvm.file_system("alice").listCorruptFileBlocks("/")

        assert jvm.run_tool("hdfs.tools.DFSAdmin", "-metasave", "saved").code == 0
        saved = (tmp_path / "saved").read_text()
        assert saved.startswith("7 files and directories, 5 blocks = 12 total filesystem objects\n")
        assert "Blocks currently missing: 4\n" in saved
        assert saved.count(" MISSING ") == 4
        with throws(ILLEGAL_ARGUMENT, "in the log directory"):
            fs.metaSave("../escaped")
