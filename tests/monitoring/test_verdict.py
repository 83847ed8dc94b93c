"""What the page is told, in each state of the cluster. No browser is needed."""

import re

from harness.support import wait_for


def test_the_page_and_all_that_it_loads_come_from_the_namenode(cluster):
    pending, loaded = ["/"], set()
    while pending:
        target = pending.pop()
        status, text, headers = cluster.get("nn1", target)
        assert status == 200, target
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert "unsafe" not in headers["Content-Security-Policy"]
        loaded.add(target)
        names = re.findall(r'(?:="page/|^import .* from "\./)([\w.]+)"', text, re.MULTILINE)
        pending += {f"/page/{name}" for name in names} - loaded
    assert {"/page/main.js", "/page/files.js", "/page/style.css"} <= loaded
    rows = cluster.json("nn2", "/api/datanodes")
    assert [(row["rack"], row["contact"]) for row in rows] == [("/default-rack", "heard")] * 3


def test_both_namenodes_tell_who_is_active_and_why(cluster):
    first, second = cluster.settled_roles()
    cluster.run("haadmin", "-failover", first, second)
    cluster.wait_for_findings(first)
    wait_for(
        "the term to be known", lambda: cluster.json(first, "/api/cluster")["terms"][-1]["namenode"] == second
    )
    cluster.kill(second)
    overview = cluster.wait_for_findings(first, namenodes="attention")
    assert overview["source"] == first
    assert [member["vitals"] is None for member in overview["namenodes"]] == [
        second == "nn1",
        second == "nn2",
    ]

    # The one that died learns the history again.
    cluster.restart(second)
    overview = cluster.wait_for_findings(second)
    assert overview["source"] == first
    assert [(term["namenode"], term["chooser"], term["succession"]) for term in overview["terms"]][-2:] == [
        (second, "election", "handover"),
        (first, "election", "takeover"),
    ]


def test_the_answer_follows_the_datanodes_and_safe_mode(cluster):
    active, standby = cluster.roles()
    cluster.put("/file")
    wait_for(
        "its replicas' reports",
        lambda: [row["replicas"] for row in cluster.json(active, "/api/datanodes")] == [1, 1, 1],
    )
    cluster.run("dfsadmin", "-safemode", "enter")
    cluster.wait_for_findings(standby, safe_mode="read_only")
    assert cluster.get(active, "/ready")[0] == 200
    cluster.run("dfsadmin", "-safemode", "leave")

    cluster.kill("dn1")
    cluster.wait_for_findings(active, silent="attention")
    cluster.kill("dn2")
    cluster.wait_for_findings(active, silent="at_risk")
    cluster.kill("dn3")
    cluster.wait_for_findings(active, silent="unknown", datanodes="read_only")

    # A NameNode that starts now has had no report, which does not make the block lost.
    cluster.kill(standby)
    cluster.restart(standby)
    wait_for("safe mode", lambda: "safe mode: waiting for DataNodes" in cluster.get(standby, "/ready")[1])
    assert cluster.get(standby, "/ready")[0] == 503
    cluster.wait_for_findings(standby, silent="unknown", datanodes="read_only", namenodes="attention")
    cluster.kill(active)
    cluster.wait_for_findings(standby, safe_mode="unknown", datanodes="read_only", namenodes="attention")
    assert cluster.bean(standby, "Hadoop:name=FSNamesystemState,*")["FSState"] == "safeMode"

    for node in cluster.datanodes:
        for replica in cluster.storage(node).rglob("blk_*"):
            replica.unlink()
        cluster.restart(node)
    cluster.run("dfsadmin", "-fs", f"hdfs://{cluster.rpc_address(standby)}", "-safemode", "leave")
    overview = cluster.wait_for_findings(standby, missing="missing", namenodes="attention")
    assert overview["verdict"]["answer"] == "missing"
    assert cluster.metrics(standby)["staddle_namenode_missing_blocks"] == 1


def test_the_answer_follows_the_journal(cluster):
    active, standby = cluster.roles()
    cluster.kill("jn1")

    def silences():
        overview = cluster.wait_for_findings(active, journal="attention")
        (own,) = (member for member in overview["namenodes"] if member["is_own"])
        return [node["txid"] is None for node in own["vitals"]["journal"]["nodes"]]

    wait_for("jn1 alone to be missed", lambda: silences() == [True, False, False])

    cluster.kill("jn2")
    for node in (active, standby):
        cluster.wait_for_findings(node, service="outage", journal="outage", namenodes="attention")
    for node in (active, standby, "zkfc1"):
        wait_for(f"{node} not to be ready", lambda node=node: cluster.get(node, "/ready")[0] == 503)
        assert cluster.get(node, "/health")[0] == 200

    cluster.kill(active)
    cluster.kill(standby)
    wait_for("a DataNode to miss them", lambda: cluster.get("dn1", "/ready")[0] == 503)
    for node in ("jn1", "jn2", active, standby):
        cluster.restart(node)
    cluster.wait_for_findings(active)
