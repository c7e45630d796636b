"""Makes a first run, which compiles, say so and use a second core."""

import atexit
import json
import logging
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from numba.core import event

log = logging.getLogger(__name__)


class _FirstRun(event.Listener):
    """Listens to numba, which raises its event only for what its cache lacks."""

    def __init__(self) -> None:
        self.may_share = not getattr(sys, "frozen", False)  # its executable would not be Python
        self._said = False
        self._scorers: dict[str, None] = {}

    def expect(self, choices: Sequence[object], features: int, categories: int) -> None:
        """Note a scorer that is about to run."""
        self._scorers[json.dumps([choices, min(features, 1), min(categories, 1)], default=str)] = (
            None
        )

    def on_start(self, event: Any) -> None:
        if not event.data["dispatcher"].py_func.__module__.startswith("stream_detect."):
            return
        if not self._said:
            self._said = True
            # Where no logging is set up, only a warning shows that the program has not hung.
            level = logging.INFO if log.isEnabledFor(logging.INFO) else logging.WARNING
            log.log(level, "Compiling stream-detect for this machine. Later runs reuse the result.")
        if self.may_share and self._scorers:
            self.may_share = False
            self._share()

    def on_end(self, event: Any) -> None:
        pass

    def _share(self) -> None:
        """Whatever fails in the child fails here too, with a proper message."""
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "stream_detect.scoring.precompile", *self._scorers],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        atexit.register(child.kill)


FIRST_RUN = _FirstRun()
