"""Makes a first run, which compiles, say so and use a second core."""

import atexit
import gc
import json
import logging
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from numba.core import event

log = logging.getLogger(__name__)

RARELY = 100_000  # objects between collections, which would take a tenth of the compiler's time


class _FirstRun(event.Listener):
    """Listens to numba, which raises its event only for what its cache lacks."""

    def __init__(self) -> None:
        # A frozen program's executable is not Python, and an embedded Python may have none.
        self.may_share = bool(sys.executable) and not getattr(sys, "frozen", False)
        self.has_left_forecast = False  # to the child, until the scorer first runs
        self._said = False
        self._thresholds: list[tuple[int, int, int]] = []  # of the collector; compilations nest
        self._scorers: dict[str, None] = {}

    def expect(self, choices: Sequence[object], features: int, categories: int) -> None:
        """Note a scorer that is about to run."""
        scorer = json.dumps([choices, min(features, 1), min(categories, 1)], default=str)
        self._scorers[scorer] = None

    def on_start(self, event: Any) -> None:
        self._thresholds.append(gc.get_threshold())
        gc.set_threshold(RARELY)
        dispatcher = event.data["dispatcher"]
        if not (module := dispatcher.py_func.__module__).startswith("stream_detect."):
            return
        if not self._said:
            self._said = True
            # Where no logging is set up, only a warning shows that the program has not hung.
            level = logging.INFO if log.isEnabledFor(logging.INFO) else logging.WARNING
            log.log(level, "Compiling stream-detect for this machine. Later runs reuse the result.")
        if self.may_share and self._scorers and dispatcher.stats.cache_path:
            self.may_share = False
            with suppress(OSError):  # the child only saves time
                self._share(forecast_first=not module.endswith(".forecast"))

    def on_end(self, event: Any) -> None:
        gc.set_threshold(*self._thresholds.pop())

    def _share(self, forecast_first: bool) -> None:
        """Whatever fails in the child fails here too, with a proper message."""
        command = [sys.executable, "-P", "-m", "stream_detect.scoring.precompile"]
        child = subprocess.Popen(
            [*command, json.dumps(forecast_first), *self._scorers],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.has_left_forecast = forecast_first
        atexit.register(child.kill)
        threading.Thread(target=child.wait, daemon=True).start()  # or it would stay as a zombie


FIRST_RUN = _FirstRun()
