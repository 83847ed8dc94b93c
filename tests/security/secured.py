"""A Kerberized cluster with a home for each user, and the ways to reach it as one of them."""

import json
import subprocess
from contextlib import closing
from typing import NamedTuple

from drivers import BLOCK
from harness.cluster import NAMENODES
from harness.jvm import Jvm
from harness.kerberos import SUPERUSER
from harness.staddle import STEADY_ROLES, KerberizedCluster, run_staddle
from harness.support import HOST, PATIENCE_SECONDS, client_environment

SETTINGS = STEADY_ROLES | {
    "dfs.blocksize": str(BLOCK),
    "hadoop.proxyuser.hive.users": "alice",
    "hadoop.proxyuser.hive.hosts": "*",
}


class Answer(NamedTuple):
    status: int
    body: bytes

    def json(self):
        return json.loads(self.body)


class Secured(KerberizedCluster):
    """Only alice may enter /user/alice, and only bob /user/bob. hive may act for alice.

    A `who` is an environment from the realm, or from `token`.
    """

    def __init__(self, directory, realm, protection, settings, datanodes):
        super().__init__(directory, realm, protection, SETTINGS | settings, datanodes)
        self.realm = realm

    def start(self):
        super().start()
        self.superuser = self.realm.ticket(SUPERUSER)
        homes = {user: f"/user/{user}" for user in ("alice", "bob")}
        self.succeed(self.superuser, "fs", "-mkdir", "-p", *homes.values())
        self.succeed(self.superuser, "fs", "-chmod", "700", *homes.values())
        for user, home in homes.items():
            self.succeed(self.superuser, "fs", "-chown", user, home)

    def run(self, who, *arguments, typed=""):
        """One of Staddle's commands."""
        return run_staddle(self.conf_dir, *map(str, arguments), typed=typed, who=who)

    def succeed(self, who, *arguments, typed=""):
        done = self.run(who, *arguments, typed=typed)
        assert done.code == 0, done.out + done.err
        return done.out

    def token(self, user, file):
        """Has no ticket, but a new delegation token that its owner may renew, in that file."""
        self.succeed(self.realm.ticket(user), "fetchdt", "--renewer", user, file)
        return self.realm.nobody() | {"HADOOP_TOKEN_FILE_LOCATION": str(file)}

    def audit_lines(self):
        """Of both NameNodes."""
        return "".join(self.audit_log(node).read_text() for node in NAMENODES)

    def jvm(self, who):
        """A context."""
        return closing(Jvm(self.conf_dir, self.directory / "java.log", who=who))

    def url(self, node, target):
        scheme = "https" if self.settings.get("dfs.http.policy") == "HTTPS_ONLY" else "http"
        return f"{scheme}://{HOST}:{self.http_port(node)}{target}"

    def curl(self, who, url, *options, sent=None):
        """With --negotiate. It trusts the cluster's authority. With no answer, the status is 0."""
        command = ["curl", "-q", "-sS", "--noproxy", "*", "--negotiate", "-u", ":", "-w", "%{http_code}"]
        if tls := self.settings.get("staddle.tls.dir"):
            command += ["--cacert", f"{tls}/ca.pem"]
        if sent is not None:
            command += ["--data-binary", "@-", "-H", "Content-Type: application/octet-stream"]
        done = subprocess.run(
            [*command, *map(str, options), url],
            env=client_environment(self.conf_dir, who),
            input=sent or b"",
            capture_output=True,
            timeout=PATIENCE_SECONDS,
        )
        return Answer(int(done.stdout[-3:]), done.stdout[:-3] + done.stderr)

    def webhdfs(self, who, method, target, *options, sent=None, namenode=None):
        """A request that must succeed, to the active unless another is named. It follows a redirect."""
        url = self.url(namenode or self.roles()[0], f"/webhdfs/v1{target}")
        answer = self.curl(who, url, "-L", "-X", method, *options, sent=sent)
        assert answer.status in (200, 201), answer
        return answer
