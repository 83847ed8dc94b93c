"""What a site configures: groups, proxy users, the audit log and the trash emptier."""

import getpass
import os
import re
import signal
import time
from contextlib import closing

import pytest

from drivers import ACCESS_CONTROL, NOT_FOUND, build, names, throws, write
from harness.staddle import run_staddle
from harness.support import wait_for, write_settings
from web import Web, address

AUTHORIZATION = "org.apache.hadoop.security.authorize.AuthorizationException"
SUPERUSER = getpass.getuser()
LINE = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} INFO FSNamesystem\.audit: (allowed=.*)")
STATIC_GROUPS = "hadoop.user.group.static.mapping.overrides"


@pytest.fixture(scope="module")
def audit_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("audit")


@pytest.fixture(scope="module")
def running(new_cluster, audit_dir):
    settings = {
        STATIC_GROUPS: "ann=staff,web;bob=",
        "hadoop.proxyuser.hive.groups": "staff",
        "hadoop.proxyuser.hive.hosts": "127.0.0.0/8",
        "hadoop.proxyuser.far.users": "*",
        "hadoop.proxyuser.far.hosts": "192.0.2.1",
        "hadoop.caller.context.enabled": "true",
        "dfs.namenode.audit.log.debug.cmdlist": "isFileClosed",
        "staddle.namenode.audit.dir": str(audit_dir),
        "dfs.replication": "1",
    }
    with new_cluster(settings, datanodes=1) as started:
        yield started


@pytest.fixture
def proxied(jvm):
    return lambda user, proxy: closing(jvm.java_class("Callers").proxied(user, proxy))


def audit_lines(directory):
    """Each whole line's fields."""
    lines = [line for log in directory.iterdir() for line in log.read_text().split("\n")[:-1]]
    lines.sort(key=lambda line: line.partition(" INFO ")[0])
    return [dict(field.split("=", 1) for field in LINE.fullmatch(line)[1].split("\t")) for line in lines]


@pytest.fixture
def audited(audit_dir, fs, top):
    """Gives some fields of the lines about paths under `top`, with `top` left out."""

    def collect(*keys):
        fs.exists(f"{top}-end")
        wait_for("the last line", lambda: any(it["src"] == f"{top}-end" for it in audit_lines(audit_dir)))
        lines = [line for line in audit_lines(audit_dir) if f"{top}/" in line["src"]]
        return [" ".join(line.get(key, "-") for key in keys).replace(top, "") for line in lines]

    return collect


def test_groups(jvm):
    assert jvm.run_tool("hdfs.tools.GetGroups", "ann", "bob").out == "ann : staff web\nbob :\n"


def test_a_proxy_acts_only_for_its_users_and_from_its_hosts(fs, proxied, top):
    fs.setPermission(top, 0o777)
    with proxied("ann", "hive") as ann:
        assert ann.mkdirs(f"{top}/made")
    assert fs.getFileStatus(f"{top}/made").getOwner() == "ann"
    for user, proxy, refusal in [
        ("bob", "hive", "User: hive is not allowed to impersonate bob"),
        (SUPERUSER, "bob", f"User: bob is not allowed to impersonate {SUPERUSER}"),
        ("ann", "far", "Unauthorized connection for super-user: far from IP "),
    ]:
        with proxied(user, proxy) as refused, throws(AUTHORIZATION, refusal):
            refused.mkdirs(f"{top}/refused")
    assert names(fs, top) == ["made"]


@pytest.mark.staddle_only
def test_a_refresh_reads_the_settings_again(cluster, jvm, proxied, top):
    site = cluster.conf_dir / "hdfs-site.xml"
    original, extra = site.read_text(), cluster.conf_dir / "extra.xml"
    include = '<xi:include xmlns:xi="http://www.w3.org/2001/XInclude" href="extra.xml"/></configuration>'

    def refresh(settings):
        write_settings(extra, settings)
        commands = ("-refreshUserToGroupsMappings", "-refreshSuperUserGroupsConfiguration")
        return [jvm.run_tool("hdfs.tools.DFSAdmin", command) for command in commands]

    try:
        site.write_text(original.replace("</configuration>", include))
        allowed = {"hadoop.proxyuser.hue.groups": "new", "hadoop.proxyuser.hue.hosts": "localhost"}
        assert [done.code for done in refresh(allowed | {STATIC_GROUPS: "bob=new"})] == [0, 0]
        for done in refresh({"hadoop.proxyuser.hue.hosts": "10.0.0.0/99"}):
            assert done.code == 255
            assert f"The old settings stay in force: {extra}, line " in done.err
            assert 'hadoop.proxyuser.hue.hosts is "10.0.0.0/99"' in done.err
        with proxied("bob", "hue") as bob:
            assert bob.exists(top)
    finally:
        refresh({})
        site.write_text(original)


