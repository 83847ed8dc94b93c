"""WebHDFS's clients through a failover, and its uploads and downloads through faults."""

import os
import socket
import subprocess
import zlib
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPResponse, IncompleteRead
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from datanodes import blocks, data_file, down, flip, node_names, running_with
from drivers import ACCESS_CONTROL, ALREADY_EXISTS, BLOCK, IO, build, content, names, read, write
from harness.staddle import STEADY_ROLES
from harness.support import HOST, PATIENCE_SECONDS, client_environment, free_address, free_port, wait_for
from web import Web, address, all_clients, balanced, send

AWKWARD = ["a b", "100%", "%41", "a+b", "#1", "what?", "a;b=c", "x&y=z", "é日本𝄞"]
STANDBY = "org.apache.hadoop.ipc.StandbyException"
MIB = 1 << 20
SETTINGS = {
    "dfs.blocksize": str(BLOCK),
    "dfs.ls.limit": "4",
    "hadoop.proxyuser.gateway.hosts": "*",
    "hadoop.proxyuser.gateway.users": "ann",
}


@pytest.fixture(scope="module")
def running(new_cluster):
    with new_cluster(SETTINGS | STEADY_ROLES, datanodes=4) as started:
        yield started


@pytest.fixture
def web(cluster, fs):
    """The active, once it has heard from the DataNodes that an earlier test restarted."""
    wait_for("four DataNodes", lambda: len(fs.getDataNodeStats("LIVE")) == 4)
    web = Web(balanced([address(cluster, cluster.roles()[0])]))
    for node in cluster.datanodes:
        wait_until_offered(cluster, web, node, cluster.http_port(node))
    return web


def wait_until_offered(cluster, web, node, port):
    """Until a restarted DataNode has registered again, it is offered under its earlier port."""
    target = f"/probe?op=CREATE&{only(cluster, node)}"
    wait_for(
        f"{node} to be offered at {port}",
        lambda: urlsplit(web.ask("PUT", target).headers.get("Location", "")).port == port,
    )


def wait_for_replicas(fs, path, count=3):
    """A file is closed once one replica of each block is reported, and a standby may hear of it later."""
    wait_for(
        f"{count} replicas of {path}",
        lambda: all(len(block.getLocations()) >= count for block in blocks(fs, path)),
    )


def only(cluster, node):
    others = (f"{HOST}:{cluster.http_port(other)}" for other in cluster.datanodes if other != node)
    return f"excludedatanodes={','.join(others)}"


def node_at(cluster, url):
    return next(node for node in cluster.datanodes if cluster.http_port(node) == urlsplit(url).port)


@contextmanager
def begin(method, url, *headers):
    """A socket on which a request's head has been sent."""
    parts = urlsplit(url)
    with socket.create_connection((parts.hostname, parts.port), PATIENCE_SECONDS) as connection:
        lines = [f"{method} {parts.path}?{parts.query} HTTP/1.1", f"Host: {parts.netloc}", *headers, "", ""]
        connection.sendall("\r\n".join(lines).encode())
        yield connection


def status_of(connection):
    with closing(HTTPResponse(connection)) as response:
        response.begin()
        return response.status


def wait_for_bytes(fs, path, length):
    """Waits until an upload's DataNodes have that much, and returns its last block."""

    def probe():
        if not fs.exists(path):
            return None
        with closing(fs.open(path)) as stream:
            return stream.getVisibleLength() >= length and stream.getAllBlocks()[-1]

    return wait_for(f"{length} bytes of {path}", probe)


@pytest.mark.staddle_only
def test_every_client_handles_awkward_names_before_and_after_a_failover(cluster, jvm, fs, top):
    clients, first, second = all_clients(cluster, jvm), content(700), content(BLOCK + 5, 1)
    active, _ = cluster.roles()
    for kind, client in clients.items():
        for name in AWKWARD:
            client.write(f"{top}/{kind}/{name}", first + name.encode())
    with down(cluster, active):
        balanced([address(cluster, "nn1"), address(cluster, "nn2")])
        for kind, client in clients.items():
            directory = f"{top}/{kind}"
            assert sorted(client.names(directory)) == sorted(AWKWARD), kind
            for name in AWKWARD:
                wait_for_replicas(fs, f"{directory}/{name}", 1)
                client.rename(f"{directory}/{name}", f"{directory}/{name}{name}")
                assert client.read(f"{directory}/{name}{name}", 700, len(name.encode())) == name.encode()
            assert sorted(names(fs, directory)) == sorted(name * 2 for name in AWKWARD), kind
    # With the first active back as the standby, the clients that still ask it are turned away.
    cluster.roles()
    for kind, client in all_clients(cluster, jvm).items():
        path = f"{top}/{kind}/{''.join(AWKWARD)}"
        client.write(path, first)
        wait_for_replicas(fs, path)
        client.append(path, second)
        assert read(fs, path) == client.read(path, 0, len(first + second)) == first + second, kind


