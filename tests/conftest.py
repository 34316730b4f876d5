import os

import pytest

from tests import standin
from tests.support import Workspace, skip_without_gpu

# Tests run side by side, and the idle threads of one's BLAS would spin on the others' cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keeps the tests' key, backups and stand-in kernels out of the user's own folders."""
    for name in ("XDG_STATE_HOME", "XDG_CACHE_HOME"):
        os.environ[name] = str(tmp_path_factory.mktemp(name.lower()))


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    return standin.build_host(tmp_path_factory.mktemp("host"))


@pytest.fixture(scope="session")
def forwarder(tmp_path_factory):
    skip_without_gpu()
    return standin.build_forwarder(tmp_path_factory.mktemp("forwarder"))
