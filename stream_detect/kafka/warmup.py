"""Compiling before joining the group, so that no partition waits for it."""

import numpy as np
from msgspec.structs import replace

from stream_detect.config import Config
from stream_detect.engine import Engine
from stream_detect.events.batch import Batch
from stream_detect.events.decoder import Decoder
from stream_detect.events.values.texts import texts_of
from stream_detect.kafka.clients.split import split
from stream_detect.kafka.shuffle.packing import pack_texts
from stream_detect.kafka.topics import settings_of

EVENTS = 600  # enough for a key to get its own model, and to raise an alert


def warm_up(config: Config, shuffles: bool = True) -> None:
    """Run made-up events through the kernels that this configuration uses."""
    # Engines come first, so that the second core starts on their scorers at once. It gets longer
    # for them if windows and silence, which it does not compile, lead the way here.
    monitors = sorted(config.monitors, key=lambda each: not (each.window_us or each.silence_us))
    monitors = [replace(each, where=None) for each in monitors]  # it would pass no made-up event
    secret = settings_of(config).signing_key()
    engines = [Engine([each], config.lateness_us, secret=secret) for each in monitors]
    split(b"", 0, 0)
    Decoder(config).warm_up()
    if shuffles:
        pack_texts(texts_of(["key"]), np.arange(1))
    for monitor, engine in zip(monitors, engines, strict=True):
        engine.process(_made_up(config, step=monitor.window_us or 1_000_000))
        engine.flush()  # which also refuses river's models if there is no secret


def _made_up(config: Config, step: int) -> Batch:
    rows = np.arange(EVENTS)
    values = np.random.default_rng(0).normal(size=EVENTS)
    values[-10] = 1000
    numbers = dict.fromkeys(config.fields.numbers, values)
    terms = (term for each in config.monitors for term in each.terms)
    counters = [term.field for term in terms if term.field and term.function == "rate"]
    numbers |= dict.fromkeys(counters, np.abs(values).cumsum())  # or it would warn that they fall
    texts = dict.fromkeys(config.fields.texts, texts_of(["key"] * EVENTS))
    return Batch(np.zeros_like(rows), rows, rows * step, numbers, texts)
