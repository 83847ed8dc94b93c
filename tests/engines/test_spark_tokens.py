"""Spark under Kerberos. The job is a process of its own, since a Python has only one Spark JVM."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from engines import ENGINE_CLASSES, active_killed
from harness.jvm import QUICK_START
from harness.kerberos import PROTECTIONS, kdc
from harness.support import PATIENCE_SECONDS, TOOLS, client_environment
from secured import Secured

TABLE = "/user/alice/table"


@pytest.mark.parametrize("protection", PROTECTIONS)
def test_executors_with_only_a_token_go_on_when_the_active_is_killed(tmp_path, new_gate, protection):
    gate = new_gate()
    with kdc(tmp_path / "kdc") as realm, Secured(tmp_path / "cluster", realm, protection, {}, 2) as cluster:
        cluster.token("alice", tmp_path / "token")
        environment = client_environment(cluster.conf_dir, realm.ticket("alice"))
        environment["JAVA_TOOL_OPTIONS"] += f" {' '.join(QUICK_START)}"
        environment |= {
            "PYTHONPATH": str(TOOLS / "spark"),
            "PYSPARK_SUBMIT_ARGS": f"--driver-class-path {ENGINE_CLASSES} "
            f"--conf spark.executor.extraClassPath={ENGINE_CLASSES} pyspark-shell",
        }
        command = [sys.executable, Path(__file__).with_name("token_job.py"), tmp_path, gate.directory, TABLE]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, cwd=tmp_path) as job:
            try:
                gate.wait_for_a_task(lambda: job.poll() is not None)
                with active_killed(cluster):
                    gate.open()
                    printed, _ = job.communicate(timeout=PATIENCE_SECONDS)
            finally:
                job.kill()
        assert json.loads(printed.splitlines()[-1]) == [200_000, 200_000]

        written = rf"ugi=alice\S* \(auth:(\w+)\).*\tcmd=create\tsrc={TABLE}/\S*(_SUCCESS|parquet)\t"
        assert set(re.findall(written, cluster.audit_lines())) == {
            ("TOKEN", "parquet"),
            ("KERBEROS", "_SUCCESS"),
        }
