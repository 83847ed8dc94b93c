"""Every interface against every credential that must not open it: the answer, and the logged line."""

import os
import re
from contextlib import ExitStack
from functools import partial
from unittest import mock

import pytest

from attempts import ACCEPTED, FILE, Scene
from datanodes import blocks
from drivers import ACCESS_CONTROL, IO, GoClient, NativeClient, Shell, throws, write
from harness.support import wait_for, write_settings

AUTHORIZATION = "org.apache.hadoop.security.authorize.AuthorizationException"
INVALID_TOKEN = "org.apache.hadoop.security.token.SecretManager$InvalidToken"
INVALID_BLOCK_TOKEN = "org.apache.hadoop.hdfs.security.token.block.InvalidBlockTokenException"
SASL = "javax.security.sasl.SaslException"
UNAUTHORIZED, FORBIDDEN = f"401 {ACCESS_CONTROL}", f"403 {ACCESS_CONTROL}"

SETTINGS = {
    "security.client.protocol.acl.blocked": "carol",
    # It leaves the realm on, which no user's name may have.
    "hadoop.security.auth_to_local": "RULE:[1:$1@$0](nameless@.*) DEFAULT",
}
BRIEF = {"dfs.namenode.delegation.token.max-lifetime": "1s", "dfs.block.access.token.lifetime": "2s"}

# For each interface: whose log records a refusal, and for each credential the answer and a pattern for that
# line. "nothing" claims to be the superuser. A bare name has that user's ticket, and "A as B" is a proxy
# user. Hadoop's client offers no token to the HA protocols.
BLOCK_TOKENS = {
    "no token at all": (INVALID_BLOCK_TOKEN, "without a block token"),
    "expired block token": (INVALID_BLOCK_TOKEN, "alice.*expired"),
    "forged block token": (INVALID_BLOCK_TOKEN, "wrong password"),
    "bob's block token": (INVALID_BLOCK_TOKEN, "bob.*is for blk_"),
}
DELEGATION_OVER_HTTP = {
    "nothing": (UNAUTHORIZED, "no Kerberos ticket"),
    "expired token": (f"403 {INVALID_TOKEN}", "TOKEN.*expired"),
    "cancelled token": (f"403 {INVALID_TOKEN}", "TOKEN.*cancelled"),
    "forged token": (f"403 {INVALID_TOKEN}", "TOKEN.*password"),
}
NOT_A_DAEMON = {
    "no certificate": ("hung up", "it has no certificate"),
    "wrong certificate": ("hung up", "from another authority"),
    "cluster secret": ("verdict 2", "one end has certificates"),
}
NO_TICKET = {
    "nothing": (UNAUTHORIZED, "no Kerberos ticket"),
    "alice's token": (UNAUTHORIZED, "no Kerberos ticket"),
}
TABLE = {
    ("namenode_open", "audit"): {
        "nothing": (ACCESS_CONTROL, "SIMPLE.*cmd=authenticate"),
        "expired token": (INVALID_TOKEN, "TOKEN.*expired"),
        "cancelled token": (INVALID_TOKEN, "TOKEN.*cancelled"),
        "forged token": (SASL, "TOKEN.*password"),
        "bob": (ACCESS_CONTROL, f"bob.*KERBEROS.*cmd=open\tsrc={FILE}"),
        "bob's token": (ACCESS_CONTROL, f"bob.*TOKEN.*cmd=open\tsrc={FILE}"),
        "bob as alice": (AUTHORIZATION, "alice.*via bob"),
        "hive as hdfs": (AUTHORIZATION, "hdfs.*via hive"),
        "carol": (AUTHORIZATION, "carol"),
    },
    ("namenode_admin", "audit"): {
        "nothing": (ACCESS_CONTROL, "SIMPLE.*cmd=authenticate"),
        "cancelled token": (INVALID_TOKEN, "TOKEN.*cancelled"),
        "alice": (ACCESS_CONTROL, "alice.*cmd=refreshNodes"),
        "alice's token": (ACCESS_CONTROL, "alice.*TOKEN.*cmd=refreshNodes"),
    },
    ("namenode_new_token", "audit"): {"alice's token": (IO, "alice.*TOKEN.*cmd=getDelegationToken")},
    ("namenode_ha", "audit"): {
        "nothing": (ACCESS_CONTROL, "SIMPLE.*cmd=authenticate"),
        "alice": (ACCESS_CONTROL, "alice.*cmd=transitionToActive"),
    },
    ("namenode_peer", "audit"): NOT_A_DAEMON,
    ("journalnode_peer", "jn1"): NOT_A_DAEMON,
    ("datanode_peer", "dn1"): NOT_A_DAEMON,
    ("zkfc_cede", "zkfc"): {"nothing": (ACCESS_CONTROL, "SIMPLE"), "alice": (ACCESS_CONTROL, "alice")},
    ("datanode_length", "dn1"): {
        "nothing": (ACCESS_CONTROL, "SIMPLE"),
        "alice": (ACCESS_CONTROL, "alice.*Superuser"),
        "expired block token": (INVALID_TOKEN, "expired"),
        "forged block token": (SASL, "password"),
        "bob's block token": (INVALID_TOKEN, "bob.*is for blk_"),
    },
    ("datanode_admin", "dn1"): {
        "nothing": (ACCESS_CONTROL, "SIMPLE"),
        "alice": (ACCESS_CONTROL, "alice.*evictWriters"),
        "alice's block token": (ACCESS_CONTROL, "alice.*evictWriters"),
    },
    ("block_read", "dn1"): BLOCK_TOKENS | {"nothing": (INVALID_BLOCK_TOKEN, "needs a SASL handshake")},
    ("block_checksum", "dn1"): BLOCK_TOKENS,
    ("block_write", "dn1"): BLOCK_TOKENS | {"alice's block token": (INVALID_BLOCK_TOKEN, "not allow WRITE")},
    ("block_copy", "dn1"): BLOCK_TOKENS | {"alice's block token": (INVALID_BLOCK_TOKEN, "not allow COPY")},
    ("webhdfs_open", "audit"): DELEGATION_OVER_HTTP
    | {
        "bob": (FORBIDDEN, f"bob.*KERBEROS.*src={FILE}.*proto=webhdfs"),
        "bob's token": (FORBIDDEN, f"bob.*TOKEN.*src={FILE}.*proto=webhdfs"),
        "bob as alice": (f"403 {AUTHORIZATION}", "alice.*via bob"),
        "carol": (f"403 {AUTHORIZATION}", "carol"),
    },
    ("webhdfs_admin", "audit"): {"alice": (FORBIDDEN, "alice.*cmd=allowSnapshot")},
    ("webhdfs_datanode", "dn1"): DELEGATION_OVER_HTTP
    | {"nothing": (FORBIDDEN, "TOKEN"), "forged token": (f"403 {SASL}", "TOKEN.*password")},
    ("webhdfs_datanode", "audit"): {"bob's token": (FORBIDDEN, f"bob.*TOKEN.*src={FILE}")},
    ("fsck", "audit"): NO_TICKET | {"alice": ("200 denied", "alice.*cmd=fsck")},
    ("image", "audit"): NO_TICKET | {"alice": (FORBIDDEN, "alice.*cmd=imagetransfer")},
    ("namenode_metrics", "audit"): NO_TICKET,
    ("datanode_metrics", "dn1"): NO_TICKET,
    ("journalnode_metrics", "jn1"): NO_TICKET,
    ("zkfc_metrics", "zkfc"): NO_TICKET,
}
ROWS = [
    pytest.param(interface, recorder, credential, *expected, id=f"{interface}-{credential}")
    for (interface, recorder), cases in TABLE.items()
    for credential, expected in cases.items()
]