@pytest.mark.parametrize("length", [1, 2 * BLOCK, 4 * BLOCK + 1])
def test_the_checksum_is_the_one_that_hadoops_client_computes(web, fs, top, length):
    write(fs, f"{top}/file", content(length))
    expected = fs.getFileChecksum(f"{top}/file")
    checksum = web.follow("GET", f"{top}/file?op=GETFILECHECKSUM").json()["FileChecksum"]
    assert (checksum["algorithm"], checksum["bytes"]) == (
        expected.getAlgorithmName(),
        expected.getBytes().hex(),
    )


def test_a_proxy_user_acts_only_for_those_that_it_may(web, fs, top):
    fs.setOwner(top, "ann", None)
    assert web.follow("PUT", f"{top}/file?op=CREATE&user.name=gateway&doas=ann", b"a").status == 201
    assert fs.getFileStatus(f"{top}/file").getOwner() == "ann"
    assert web.ask("GET", f"{top}?op=LISTSTATUS&user.name=gateway&doas=bob").status == 403
    straight = web.location("GET", f"{top}/file?op=OPEN&user.name=gateway&doas=ann").replace("=ann", "=bob")
    assert send("GET", straight).exception()["exception"] == "AuthorizationException"


def test_a_standby_turns_clients_away(cluster):
    active, standby = (address(cluster, node) for node in cluster.roles())
    assert balanced([standby, active]) == active
    assert send("GET", f"{standby}/isActive").status == 405
    for method, target in [("GET", "/?op=LISTSTATUS"), ("PUT", "/d?op=MKDIRS"), ("GET", "/f?op=OPEN")]:
        reply = Web(standby).ask(method, target)
        assert (reply.status, reply.exception()["javaClassName"]) == (403, STANDBY)
        assert reply.exception()["exception"] == "StandbyException"


@pytest.mark.staddle_only
def test_a_namenode_that_is_starting_turns_clients_away(cluster, tmp_path):
    http = free_address()
    with socket.create_server((HOST, 0)) as silent_journal:
        own = {
            "dfs.ha.namenode.id": "nn2",
            "dfs.namenode.name.dir": tmp_path / "name",
            "dfs.namenode.rpc-address.local.nn2": free_address(),
            "dfs.namenode.http-address.local.nn2": http,
            "dfs.namenode.shared.edits.dir": f"qjournal://{HOST}:{silent_journal.getsockname()[1]}/local",
            "staddle.namenode.hold": "100ms",
        }
        command = [os.environ["STADDLE_BIN"], "namenode", *(f"-D{key}={value}" for key, value in own.items())]
        with (
            subprocess.Popen(command, env=client_environment(cluster.conf_dir)) as process,
            ExitStack() as stack,
        ):
            stack.callback(process.kill)

            def state():
                with suppress(ConnectionError):
                    return send("GET", f"http://{http}/status").json()["state"]

            assert wait_for("the NameNode to listen", state) == "starting"
            assert send("GET", f"http://{http}/isActive").status == 405
            for method, target in [("GET", "/?op=GETFILESTATUS"), ("PUT", "/f?op=CREATE")]:
                reply = Web(f"http://{http}").ask(method, target)
                assert (reply.status, reply.exception()["javaClassName"]) == (403, STANDBY)


