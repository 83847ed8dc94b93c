"""A cluster as a monitoring system sees it."""

import getpass
import json
import re
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

from harness.staddle import STEADY_ROLES, StaddleCluster, run_staddle
from harness.support import HOST, PATIENCE_SECONDS, wait_for

SUPERUSER = getpass.getuser()
JOURNALNODES = ("jn1", "jn2", "jn3")

_direct = build_opener(ProxyHandler({}))


class WatchedCluster(StaddleCluster):
    def __init__(self, directory, settings, datanodes=3):
        super().__init__(directory, STEADY_ROLES | settings, datanodes=datanodes)

    def start(self):
        super().start()
        self.urls = {node: f"http://{HOST}:{self.http_port(node)}" for node in self.pids()}

    def get(self, node, target, method="GET"):
        """The status, the text and the headers."""
        try:
            response = _direct.open(
                Request(self.urls[node] + target, method=method), timeout=PATIENCE_SECONDS
            )
        except HTTPError as refusal:
            response = refusal
        with response:
            return response.status, response.read().decode(), response.headers

    def json(self, node, target):
        status, text, _ = self.get(node, target)
        assert status == 200, text
        return json.loads(text)

    def metrics(self, node):
        """By name, with the labels as they are written."""
        lines = (line.rpartition(" ") for line in self.get(node, "/metrics")[1].splitlines())
        return {series: float(value) for series, _, value in lines if not series.startswith("#")}

    def families(self, node):
        return set(re.findall(r"^# TYPE (\S+)", self.get(node, "/metrics")[1], re.MULTILINE))

    def bean(self, node, pattern):
        (bean,) = self.json(node, f"/jmx?qry={pattern}")["beans"]
        return bean

    def run(self, *arguments, typed=""):
        done = run_staddle(self.conf_dir, *arguments, typed=typed)
        assert done.code == 0, done
        return done.out

    def put(self, path, text="some bytes"):
        self.run("fs", "-put", "-", path, typed=text)

    def mkdirs(self, node, path):
        self._change(node, path, "op=MKDIRS")

    def rename(self, node, path, destination):
        """Unlike the shell, WebHDFS takes any name as it is."""
        self._change(node, path, f"op=RENAME&destination={quote(destination)}")

    def _change(self, node, path, query):
        _, text, _ = self.get(node, f"/webhdfs/v1{quote(path)}?{query}&user.name={SUPERUSER}", "PUT")
        assert json.loads(text) == {"boolean": True}

    def wait_for_findings(self, node, **expected):
        """Until the page's findings are just these, by topic. This machine's disk may be nearly full."""
        last = {}

        def probe():
            overview = self.json(node, "/api/cluster")
            findings = reversed(overview["verdict"]["findings"])
            last["found"] = {it["topic"]: it["answer"] for it in findings if it["topic"] != "space"}
            return overview if last["found"] == expected else None

        try:
            return wait_for(f"{node} to find {expected}", probe)
        except TimeoutError as error:
            raise AssertionError(f"{error}, and saw {last['found']}") from None
