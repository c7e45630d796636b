"""One contender on one topic, in a process of its own. It prints events and CPU seconds.

Start-up is left out for all: imports, compiling and joining the group. The peers are spared
transactions and snapshots. They stop at the end of the topic, or once their time is up.
"""

import json
import logging
import sys
import tempfile
import time
from collections import defaultdict

PEER_SECONDS = 6
ALPHA = 1e-4


def ours(job):
    """The real command, from its first fetch to its exit, the final snapshot included."""
    from stream_detect.cli import main

    marks = []

    def mark(record):
        if record.msg.startswith("Working on"):
            marks.append(time.process_time())
        return True

    logging.getLogger("stream_detect.kafka.worker").addFilter(mark)
    main(["run", job["path"], "--until-end"], standalone_mode=False)
    return job["events"], time.process_time() - marks[0]


def gaussian(job):
    """One river GaussianScorer per key and feature."""
    from river.anomaly import GaussianScorer

    names = job["names"]
    models = defaultdict(lambda: [(name, GaussianScorer()) for name in names])

    def is_anomalous(event):
        worst = 0.0
        for name, scorer in models[event["host"]]:
            value = event[name]
            worst = max(worst, scorer.score_one(None, value))
            scorer.learn_one(None, value)
        return worst > 1 - ALPHA / len(names)

    return _consume(job, is_anomalous)


def trees(job):
    """One river HalfSpaceTrees for all keys. It is given the features' range, to spare a scaler."""
    from river.anomaly import HalfSpaceTrees

    names = job["names"]
    model = HalfSpaceTrees(seed=0, limits=dict.fromkeys(names, (0, 1000)))

    def is_anomalous(event):
        features = {name: event[name] for name in names}
        score = model.score_one(features)
        model.learn_one(features)
        return score > 1 - ALPHA

    return _consume(job, is_anomalous)


def _consume(job, is_anomalous):
    from confluent_kafka import Consumer, Producer

    from benchmarks.formats import decoder

    decode, servers = decoder(job["format"], job["names"]), {"bootstrap.servers": job["brokers"]}
    options = {"group.id": job["group"], "auto.offset.reset": "earliest"}
    consumer = Consumer(servers | options | {"fetch.queue.backoff.ms": 10})
    producer, started, events = Producer(servers), [], 0
    consumer.subscribe([job["topic"]], on_assign=lambda *_: started.append(time.process_time()))
    while events < job["events"] and not (
        started and time.process_time() - started[0] > PEER_SECONDS
    ):
        messages = consumer.consume(2000, 0.1)
        events += len(messages)
        for message in messages:
            try:
                event = decode(message.value())
            except ValueError:
                continue
            if is_anomalous(event):
                producer.produce(job["alerts"], message.value(), event["host"])
    producer.flush()
    seconds = time.process_time() - started[0]
    consumer.close()
    return events, seconds


def quix(job):
    """Quix Streams' tumbling-window count by key, which scores nothing."""
    from quixstreams import Application

    started, events = [], [0]

    def count(*_):
        if not started:
            started.append(time.process_time())
        events[0] += 1
        if events[0] % 1000 == 0 and time.process_time() - started[0] > PEER_SECONDS:
            application.stop()

    with tempfile.TemporaryDirectory() as folder:
        application = Application(
            job["brokers"],
            consumer_group=job["group"],
            auto_offset_reset="earliest",
            state_dir=folder,
            loglevel="WARNING",
            on_message_processed=count,
        )
        topic = application.topic(job["topic"], timestamp_extractor=lambda event, *_: event["ts"])
        application.dataframe(topic).tumbling_window(60_000).count().final()
        application.run(timeout=10)
    return events[0], time.process_time() - started[0]


if __name__ == "__main__":
    contender = {each.__name__: each for each in (ours, gaussian, trees, quix)}[sys.argv[1]]
    print(json.dumps(contender(json.loads(sys.argv[2]))))