# Shows that it is the credential which is refused above, and not the way of asking. Writes to a block are
# left to the tests of clients.
ALLOWED = {
    "namenode_open": ["alice", "alice's token", "hive as alice"],
    "namenode_admin": ["hdfs"],
    "namenode_new_token": ["alice"],
    "namenode_ha": ["hdfs"],
    "zkfc_cede": ["hdfs"],
    "datanode_admin": ["hdfs"],
    **{f"{role}_peer": ["certificate"] for role in ("namenode", "datanode", "journalnode")},
    "datanode_length": ["alice's block token"],
    "block_read": ["alice's block token"],
    "block_checksum": ["alice's block token"],
    "webhdfs_open": ["alice", "alice's token", "hive as alice"],
    "webhdfs_admin": ["hdfs"],
    "webhdfs_datanode": ["alice's token"],
    "fsck": ["hdfs"],
    "image": ["hdfs"],
    **{f"{role}_metrics": ["alice"] for role in ("namenode", "datanode", "journalnode", "zkfc")},
}


@pytest.fixture(scope="module")
def scenes(new_secured, realm, over_tls, foreign_tls):
    """The usual one, and one whose tokens soon expire. Their JVM has no ticket."""
    with ExitStack() as stack:
        clusters = [
            stack.enter_context(new_secured("privacy", over_tls | settings, datanodes=1))
            for settings in (SETTINGS, BRIEF)
        ]
        jvm = stack.enter_context(clusters[0].jvm(realm.nobody()))
        yield [Scene(cluster, jvm, foreign_tls) for cluster in clusters]


@pytest.fixture
def cluster(scenes):
    return scenes[0].cluster