@pytest.mark.staddle_only
class TestRedirects:
    def test_a_read_goes_to_the_holder_of_its_offset_unless_that_is_excluded(self, cluster, web, fs, top):
        data = content(3 * BLOCK)
        assert web.follow("PUT", f"{top}/file?op=CREATE&replication=1", data).status == 201
        for block in blocks(fs, f"{top}/file"):
            (holder,), offset = block.getLocations(), block.getStartOffset()
            target = f"{top}/file?op=OPEN&offset={offset}"
            assert urlsplit(web.location("GET", target)).port == holder.getInfoPort()
            other = web.location("GET", f"{target}&excludedatanodes={holder.getXferAddr()}")
            assert urlsplit(other).port != holder.getInfoPort()
            assert send("GET", other).body == data[offset:]
        assert (
            web.ask("GET", f"{top}/file?op=OPEN&excludedatanodes={HOST}").exception()["javaClassName"] == IO
        )

    def test_a_datanode_is_named_by_its_advertised_port(self, cluster, web):
        port = free_port()
        with running_with(cluster, "dn4", {"staddle.datanode.advertised-http-port": port}):
            wait_until_offered(cluster, web, "dn4", port)

    def test_a_datanode_asks_only_its_own_namenodes(self, web, top):
        with socket.create_server((HOST, 0)) as stranger:
            url = web.location("PUT", f"{top}/file?op=CREATE")
            assert "namenoderpcaddress=local" in url
            assert (
                send("PUT", url.replace("=local", f"={HOST}:{stranger.getsockname()[1]}"), b"a").status == 201
            )
            stranger.setblocking(False)
            with pytest.raises(BlockingIOError):
                stranger.accept()

    def test_names_and_contents_stay_text(self, web, top):
        path = quote(f"{top}/\r\nSet-Cookie a=<b>.html")
        created = web.follow("PUT", f"{path}?op=CREATE", b"<script>")
        assert created.headers["Location"] == f"hdfs://local{path}"
        headers = web.follow("GET", f"{path}?op=OPEN").headers
        shown = [headers[name] for name in ("Content-Type", "X-Content-Type-Options", "Content-Disposition")]
        assert shown == ["application/octet-stream", "nosniff", "attachment"]
        assert "sandbox" in headers["Content-Security-Policy"]

    def test_another_sites_page_changes_nothing(self, web, fs, top):
        write(fs, f"{top}/file", b"kept")
        reply = web.ask(
            "POST", f"{top}/file?op=TRUNCATE&newlength=0", headers={"Origin": "http://site.example"}
        )
        assert (reply.exception()["javaClassName"], read(fs, f"{top}/file")) == (ACCESS_CONTROL, b"kept")


