"""Both ways to install give a `staddle` that does the main job anywhere, for a user who is not root."""

import fcntl
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import ProxyHandler, build_opener

import pytest

from harness.crowds import make_room
from harness.support import HOST, PATIENCE_SECONDS, wait_for
from manual import ROOT, commands

PAGE = "docs/install.md"
NOBODY = 65534
IS_ROOT = os.geteuid() == 0
BUILD_PATIENCE_SECONDS = 1800
# Where `cluster start` lists the directories of the other suites' clusters.
REGISTRY = Path(os.environ.get("TMPDIR", "/tmp"), f"staddle-clusters-{os.geteuid()}")


def succeed(words, **options):
    options.setdefault("timeout", PATIENCE_SECONDS)
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{words}\n{done.stdout}{done.stderr}"
    return done.stdout


class User:
    """Has a home and no privileges. Where mounts are allowed, it cannot see the checkout."""

    def __init__(self, home):
        self.home, self.prefix = home, []
        self.work = home / "empty"
        self.work.mkdir()
        unshare = ["unshare", "--mount"] + ([] if IS_ROOT else ["--map-current-user", "--keep-caps"])
        hide = [*unshare, "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(ROOT)]
        if subprocess.run([*hide, "true"], cwd=home).returncode == 0:
            self.prefix += hide
        else:
            print("The checkout stays visible, since nothing can be mounted here.")
        self.prefix += ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"]
        if IS_ROOT:
            self.prefix += [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
            for path in (home, self.work):
                os.chown(path, NOBODY, NOBODY)

    def run(self, script, where=None):
        path = f"{self.home}/.local/bin:{self.home}/.cargo/bin:/usr/bin:/bin"
        environment = {"HOME": str(self.home), "TMPDIR": str(self.home), "PATH": path}
        words = [*self.prefix, "bash", "-eo", "pipefail", "-c", script]
        return succeed(words, cwd=where or self.work, env=environment)


@pytest.fixture
def user():
    # Only its owner can enter pytest's own temporary directory.
    with tempfile.TemporaryDirectory() as home:
        user = User(Path(home))
        yield user
        if (user.work / "staddle-cluster").exists():
            user.run("staddle cluster stop")


def ports_of(directory):
    try:
        nodes = json.loads(Path(directory, "cluster.json").read_text())["nodes"]
    except OSError:  # The cluster has been deleted.
        return []
    return [port for node in nodes for key, port in node.items() if key.endswith("_port") and port]


@contextmanager
def others_ports_reserved():
    """This user knows nothing of other suites' clusters, and would take the ports of their stopped nodes.

    `cluster start` passes over a number that is bound on UDP. The lock keeps new clusters from being made.
    """
    make_room()
    with open(os.open(REGISTRY, os.O_RDWR | os.O_CREAT, 0o600), "rb") as registry, ExitStack() as stack:
        fcntl.flock(registry, fcntl.LOCK_EX)
        directories = os.fsdecode(registry.read()).split("\0")
        for port in {port for directory in directories for port in ports_of(directory)}:
            reservation = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            # Another `cluster start` may hold it.
            with suppress(OSError):
                reservation.bind((HOST, port))
        yield


def do_the_main_job(user):
    def nodes():
        return json.loads(user.run("staddle cluster status --json"))["nodes"]

    def active():
        return next((node for node in nodes() if node["state"] == "active"), None)

    assert user.run("id -u") != "0\n"
    assert user.run("command -v staddle").startswith(str(user.home))
    with others_ports_reserved():
        output = user.run(commands(PAGE, "Trying it"))
    assert re.match(r"staddle \d+\.\d+\.\d+\n", output)
    assert output.endswith("\nhello\n")
    first = wait_for("an active", active)
    os.kill(first["pid"], signal.SIGKILL)
    second = wait_for("a failover", lambda: (node := active()) and node["name"] != first["name"] and node)
    assert user.run("staddle fs -cat /greeting") == "hello\n"

    opener, url = build_opener(ProxyHandler({})), f"http://{second['http']}/"
    page = opener.open(url).read().decode()
    assets = re.findall(r'(?:src|href)="([^"]+\.(?:js|css|svg))"', page)
    assert {"js", "css"} <= {asset.rpartition(".")[2] for asset in assets}
    for asset in assets:
        assert urljoin(url, asset).startswith(url)
        assert opener.open(urljoin(url, asset)).read()

    user.run("staddle cluster stop")
    assert {node["state"] for node in nodes()} == {"down"}


def test_the_release_archive(user, tmp_path):
    archive = Path(succeed([ROOT / "scripts" / "release", tmp_path]).strip())
    for path in (archive, Path(f"{archive}.sha256")):
        shutil.copyfile(path, user.home / path.name)
        (user.home / path.name).chmod(0o644)
    user.run(commands(PAGE, "From a release archive"), where=user.home)
    do_the_main_job(user)

    top = user.home / ".local"
    listed = re.search(r"\| In the archive .*?\n\n", (ROOT / PAGE).read_text(), re.DOTALL)[0]
    paths = re.findall(r"`((?:bin|lib|share)/[^`]*)`", listed)
    assert paths
    assert [path for path in paths if not (top / path).exists()] == []
    assert "\ntokio v" in (top / "share/doc/staddle/DEPENDENCIES").read_text()
    assert "/usr/local/bin/staddle serve\n" in (top / "lib/systemd/system/staddle.service").read_text()


@pytest.mark.full
def test_cargo_install(user):
    """It installs the last commit. A debug build in the checkout's own target directory saves minutes."""
    install = commands(PAGE, "With Cargo").strip()
    in_readme = commands("README.md", "Staddle").partition("#")[0].strip()
    assert in_readme == install.replace("$REPOSITORY", "file://$PWD")
    target = os.environ.get("CARGO_TARGET_DIR", str(ROOT / "target"))
    options = shlex.join(["--debug", "--target-dir", target, "--root", str(user.home / ".cargo")])
    succeed(["bash", "-c", f"umask 022; {in_readme} {options}"], cwd=ROOT, timeout=BUILD_PATIENCE_SECONDS)
    assert [path.name for path in (user.home / ".cargo" / "bin").iterdir()] == ["staddle"]
    do_the_main_job(user)
