import os
from contextlib import suppress

import pytest
from confluent_kafka import Consumer, KafkaException, TopicPartition

from stream_detect.compiled import plain_python
from stream_detect.engine.alerting import budget
from stream_detect.scoring import calibration, tails
from tests import apache_kafka
from tests.servers import eventually


def answers_for_groups(address):
    """A new broker listens before its group coordinator has loaded, and refuses until it has."""
    settings = {"bootstrap.servers": address, "group.id": "ready", "log_level": 0}
    with Consumer(settings) as consumer, suppress(KafkaException):
        return consumer.committed([TopicPartition("ready", 0)], 30)


@pytest.fixture(scope="session")
def brokers():
    """The address of an Apache Kafka that all tests share, each with topics of its own."""
    if address := os.environ.get("STREAM_DETECT_TEST_BROKERS"):
        yield address
        return
    if reason := apache_kafka.missing():
        pytest.skip(reason)
    with apache_kafka.ApacheKafka() as broker:
        eventually(lambda: answers_for_groups(broker.address))
        yield broker.address


def fail_if_skipped(report):
    """Under CI a skip is a failure, so that a missing program cannot hide a test."""
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"skipped under CI: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


@pytest.fixture
def uncompiled(monkeypatch):
    """Lets a test call helpers that otherwise only kernels can. It may not compile a kernel."""
    for module in budget, calibration, tails:
        for name, member in vars(module).copy().items():
            monkeypatch.setattr(module, name, plain_python(member))
