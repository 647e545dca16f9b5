import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock

from support import standin
from support import world as miniature
from support.isolated_conda import isolate
from support.mirror import serve_channel
from support.real_conda import Conda
from support.wheel_index import serve


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and so would every process that a test means to interrupt.
    if not hasattr(config, "workerinput"):
        signal.signal(signal.SIGINT, signal.default_int_handler)
    scratch = Path(tempfile.mkdtemp(prefix="conda-gpu-tests"))
    config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
    if config.option.markexpr == "real":
        # These need this machine's channels, index and caches. They name their environments by path.
        os.environ.update(CONDA_REGISTER_ENVS="false", JUPYTER_DATA_DIR=str(scratch))
        return
    variables = Conda(scratch, "http://127.0.0.1:9/channel", "http://127.0.0.1:9/simple").variables
    del variables["CONDA_OVERRIDE_CUDA"]  # The plugin's driver detection would read it.
    os.environ.clear()
    os.environ.update(variables)
    isolate()


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """Return the folder of the miniature channel and wheels, which is built once for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "world"
    with FileLock(f"{folder}.lock"):
        return folder if folder.exists() else miniature.build(folder)


@pytest.fixture(scope="session")
def index(world):
    with serve(world / "wheels") as served:
        yield served


@pytest.fixture(scope="session")
def channel_url(world):
    """Serve the miniature channel on loopback, sharded as conda-forge is."""
    with serve_channel(world / "channel") as mirror:
        yield f"{mirror.origin}/forge"


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """Unpacking is most of what a small install costs, so the tests of one worker share conda's cache."""
    return tmp_path_factory.mktemp("pkgs")


@pytest.fixture
def conda(channel_url, index, cache, tmp_path):
    return Conda(tmp_path / "home", channel_url, index.url, cache)


@pytest.fixture
def cold_conda(channel_url, index, tmp_path):
    """Return a conda with nothing in its caches."""
    return Conda(tmp_path / "home", channel_url, index.url)


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the stand-in driver is loaded through LD_LIBRARY_PATH")
    return standin.build(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    folders = [str(Path(sys.prefix, "bin")), str(Path(sys.prefix, "Library", "bin")), os.environ["PATH"]]
    openssl = shutil.which("openssl", path=os.pathsep.join(folders))
    if not openssl:
        pytest.skip("needs openssl, which every conda environment has")
    folder = tmp_path_factory.mktemp("tls")
    (folder / "openssl.cnf").write_text("[req]\ndistinguished_name = name\n[name]\n")
    arguments = (
        "req -x509 -config openssl.cnf -newkey rsa:2048 -nodes -keyout key -out cert -days 2 -subj /CN=tests "
        "-addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([openssl, *arguments.split()], cwd=folder, check=True, capture_output=True)
    (folder / "both.pem").write_bytes((folder / "cert").read_bytes() + (folder / "key").read_bytes())
    return folder / "both.pem"
