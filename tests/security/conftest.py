"""A KDC, and clusters that use it."""

from contextlib import contextmanager

import pytest

from harness.kerberos import kdc
from harness.staddle import new_certificates
from secured import Secured


@pytest.fixture(scope="session")
def realm(tmp_path_factory):
    with kdc(tmp_path_factory.mktemp("kerberos") / "kdc") as started:
        yield started


@pytest.fixture(scope="session")
def over_tls(tmp_path_factory):
    """The settings for HTTPS alone, and for TLS between the daemons."""
    directory = new_certificates(tmp_path_factory.mktemp("tls"))
    return {"staddle.tls.dir": str(directory), "dfs.http.policy": "HTTPS_ONLY"}


@pytest.fixture(scope="session")
def foreign_tls(tmp_path_factory):
    """A daemon's certificate, from an authority that no cluster trusts."""
    return new_certificates(tmp_path_factory.mktemp("foreign"))


@pytest.fixture(scope="session")
def new_secured(realm, tmp_path_factory):
    """Makes a context that holds a running `Secured`."""

    @contextmanager
    def start(protection="privacy", settings=None, datanodes=3):
        with Secured(
            tmp_path_factory.mktemp("secured"), realm, protection, settings or {}, datanodes
        ) as site:
            yield site

    return start
