"""Real training jobs: tiny models, on the CPU, that meet on this machine's loopback."""

import socket
import sys

import pytest

from eventlog.events import DatasetDeclared


@pytest.fixture(autouse=True)
def cluster(log, monkeypatch):
    log.append(DatasetDeclared(dataset="d", shards=6))
    settings = {
        "CUDA_VISIBLE_DEVICES": "",
        "EVLOG_RANK_TIMEOUT": "2m",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


@pytest.fixture
def torchrun(port):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    return [*launcher, "--master-addr", "127.0.0.1", "--master-port", port]
