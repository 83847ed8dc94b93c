"""/metrics, /jmx, /health, /ready and the logs of every daemon, and the alert rules."""

import json
import re
import subprocess
from pathlib import Path

from harness.cluster import NAMENODES
from harness.support import wait_for
from watched import JOURNALNODES

ROOT = Path(__file__).resolve().parents[2]
RULES = ROOT / "monitor" / "prometheus"
NAMENODE = "Hadoop:service=NameNode,name="


def promtool(*arguments, typed=""):
    done = subprocess.run(["promtool", *arguments], input=typed, capture_output=True, text=True, cwd=RULES)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_pass_their_own_tests_and_each_has_one():
    promtool("check", "rules", "alerts.yml")
    promtool("test", "rules", "alerts_test.yml")
    fired = re.findall(r"alertname: (\w+)\n", (RULES / "alerts_test.yml").read_text())
    assert set(fired) == set(re.findall(r"alert: (\w+)", (RULES / "alerts.yml").read_text()))


def test_every_daemon_is_ready_and_has_the_metrics_that_the_rules_and_the_manual_name(cluster):
    served = set()
    for node in cluster.urls:
        wait_for(f"{node} to be ready", lambda node=node: cluster.get(node, "/ready")[:2] == (200, "ready\n"))
        assert cluster.get(node, "/health")[0] == 200
        assert cluster.metrics(node)["process_resident_memory_bytes"] > 1 << 20
        assert cluster.bean(node, "Hadoop:name=JvmMetrics,*")["MemHeapUsedM"] > 1
    wait_for("an image", lambda: "staddle_namenode_checkpoint_size_bytes" in cluster.metrics("nn1"))
    for node in ("nn1", "nn2", "jn1", "dn1", "zkfc1"):
        promtool("check", "metrics", typed=cluster.get(node, "/metrics")[1])
        served |= cluster.families(node)

    assert set(re.findall(r"(?<!:)\bstaddle_\w+", (RULES / "alerts.yml").read_text())) <= served
    manual = set(re.findall(r"`(\w+)", (ROOT / "docs" / "monitoring.md").read_text()))
    short = {re.sub("^staddle_(namenode|journalnode|datanode|zkfc)_", "", name) for name in served}
    assert short - manual == set()


def test_metrics_and_beans_count_what_clients_did(cluster):
    active, standby = cluster.roles()
    cluster.run("fs", "-mkdir", "/a", "/b", "/c")
    cluster.put("/a/file", "x" * 1000)
    assert cluster.run("fs", "-cat", "/a/file") == "x" * 1000
    cluster.mkdirs(active, "/d")

    def total(nodes, series):
        return sum(cluster.metrics(node)[series] for node in nodes)

    found = cluster.metrics(active)
    assert found['staddle_namenode_calls_total{method="mkdirs"}'] == 4
    assert sum(count for series, count in found.items() if "call_duration_seconds_count" in series) > 0
    assert (found["staddle_namenode_files_and_directories"], found["staddle_namenode_blocks"]) == (6, 1)
    assert found['staddle_namenode_state{state="active"}'] == found["staddle_namenode_journal_majority"] == 1
    assert found['staddle_namenode_datanodes{contact="heard",duty="in_service"}'] == 3
    assert total(cluster.datanodes, "staddle_datanode_written_bytes_total") == 3000
    wait_for("the read", lambda: total(cluster.datanodes, "staddle_datanode_read_bytes_total") == 1000)
    txid = found["staddle_namenode_txid"]
    wait_for(
        "the journal",
        lambda: all(cluster.metrics(node)["staddle_journalnode_last_txid"] >= txid for node in JOURNALNODES),
    )
    assert total(JOURNALNODES, "staddle_journalnode_sync_duration_seconds_count") > 0
    assert total(("zkfc1", "zkfc2"), "staddle_zkfc_leading") == 1

    # As shell scripts look for it.
    assert '"State" : "active"' in cluster.get(active, f"/jmx?qry={NAMENODE}NameNodeStatus")[1]
    assert cluster.bean(standby, NAMENODE + "FSNamesystem")["tag.HAState"] == "standby"
    state = cluster.bean(active, NAMENODE + "FSNamesystemState")
    assert (state["FilesTotal"], state["NumLiveDataNodes"], state["FSState"]) == (6, 3, "Operational")
    live = json.loads(cluster.bean(active, NAMENODE + "NameNodeInfo")["LiveNodes"])
    assert [(node["adminState"], node["location"]) for node in live.values()] == [
        ("In Service", "/default-rack")
    ] * 3
    assert cluster.bean(active, NAMENODE + "NameNodeActivity")["CreateFileOps"] == 1
    assert cluster.bean(active, NAMENODE + "RpcDetailedActivityForPort*")["MkdirsNumOps"] == 4
    assert cluster.bean("dn1", "Hadoop:service=DataNode,name=DataNodeActivity-*")["BytesWritten"] == 1000
    assert cluster.bean("dn1", "Hadoop:service=DataNode,name=FSDatasetState")["DfsUsed"] == 1000
    assert cluster.bean("jn1", "Hadoop:service=JournalNode,name=Journal-local")["LastWrittenTxId"] >= txid

    assert cluster.json(active, f"/jmx?get={NAMENODE}FSNamesystem::BlocksTotal")["beans"] == [
        {"name": NAMENODE + "FSNamesystem", "modelerType": "FSNamesystem", "BlocksTotal": 1}
    ]
    assert cluster.json(active, "/jmx?qry=Other:*") == {"beans": []}
    for query, status in [
        ("qry=Hadoop", 400),
        ("get=Hadoop:*", 400),
        (f"get={NAMENODE}FSNamesystem::No%22", 404),
    ]:
        code, text, _ = cluster.get(active, f"/jmx?{query}")
        assert code == status
        assert json.loads(text).get("beans", [json.loads(text)])[0]["result"] == "ERROR"


def test_the_logs_are_json_and_ordinary_load_adds_no_line(cluster):
    def events():
        logs = (cluster.directory / "logs" / f"{node}.log" for node in cluster.urls)
        # What follows the last line's end is still being written.
        return [json.loads(line) for log in logs for line in log.read_text().split("\n")[:-1]]

    wait_for("registrations", lambda: sum("registered" in event["message"] for event in events()) >= 6)
    for node in NAMENODES:
        wait_for(
            "images", lambda node=node: "staddle_namenode_checkpoint_size_bytes" in cluster.metrics(node)
        )

    def added_by_load():
        before = events()
        workloads = ("mix", "churn", "small-write", "small-read", "hsync")
        sizes = "--count 40 --warm-up 0 --files 20 --small-files 20 --in-flight 4"
        cluster.run("bench", *workloads, *sizes.split())
        for node in cluster.urls:
            for target in ("/metrics", "/jmx", "/health", "/ready", "/", "/nothing"):
                cluster.get(node, target)
        return [event for event in events() if event not in before]

    # The last lines of the start come once, and so does a slow disk's. The load's own would come every time.
    assert (added_by_load() and added_by_load() and added_by_load()) == []
    assert {event["role"] for event in events()} >= {"namenode", "datanode", "zkfc"}
    assert all({"timestamp", "level", "message"} <= event.keys() for event in events())
