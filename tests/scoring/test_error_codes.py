import numpy as np
import pytest

import stream_detect

DAY = 288  # readings


@pytest.mark.parametrize("when", [10, 40, 200, 5 * DAY])
def test_one_error_code_leaves_a_key_alert_to_later_faults(when):
    values, fault = np.random.default_rng(0).normal(50, 1, 12 * DAY), 11 * DAY
    values[when] = 2**32
    values[fault] += 20
    seconds = 1_767_571_200 + 300 * np.arange(len(values))
    result = stream_detect.scan({"ts": seconds, "value": values}, time="ts", features=["value"])
    firing = [each["source"]["offset"] for each in result.alerts if each["status"] == "firing"]
    assert fault in firing
