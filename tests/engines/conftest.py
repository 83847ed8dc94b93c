"""Adds three named workers and YARN to the fixtures of tests/clients, which pytest.ini loads."""

import socket
from contextlib import ExitStack, closing

import pytest

from datanodes import running_with
from engines import ENGINE_LIBRARIES, WORKERS, Gate, configure_yarn
from harness.jvm import QUICK_START, Jvm
from harness.support import free_port, wait_for


def pytest_configure():
    if [name for _, name in socket.if_nameindex()] != ["lo"] or socket.gethostname() != "master":
        raise pytest.UsageError(
            "YARN listens on every interface; scripts/test --engines gives it only loopback"
        )


@pytest.fixture(scope="session")
def running(new_cluster):
    """Each DataNode listens on its worker's address, and the JVM has MapReduce and DistCp."""
    with new_cluster() as (cluster, plain), ExitStack() as stack:
        for node, host in WORKERS.items():
            keys = ("dfs.datanode.address", "dfs.datanode.ipc.address", "dfs.datanode.http.address")
            stack.enter_context(running_with(cluster, node, {key: f"{host}:{free_port()}" for key in keys}))
        fs = plain.file_system()
        addresses = set(map(socket.gethostbyname, WORKERS.values()))
        wait_for("the workers", lambda: {node.getIpAddr() for node in fs.getDataNodeStats()} == addresses)
        configure_yarn(cluster)
        jvm = Jvm(cluster.conf_dir, cluster.directory / "client.log", libraries=ENGINE_LIBRARIES)
        yield cluster, stack.enter_context(closing(jvm))


@pytest.fixture(scope="session")
def yarn(running):
    """Hadoop's mini cluster: a ResourceManager, a history server, and a NodeManager on each worker."""
    cluster, _ = running
    options = (*QUICK_START, "-Xmx1g", f"-Dtest.build.data={cluster.directory}/yarn")
    with closing(Jvm(cluster.conf_dir, cluster.directory / "yarn.log", options, ENGINE_LIBRARIES)) as jvm:
        yield jvm.java_class("MiniYarn").new(list(WORKERS.values()))


@pytest.fixture
def new_gate(tmp_path_factory):
    """Makes gates, and opens them after the test so that no task is left waiting."""
    with ExitStack() as stack:

        def make():
            gate = Gate(tmp_path_factory.mktemp("gate"))
            stack.callback(gate.open)
            return gate

        yield make
