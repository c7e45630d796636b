"""From a key's values to a calibrated score: baselines, detectors, calibration and blame."""

from stream_detect.scoring.scorer import Scorer
from stream_detect.scoring.verdicts import Explanation, Verdicts

__all__ = ["Explanation", "Scorer", "Verdicts"]
