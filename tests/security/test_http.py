"""What each page takes under Kerberos, and WebHDFS's tokens, over plain HTTP."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest

from harness.kerberos import REALM
from harness.support import wait_for


@pytest.fixture(scope="module")
def site(new_secured):
    settings = {
        "hadoop.http.authentication.type": "simple",
        "hadoop.security.instrumentation.requires.admin": "true",
        "dfs.cluster.administrators": "bob",
        "dfs.replication": "1",
    }
    with new_secured("authentication", settings, datanodes=1) as started:
        started.succeed(started.realm.ticket("alice"), "fs", "-put", "-", "/user/alice/file", typed="hers")
        started.active = started.roles()[0]
        yield started


def ask(site, user, target, *options, node=None):
    who = site.realm.ticket(user) if user else site.realm.nobody()
    return site.curl(who, site.url(node or site.active, target), *options)


def exception(answer):
    return answer.status, answer.json()["RemoteException"]["exception"]


def token_of_redirect(site):
    location = ask(site, "alice", "/webhdfs/v1/user/alice/file?op=OPEN&noredirect=true").json()["Location"]
    (token,) = parse_qs(urlsplit(location).query)["delegation"]
    assert "user.name" not in location
    return location, token


@pytest.mark.parametrize("node", ["nn1", "jn1", "dn1", "zkfc1"])
def test_probes_are_open_and_figures_are_for_administrators(site, node):
    assert [ask(site, None, path, node=node).status for path in ("/health", "/status")] == [200, 200]
    statuses = [
        ask(site, user, "/metrics?user.name=hdfs", node=node).status
        for user in (None, "alice", "bob", "hdfs")
    ]
    assert statuses == [401, 403, 200, 200]


def test_files_need_a_ticket_though_the_page_does_not(site):
    assert ask(site, None, "/").status == 200
    for target in ("/webhdfs/v1/?op=LISTSTATUS", "/fsck?ugi=hdfs", "/imagetransfer?getimage=1&txid=latest"):
        assert ask(site, None, f"{target}&user.name=hdfs").status == 401
    assert ask(site, "bob", "/webhdfs/v1/?op=GETHOMEDIRECTORY&user.name=hdfs").json() == {"Path": "/user/bob"}


def test_a_challenge_is_audited_only_if_no_ticket_follows(site):
    assert ask(site, "alice", "/webhdfs/v1/answered?op=GETHOMEDIRECTORY", "--anyauth").status == 200

    def is_audited():
        """Refusals have a bounded rate, which earlier tests may have used up."""
        ask(site, None, "/webhdfs/v1/unanswered?op=GETHOMEDIRECTORY")
        return re.search(r"allowed=false.*src=/webhdfs/v1/unanswered", site.audit_lines())

    wait_for("the audit line", is_audited)
    assert "/answered" not in site.audit_lines()


@pytest.mark.parametrize("token", ["?", "AAAA", "TlRMTVNTUAABAAAA"])
def test_what_is_no_ticket_is_refused(site, token):
    answer = ask(site, None, "/webhdfs/v1/?op=LISTSTATUS", "-H", f"Authorization: Negotiate {token}")
    assert exception(answer) == (403, "AccessControlException")


def test_a_cookie_is_its_daemon_s_and_its_user_s_alone(site):
    head = ask(site, "bob", "/metrics", "-D", "-", "-o", "/dev/null").body.decode()
    cookie = re.search(r'Set-Cookie: (hadoop.auth="u=bob&[^"]+"); Path=/; HttpOnly; SameSite=Strict', head)[1]
    assert ask(site, None, "/metrics", "-H", f"Cookie: {cookie}").status == 200
    assert ask(site, None, "/metrics", "-H", f"Cookie: {cookie}", node="dn1").status == 401
    assert ask(site, None, "/metrics", "-H", f"Cookie: {cookie.replace('=bob', '=hdfs')}").status == 401


def test_redirects_share_a_token_until_it_is_cancelled(site):
    location, token = token_of_redirect(site)
    assert token_of_redirect(site)[1] == token
    assert site.curl(site.realm.nobody(), location).body == b"hers"
    renewal = ask(site, "alice", f"/webhdfs/v1/?op=RENEWDELEGATIONTOKEN&token={token}", "-X", "PUT")
    assert exception(renewal) == (403, "AccessControlException")
    assert (
        ask(site, "alice", f"/webhdfs/v1/?op=CANCELDELEGATIONTOKEN&token={token}", "-X", "PUT").status == 200
    )

    def refusal():
        """A standby lets the token in until it hears of that."""
        answer = site.curl(site.realm.nobody(), location)
        return answer.status != 200 and exception(answer)

    assert wait_for("the DataNode to refuse", refusal) == (403, "InvalidToken")
    assert site.curl(site.realm.nobody(), token_of_redirect(site)[0]).body == b"hers"


def test_a_token_acts_as_its_owner_and_earns_no_other(site):
    _, token = token_of_redirect(site)
    home = ask(site, None, f"/webhdfs/v1/?op=GETHOMEDIRECTORY&delegation={token}&user.name=hdfs&doas=bob")
    assert home.json() == {"Path": "/user/alice"}
    assert ask(site, None, f"/webhdfs/v1/?op=GETDELEGATIONTOKEN&delegation={token}").status == 400
    assert ask(site, None, f"/fsck?delegation={token}").status == 401


def test_a_proxy_user_may_name_a_principal(site):
    assert ask(site, "hive", f"/webhdfs/v1/user/alice/file?op=OPEN&doas=alice@{REALM}", "-L").body == b"hers"


def test_a_datanode_takes_neither_a_name_nor_a_ticket(site):
    target = "/webhdfs/v1/user/alice/file?op=OPEN&namenoderpcaddress=local&user.name=alice"
    for user in (None, "alice"):
        assert exception(ask(site, user, target, node="dn1")) == (403, "AccessControlException")
    assert exception(ask(site, None, f"{target}&delegation=AAAAAA", node="dn1")) == (403, "InvalidToken")


def test_an_image_and_fsck_are_for_the_superuser_alone(site):
    image = "/imagetransfer?getimage=1&txid=latest"
    assert exception(ask(site, "bob", image)) == (403, "AccessControlException")
    assert exception(ask(site, "bob", f"{image}&doas=hdfs")) == (403, "AuthorizationException")
    assert b"Superuser privilege is required" in ask(site, "alice", "/fsck?ugi=hdfs&path=/user/alice").body
    assert exception(ask(site, "alice", "/fsck?doas=hdfs")) == (403, "AuthorizationException")
    assert b"is HEALTHY" in ask(site, "hdfs", "/fsck?path=/user/alice").body
