"""Makes a first run, which compiles, say so and use a second core.

As a program, compiles the scoring kernels for the monitors described on standard input.
"""

import atexit
import json
import logging
import subprocess
import sys
from collections.abc import Sequence

import numpy as np
from numba.core import event

from stream_detect.config import Monitor

log = logging.getLogger(__name__)


class Compiling(event.Listener):
    """Listens to numba, which raises its event only for what its cache lacks."""

    def __init__(self) -> None:
        self._cold = False
        self._monitors: Sequence[Monitor] = ()
        event.register("numba:compile", self)  # type: ignore[no-untyped-call]

    def expect(self, monitors: Sequence[Monitor]) -> None:
        """Name the monitors that are about to run."""
        self._monitors = monitors
        self._share()

    def on_start(self, event: object) -> None:
        if not self._cold:
            self._cold = True
            log.info("Compiling for this machine. That takes a while; later runs reuse the result.")
            self._share()

    def on_end(self, event: object) -> None:
        pass

    def _share(self) -> None:
        """Have a child fill the cache from the last kernel, while we start from the first."""
        if not (self._cold and self._monitors):
            return
        work = [
            [each.detectors, len(each.measures), len(each.categories)] for each in self._monitors
        ]
        # Whatever fails there fails here too, with a proper message.
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        atexit.register(child.kill)
        assert child.stdin
        with child.stdin:
            json.dump(work, child.stdin, default=str)


def _compile_backwards() -> None:
    from stream_detect.detectors import default_ensemble
    from stream_detect.detectors.base import Layout
    from stream_detect.scoring import Scorer
    from stream_detect.state import State

    for choices, features, categories in json.load(sys.stdin):
        for choice in reversed(choices or default_ensemble(Layout(features, categories))):
            state = State()
            scorer = Scorer(state, [choice], features, categories)
            state.keys.reserve(1)
            scorer.score(
                np.zeros(2, np.int64),
                np.zeros((2, features)),
                np.ones((2, categories), np.uint64),
                np.ones(2, np.bool_),
            )


if __name__ == "__main__":
    _compile_backwards()
