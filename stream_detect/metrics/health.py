"""Whether the worker is alive, and whether it is doing its job."""

from collections.abc import Callable

DEAD_AFTER_SECONDS = 120  # longer than a first compilation or the wait for a transaction
STALLED_AFTER_SECONDS = 60


class Health:
    """Each `..._problem` is empty when all is well, and otherwise says what is wrong."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._beat_at = clock()
        self._reported = "starting"
        self._behind_since: float | None = None
        self._rejecting_since: float | None = None
        self._rejected_at = 0.0

    def beat(self, ready: bool, reason: str) -> None:
        self._beat_at = self._clock()
        self._reported = "" if ready else reason or "not ready"

    def lagging(self, behind: bool) -> None:
        if not behind:
            self._behind_since = None
        elif self._behind_since is None:
            self._behind_since = self._clock()

    def committed(self, usable: int, rejected: int, scored: bool) -> None:
        """A worker with only shuffle partitions scores, but reads no records of the input."""
        if usable or rejected or scored:
            self._behind_since = None
        if usable:
            self._rejecting_since = None
        elif rejected:
            if not self._recent(self._rejected_at) or self._rejecting_since is None:
                self._rejecting_since = self._clock()
            self._rejected_at = self._clock()

    def liveness_problem(self) -> str:
        if self._clock() - self._beat_at > DEAD_AFTER_SECONDS:
            return f"the main loop has not run for {DEAD_AFTER_SECONDS} s"
        return ""

    def readiness_problem(self) -> str:
        wait = f"for {STALLED_AFTER_SECONDS} s"
        behind_since, rejecting_since = self._behind_since, self._rejecting_since
        if self._reported:
            return self._reported
        if not self._recent(self._beat_at):
            return f"the main loop has not run {wait}"
        if behind_since is not None and not self._recent(behind_since):
            return f"records are waiting, but none was processed {wait}"
        # One bad record on a quiet topic is not a fault: the rejects have to keep coming.
        if rejecting_since is not None and (
            self._rejected_at - rejecting_since > STALLED_AFTER_SECONDS
        ):
            return f"every record was rejected {wait}"
        return ""

    def _recent(self, moment: float) -> bool:
        return self._clock() - moment <= STALLED_AFTER_SECONDS