@pytest.mark.staddle_only
class TestUploads:
    def test_a_client_that_asks_first_sends_its_body_only_to_a_datanode_that_takes_it(self, web, top):
        asking, target = ("Expect: 100-continue", "Content-Length: 2"), f"{top}/file?op=CREATE"
        for url, line in [
            (web.url(target), b"307"),
            (web.location("PUT", target), b"100"),
            (web.location("PUT", target), b"403"),
        ]:
            with begin("PUT", url, *asking) as connection:
                assert connection.recv(12, socket.MSG_PEEK | socket.MSG_WAITALL) == b"HTTP/1.1 " + line
                if line == b"100":
                    connection.sendall(b"ab")
                    assert status_of(connection) == 201

    def test_a_client_that_does_not_ask_still_gets_its_answer(self, web, fs, top):
        write(fs, f"{top}/file")
        redirect = web.ask("PUT", f"{top}/file?op=CREATE", bytes(32 * MIB))
        refusal = send("PUT", redirect.headers["Location"], bytes(32 * MIB))
        assert refusal.exception()["javaClassName"] == ALREADY_EXISTS

    @pytest.mark.parametrize("is_chunked", [False, True])
    def test_a_broken_create_leaves_no_file(self, web, fs, top, is_chunked):
        framing = "Transfer-Encoding: chunked" if is_chunked else f"Content-Length: {2 * BLOCK}"
        with begin("PUT", web.location("PUT", f"{top}/file?op=CREATE"), framing) as connection:
            connection.sendall(b"%x\r\n%s\r\n" % (BLOCK, bytes(BLOCK)))
            wait_for_bytes(fs, f"{top}/file", BLOCK)
            # It is the upload's file that goes, not whatever has its name by then.
            assert fs.rename(f"{top}/file", f"{top}/moved")
            write(fs, f"{top}/file", b"another")
        wait_for("the half file to go", lambda: names(fs, top) == ["file"])
        assert read(fs, f"{top}/file") == b"another"

    def test_a_broken_append_leaves_a_closed_file(self, web, fs, top):
        path, data = f"{top}/file", content(BLOCK)
        write(fs, path, data[:100])
        wait_for_replicas(fs, path)
        with begin(
            "POST", web.location("POST", f"{path}?op=APPEND"), f"Content-Length: {BLOCK}"
        ) as connection:
            connection.sendall(data[100:200_000])
            wait_for_bytes(fs, path, 100_000)
        wait_for("the file to be closed", lambda: fs.isFileClosed(path))
        kept = read(fs, path)
        assert len(kept) >= 100_000
        assert data.startswith(kept)

    @pytest.mark.parametrize(
        ("method", "op", "is_finished"),
        [("PUT", "CREATE", True), ("PUT", "CREATE", False), ("POST", "APPEND", False)],
    )
    def test_a_broken_upload_leaves_the_next_writer_alone(self, web, fs, top, method, op, is_finished):
        path = f"{top}/file"
        write(fs, path)
        url = web.location(method, f"{path}?op={op}&overwrite=true&replication=1")
        with begin(method, url, f"Content-Length: {BLOCK}") as connection:
            connection.sendall(content(200_000))
            wait_for_bytes(fs, path, 100_000)
            wait_for("the recovery", lambda: fs.recoverLease(path))
            wait_for_replicas(fs, path, fs.getFileStatus(path).getReplication())
            kept, successor = read(fs, path), fs.append(path)
            successor.write(b"acknowledged")
            successor.hflush()
            if is_finished:
                successor.close()
            connection.shutdown(socket.SHUT_WR)
            # The answer comes after the upload has cleaned up.
            assert status_of(connection) == 403
        successor.close()
        assert read(fs, path) == kept + b"acknowledged"

    def test_an_append_that_cannot_close_its_file_gives_up_the_lease(self, cluster, web, fs, top):
        path = f"{top}/file"
        assert web.follow("PUT", f"{path}?op=CREATE&replication=1&{only(cluster, 'dn1')}", b"a").status == 201
        (holder,) = node_names(cluster, blocks(fs, path)[0].getLocations())
        gateway = next(node for node in cluster.datanodes if node != holder)
        url = web.location("POST", f"{path}?op=APPEND&{only(cluster, gateway)}")
        with begin("POST", url, "Content-Length: 200001") as connection:
            connection.sendall(content(200_000))
            wait_for_bytes(fs, path, 100_000)
            with down(cluster, holder):
                connection.sendall(b"z")
                assert status_of(connection) == 403
                files = fs.listOpenFiles()
                holders = {}
                while files.hasNext():
                    entry = files.next()
                    holders[entry.getFilePath()] = entry.getClientName()
                assert holders[path].startswith("HDFS_NameNode")
                assert fs.delete(path, False)

    def test_an_append_outlives_the_active_and_replaces_a_datanode(self, cluster, web, fs, top):
        path, data = f"{top}/file", content(2 * BLOCK)
        write(fs, path, data[:100])
        wait_for_replicas(fs, path)
        url = web.location("POST", f"{path}?op=APPEND")
        with begin("POST", url, f"Content-Length: {len(data) - 100}") as connection:
            connection.sendall(data[100:200_000])
            holders = node_names(cluster, wait_for_bytes(fs, path, 100_000).getLocations())
            victim = next(node for node in holders if node != node_at(cluster, url))

            def is_replaced():
                pipeline = node_names(cluster, blocks(fs, path)[0].getLocations())
                return set(pipeline) == set(cluster.datanodes) - {victim}

            with down(cluster, victim):
                connection.sendall(data[200_000:400_000])
                wait_for("the spare DataNode to join the pipeline", is_replaced)
                with down(cluster, cluster.roles()[0]):
                    connection.sendall(data[400_000:])
                    assert status_of(connection) == 200
                    assert read(fs, path) == data


