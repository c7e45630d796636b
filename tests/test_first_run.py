import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from numba import njit

from stream_detect.first_run import _FirstRun
from stream_detect.kafka.clients.split import split
from tests.servers import eventually

PROGRAM = "from stream_detect.river import ZScore; m = ZScore(); m.learn_one({'a': 1}); m.warming"


def test_a_first_run_says_that_it_compiles_and_compiles_only_what_it_uses(tmp_path):
    def log():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", PROGRAM]
        return subprocess.run(command, env=environment, capture_output=True, check=True).stderr

    assert log().count(b"Compiling") == 1
    assert log() == b""
    compiled = {path.name.partition(".")[0] for path in tmp_path.rglob("*.nbi")}
    assert compiled == {"forecast", "combiner", "calibration"}


def start_compiling(cache):
    first_run = _FirstRun()
    first_run.expect(["zscore"], 1, 0)
    first_run.on_start(SimpleNamespace(data={"dispatcher": njit(cache=cache)(split)}))
    first_run.on_end(None)


@pytest.fixture
def children(monkeypatch):
    started, popen = [], subprocess.Popen

    def start_a_quick_one(*_, **__):
        started.append(popen("true"))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", start_a_quick_one)
    return started


def test_the_child_leaves_no_zombie(children):
    start_compiling(cache=True)
    [child] = children
    eventually(lambda: child.returncode == 0, 5)


def test_no_child_starts_without_a_cache_to_fill(children):
    start_compiling(cache=False)
    assert not children


@pytest.mark.parametrize("executable", [None, "", "/no/such/python"])
def test_a_first_run_goes_on_alone_if_no_child_can_start(monkeypatch, caplog, executable):
    monkeypatch.setattr(sys, "executable", executable)
    start_compiling(cache=True)
    assert "Compiling" in caplog.text
