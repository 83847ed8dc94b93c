import pytest

from harness.cluster import NAMENODES
from harness.support import wait_for
from watched import WatchedCluster


@pytest.fixture
def cluster(tmp_path):
    """A new cluster in which all is well, for a test to harm."""
    with WatchedCluster(tmp_path / "staddle", {"staddle.log.format": "json"}) as started:
        for node in NAMENODES:
            wait_for("every DataNode", lambda node=node: len(started.json(node, "/api/datanodes")) == 3)
            started.wait_for_findings(node)
        yield started
