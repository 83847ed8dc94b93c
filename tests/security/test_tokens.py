"""A delegation token's life, through `staddle fetchdt`."""

import stat

import pytest

from drivers import ACCESS_CONTROL
from harness.cluster import NAMENODES
from harness.jvm import JavaError
from harness.kerberos import SUPERUSER
from harness.support import wait_for

HOME = "/user/alice"
STANDBY = "org.apache.hadoop.ipc.StandbyException"


@pytest.fixture(scope="module")
def site(new_secured):
    with new_secured(datanodes=1) as started:
        yield started


def refused(site, who, *arguments):
    done = site.run(who, *arguments)
    assert done.code != 0
    return done.err


def test_a_token_outlives_both_namenodes_and_ends_when_cancelled(site, realm, tmp_path):
    in_image, in_journal = tmp_path / "in-image", tmp_path / "in-journal"
    holders = [site.token("alice", in_image)]
    site.succeed(site.superuser, "dfsadmin", "-saveNamespace")
    holders.append(site.token("alice", in_journal))
    assert stat.S_IMODE(in_image.stat().st_mode) == 0o600
    for namenode in NAMENODES:
        site.kill(namenode)
    for namenode in NAMENODES:
        site.restart(namenode)
    for holder in holders:
        site.succeed(holder, "fs", "-touchz", "relative")

    assert "Renewed token for ha-hdfs:" in site.succeed(realm.ticket("alice"), "fetchdt", "--renew", in_image)
    assert "non-matching renewer" in refused(site, realm.ticket("bob"), "fetchdt", "--renew", in_image)
    assert "not authorized to cancel" in refused(site, realm.ticket("bob"), "fetchdt", "--cancel", in_image)
    site.succeed(holders[0], "fetchdt", "--cancel", in_image)
    assert "can't be found in cache" in refused(site, holders[0], "fs", "-ls", HOME)
    site.succeed(holders[1], "fs", "-ls", HOME)
    for line in (
        "allowed=true\tugi=alice (auth:TOKEN)",
        "cmd=getDelegationToken\tsrc=HDFS_DELEGATION_TOKEN token",
        "allowed=false\tugi=bob@STADDLE.TEST (auth:KERBEROS)",
    ):
        wait_for(line, lambda line=line: line in site.audit_lines())


def test_a_token_neither_prolongs_itself_nor_gets_another(site, realm, tmp_path):
    holder = site.token("alice", tmp_path / "token")
    assert "only with kerberos" in refused(site, holder, "fetchdt", "--renew", tmp_path / "token")
    assert "only with kerberos" in refused(site, holder, "fetchdt", tmp_path / "second")
    assert not (tmp_path / "second").exists()
    with_ticket = holder | realm.ticket("alice")
    site.succeed(with_ticket, "fetchdt", "--renew", tmp_path / "token")


def test_the_superusers_token_makes_no_admin_call_of_another_protocol(site, tmp_path):
    holder = site.token(SUPERUSER, tmp_path / "token")
    assert "takes no delegation token" in refused(site, holder, "dfsadmin", "-refreshUserToGroupsMappings")


def test_a_proxy_user_gets_tokens_only_for_those_it_may_act_for(site, realm, tmp_path):
    file, hive = tmp_path / "token", realm.ticket("hive")
    assert "impersonate bob" in refused(site, hive | {"HADOOP_PROXY_USER": "bob"}, "fetchdt", file)
    site.succeed(hive | {"HADOOP_PROXY_USER": "alice"}, "fetchdt", file)
    printed = site.succeed(realm.nobody(), "fetchdt", "--print", "--verbose", file)
    assert "owner=alice, renewer=, realUser=hive@STADDLE.TEST" in printed
    site.succeed(realm.nobody(), "fs", "-tokenCacheFile", file, "-ls", HOME)
    line = "ugi=alice (auth:PROXY) via hive (auth:TOKEN)"
    wait_for(line, lambda: line in site.audit_lines())


def test_an_observer_serves_a_token_until_it_hears_that_it_is_cancelled(new_secured, realm, tmp_path):
    with new_secured(datanodes=1) as site, site.jvm(realm.nobody()) as jvm:
        (active, observer), file = site.settled_roles(), tmp_path / "token"
        transition = ("haadmin", "-transitionToObserver", "--forcemanual", observer)
        site.succeed(site.superuser, *transition, typed="Y\n")
        holder = site.token("alice", file)
        seen = jvm.java_class("org.apache.hadoop.hdfs.ClientGSIContext").new()

        def owner(path, namenode=observer):
            try:
                return jvm.java_class("Attempts").owner(site.rpc_address(namenode), str(file), seen, path)
            except JavaError as error:
                return error.name

        # A new client learns from its very first reply how far an observer must have come.
        assert owner(HOME, active) == "alice"
        assert seen.getLastSeenStateId() > 0
        wait_for("the observer to know the token", lambda: owner(HOME) == "alice")
        assert owner("/user/bob/file") == ACCESS_CONTROL
        line = "allowed=true\tugi=alice (auth:TOKEN)"
        wait_for(line, lambda: line in site.audit_log(observer).read_text())

        site.succeed(holder, "fetchdt", "--cancel", file)
        wait_for("the observer to hear of that", lambda: owner(HOME) != "alice")
        assert owner(HOME) == STANDBY
