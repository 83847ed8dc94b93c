import pytest

from watched import WatchedCluster


@pytest.fixture
def cluster(tmp_path):
    """A new cluster in which all is well, for a test to harm."""
    with WatchedCluster(tmp_path / "staddle", {"staddle.log.format": "json"}) as started:
        started.wait_for_findings("nn1")
        started.wait_for_findings("nn2")
        yield started
