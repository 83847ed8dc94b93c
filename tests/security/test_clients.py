"""Every client, with a ticket and with a delegation token, at each level of protection."""

import itertools
import os
import re
from contextlib import closing, contextmanager, nullcontext
from unittest import mock

import pytest

from datanodes import Forward, blocks
from drivers import BLOCK, CLIENTS, GoClient, NativeClient, Shell, append, content, read, write
from harness.kerberos import PROTECTIONS
from harness.support import wait_for

# The Go client neither signs nor encrypts the calls that it makes with a ticket.
FOR_GO = {"staddle.rpc.unwrapped-calls.allowed": "true"}
LEVELS = {level: (level, {}) for level in PROTECTIONS}
VARIANTS = {
    "encryption-keys": ("authentication", {"dfs.encrypt.data.transfer": "true"}),
    "privacy-without-aes": ("privacy", {"dfs.encrypt.data.transfer.cipher.suites": ""}),
    "any-level": ("privacy,integrity,authentication", {}),
}
METHODS = {"ticket": "KERBEROS", "token": "TOKEN"}

_numbers = itertools.count()


@pytest.fixture(
    scope="module", params=[*LEVELS, *(pytest.param(name, marks=pytest.mark.full) for name in VARIANTS)]
)
def running(request, new_secured, realm):
    """The JVM has alice's ticket. Two DataNodes make a pipeline."""
    protection, settings = (LEVELS | VARIANTS)[request.param]
    with (
        new_secured(protection, FOR_GO | settings, datanodes=2) as cluster,
        cluster.jvm(realm.ticket("alice")) as jvm,
    ):
        yield cluster, jvm


@pytest.fixture
def top(fs):
    path = f"/user/alice/test{next(_numbers)}"
    assert fs.mkdirs(path)
    return path


@pytest.fixture
def credentials(cluster, tmp_path):
    return {"ticket": cluster.realm.ticket("alice"), "token": cluster.token("alice", tmp_path / "token")}


@contextmanager
def client_of(name, who, cluster, jvm):
    if name == "java":
        file = who.get("HADOOP_TOKEN_FILE_LOCATION")
        with jvm.acting_as(jvm.java_class("Attempts").holderOfFile(file)) if file else nullcontext():
            yield Shell.of_hadoop(jvm)
    elif name == "native":
        # It runs in this process, and looks at the environment whenever it connects.
        with mock.patch.dict(os.environ, who):
            yield NativeClient(cluster.conf_dir)
    else:
        yield GoClient(cluster.conf_dir, who=who) if name == "go" else Shell.of_staddle(cluster.conf_dir, who)


def is_supported(name, credential, cluster):
    """With a token, the Go client refuses to negotiate more than authentication."""
    return (name, credential) != ("go", "token") or "authentication" in cluster.settings[
        "hadoop.rpc.protection"
    ]


def round_trip(client, directory, data, scratch):
    (scratch / "source").write_bytes(data)
    client.mkdir(directory)
    client.put(scratch / "source", f"{directory}/file")
    assert client.names(directory) == ["file"]
    client.get(f"{directory}/file", scratch / "copy")
    assert (scratch / "copy").read_bytes() == data
    (scratch / "copy").unlink()


def round_trip_with_curl(cluster, who, path, data, namenode=None):
    cluster.webhdfs(who, "PUT", f"{path}?op=CREATE", sent=data, namenode=namenode)
    assert cluster.webhdfs(who, "GET", f"{path}?op=OPEN", namenode=namenode).body == data


@pytest.mark.parametrize("credential", METHODS)
@pytest.mark.parametrize("name", CLIENTS)
def test_a_client_writes_and_reads_as_its_user(
    cluster, jvm, fs, top, tmp_path, credentials, name, credential
):
    data = content(BLOCK + 70_001, name)
    with client_of(name, credentials[credential], cluster, jvm) as client:
        if not is_supported(name, credential, cluster):
            assert b"server does not offer qop auth" in client.run("ls", top).stderr
            return
        round_trip(client, f"{top}/made", data, tmp_path)

    path = f"{top}/made/file"
    assert fs.getFileStatus(path).getOwner() == "alice"
    assert read(fs, path) == data
    wait_for("both replicas", lambda: [len(block.getLocations()) for block in blocks(fs, path)] == [2, 2])
    line = rf"allowed=true\tugi=alice\S* \(auth:{METHODS[credential]}\)\t.*\tcmd=create\tsrc={top}/made/"
    wait_for("the audit line", lambda: re.search(line, cluster.audit_lines()))


def test_a_datanode_acts_for_curl_at_the_cluster_s_level(cluster, fs, top):
    round_trip_with_curl(cluster, cluster.realm.ticket("alice"), f"{top}/file", content(70_001))
    assert fs.getFileStatus(f"{top}/file").getOwner() == "alice"


