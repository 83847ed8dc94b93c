"""Starts JVMs, and calls Java objects in one of them from Python (the other half is java/Bridge.java)."""

import base64
import json
import select
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from harness.support import PATIENCE_SECONDS, TOOLS, Environment, client_environment

# Trades peak speed for a quick start.
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")

LOG_SETTINGS = Path(__file__).with_name("log4j.properties")
LIBRARIES = f"{TOOLS}/classes:{TOOLS}/jars/*"


def java_command(
    conf_dir: Path, options: Sequence[str], main: str, *arguments: str, libraries: str = LIBRARIES
) -> list[str]:
    """As in Hadoop's own launcher, the configuration is found on the class path."""
    return [
        "java",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        "-Djava.net.preferIPv4Stack=true",
        f"-Dlog4j.configuration={LOG_SETTINGS.as_uri()}",
        *options,
        *("-cp", f"{conf_dir}:{libraries}", main, *arguments),
    ]


class Output(NamedTuple):
    """What a command-line tool did."""

    code: int
    out: str
    err: str


class JavaError(Exception):
    """What a Java call threw. For a RemoteException, `name` is the class that the server named."""

    def __init__(self, name: str, message: str, trace: str) -> None:
        super().__init__(trace)
        self.name = name
        self.message = message


class JavaObject:
    """An object or a class in the JVM. Its attributes are its public methods; `new` constructs."""

    def __init__(self, jvm: "Jvm", reference: int | str) -> None:
        self.jvm = jvm
        self.reference = reference

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return lambda *arguments: self.jvm.call(self.reference, method, arguments)


class Jvm:
    """One long-lived JVM with Hadoop's client in it, since starting one takes seconds."""

    def __init__(
        self,
        conf_dir: Path,
        log: Path,
        options: Sequence[str] = QUICK_START,
        libraries: str = LIBRARIES,
        who: Environment | None = None,
    ) -> None:
        with log.open("ab") as errors:
            self._process = subprocess.Popen(
                java_command(conf_dir, options, "Bridge", libraries=libraries),
                env=client_environment(conf_dir, who),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        self.log = log
        self._user: JavaObject | None = None

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def java_class(self, name: str) -> JavaObject:
        return JavaObject(self, name)

    @contextmanager
    def acting_as(self, user: JavaObject) -> Iterator[None]:
        """The block's calls are made within that UserGroupInformation's doAs."""
        before, self._user = self._user, user
        try:
            yield
        finally:
            self._user = before

    def file_system(self, user: str | None = None, settings: dict[str, str] | None = None) -> JavaObject:
        """A new DistributedFileSystem, with a lease and connections of its own."""
        file_system: JavaObject = self.java_class("Hadoop").connect(user, settings or {})
        return file_system

    def run_tool(self, name: str, *arguments: str) -> Output:
        """Runs one of Hadoop's command-line tools. The exit code is the one that a shell would see."""
        code, out, err = self.java_class("Hadoop").runTool(f"org.apache.hadoop.{name}", arguments)
        return Output(code % 256, out, err)

    def call(self, target: int | str, method: str, arguments: Sequence[object]) -> Any:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests
        assert replies
        request = {"target": target, "method": method, "arguments": arguments, "user": self._user}
        requests.write(json.dumps(request, default=_encode).encode() + b"\n")
        requests.flush()
        if not select.select([replies], [], [], PATIENCE_SECONDS)[0]:
            # A late answer would be taken for the next call's.
            self._process.kill()
        if not (line := replies.readline()):
            raise RuntimeError(f"the JVM hung or died in {method}; see {self.log}")
        reply = json.loads(line, object_hook=self._decode)
        if "thrown" in reply:
            raise JavaError(*reply["thrown"])
        return reply.get("result")

    def _decode(self, value: dict[str, Any]) -> object:
        if "reference" in value:
            return JavaObject(self, value["reference"])
        if "bytes" in value:
            return base64.b64decode(value["bytes"])
        return value


def _encode(value: JavaObject | bytes) -> dict[str, int | str]:
    if isinstance(value, JavaObject):
        return {"reference": value.reference}
    return {"bytes": base64.b64encode(value).decode()}
