"""What a daemon does with its keytab, and what Staddle's client asks of a server."""

import time

import pytest

from harness.kerberos import REALM, SUPERUSER
from harness.staddle import StaddleCluster, run_staddle
from harness.support import wait_for

RULES = f"RULE:[1:$1@$0](Ann@\\Q{REALM}\\E)s/.*/alice/ DEFAULT"


@pytest.fixture(scope="module")
def site(new_secured):
    with new_secured("integrity", {"hadoop.security.auth_to_local": RULES}, datanodes=1) as started:
        yield started


def test_rules_choose_the_user(site, realm):
    realm.add("Ann", "Ann")
    site.succeed(realm.ticket("Ann"), "fs", "-touchz", "/user/alice/ann")
    assert site.succeed(site.superuser, "fs", "-stat", "%u", "/user/alice/ann") == "alice\n"


def test_a_name_in_the_environment_counts_for_nothing(site, realm):
    done = site.run(realm.ticket("bob") | {"HADOOP_USER_NAME": SUPERUSER}, "fs", "-ls", "/user/alice")
    assert done.code == 1
    assert "user=bob" in done.err


def test_a_setting_may_name_the_ticket_cache(site, realm):
    cache = f"hadoop.security.kerberos.ticket.cache.path={realm.ticket('alice')['KRB5CCNAME']}"
    site.succeed(realm.nobody(), "fs", "-D", cache, "-ls", "/user/alice")


def test_a_client_believes_only_the_principal_that_it_expects(site):
    other = ("-D", f"dfs.namenode.kerberos.principal=other/_HOST@{REALM}")
    done = site.run(site.superuser, "fs", *other, "-ls", "/")
    assert done.code == 1
    assert "Server has invalid Kerberos principal" in done.err
    site.succeed(
        site.superuser, "fs", *other, "-D", "dfs.namenode.kerberos.principal.pattern=hdfs/*", "-ls", "/"
    )


def test_a_client_falls_back_to_simple_only_if_allowed(realm, tmp_path):
    with StaddleCluster(tmp_path / "staddle", {}, datanodes=1) as cluster:
        cluster.roles()
        secure = ("fs", "-D", "hadoop.security.authentication=kerberos")
        done = run_staddle(cluster.conf_dir, *secure, "-ls", "/", who=realm.ticket("alice"))
        assert done.code == 1
        assert "ipc.client.fallback-to-simple-auth-allowed" in done.err
        allowed = ("-D", "ipc.client.fallback-to-simple-auth-allowed=true")
        done = run_staddle(cluster.conf_dir, *secure, *allowed, "-mkdir", "/x", who=realm.ticket("alice"))
        assert "user=alice" in done.err


@pytest.mark.parametrize(
    ("keytab", "words"),
    [("missing", "No such file"), ("alice", f"{SUPERUSER}/")],
    ids=["missing", "another's"],
)
def test_a_daemon_without_its_key_says_so(site, realm, keytab, words):
    wrong = f"dfs.namenode.keytab.file={realm.keytab(keytab)}"
    done = site.run(realm.nobody(), "zkfc", "-D", "dfs.ha.namenode.id=nn1", "-D", wrong)
    assert done.code == 1
    assert f"cannot use the keytab {realm.keytab(keytab)}" in done.err
    assert words in done.err


@pytest.mark.full
def test_daemons_outlast_their_tickets_and_take_new_keys(new_secured, realm):
    """A ZKFC logs in to its NameNode again when that restarts."""
    principal, seconds = f"{SUPERUSER}/brief", 4
    realm.add("brief", principal)
    realm._run("kadmin.local", typed=f"modprinc -maxlife {seconds}s {principal}\n")
    settings = {
        "dfs.namenode.kerberos.principal": principal,
        "dfs.namenode.keytab.file": str(realm.keytab("brief")),
    }
    with new_secured("privacy", settings, datanodes=1) as site:
        active, standby = site.settled_roles()
        expiry = time.monotonic() + seconds + 1
        realm._run("kadmin.local", typed=f'ktadd -k "{realm.keytab("brief")}" {principal}\n')
        wait_for("the tickets to expire", lambda: time.monotonic() > expiry)
        site.kill(active)
        site.restart(active)
        wait_for("the standby to take over", lambda: site.state(standby) == "active")
        site.settled_roles()
        site.kill(standby)
        wait_for("the restarted NameNode to take over", lambda: site.state(active) == "active")
        site.succeed(realm.ticket("alice"), "fs", "-touchz", "/user/alice/file")
