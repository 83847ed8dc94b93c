"""curl, Hadoop's swebhdfs and the operators' tools, with Kerberos, HTTPS and TLS between the daemons."""

import base64
import re
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest

from datanodes import blocks, down
from drivers import BLOCK, content, names, read, write
from harness.kerberos import SUPERUSER
from harness.support import HOST, wait_for, write_settings


@pytest.fixture(scope="module")
def running(new_secured, realm, over_tls):
    """The JVM has the superuser's ticket."""
    with new_secured("privacy", over_tls, datanodes=2) as cluster:
        store = cluster.directory / "trusted.p12"
        authority = f"{over_tls['staddle.tls.dir']}/ca.pem"
        keytool = ["keytool", "-importcert", "-noprompt", "-file", authority, "-storepass", "public"]
        subprocess.run([*keytool, "-keystore", store], check=True, capture_output=True)
        trust = {"location": str(store), "password": "public", "type": "pkcs12"}
        write_settings(
            cluster.conf_dir / "ssl-client.xml", {f"ssl.client.truststore.{key}": trust[key] for key in trust}
        )
        with cluster.jvm(realm.ticket(SUPERUSER)) as jvm:
            yield cluster, jvm


def new_token(cluster):
    answer = cluster.webhdfs(cluster.realm.ticket("alice"), "GET", "/?op=GETDELEGATIONTOKEN&renewer=alice")
    return answer.json()["Token"]["urlString"]


@pytest.mark.parametrize("credential", ["ticket", "token", "proxy"])
def test_curl_writes_and_reads_as_its_user(cluster, fs, realm, credential):
    who, extra = {
        "ticket": (realm.ticket("alice"), ""),
        "token": (realm.nobody(), f"&delegation={new_token(cluster)}"),
        "proxy": (realm.ticket("hive"), "&doas=alice"),
    }[credential]
    path, data = f"/user/alice/{credential}", content(BLOCK + 1000)
    cluster.webhdfs(who, "PUT", f"{path}?op=CREATE{extra}", sent=data[:1000])
    cluster.webhdfs(who, "POST", f"{path}?op=APPEND{extra}", sent=data[1000:])
    assert cluster.webhdfs(who, "GET", f"{path}?op=OPEN{extra}").body == data
    checksum = cluster.webhdfs(who, "GET", f"{path}?op=GETFILECHECKSUM{extra}").json()["FileChecksum"]
    assert checksum["bytes"].startswith(fs.getFileChecksum(path).getBytes().hex()[:56])
    assert fs.getFileStatus(path).getOwner() == "alice"


def test_the_cookie_stands_for_the_ticket(cluster, realm, tmp_path):
    cluster.webhdfs(realm.ticket("alice"), "GET", "/?op=GETHOMEDIRECTORY", "-c", tmp_path / "cookies")
    answer = cluster.webhdfs(realm.nobody(), "GET", "/?op=GETHOMEDIRECTORY", "-b", tmp_path / "cookies")
    assert answer.json() == {"Path": "/user/alice"}


def test_hadoop_s_swebhdfs(jvm, fs, realm):
    users = jvm.java_class("org.apache.hadoop.security.UserGroupInformation")
    data = content(BLOCK + 1)
    with jvm.acting_as(users.loginUserFromKeytabAndReturnUGI("bob", str(realm.keytab("bob")))):
        web = jvm.file_system(settings={"fs.defaultFS": "swebhdfs://local"})
        write(web, "/user/bob/file", data)
        assert (names(web, "/user/bob"), read(web, "/user/bob/file")) == (["file"], data)
        web.close()
    assert fs.getFileStatus("/user/bob/file").getOwner() == "bob"


def test_a_proxy_user_over_rpc(cluster, jvm, fs, realm):
    users = jvm.java_class("org.apache.hadoop.security.UserGroupInformation")
    hive = users.loginUserFromKeytabAndReturnUGI("hive", str(realm.keytab("hive")))
    with jvm.acting_as(users.createProxyUser("alice", hive)):
        write(jvm.file_system(), "/user/alice/by-hive", b"data")
    assert fs.getFileStatus("/user/alice/by-hive").getOwner() == "alice"
    line = r"ugi=alice \(auth:PROXY\) via hive\S* \(auth:KERBEROS\)\t.*\tsrc=/user/alice/by-hive"
    wait_for("the audit line", lambda: re.search(line, cluster.audit_lines()))