@pytest.mark.parametrize(("interface", "recorder", "credential", "answer", "pattern"), ROWS)
def test_is_refused_and_recorded(scenes, interface, recorder, credential, answer, pattern):
    scene = scenes[credential.startswith("expired")]
    log = scene.log_of(recorder)
    before = len(log.read_text())

    def is_recorded():
        assert getattr(scene, interface)(credential) == answer
        return re.search(f"allowed=false.*{pattern}", log.read_text()[before:])

    # A daemon writes only so many refusals a second, so it may take another try.
    wait_for(f"a line with {pattern!r} in {log}", is_recorded, patience_seconds=60)


@pytest.mark.parametrize(
    ("interface", "credential"), [(name, credential) for name in ALLOWED for credential in ALLOWED[name]]
)
def test_is_allowed(scenes, interface, credential):
    assert getattr(scenes[0], interface)(credential) == ACCEPTED


def test_the_refused_changed_nothing(scenes, cluster):
    assert cluster.roles()[0] == scenes[0].active
    assert cluster.succeed(cluster.realm.ticket("alice"), "fs", "-cat", FILE) == "alice"


def test_a_client_without_a_ticket_says_so(scenes, cluster):
    nobody = cluster.realm.nobody()
    for shell, words in (
        (Shell.of_hadoop(scenes[0].jvm), "Client cannot authenticate via:[TOKEN, KERBEROS]"),
        (Shell.of_staddle(cluster.conf_dir, nobody), "kinit"),
    ):
        done = shell.run("-cat", FILE)
        assert (done.code, done.out) == (1, "")
        assert words in done.err
    with mock.patch.dict(os.environ, nobody), pytest.raises(RuntimeError, match="GSSAPI"):
        NativeClient(cluster.conf_dir).names("/")


def test_a_command_with_an_expired_ticket_asks_for_kinit(cluster):
    brief = cluster.realm.ticket("alice", seconds=2)
    # One that expires within a handshake is refused in the library's words.
    done = wait_for("the advice", lambda: "kinit" in (it := cluster.run(brief, "fs", "-ls")).err and it)
    assert (done.code, done.out) == (1, "")


def test_a_principal_that_the_rules_give_no_name(scenes, cluster):
    cluster.realm.add("nameless", "nameless")
    nameless = cluster.realm.ticket("nameless")
    assert scenes[0].webhdfs_open("nameless") == FORBIDDEN
    assert GoClient(cluster.conf_dir, who=nameless).run("ls", "/").returncode == 1
    for protocol in ("rpc", "webhdfs"):
        line = f"allowed=false.*KERBEROS.*proto={protocol}\treason=.*nameless"
        wait_for("the audit line", lambda line=line: re.search(line, cluster.audit_lines()))


def test_a_datanode_wants_a_block_token_with_the_default_settings(new_cluster):
    with new_cluster(datanodes=1) as (_, jvm):
        fs, java = jvm.file_system(), jvm.java_class("Attempts")
        write(fs, "/one", b"one")
        write(fs, "/other", b"other")
        [one], [other] = blocks(fs, "/one"), blocks(fs, "/other")
        read = partial(java.transfer, "readBlock", one.getLocations()[0].getXferAddr(), one.getBlock(), None)
        assert read(one.getBlockToken()) == b"one"
        for token in (None, other.getBlockToken(), java.forged(one.getBlockToken())):
            with throws(INVALID_BLOCK_TOKEN):
                read(token)


def test_a_client_that_is_not_set_up_for_kerberos_is_told(scenes, cluster, tmp_path):
    write_settings(tmp_path / "core-site.xml", {"fs.defaultFS": f"hdfs://{scenes[0].namenode}"})
    assert "SIMPLE authentication is not enabled" in Shell.of_staddle(tmp_path).run("-ls", "/").err
    # It puts its own words in the place of any AccessControlException.
    assert GoClient(tmp_path).run("ls", "/").stderr == b"open /: permission denied\n"


def test_the_go_client_s_unprotected_calls_are_refused_by_default(cluster):
    assert GoClient(cluster.conf_dir, who=cluster.realm.ticket("alice")).run("ls", "/").returncode == 1
    wait_for("the audit line", lambda: "staddle.rpc.unwrapped-calls.allowed" in cluster.audit_lines())


@pytest.mark.parametrize("key", ["hadoop.rpc.protection", "dfs.data.transfer.protection"])
def test_a_client_cannot_lower_the_protection(cluster, key):
    done = cluster.run(cluster.realm.ticket("alice"), "fs", "-D", f"{key}=authentication", "-cat", FILE)
    assert (done.code, done.out) == (1, "")
    assert "no protection in common" in done.err
