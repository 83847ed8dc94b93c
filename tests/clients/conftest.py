"""Clusters and clients. With --apache the cluster is Apache HDFS, which checks the tests themselves."""

import itertools
from contextlib import ExitStack, closing, contextmanager

import pytest

from drivers import BLOCK, GoClient, NativeClient, Shell
from harness.apache import ApacheCluster, small_apache
from harness.jvm import QUICK_START, Jvm
from harness.staddle import StaddleCluster
from harness.zookeeper import zookeeper

SETTINGS = {"dfs.blocksize": str(BLOCK)}
# Apache HDFS waits five minutes before it orders again a copy to a DataNode that was down.
APACHE_SETTINGS = {"dfs.namenode.reconstruction.pending.timeout-sec": "10"}

_directory_numbers = itertools.count()


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="add the tests that take minutes or gigabytes")
    parser.addoption("--apache", action="store_true", help="run against Apache HDFS instead of Staddle")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if item.get_closest_marker("full") and not config.getoption("full"):
            return False
        return not (item.get_closest_marker("staddle_only") and config.getoption("apache"))

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session")
def new_cluster(request, tmp_path_factory):
    """Makes a context that holds a running cluster and a JVM configured for it."""

    @contextmanager
    def start(settings=SETTINGS, on_zookeeper=False, datanodes=3):
        directory = tmp_path_factory.mktemp("cluster")
        with ExitStack() as stack:
            if request.config.getoption("apache"):
                cluster = ApacheCluster(
                    directory / "apache", APACHE_SETTINGS | settings, QUICK_START, datanodes
                )
            else:
                quorum = stack.enter_context(zookeeper(directory / "zk")).address if on_zookeeper else None
                cluster = StaddleCluster(directory / "staddle", settings, quorum, datanodes)
            stack.enter_context(cluster)
            yield cluster, stack.enter_context(closing(Jvm(cluster.conf_dir, directory / "java.log")))

    return start


@pytest.fixture(scope="session")
def running(new_cluster):
    """The cluster that tests share. A module that harms its cluster overrides this."""
    with new_cluster() as started:
        yield started


@pytest.fixture(scope="session")
def new_apache(tmp_path_factory):
    """Like `new_cluster`, for a small Apache HDFS that runs beside it. Any JVM reaches it by its `uri`."""

    @contextmanager
    def start(settings=SETTINGS, datanodes=3):
        directory = tmp_path_factory.mktemp("apache")
        with (
            small_apache(directory, settings, datanodes) as cluster,
            closing(Jvm(cluster.conf_dir, directory / "java.log")) as jvm,
        ):
            yield cluster, jvm

    return start


@pytest.fixture(scope="session")
def apache(new_apache):
    """The small Apache HDFS that tests share, with the settings of `running`, and a JVM configured for it."""
    with new_apache() as started:
        yield started


@pytest.fixture
def cluster(running):
    return running[0]


@pytest.fixture
def jvm(running):
    return running[1]


@pytest.fixture
def connect(jvm):
    """Makes Java clients, and closes them after the test without finishing their open files."""
    with ExitStack() as stack:

        def make(user=None, settings=None):
            client = jvm.file_system(user, settings)
            stack.callback(client.close)
            stack.callback(client.getClient().closeAllFilesBeingWritten, True)
            return client

        yield make


@pytest.fixture
def fs(connect):
    """The superuser's DistributedFileSystem."""
    return connect()


@pytest.fixture
def namenode(fs):
    """The ClientProtocol under `fs`, for calls that the client would check or hide."""
    return fs.getClient().getNamenode()


@pytest.fixture
def top(fs):
    """An empty directory of this test's own, with mode 755."""
    path = f"/test{next(_directory_numbers)}"
    assert fs.mkdirs(path)
    return path


@pytest.fixture
def clients(request, cluster, jvm):
    return {
        "java": Shell.of_hadoop(jvm),
        "go": GoClient(cluster.conf_dir, retry_close=request.config.getoption("apache")),
        "native": NativeClient(cluster.conf_dir),
        "staddle": Shell.of_staddle(cluster.conf_dir),
    }
