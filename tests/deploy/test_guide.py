"""The guide for three hosts, followed to the letter, under the load of Java's client and Staddle's."""

import json
import os
import random
import subprocess
from contextlib import ExitStack, closing
from urllib.request import ProxyHandler, build_opener

import pytest

from drivers import BLOCK, figure
from harness.jvm import Jvm
from harness.staddle import run_staddle
from harness.support import PATIENCE_SECONDS, client_environment, wait_for
from machines import Machine, become_router
from manual import commands

# Each makes writers wait for a minute's timeout.
SILENT_LOSSES = int(os.environ.get("STADDLE_SILENT_LOSSES", "0"))
CERTIFY, CONFIGURE, START, CHECK, RESTART = (
    commands("docs/deploying.md", heading)
    for heading in (
        "1. Make the certificates",
        "2. Write the site files",
        "3. Start",
        "4. Check",
        "A rolling restart",
    )
)
# The hosts run no ssh server, but their home directories are at hand.
SSH = 'ssh() { (cd "${!1}" && sh -c "$2"); }\n'


class JavaLog:
    """A file that stays open in one block, and is synced after each record."""

    def __init__(self, fs, path, replication):
        self.fs, self.path, self.written = fs, path, b""
        self.out = fs.create(path, False, 4096, replication, 128 * BLOCK)
        self.add()

    def add(self):
        record = random.randbytes(700)
        self.out.write(record)
        self.out.hsync()
        self.written += record

    def check(self):
        assert self.fs.jvm.java_class("Hadoop").read(self.fs, self.path) == self.written

    def close(self):
        self.add()
        self.out.close()
        self.check()


class Load:
    """Java's threads run by themselves. The other clients take a step at each `tick`, and may never fail."""

    def __init__(self, conf, jvm, stack):
        self.conf, self.files, self.streamed = conf, {}, ""
        self.fs = jvm.file_system()
        self.busy_log, self.idle_log = JavaLog(self.fs, "/busy", 3), JavaLog(self.fs, "/idle", 3)
        writers = [jvm.file_system(None, {"dfs.blocksize": str(BLOCK)}) for _ in range(2)]
        self.soak = jvm.java_class("Soak").new(writers, self.fs, "/soak")
        self.stream = subprocess.Popen(
            [os.environ["STADDLE_BIN"], "fs", "-put", "-", "/stream"],
            env=client_environment(conf),
            stdin=subprocess.PIPE,
            text=True,
        )
        stack.callback(self.stream.kill)

    def staddle(self, *arguments, typed=""):
        done = run_staddle(self.conf, *arguments, typed=typed)
        assert done.code == 0, done
        return done.out

    def tick(self):
        self.busy_log.add()
        text = random.randbytes(20_000).hex()
        self.stream.stdin.write(text)
        self.stream.stdin.flush()
        self.streamed += text
        path = f"/files/{len(self.files):05}"
        self.staddle("fs", "-put", "-", path, typed=text)
        self.files[path] = text
        path = random.choice(list(self.files))
        assert self.staddle("fs", "-cat", path) == self.files[path]

    def make_progress(self):
        goal = self.soak.count("flushes and syncs") + 10

        def step():
            self.tick()
            return self.soak.count("flushes and syncs") >= goal

        wait_for("Java's writers to go on", step)
        self.idle_log.add()
        self.busy_log.check()

    def finish(self):
        self.soak.stop()
        self.stream.stdin.close()
        assert self.stream.wait(PATIENCE_SECONDS) == 0
        self.busy_log.close()
        self.idle_log.close()

    def check(self):
        """Every byte that was acknowledged."""
        errors = self.soak.errors()
        self.soak.verifyAll()
        assert (self.soak.violations(), self.soak.errors()) == ([], errors)
        self.busy_log.check()
        self.idle_log.check()
        assert self.staddle("fs", "-cat", "/stream") == self.streamed
        assert self.staddle("fs", "-cat", "/files/*") == "".join(self.files.values())


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    become_router()
    directory = tmp_path_factory.mktemp("guide")
    with ExitStack() as stack:
        hosts = [stack.enter_context(closing(Machine(number, directory))) for number in (1, 2, 3)]
        certify(hosts)
        for host in (hosts[1], hosts[2], hosts[0]):
            set_up(host)
            wait_for(f"{host.name} to start", lambda host=host: state(host, "journalnode") == "up")
        assert hosts[2].run(CHECK).endswith("The cluster is whole.\nhello\n")
        yield hosts