@pytest.mark.staddle_only
def test_a_damaged_download_breaks_off_and_is_then_refused(cluster, web, fs, top):
    path, data = f"{top}/file", content(2 * BLOCK)
    assert web.follow("PUT", f"{path}?op=CREATE&replication=1", data).status == 201
    last = blocks(fs, path)[1]
    flip(data_file(cluster.storage(*node_names(cluster, last.getLocations())), last), 300_000)
    with pytest.raises((IncompleteRead, ConnectionError)):
        web.follow("GET", f"{path}?op=OPEN")
    wait_for("the damage to be known", lambda: blocks(fs, path)[1].isCorrupt())
    refusal = web.ask("GET", f"{path}?op=OPEN&offset={BLOCK}").exception()
    assert f"No good replica of blk_{last.getBlock().getBlockId()}" in refusal["message"]


@pytest.mark.staddle_only
def test_stalled_transfers_are_ended(new_cluster):
    settings = {"staddle.webhdfs.idle-timeout": "500ms", "dfs.replication": "1"}
    with new_cluster(settings, datanodes=1) as (cluster, jvm):
        fs, web = jvm.file_system(), Web(balanced([address(cluster, cluster.roles()[0])]))
        write(fs, "/old", b"kept")
        for method, target in [("PUT", "/new?op=CREATE"), ("POST", "/old?op=APPEND")]:
            refusal = send(method, web.location(method, target), b"", {"Content-Length": "9"}).exception()
            assert "nothing came for 500ms" in refusal["message"]
        assert (names(fs, "/"), fs.isFileClosed("/old"), read(fs, "/old")) == (["old"], True, b"kept")

        # More than the sockets' buffers hold.
        with closing(fs.create("/large")) as stream:
            for _ in range(48):
                stream.write(bytes(MIB))
        with begin("GET", web.location("GET", "/large?op=OPEN")) as connection:

            def is_reset():
                """Sending finds that out without taking a byte."""
                try:
                    connection.send(b"\n")
                except ConnectionError:
                    return True
                return False

            assert connection.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
            wait_for("the download to be ended", is_reset)


@pytest.mark.staddle_only
def test_a_long_list_of_blocks_is_whole(web, fs, top):
    first, *rest = paths = [f"{top}/{number}" for number in range(80)]
    for path in paths:
        write(fs, path, b"x")
    fs.concat(first, rest)
    located = web.ask("GET", f"{first}?op=GET_BLOCK_LOCATIONS").json()["LocatedBlocks"]["locatedBlocks"]
    assert [block["startOffset"] for block in located] == list(range(80))


@pytest.mark.staddle_only
def test_all_trash_roots_are_those_that_the_caller_may_see(web, fs):
    homes = [f"/user/{name}" for name in "abcdef"]
    build(fs, "/user", "bare/ file")
    for home in homes:
        assert fs.mkdirs(f"{home}/.Trash")
    fs.setPermission(homes[0], 0o700)
    for user, expected in [("", homes), ("&user.name=ann", homes[1:])]:
        roots = web.ask("GET", f"/?op=GETTRASHROOTS&allusers=true{user}").json()["Paths"]
        assert [root["path"] for root in roots] == [f"{home}/.Trash" for home in expected]


def peak_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024


@pytest.mark.staddle_only
@pytest.mark.parametrize("mebibytes", [256, pytest.param(2048, marks=pytest.mark.full)])
def test_a_large_file_goes_up_and_down_in_constant_memory(cluster, web, fs, top, mebibytes):
    noise, sent, received = content(MIB - 4), 0, 0
    pid, only_one = cluster.pids()["dn1"], only(cluster, "dn1")
    before = peak_mib(pid)

    def pieces():
        nonlocal sent
        for number in range(mebibytes):
            sent = zlib.crc32(piece := number.to_bytes(4, "big") + noise, sent)
            yield piece

    target = f"{top}/file?op=CREATE&replication=1&blocksize={128 * MIB}&{only_one}"
    assert web.follow("PUT", target, pieces()).status == 201
    url = urlsplit(web.location("GET", f"{top}/file?op=OPEN&{only_one}"))
    with closing(HTTPConnection(url.netloc, timeout=PATIENCE_SECONDS)) as connection:
        connection.request("GET", f"{url.path}?{url.query}")
        response = connection.getresponse()
        assert response.length == mebibytes * MIB
        while piece := response.read(MIB):
            received = zlib.crc32(piece, received)
    growth = peak_mib(pid) - before
    print(f"{mebibytes} MiB up and down raised the DataNode's peak memory by {growth} MiB")
    assert received == sent
    assert growth < 100
    assert fs.delete(f"{top}/file", False)
