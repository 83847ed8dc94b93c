"""Hosts made of namespaces. Each is wired to the one that the tests run in, which routes between them."""

import os
import select
import socket
import subprocess
import time
from pathlib import Path

from harness.support import PATIENCE_SECONDS


def ip(commands, *prefix):
    subprocess.run([*prefix, "ip", "-batch", "-"], input=commands, text=True, check=True)


def become_router():
    interfaces = [name for _, name in socket.if_nameindex()]
    assert (interfaces, socket.gethostname()) == (["lo"], "client"), "run this with scripts/test --deploy"
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")


class Machine:
    """Has its own network, name, processes and home directory. Its home has the same path as the others'."""

    def __init__(self, number, directory):
        self.name = f"host{number}"
        self.disk = directory / self.name
        self._home = directory / "home"
        self._output = directory / f"{self.name}.out"
        self._shell = None
        self.disk.mkdir()
        self._home.mkdir(exist_ok=True)
        hold = ["unshare", "--net", "--uts", "sh", "-c", f"hostname {self.name} && echo && exec cat"]
        self._holder = subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline()
        self._enter = ["nsenter", "--net", "--uts", "--target", str(self._holder.pid)]
        gateway = f"10.0.{number}.1"
        ip(f"link add {self.name} type veth peer name eth0 netns {self._holder.pid}\n")
        ip(f"address add {gateway}/24 dev {self.name}\nlink set {self.name} up\n")
        ip(f"link set lo up\naddress add 10.0.{number}.2/24 dev eth0\nlink set eth0 up\n", *self._enter)
        ip(f"route add default via {gateway}\n", *self._enter)

    def boot(self):
        """Opens the shell that is the machine's first process."""
        self._link("up")
        path = f"{Path(os.environ['STADDLE_BIN']).parent}:{os.environ['PATH']}"
        self._shell = subprocess.Popen(
            [*self._enter, "unshare", "--mount", "--pid", "--kill-child", "bash", "-e"],
            env={"HOME": str(self._home), "PATH": path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.run(f"mount --bind '{self.disk}' ~\ncd ~")

    def run(self, commands, meanwhile=None):
        """Types into that shell, and returns what it printed. Every command must succeed."""
        self._shell.stdin.write(f"{{\n{commands}\n}} </dev/null >'{self._output}' 2>&1\necho\n")
        self._shell.stdin.flush()
        deadline = time.monotonic() + 2 * PATIENCE_SECONDS
        while not select.select([self._shell.stdout], [], [], 0.05)[0]:
            assert time.monotonic() < deadline, f"{self.name} hung in:\n{commands}"
            if meanwhile:
                meanwhile()
        has_succeeded = self._shell.stdout.readline()
        output = self._output.read_text()
        assert has_succeeded, f"{self.name} failed in:\n{commands}\n{output}"
        return output

    def crash(self, silently=False):
        """Kills every process at once. Unless it is silent, its peers see their connections close."""
        if silently:
            self._link("down")
        if self._shell:
            self._shell.kill()
            self._shell.communicate()
            self._shell = None

    def wipe(self):
        self.disk = self.disk.with_name(f"{self.name}-new")
        self.disk.mkdir()

    def close(self):
        self.crash()
        self._holder.communicate()

    def _link(self, state):
        ip(f"link set {self.name} {state}\n")
