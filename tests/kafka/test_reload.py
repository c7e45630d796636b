"""SIGHUP, and a new configuration that fails only once it meets the stored state."""

import signal
import threading
from pathlib import Path

import pytest

from stream_detect.kafka.service import Service
from stream_detect.kafka.state import replay
from stream_detect.kafka.state.restore import StateError
from stream_detect.metrics import Metrics
from tests.kafka.pipeline import LOAD, generate, total, wait_until
from tests.kafka.test_state import learned, sent

EVENTS = generate(3000)
MORE = [LOAD, LOAD | {"name": "more"}]


@pytest.mark.thorough
def test_sighup_takes_up_a_good_file_and_refuses_bad_ones(pipeline):
    pipe = pipeline(partitions=2, keyed_by="host")
    good, path = pipe.settings, Path(pipe.path)

    def hang_up(settings, outcome):
        seen = pipe.log("a").count(outcome)
        if isinstance(settings, str):
            path.write_text(settings)
        else:
            pipe.settings = good | settings
            assert pipe.path  # which writes it
        workers["a"].send_signal(signal.SIGHUP)
        wait_until(lambda: pipe.log("a").count(outcome) > seen)

    def work(events):
        pipe.produce(events)
        wait_until(lambda: pipe.lag() == 0)

    with pipe.workers("a") as workers:
        work(EVENTS[:1000])
        hang_up("monitors: [", "the old one runs on: " + str(path))
        hang_up({"monitors": [LOAD | {"detectors": ["zscroe"]}]}, "Did you mean 'zscore'")
        hang_up({"kafka": good["kafka"] | {"topic": "absent"}}, "topic absent does not exist")
        work(EVENTS[1000:2000])
        assert pipe.log("a").count("Working on") == 1
        hang_up({"monitors": MORE}, "Working on")
        work(EVENTS[2000:])
    assert "Traceback" not in pipe.log("a")
    assert (learned(pipe), learned(pipe, "more")) == (sent(EVENTS), sent(EVENTS[2000:]))


def test_the_old_configuration_returns_if_the_new_cannot_take_over(pipeline, monkeypatch, caplog):
    def picky(tasks, old, reset):
        if len(tasks.specs[old.partition.topic].monitors) > 1:
            raise StateError("it does not fit")
        return update(tasks, old, reset)

    pipe, stop, update = pipeline(), threading.Event(), replay.update
    monkeypatch.setattr(replay, "update", picky)
    service = Service(pipe.config, metrics := Metrics(pipe.config), stop)
    (thread := threading.Thread(target=service.run)).start()
    try:
        pipe.produce(EVENTS[:1000])
        wait_until(lambda: total(metrics, "records_total") == 1000)
        pipe.settings["monitors"] = MORE
        service.replace(pipe.config)
        wait_until(lambda: "the old one runs on: it does not fit" in caplog.text)
        pipe.produce(EVENTS[1000:])
        wait_until(lambda: total(metrics, "records_total") == len(EVENTS))
    finally:
        stop.set()
        thread.join()