@pytest.mark.staddle_only
def test_audited_commands(fs, namenode, top, audited):
    path, parent = f"{top}/dir/file", f"{top}/dir"
    write(fs, path, b"x")
    assert fs.mkdirs(parent)
    fs.open(path).close()
    fs.append(path).close()
    fs.isFileClosed(path)
    fs.setOwner(path, "ann", "staff")
    fs.setPermission(parent, 0o1777)
    fs.removeAcl(path)
    fs.setXAttr(path, "user.a", b"b")
    fs.listStatus(parent)
    fs.getContentSummary(parent)
    assert fs.rename(path, f"{top}/moved")
    assert not fs.rename(path, f"{top}/moved")
    fs.rename(f"{top}/moved", path, ["OVERWRITE"])
    namenode.getFileInfo(f"{top}/absent")
    with throws(NOT_FOUND):
        fs.setPermission(f"{top}/absent", 0)
    assert fs.delete(parent, True)
    assert not fs.delete(parent, True)

    made = f"{SUPERUSER}:supergroup"
    assert audited("allowed", "cmd", "src", "dst", "perm") == [
        f"true create /dir/file null {made}:rw-r--r--",
        f"true mkdirs /dir null {made}:rwxr-xr-x",
        "true open /dir/file null null",
        "true append /dir/file null null",
        "true setOwner /dir/file null ann:staff:rw-r--r--",
        f"true setPermission /dir null {made}:rwxrwxrwt",
        "true removeAcl /dir/file null ann:staff:rw-r--r--",
        "true setXAttr /dir/file null ann:staff:rw-r--r--",
        "true listStatus /dir null null",
        "true contentSummary /dir null null",
        "true rename /dir/file /moved ann:staff:rw-r--r--",
        "true rename (options=[OVERWRITE]) /moved /dir/file ann:staff:rw-r--r--",
        "true getfileinfo /absent null null",
        "true delete /dir null null",
        "false delete /dir null null",
    ]


@pytest.mark.staddle_only
def test_audited_snapshots_and_quotas(fs, top, audited):
    path, kept = f"{top}/dir", 2**63 - 1
    assert fs.mkdirs(path)
    fs.setQuota(path, 10, kept)
    fs.setQuota(path, kept, -1)
    fs.setStoragePolicy(path, "COLD")
    fs.allowSnapshot(path)
    fs.createSnapshot(path, "a")
    fs.renameSnapshot(path, "a", "b")
    fs.getSnapshotDiffReport(path, "b", "")
    fs.deleteSnapshot(path, "b")
    fs.disallowSnapshot(path)

    assert audited("cmd", "src", "dst")[1:] == [
        "setQuota /dir null",
        "clearSpaceQuota /dir null",
        "setStoragePolicy /dir null",
        "allowSnapshot /dir null",
        "createSnapshot /dir /dir/.snapshot/a",
        "renameSnapshot /dir/.snapshot/a /dir/.snapshot/b",
        "computeSnapshotDiff /dir/.snapshot/b /dir",
        "deleteSnapshot /dir/.snapshot/b null",
        # The client looks for a trash first.
        "listStatus /dir/.Trash null",
        "disallowSnapshot /dir null",
    ]


@pytest.mark.staddle_only
def test_audited_batched_listings(fs, connect, proxied, top, audited):
    build(fs, top, "open/ closed/")
    fs.setPermission(f"{top}/closed", 0o700)
    paths = [f"{top}/{name}" for name in ("open", "absent", "closed")]
    connect("bob").getClient().getNamenode().getBatchedListing(paths, b"", False)
    with proxied("bob", "hive") as refused, throws(AUTHORIZATION):
        refused.getClient().batchedListPaths(paths * 1000, b"", False)

    lines = [line for line in audited("cmd", "allowed", "src") if line.startswith("listStatus")]
    assert lines == ["listStatus true /open", "listStatus false /closed", "listStatus false /open"]


