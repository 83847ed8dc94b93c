"""A delegation token's life, through `staddle fetchdt`."""

import stat

import pytest

from harness.cluster import NAMENODES
from harness.kerberos import SUPERUSER
from harness.support import wait_for

HOME = "/user/alice"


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
