"""MIT's KDC on loopback, with its files in one private directory. Nothing in the realm asks DNS."""

import itertools
import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.support import HOST, PATIENCE_SECONDS, Environment, free_port, is_listening, wait_for

REALM = "STADDLE.TEST"
# The daemons run as hdfs/HOST, which makes this user the superuser.
SUPERUSER = "hdfs"
USERS = (SUPERUSER, "alice", "bob", "carol", "hive")
# In rising order, as hadoop.rpc.protection and dfs.data.transfer.protection name them.
PROTECTIONS = ("authentication", "integrity", "privacy")

CLIENT_SETTINGS = """\
[libdefaults]
  default_realm = {realm}
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_uri_lookup = false
  dns_canonicalize_hostname = false
  qualify_shortname = ""
  rdns = false
  udp_preference_limit = 1
[realms]
  {realm} = {{
    kdc = {address}
  }}
"""

KDC_SETTINGS = """\
[kdcdefaults]
  kdc_listen = {address}
  kdc_tcp_listen = {address}
[realms]
  {realm} = {{
    database_name = {directory}/principals
    key_stash_file = {directory}/stash
  }}
[logging]
  default = FILE:{directory}/kdc.log
"""


class Realm:
    """Has `USERS`, and the services hdfs and HTTP under each name of the loopback address.

    Whoever a client is to be is an environment, to add to that of its process.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.address = f"{HOST}:{free_port()}"
        self._serials = itertools.count()

    def keytab(self, name: str) -> Path:
        """A user's, or "daemons" or "web"."""
        return self.directory / f"{name}.keytab"

    def nobody(self) -> Environment:
        """Knows the realm, and has no ticket."""
        settings = self.directory / "krb5.conf"
        return {
            "KRB5_CONFIG": str(settings),
            "KRB5CCNAME": f"FILE:{self.directory}/no-tickets",
            "KRB5_KTNAME": f"FILE:{self.directory}/no-keys",
            "KRB5_CLIENT_KTNAME": f"FILE:{self.directory}/no-keys",
            "KRB5RCACHEDIR": str(self.directory),
            # Java does not read KRB5_CONFIG.
            "JAVA_TOOL_OPTIONS": f"-Djava.security.krb5.conf={settings}",
        }

    def ticket(self, user: str, seconds: int = 86_400) -> Environment:
        """Has a new ticket cache of that user's."""
        cache = f"FILE:{self.directory}/tickets-{next(self._serials)}"
        self._run("kinit", "-c", cache, "-l", f"{seconds}s", "-k", "-t", str(self.keytab(user)), user)
        return self.nobody() | {"KRB5CCNAME": cache}

    def add(self, keytab: str, *principals: str) -> None:
        """Makes the principals, and puts their keys in the keytab of that name."""
        file = self.keytab(keytab)
        commands = "".join(f'addprinc -randkey {it}\nktadd -k "{file}" {it}\n' for it in principals)
        said = self._run("kadmin.local", typed=commands)
        # Its exit code says nothing about commands that it reads.
        if not file.exists():
            raise RuntimeError(f"kadmin.local made no {file}: {said}")

    def settings(self, protection: str) -> dict[str, str]:
        """What Staddle and Apache HDFS both need for Kerberos, with RPC and data transfer at that level."""
        settings = {
            "hadoop.security.authentication": "kerberos",
            "hadoop.rpc.protection": protection,
            "dfs.block.access.token.enable": "true",
            "dfs.data.transfer.protection": protection,
            "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding",
            "hadoop.http.authentication.type": "kerberos",
        }
        for role in ("namenode", "datanode"):
            settings[f"dfs.{role}.kerberos.principal"] = f"{SUPERUSER}/_HOST@{REALM}"
            settings[f"dfs.{role}.keytab.file"] = str(self.keytab("daemons"))
        for prefix in ("dfs.web", "hadoop.http"):
            # Any in the keytab, since one client asks for the address and another for its name.
            settings[f"{prefix}.authentication.kerberos.principal"] = "*"
            settings[f"{prefix}.authentication.kerberos.keytab"] = str(self.keytab("web"))
        return settings

    def _create(self) -> None:
        self.directory.mkdir(mode=0o700, parents=True)
        for name, text in (("krb5.conf", CLIENT_SETTINGS), ("kdc.conf", KDC_SETTINGS)):
            filled = text.format(realm=REALM, address=self.address, directory=self.directory)
            (self.directory / name).write_text(filled)
        self._run("kdb5_util", "create", "-s", "-P", "only for tests")
        hosts = sorted({HOST, "localhost", socket.gethostbyaddr(HOST)[0].lower()})
        self.add("daemons", *(f"{SUPERUSER}/{host}" for host in hosts))
        self.add("web", *(f"HTTP/{host}" for host in hosts))
        for user in USERS:
            self.add(user, user)

    def _environment(self) -> Environment:
        return os.environ | self.nobody() | {"KRB5_KDC_PROFILE": str(self.directory / "kdc.conf")}

    def _run(self, program: str, *arguments: str, typed: str = "") -> str:
        done = subprocess.run(
            [_find(program), *arguments],
            env=self._environment(),
            input=typed,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=PATIENCE_SECONDS,
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}")
        return done.stdout


@contextmanager
def kdc(directory: Path) -> Iterator[Realm]:
    realm = Realm(directory)
    realm._create()
    process = subprocess.Popen(
        [_find("krb5kdc"), "-n"],
        env=realm._environment(),
        stdin=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )

    def is_up() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"the KDC stopped; see {directory}/kdc.log")
        return is_listening(realm.address)

    try:
        wait_for("the KDC to listen", is_up, pause_seconds=0.02)
        yield realm
    finally:
        process.kill()
        process.wait()


def _find(program: str) -> str:
    """Debian leaves /usr/sbin out of a user's PATH."""
    if found := shutil.which(program) or shutil.which(program, path="/usr/sbin"):
        return found
    raise RuntimeError(f"{program} is missing; install krb5-kdc, krb5-admin-server and krb5-user")
