"""Storage policies, on DataNodes that each have a DISK, an SSD and an ARCHIVE directory."""

from contextlib import ExitStack

import pytest

from attributes import acl, modify_acl, xattrs
from datanodes import blocks, running_with
from drivers import (
    ACCESS_CONTROL,
    CLIENTS,
    ILLEGAL_ARGUMENT,
    NOT_FOUND,
    UNSUPPORTED,
    build,
    read,
    throws,
    write,
)
from harness.support import wait_for

TYPES = ["ARCHIVE", "DISK", "SSD"]


@pytest.fixture(scope="module")
def running(request, new_cluster):
    with new_cluster() as (cluster, jvm), ExitStack() as stack:
        for node in cluster.datanodes:
            added = "".join(f",[{kind}]{cluster.directory}/{node}-{kind}" for kind in ("SSD", "ARCHIVE"))
            if request.config.getoption("apache"):
                site = cluster.directory / node / "hdfs-site.xml"
                site.write_text(site.read_text().replace(f"/{node}/data<", f"/{node}/data{added}<"))
                cluster.kill(node)
                cluster.restart(node)
            else:
                settings = {"dfs.datanode.data.dir": f"{cluster.storage(node)}{added}"}
                stack.enter_context(running_with(cluster, node, settings))
        fs = jvm.file_system()
        wait_for("the disks", lambda: disks(fs) == [TYPES] * 3)
        yield cluster, jvm


def disks(fs):
    """The types of each live DataNode's disks that have room."""
    return [
        sorted(disk.getStorage().getStorageType() for disk in node.getStorageReports() if disk.getRemaining())
        for node in fs.getClient().getDatanodeStorageReport("LIVE")
    ]


def wait_for_types(cluster, fs, path, expected):
    """Both the locations and the directories that really hold the block."""

    def is_placed():
        (block,) = blocks(fs, path)
        files = cluster.directory.glob(f"*/**/blk_{block.getBlock().getBlockId()}")
        tops = (file.relative_to(cluster.directory).parts[0] for file in files)
        held = sorted(top.partition("-")[2] or "DISK" for top in tops)
        return sorted(block.getStorageTypes()) == held == expected.split()

    def probe():
        try:
            return is_placed()
        except FileNotFoundError:  # A directory went away during the search.
            return False

    wait_for(f"{path} to be on {expected}", probe)


def policy(fs, path):
    """The name of the policy in force, and the id in the status."""
    return fs.getStoragePolicy(path).getName(), fs.getClient().getFileInfo(path).getStoragePolicy()


def test_the_policies_are_hadoops(fs):
    def types(kinds):
        return " ".join(kinds) or "-"

    assert [
        f"{p.getId()} {p.getName()}: {types(p.getStorageTypes())}, {types(p.getCreationFallbacks())}, "
        + types(p.getReplicationFallbacks())
        for p in fs.getClient().getStoragePolicies()
    ] == [
        "1 PROVIDED: PROVIDED DISK, PROVIDED DISK, PROVIDED DISK",
        "2 COLD: ARCHIVE, -, -",
        "5 WARM: DISK ARCHIVE, DISK ARCHIVE, DISK ARCHIVE",
        "7 HOT: DISK, -, ARCHIVE",
        "10 ONE_SSD: SSD DISK, SSD DISK, SSD DISK",
        "12 ALL_SSD: SSD, DISK, DISK",
        "14 ALL_NVDIMM: NVDIMM, DISK, DISK",
        "15 LAZY_PERSIST: RAM_DISK DISK, DISK, DISK",
    ]


def test_the_nearest_policy_is_in_force(fs, top):
    build(fs, top, "a/b/file a/other")
    file = f"{top}/a/b/file"
    assert policy(fs, file) == ("HOT", 0)
    fs.setStoragePolicy(f"{top}/a", "cold")
    assert policy(fs, file) == ("COLD", 2)
    fs.setStoragePolicy(f"{top}/a/b", "WARM")
    assert policy(fs, file) == ("WARM", 5)
    assert [s.getStoragePolicy() for s in fs.getClient().listPaths(f"{top}/a", b"").getPartialListing()] == [
        5,
        2,
    ]
    fs.unsetStoragePolicy(f"{top}/a/b")
    assert policy(fs, file) == ("COLD", 2)
    assert fs.rename(f"{top}/a/b", top)
    assert policy(fs, f"{top}/b/file") == ("HOT", 0)


def test_refusals(fs, connect, top):
    with throws(ILLEGAL_ARGUMENT, "Cannot find a block policy with the name TEPID"):
        fs.setStoragePolicy(top, "TEPID")
    for call in (fs.getStoragePolicy, fs.unsetStoragePolicy):
        with throws(NOT_FOUND, "File/Directory does not exist"):
            call(f"{top}/absent")
    with throws(ACCESS_CONTROL, "access=WRITE"):
        connect("bob").setStoragePolicy(top, "COLD")
    with throws(ACCESS_CONTROL, "Superuser privilege is required"):
        disks(connect("bob"))
    with throws("org.apache.hadoop.hdfs.server.namenode.UnsupportedActionException", "has been disabled"):
        fs.satisfyStoragePolicy(top)


def test_a_policy_can_be_given_at_creation(cluster, fs, top):
    stream = fs.createFile(f"{top}/file").storagePolicyName("ALL_SSD").build()
    stream.write(b"text")
    stream.close()
    assert policy(fs, f"{top}/file") == ("ALL_SSD", 12)
    wait_for_types(cluster, fs, f"{top}/file", "SSD SSD SSD")
    with throws(ILLEGAL_ARGUMENT, "Cannot find a block policy"):
        fs.createFile(f"{top}/other").storagePolicyName("TEPID").build()