def certify(hosts):
    environment = {
        "HOME": str(hosts[0].disk.parent),
        "PATH": f"{os.path.dirname(os.environ['STADDLE_BIN'])}:{os.environ['PATH']}",
        **{host.name: str(host.disk) for host in hosts},
    }
    subprocess.run(["bash", "-eo", "pipefail", "-c", SSH + CERTIFY], env=environment, check=True)


def set_up(host):
    host.boot()
    host.run(CONFIGURE)
    host.run(START)


def conf_of(host):
    return host.disk / "staddle" / "conf"


def report(host):
    done = run_staddle(conf_of(host), "status", "--json")
    found = json.loads(done.out)
    assert done.code == (0 if found["whole"] else 1)
    return found


def daemons(host):
    return {daemon["role"]: daemon for daemon in report(host)["daemons"] if daemon["host"] == host.name}


def state(host, role):
    return daemons(host).get(role, {}).get("state")


def pids(host):
    opener = build_opener(ProxyHandler({}))
    return {
        role: json.load(opener.open(f"http://{it['http']}/status"))["pid"]
        for role, it in daemons(host).items()
    }


def until_gone(host):
    wait_for(f"{host.name} to be gone", lambda: {it["state"] for it in daemons(host).values()} == {"down"})


def test_every_host_has_the_same_files_and_its_own_daemons(hosts):
    files = [{path.name: path.read_bytes() for path in conf_of(host).iterdir()} for host in hosts]
    assert files[0] == files[1] == files[2]
    assert [host.run("staddle serve --dry-run").split() for host in hosts] == [
        ["namenode", "zkfc", "datanode", "journalnode"],
        ["namenode", "zkfc", "datanode", "journalnode"],
        ["datanode", "journalnode"],
    ]


def test_without_a_list_of_workers_status_asks_the_datanodes_that_registered(hosts):
    output = hosts[2].run("mkdir bare\ncp staddle/conf/*.xml bare\nstaddle status --conf bare --wait --json")
    found = [daemon["http"] for daemon in json.loads(output)["daemons"] if daemon["role"] == "datanode"]
    assert sorted(found) == ["10.0.1.2:9864", "10.0.2.2:9864", "10.0.3.2:9864"]


def test_serve_restarts_a_daemon_and_leaves_none_behind(hosts):
    host = hosts[2]
    before = pids(host)
    host.run(f"kill -9 {before['datanode']}")
    wait_for("its end", lambda: "datanode has ended" in (host.disk / "staddle" / "log").read_text())
    host.run("staddle status --wait")
    after = pids(host)
    assert [role for role in before if before[role] != after[role]] == ["datanode"]

    host.run("kill -9 $!")
    until_gone(host)
    assert "the journalnode on host3 is not ready" in report(host)["problems"]
    host.run(START)
    host.run("staddle status --wait")


def test_a_rolling_restart_fails_no_call_and_the_loss_of_any_host_loses_nothing(hosts, tmp_path):
    with ExitStack() as stack:
        jvm = stack.enter_context(closing(Jvm(conf_of(hosts[0]), tmp_path / "java.log")))
        load = Load(conf_of(hosts[0]), jvm, stack)
        load.staddle("fs", "-mkdir", "/files")
        lone_log = JavaLog(load.fs, "/lone", 1)
        load.make_progress()
        for host in hosts:
            before = pids(host)
            host.run(RESTART, meanwhile=load.tick)
            assert set(before.values()).isdisjoint(pids(host).values())
            load.make_progress()
        lone_log.close()
        assert load.fs.delete("/lone", False)
        assert (load.soak.violations(), load.soak.errors()) == ([], [])

        active_first = sorted(hosts, key=lambda host: state(host, "namenode") != "active")
        for number, host in enumerate(active_first):
            host.crash(silently=number < SILENT_LOSSES)
            until_gone(host)
            load.make_progress()
            set_up(host)
            host.run("staddle status --wait", meanwhile=load.tick)
            load.make_progress()
        load.finish()

        def until_repaired():
            hosts[0].run("staddle status --wait")
            wait_for("the repair", lambda: figure(load.staddle("fsck", "/"), "Under-replicated blocks") == 0)

        hosts[1].crash()
        hosts[1].wipe()
        certify(hosts)
        set_up(hosts[1])
        until_repaired()
        hosts[0].crash()
        load.check()
        print(f"\n{len(load.files)} files by Staddle's client; by Java's: {load.soak.summary()}")