@pytest.mark.staddle_only
def test_audited_callers(cluster, jvm, fs, connect, proxied, top, audited):
    contexts = jvm.java_class("org.apache.hadoop.ipc.CallerContext")
    contexts.setCurrent(None)
    with throws(ACCESS_CONTROL):
        connect("bob").mkdirs(f"{top}/é\tcmd=x\n")
    with proxied("ann", "hive") as ann:
        ann.exists(f"{top}/proxied")
    builder = jvm.java_class("org.apache.hadoop.ipc.CallerContext$Builder").new("job_1")
    contexts.setCurrent(builder.setSignature(b"signed").build())
    fs.exists(f"{top}/job")
    contexts.setCurrent(None)
    fs.setOwner(top, "ann", None)
    web = Web(address(cluster, cluster.roles()[0]))
    assert web.ask("PUT", f"{top}/checked?op=MKDIRS&user.name=hive&doas=ann").status == 200
    jvm.run_tool("hdfs.tools.DFSck", f"{top}/checked")

    wait_for("fsck's line", lambda: "fsck" in audited("cmd"))
    own = f"{SUPERUSER} (auth:SIMPLE) /127.0.0.1"
    lines = audited("allowed", "ugi", "ip", "cmd", "src", "proto", "callerContext")
    assert lines[:4] == [
        r"false bob (auth:SIMPLE) /127.0.0.1 mkdirs /\u00E9\tcmd=x\n rpc -",
        "true ann (auth:PROXY) via hive (auth:SIMPLE) /127.0.0.1 getfileinfo /proxied rpc -",
        f"true {own} getfileinfo /job rpc job_1:signed",
        "true ann (auth:PROXY) via hive (auth:SIMPLE) /127.0.0.1 mkdirs /checked webhdfs -",
    ]
    assert lines[-1] == f"true {own} fsck /checked null -"


@pytest.mark.staddle_only
def test_the_emptier_checkpoints_and_expires_every_trash_through_a_stop(new_cluster, tmp_path):
    settings = {
        "fs.trash.interval": "1440",
        "fs.trash.checkpoint.interval": "1s",
        "staddle.namenode.audit.dir": str(tmp_path),
        "staddle.namenode.audit.max-file-size": "4k",
        "staddle.namenode.audit.max-backups": "10000",
        "dfs.namenode.audit.log.debug.cmdlist": "listStatus",
        "dfs.ls.limit": "2",
    }
    with new_cluster(settings, datanodes=1) as (cluster, jvm):
        fs = jvm.file_system(settings={"dfs.client.failover.sleep.base.millis": "20"})
        assert fs.getServerDefaults().getTrashInterval() == 1440
        fresh, stale = (
            time.strftime("%y%m%d%H%M%S", time.localtime(time.time() - h * 3600)) for h in (22, 26)
        )
        build(fs, "/user", "a-file bare/")
        fs.create("/user/bare/.Trash").close()

        def emptied(user):
            """Moves a whole home into place, so that no pass sees half of it."""
            trash = f"/user/{user}/.Trash"
            build(fs, f"/{user}/.Trash", f"Current/kept/ {fresh}/ {stale}/old/ {stale}-1/ notes/")
            assert fs.rename(f"/{user}", "/user")
            wait_for("a pass", lambda: not fs.exists(f"{trash}/Current"))
            kept, made, stray = names(fs, trash)
            assert (kept, stray, names(fs, f"{trash}/{made}")) == (fresh, "notes", ["kept"])
            assert re.fullmatch(r"\d{12}", made)

        emptied("ann")
        active, _ = cluster.roles()
        for number in range(100):
            fs.exists(f"/probe{number}")
        os.kill(cluster.pids()[active], signal.SIGTERM)
        emptied("bob")
        assert run_staddle(cluster.conf_dir, "cluster", "stop", "--dir", str(cluster.directory)).code == 0

    lines = audit_lines(tmp_path)
    assert {f"/probe{number}" for number in range(100)} <= {line["src"] for line in lines}
    deleted = {line["src"] for line in lines if line["cmd"] == "delete"}
    assert deleted == {f"/user/{user}/.Trash/{stale}{end}" for user in ("ann", "bob") for end in ("", "-1")}
    assert max(log.stat().st_size for log in tmp_path.iterdir()) <= 4096