def test_lazy_persist_is_fixed_when_a_file_is_created(fs, top):
    build(fs, top, "plain lazy/")
    fs.setStoragePolicy(f"{top}/lazy", "LAZY_PERSIST")
    write(fs, f"{top}/lazy/inherited")
    fs.unsetStoragePolicy(f"{top}/lazy")
    fs.createFile(f"{top}/flagged").lazyPersist().build().close()
    for path in (f"{top}/lazy/inherited", f"{top}/flagged"):
        assert policy(fs, path) == ("LAZY_PERSIST", 15)
        with throws(ILLEGAL_ARGUMENT, "Existing policy LAZY_PERSIST cannot be changed after file creation."):
            fs.unsetStoragePolicy(path)
    with throws(
        ILLEGAL_ARGUMENT, "{LAZY_PERSIST:15, storageTypes=[RAM_DISK, DISK], creationFallbacks=[DISK]"
    ):
        fs.setStoragePolicy(f"{top}/plain", "LAZY_PERSIST")


def test_a_lazy_file_of_one_replica_is_written_once(fs, top):
    """Java sends its packets without checksums."""
    path, data = f"{top}/lazy", bytes(range(256)) * 5
    stream = fs.createFile(path).lazyPersist().replication(1).build()
    stream.write(data[:700])
    stream.hflush()
    stream.write(data[700:])
    stream.close()
    assert read(fs, path) == data
    with throws(UNSUPPORTED, "Cannot append to lazy persist file"):
        fs.append(path)
    with throws(UNSUPPORTED, "Cannot truncate lazy persist file"):
        fs.truncate(path, 1)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("HOT", "DISK DISK DISK"),
        ("WARM", "ARCHIVE ARCHIVE DISK"),
        ("COLD", "ARCHIVE ARCHIVE ARCHIVE"),
        ("ONE_SSD", "DISK DISK SSD"),
        ("ALL_NVDIMM", "DISK DISK DISK"),
        ("LAZY_PERSIST", "DISK DISK DISK"),
    ],
)
def test_a_write_goes_to_the_policys_disks(cluster, fs, top, name, expected):
    fs.setStoragePolicy(top, name)
    write(fs, f"{top}/file", b"text")
    wait_for_types(cluster, fs, f"{top}/file", expected)


@pytest.mark.parametrize("client", CLIENTS)
def test_every_client_writes_under_a_policy(cluster, fs, clients, top, tmp_path, client):
    fs.setStoragePolicy(top, "WARM")
    (tmp_path / "file").write_bytes(b"text")
    clients[client].put(tmp_path / "file", f"{top}/file")
    # The Go client does not tell DataNodes which type the NameNode chose.
    wait_for_types(cluster, fs, f"{top}/file", "DISK DISK DISK" if client == "go" else "ARCHIVE ARCHIVE DISK")


def test_copies_and_removals_follow_the_policy_of_their_time(cluster, fs, jvm, top):
    file = f"{top}/file"
    stream = fs.create(file, True, 4096, 1, 1 << 20)
    stream.write(b"text")
    stream.close()
    fs.setStoragePolicy(top, "COLD")
    report = jvm.run_tool("hdfs.tools.DFSck", top, "-storagepolicies").out
    assert f"{'DISK:1(HOT)':35} {'COLD':20} {1:10}  {'100.0000%':>20}\n" in report
    assert fs.setReplication(file, 3)
    wait_for_types(cluster, fs, file, "ARCHIVE ARCHIVE DISK")
    assert fs.setReplication(file, 2)
    wait_for_types(cluster, fs, file, "ARCHIVE ARCHIVE")
    report = jvm.run_tool("hdfs.tools.DFSck", top, "-storagepolicies", "-files", "-blocks", "-locations").out
    assert f"{'ARCHIVE:2(COLD)':25} {1:10}  {'100.0000%':>20}\n\nAll blocks satisfy" in report
    assert (report.count(",ARCHIVE]"), read(fs, file)) == (2, b"text")


def test_policies_acls_and_attributes_survive_failover_checkpoint_and_restart(cluster, fs, jvm, top):
    def mark(directory):
        assert fs.mkdirs(directory)
        modify_acl(fs, directory, "user:ann:r-x,default:user:bob:rw-")
        fs.setStoragePolicy(directory, "COLD")
        write(fs, f"{directory}/file", b"text")
        for name in ("user.kept", "user.removed"):
            fs.setXAttr(f"{directory}/file", name, b"\0\xff")
        fs.removeXAttr(f"{directory}/file", "user.removed")
        fs.setTimes(f"{directory}/file", -1, 5)
        read(fs, f"{directory}/file")

    def facts():
        paths = [f"{top}/{name}{rest}" for name in ("in-image", "in-journal") for rest in ("", "/file")]
        return [
            (acl(fs, p), xattrs(fs, p), policy(fs, p), fs.getFileStatus(p).getAccessTime()) for p in paths
        ]

    mark(f"{top}/in-image")
    for command in (["-safemode", "enter"], ["-saveNamespace"], ["-safemode", "leave"]):
        assert jvm.run_tool("hdfs.tools.DFSAdmin", *command).code == 0
    mark(f"{top}/in-journal")
    before = facts()
    assert before[3][:3] == ((0o664, "user:bob:rw-,group::r-x"), {"user.kept": b"\0\xff"}, ("COLD", 2))
    assert before[3][3] > 5
    # The first takeover is by a follower, and the second by a NameNode that has loaded its image.
    for _ in range(2):
        active, standby = cluster.roles()
        cluster.kill(active)
        wait_for("a takeover", lambda standby=standby: cluster.state(standby) == "active")
        assert facts() == before
        cluster.restart(active)