@pytest.mark.parametrize("tools", ["hadoop", "staddle"])
def test_the_superuser_s_tools(cluster, jvm, tmp_path, tools):
    def run(command, *arguments):
        if tools == "staddle":
            return cluster.succeed(cluster.superuser, command, *arguments)
        name = {"dfsadmin": "DFSAdmin", "haadmin": "DFSHAAdmin", "fsck": "DFSck"}[command]
        done = jvm.run_tool(f"hdfs.tools.{name}", *map(str, arguments))
        assert done.code == 0, done
        return done.out

    assert "Live datanodes (2)" in run("dfsadmin", "-report")
    assert "Uptime" in run("dfsadmin", "-getDatanodeInfo", cluster.rpc_address("dn1"))
    assert "is HEALTHY" in run("fsck", "/")
    run("dfsadmin", "-fetchImage", tmp_path)
    assert list(tmp_path.glob("fsimage_*"))
    active, standby = cluster.settled_roles()
    run("haadmin", "-failover", active, standby)
    assert cluster.roles() == (standby, active)


def test_an_image_is_fetched_in_the_name_of_the_proxied_user(cluster, realm, tmp_path):
    for_alice = realm.ticket("hive") | {"HADOOP_PROXY_USER": "alice"}
    done = cluster.run(for_alice, "dfsadmin", "-fetchImage", tmp_path)
    assert (done.code, list(tmp_path.iterdir())) == (255, [])
    assert "Access denied for user alice." in done.err


def test_a_token_is_used_renewed_and_cancelled_after_a_failover(cluster, realm):
    token, alice, nobody = new_token(cluster), realm.ticket("alice"), realm.nobody()
    cluster.webhdfs(alice, "PUT", "/user/alice/kept?op=CREATE", sent=b"kept")
    active, standby = cluster.settled_roles()
    opening = f"/user/alice/kept?op=OPEN&delegation={token}"
    with down(cluster, active):
        wait_for("the takeover", lambda: cluster.state(standby) == "active")
        assert cluster.webhdfs(nobody, "GET", opening, namenode=standby).body == b"kept"
        assert cluster.webhdfs(alice, "GET", "/user/alice/kept?op=OPEN", namenode=standby).body == b"kept"
    assert cluster.webhdfs(alice, "PUT", f"/?op=RENEWDELEGATIONTOKEN&token={token}").json()["long"] > 0
    cluster.webhdfs(alice, "PUT", f"/?op=CANCELDELEGATIONTOKEN&token={token}")
    assert cluster.curl(nobody, cluster.url(standby, f"/webhdfs/v1{opening}")).status == 403


def test_a_client_that_trusts_another_authority_goes_no_further(cluster, foreign_tls):
    done = cluster.run(cluster.superuser, "fsck", "-D", f"staddle.tls.dir={foreign_tls}", "/")
    assert done.code != 0
    assert "certificate" in done.err


def test_nothing_is_served_without_tls(cluster):
    url = f"http://{HOST}:{cluster.http_port(cluster.roles()[0])}/webhdfs/v1/?op=LISTSTATUS"
    assert cluster.curl(cluster.superuser, url).status == 0


def test_no_log_or_page_holds_a_token(cluster, fs, realm):
    token = new_token(cluster)
    cluster.webhdfs(realm.nobody(), "PUT", f"/user/alice/quiet?op=CREATE&delegation={token}", sent=b"data")
    redirect = cluster.webhdfs(realm.ticket("alice"), "GET", "/user/alice/quiet?op=OPEN&noredirect=true")
    assert cluster.curl(realm.nobody(), redirect.json()["Location"]).body == b"data"
    for node in ("nn1", "nn2", "dn1"):
        cluster.curl(realm.nobody(), cluster.url(node, f"/webhdfs/v1/user/bob/x?op=OPEN&delegation={token}"))
    wait_for("the audit line", lambda: "src=/user/bob/x" in cluster.audit_lines())

    password = blocks(fs, "/user/alice/quiet")[0].getBlockToken().getPassword()
    [minted] = parse_qs(urlsplit(redirect.json()["Location"]).query)["delegation"]
    secrets = (token, minted, password.hex(), base64.b64encode(password).decode())
    pages = [cluster.curl(cluster.superuser, cluster.url("nn1", page)) for page in ("/jmx", "/metrics")]
    assert [page.status for page in pages] == [200, 200]
    texts = [cluster.audit_lines(), *(page.body.decode() for page in pages)]
    texts += [cluster.log(node).read_text() for node in cluster.pids()]
    assert not [secret for secret in secrets if any(secret in text for text in texts)]
