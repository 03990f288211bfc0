import os
import subprocess

import numpy as np
import pytest
from distributed import Client, LocalCluster


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Return a function that runs $CEILNET in an empty directory, and checks its exit status.

    The function returns the text of `stream`: by default stdout on success, and otherwise stderr.
    """
    monkeypatch.chdir(tmp_path)

    def run_command(arguments, expected_status=0, stream=None):
        process = subprocess.run(
            [os.environ["CEILNET"], *arguments.split()], capture_output=True, text=True
        )
        assert process.returncode == expected_status, process.stderr
        return getattr(process, stream or ("stderr" if expected_status else "stdout"))

    return run_command


@pytest.fixture
def photos():
    return np.random.default_rng(1).integers(0, 256, (6, 12, 10, 3), np.uint8)


@pytest.fixture
def client():
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        yield client
