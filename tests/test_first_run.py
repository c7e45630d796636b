import os
import subprocess
import sys

PROGRAM = "from stream_detect.river import ZScore; m = ZScore(); m.learn_one({'a': 1}); m.warming"


def test_a_first_run_says_that_it_compiles_and_compiles_only_what_it_uses(tmp_path):
    def log():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", PROGRAM]
        return subprocess.run(command, env=environment, capture_output=True, check=True).stderr

    assert log().count(b"Compiling") == 1
    assert log() == b""
    compiled = {path.name.partition(".")[0] for path in tmp_path.rglob("*.nbi")}
    assert compiled == {"baseline", "zscore", "histograms"}
