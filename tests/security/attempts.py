"""One way to try each of a cluster's interfaces, with any credential. Each gives what it was answered."""

import socket
import ssl
import time
from contextlib import contextmanager
from functools import partial

from datanodes import blocks
from harness.jvm import JavaError
from harness.kerberos import SUPERUSER
from harness.support import HOST, PATIENCE_SECONDS, wait_for

FILE, OTHER_FILE = "/user/alice/file", "/user/bob/file"
ACCEPTED = "accepted"

# What a daemon opens with, before the byte of its method.
PEER_GREETING = b"\xd5peer\x01"


class Scene:
    """Attempts on alice's file and on the cluster that holds it. Any JVM of the realm will do."""

    def __init__(self, cluster, jvm, foreign_tls):
        self.cluster, self.jvm, self.foreign_tls = cluster, jvm, foreign_tls
        self.java = jvm.java_class("Attempts")
        self.users = jvm.java_class("org.apache.hadoop.security.UserGroupInformation")
        self.active = cluster.settled_roles()[0]
        self.namenode = cluster.rpc_address(self.active)
        self.zkfc = self.active.replace("nn", "zkfc")
        self.clients = {}
        for user, path in (("alice", FILE), ("bob", OTHER_FILE)):
            put = partial(cluster.run, cluster.realm.ticket(user), "fs", "-put", "-f", "-", path, typed=user)
            # Where block tokens are brief, one may expire on its way.
            wait_for("a write", lambda put=put: put().code == 0)
            with jvm.acting_as(self._logged_in(user)):
                self.clients[user] = self._connect()
        [self.located] = blocks(self.clients["alice"], FILE)

    def log_of(self, recorder):
        """The active's audit log for "audit", and otherwise a daemon's own log."""
        if recorder == "audit":
            return self.cluster.audit_log(self.active)
        return self.cluster.log(self.zkfc if recorder == "zkfc" else recorder)

    def _connect(self):
        return self.jvm.file_system(settings={"fs.defaultFS": f"hdfs://{self.namenode}"})

    def _logged_in(self, user):
        return self.users.loginUserFromKeytabAndReturnUGI(user, str(self.cluster.realm.keytab(user)))

    # The credentials.

    def _token(self, credential):
        """The delegation token or block token that the credential names."""
        quality, _, kind = credential.partition(" ")
        client, path = (
            (self.clients["bob"], OTHER_FILE) if quality == "bob's" else (self.clients["alice"], FILE)
        )
        token = (
            blocks(client, path)[0].getBlockToken()
            if kind == "block token"
            else client.getDelegationToken("")
        )
        if quality == "cancelled":
            client.getClient().getNamenode().cancelDelegationToken(token)
        elif quality == "expired":
            self._outlast(token, kind)
        return self.java.forged(token) if quality == "forged" else token

    def _outlast(self, token, kind):
        claims = token.decodeIdentifier()
        last_millis = claims.getExpiryDate() if kind == "block token" else claims.getMaxDate()
        wait_for("the token to expire", lambda: time.time() * 1000 > last_millis + 1)

    @contextmanager
    def _as(self, credential, address):
        if credential == "nothing":
            self.java.useAuthentication("simple")
            user = self.users.createRemoteUser(SUPERUSER)
        elif credential.endswith("token"):
            user = self.java.holder(self._token(credential), address)
        elif " as " in credential:
            proxy, name = credential.split(" as ")
            user = self.users.createProxyUser(name, self._logged_in(proxy))
        else:
            user = self._logged_in(credential)
        try:
            with self.jvm.acting_as(user):
                yield
        finally:
            self.java.useAuthentication("kerberos")

    # The transports.

    def _call(self, credential, address, work):
        with self._as(credential, address):
            return _outcome(partial(work, address))

    def _get(self, credential, node, target, method="GET"):
        realm = self.cluster.realm
        if credential == "nothing":
            who, query = realm.nobody(), f"user.name={SUPERUSER}"
        elif credential.endswith("token"):
            who, query = realm.nobody(), f"delegation={self._token(credential).encodeToUrlString()}"
        else:
            user, _, other = credential.partition(" as ")
            who, query = realm.ticket(user), f"doas={other or user}"
        answer = self.cluster.curl(who, self.cluster.url(node, f"{target}&{query}"), "-X", method)
        # As in HDFS, fsck reports a failure in its text.
        if answer.status == 200 and b"Superuser privilege is required" in answer.body:
            return "200 denied"
        if answer.status in (200, 307):
            return ACCEPTED
        return f"{answer.status} {answer.json()['RemoteException']['javaClassName']}"

    def _transfer(self, operation, credential):
        """But for "nothing" and "expired block token", a good token makes the handshake."""
        login = None if credential == "nothing" else self._token("alice's block token")
        token = self._token(credential) if credential.endswith("token") else None
        if credential.startswith("expired"):
            login = token
        address = self.located.getLocations()[0].getXferAddr()
        return _outcome(
            partial(self.java.transfer, operation, address, self.located.getBlock(), login, token)
        )

    def _pose_as_daemon(self, node, credential):
        port = int(self.cluster.rpc_address(node).rpartition(":")[2])
        with socket.create_connection((HOST, port), PATIENCE_SECONDS) as plain:
            plain.sendall(PEER_GREETING + (b"s" if credential == "cluster secret" else b"c"))
            if (verdict := plain.recv(1)) != b"\0":
                return f"verdict {verdict[0]}"
            # It takes any server, so the refusal is the server's.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            own_tls = self.cluster.settings["staddle.tls.dir"]
            if directory := {"certificate": own_tls, "wrong certificate": self.foreign_tls}.get(credential):
                context.load_cert_chain(f"{directory}/cert.pem", f"{directory}/key.pem")
            with context.wrap_socket(plain) as secure:
                try:
                    secure.sendall(b"\1")
                    return ACCEPTED if secure.recv(1) == b"\0" else "hung up"
                except (ssl.SSLError, ConnectionError):
                    # A reset can overtake the alert.
                    return "hung up"

    # The interfaces.

    def namenode_open(self, credential):
        return self._call(credential, self.namenode, lambda _: self._connect().open(FILE).close())

    def namenode_admin(self, credential):
        return self._call(credential, self.namenode, lambda _: self._connect().refreshNodes())

    def namenode_new_token(self, credential):
        return self._call(credential, self.namenode, lambda _: self._connect().getDelegationToken(""))

    def namenode_ha(self, credential):
        return self._call(credential, self.namenode, self.java.makeActive)

    def namenode_peer(self, credential):
        return self._pose_as_daemon(self.active, credential)

    def journalnode_peer(self, credential):
        return self._pose_as_daemon("jn1", credential)

    def datanode_peer(self, credential):
        return self._pose_as_daemon("dn1", credential)

    def zkfc_cede(self, credential):
        return self._call(credential, self.cluster.rpc_address(self.zkfc), self.java.cedeActive)

    def datanode_length(self, credential):
        block = self.located.getBlock()
        return self._call(
            credential, self.cluster.rpc_address("dn1"), lambda at: self.java.visibleLength(at, block)
        )

    def datanode_admin(self, credential):
        return self._call(credential, self.cluster.rpc_address("dn1"), self.java.evictWriters)

    def block_read(self, credential):
        return self._transfer("readBlock", credential)

    def block_checksum(self, credential):
        return self._transfer("blockChecksum", credential)

    def block_write(self, credential):
        return self._transfer("writeBlock", credential)

    def block_copy(self, credential):
        return self._transfer("transferBlock", credential)

    def webhdfs_open(self, credential):
        return self._get(credential, self.active, f"/webhdfs/v1{FILE}?op=OPEN")

    def webhdfs_admin(self, credential):
        return self._get(credential, self.active, "/webhdfs/v1/user?op=ALLOWSNAPSHOT", "PUT")

    def webhdfs_datanode(self, credential):
        return self._get(credential, "dn1", f"/webhdfs/v1{FILE}?op=OPEN&namenoderpcaddress=local&offset=0")

    def fsck(self, credential):
        return self._get(credential, self.active, "/fsck?path=/")

    def image(self, credential):
        return self._get(credential, self.active, "/imagetransfer?getimage=1&txid=latest")

    def namenode_metrics(self, credential):
        return self._get(credential, self.active, "/metrics?")

    def datanode_metrics(self, credential):
        return self._get(credential, "dn1", "/metrics?")

    def journalnode_metrics(self, credential):
        return self._get(credential, "jn1", "/metrics?")

    def zkfc_metrics(self, credential):
        return self._get(credential, self.zkfc, "/metrics?")


def _outcome(work):
    try:
        work()
    except JavaError as error:
        return error.name
    return ACCEPTED