@pytest.mark.parametrize("name", CLIENTS)
def test_a_reply_larger_than_a_sasl_buffer(cluster, jvm, fs, top, name):
    expected = [f"{number:03}".ljust(250, "x") for number in range(300)]
    cluster.succeed(cluster.realm.ticket("alice"), "fs", "-mkdir", *(f"{top}/{entry}" for entry in expected))
    with client_of(name, cluster.realm.ticket("alice"), cluster, jvm) as client:
        assert client.names(top) == expected


def test_an_open_file_s_length_comes_from_a_datanode_s_rpc(cluster, fs, top, tmp_path):
    path, data, alice = f"{top}/open", content(1234), cluster.realm.ticket("alice")
    stream = fs.create(path)
    stream.write(data[:1000])
    stream.hflush()
    stream.write(data[1000:])
    stream.hflush()
    assert read(fs, path) == data
    Shell.of_staddle(cluster.conf_dir, alice).get(path, tmp_path / "staddle")
    assert (tmp_path / "staddle").read_bytes() == data
    GoClient(cluster.conf_dir, who=alice).get(path, tmp_path / "go")
    assert (tmp_path / "go").read_bytes() == data
    stream.close()


def test_append_truncate_and_checksum(cluster, fs, top):
    path, data = f"{top}/file", content(3000)
    write(fs, path, data[:1000])
    append(fs, path, data[1000:])
    fs.truncate(path, 2000)
    wait_for("the recovery", lambda: fs.isFileClosed(path))
    assert read(fs, path) == data[:2000]
    printed = cluster.succeed(cluster.realm.ticket("alice"), "fs", "-checksum", path)
    assert fs.getFileChecksum(path).getBytes()[:28].hex() in printed


def test_only_privacy_hides_names_and_contents_from_the_network(cluster, jvm, fs, connect, top):
    path, data = f"{top}/a-telling-name", content(1000)
    write(fs, path, data)
    [located] = blocks(fs, path)
    is_private = cluster.settings["hadoop.rpc.protection"].startswith("privacy")

    heard = bytearray()
    with closing(Forward(cluster.rpc_address(cluster.roles()[0]), heard.extend)) as relay:
        relayed = connect(settings={"fs.defaultFS": f"hdfs://{relay.address}"})
        assert [status.getPath() for status in relayed.listStatus(top)] == [path]
    assert heard
    assert (b"a-telling-name" in heard) != is_private

    # Attempts makes the handshake with a block token, and that cluster wants an encryption key.
    if "dfs.encrypt.data.transfer" not in cluster.settings:
        heard, token = bytearray(), located.getBlockToken()
        with closing(Forward(located.getLocations()[0].getXferAddr(), heard.extend)) as relay:
            attempts = jvm.java_class("Attempts")
            assert attempts.transfer("readBlock", relay.address, located.getBlock(), token, token) == data
        assert (data[:32] in heard) != is_private


def test_the_load_generator(cluster):
    options = "--parent /user/alice --count 40 --files 40 --small-files 4 --warm-up 0 --json"
    workloads = ("create", "get-file-info", "small-write", "small-read")
    printed = cluster.succeed(cluster.realm.ticket("alice"), "bench", *workloads, *options.split())
    assert printed.count('"operations":40') == len(workloads)


def test_tickets_tokens_and_open_files_outlast_the_active(cluster, jvm, connect, top, tmp_path, credentials):
    """The token and the streams' block tokens are the old active's."""
    data, streams = content(2 * BLOCK + 1), {}
    write(connect(), f"{top}/before", data)
    for credential, who in credentials.items():
        with client_of("java", who, cluster, jvm):
            writer = connect()
            streams[credential] = writer.create(f"{top}/{credential}"), writer.open(f"{top}/before")
            streams[credential][0].write(data[: BLOCK // 2])
            streams[credential][0].hflush()

    active, standby = cluster.roles()
    with client_of("native", credentials["token"], cluster, jvm) as native:
        unfinished = native.client.create(f"{top}/native")
        unfinished.write(data[: BLOCK // 2])
        cluster.kill(active)
        wait_for("the takeover", lambda: cluster.state(standby) == "active")
        unfinished.write(data[BLOCK // 2 :])
        unfinished.close()
    try:
        for output, source in streams.values():
            output.write(data[BLOCK // 2 :])
            output.close()
            assert source.readAllBytes() == data
        for name, credential in itertools.product(CLIENTS, credentials):
            if is_supported(name, credential, cluster):
                with client_of(name, credentials[credential], cluster, jvm) as client:
                    round_trip(client, f"{top}/{name}-{credential}", data[:70_001], tmp_path)
        round_trip_with_curl(cluster, credentials["ticket"], f"{top}/curl", data[:70_001], standby)
    finally:
        cluster.restart(active)
    assert [read(connect(), f"{top}/{name}") == data for name in (*credentials, "native")] == [True] * 3
    assert cluster.roles() == (standby, active)
