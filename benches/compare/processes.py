"""The CPU clocks and the memory of other processes, and the programs that Cargo builds for a run."""

import ctypes
import json
import os
import subprocess
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Processes count as quiet once they use less than this share of a core for this long.
QUIET_SHARE, QUIET_SECONDS = 0.15, 0.1
MAX_QUIET_WAIT_SECONDS = 30
# Staddle hands freed pages back once a second.
MEMORY_SETTLE_SECONDS = 2

_libc = ctypes.CDLL(None)


class CpuClocks:
    """Counts nanoseconds of user and system time, in threads that have ended too."""

    def __init__(self, pids: Iterable[int]) -> None:
        pids = list(pids)
        self._clocks = [_clock_of(pid) for pid in pids]
        self._compilers = [thread for pid in pids for thread in _compiler_threads(pid)]

    def read(self) -> tuple[float, float]:
        """The seconds of all threads but a JVM's JIT compilers, and the seconds of those."""
        jit = sum(int((thread / "schedstat").read_text().split()[0]) for thread in self._compilers)
        return (sum(map(time.clock_gettime_ns, self._clocks)) - jit) / 1e9, jit / 1e9

    def wait_until_quiet(self, patience_seconds: float = MAX_QUIET_WAIT_SECONDS) -> None:
        """Work that a server put off belongs to the calls that caused it."""
        deadline = time.monotonic() + patience_seconds
        while time.monotonic() < deadline:
            before, _ = self.read()
            time.sleep(QUIET_SECONDS)
            if self.read()[0] - before < QUIET_SHARE * QUIET_SECONDS:
                return


def _clock_of(pid: int) -> int:
    clock = ctypes.c_int()
    if error := _libc.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error), f"process {pid}")
    return clock.value


def _compiler_threads(pid: int) -> list[Path]:
    found = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            if "CompilerThre" in (thread / "comm").read_text():
                found.append(thread)
    return found


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def settled_resident_bytes(pid: int) -> int:
    CpuClocks([pid]).wait_until_quiet()
    time.sleep(MEMORY_SETTLE_SECONDS)
    return resident_bytes(pid)


@cache
def build(profile: str, target: str, *selection: str) -> str:
    """The path of the program."""
    command = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics", "--profile", profile]
    messages = output([*command, *selection]).splitlines()
    built = [message for message in map(json.loads, messages) if message.get("executable")]
    return str(next(message["executable"] for message in built if message["target"]["name"] == target))


def rig(profile: str) -> str:
    return build(profile, "staddle-rig", "--package", "staddle-rig")


def output(command: list[str], variables: dict[str, str] | None = None) -> str:
    environment = os.environ | (variables or {})
    return subprocess.check_output(
        command, cwd=ROOT, env=environment, stdin=subprocess.DEVNULL, encoding="utf-8"
    )


def rust_seconds(duration: str) -> float:
    """From a duration as Rust prints it."""
    amount = duration.rstrip("nµms")
    return float(amount) / {"s": 1, "ms": 1e3, "µs": 1e6, "ns": 1e9}[duration.removeprefix(amount)]
