"""Against OpenTelemetry's own SDK and encoder."""

import base64
import json

import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict, MessageToJson
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk import metrics
from opentelemetry.sdk.metrics.export import AggregationTemporality, InMemoryMetricReader
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import StatusCode

from stream_detect import config
from stream_detect.engine import Engine
from stream_detect.events.decoder import Decoder
from stream_detect.events.records import Records
from tests.events.decoding import decoder, events_of
from tests.feeds import producers
from tests.feeds.producers import START

RESOURCE = Resource.create({"service.name": "cart", "service.instance.id": "a"})
LABELS = "service.instance.id=a,service.name=cart,ok=true,port=80"


def exported(temporality, rounds, aggregation=None):
    """A request every ten seconds, with the SDK's clock replaced."""
    kinds = dict.fromkeys((metrics.Counter, metrics.Histogram), temporality)
    reader = InMemoryMetricReader(kinds, aggregation)
    meter = metrics.MeterProvider([reader], RESOURCE).get_meter("test")
    sent, queued = meter.create_counter("sent"), meter.create_up_down_counter("queued")
    took, labels = meter.create_histogram("took"), {"port": 80, "ok": True}
    for number, durations in enumerate(rounds, 1):
        sent.add(50 * number, labels)
        queued.add(-2.5, labels)
        for duration in durations:
            took.record(duration, labels)
        request = encode_metrics(reader.get_metrics_data())
        for metric in request.resource_metrics[0].scope_metrics[0].metrics:
            [point] = getattr(metric, metric.WhichOneof("data")).data_points
            point.time_unix_nano = (START + 10 * number) * 10**9
            point.start_time_unix_nano = point.time_unix_nano - 10**10
        yield request


def features(requests, where, *wanted):
    """What a monitor scores, which must be the same from Protobuf and from JSON."""
    monitor = {"key": ["name", "labels"], "where": where, "features": list(wanted)}
    settings = {"time": "time", "input": {"feed": "otlp_metrics"}}
    parsed = config.parse(settings | {"monitors": [monitor | {"detectors": ["zscore"]}]})
    results = []
    for encode in (lambda r: r.SerializeToString(), lambda r: MessageToJson(r).encode()):
        batch = Decoder(parsed).decode(Records.of(list(map(encode, requests)))).batch
        [scored] = Engine(parsed.monitors).process(batch).scored["default"]
        assert scored.key(0).endswith(f"|{LABELS}")
        results.append(scored.values)
    np.testing.assert_array_equal(*results)
    return results[0]


def test_sums_are_rated_by_their_temporality():
    running, deltas = (
        list(exported(each, [[1]] * 3))
        for each in (AggregationTemporality.CUMULATIVE, AggregationTemporality.DELTA)
    )
    assert features(running, "type == counter", "rate(value)")[1:, 0].tolist() == [10, 15]
    assert features(deltas, "type == gauge and name == sent", "value")[:, 0].tolist() == [5, 10, 15]
    assert features(running, "type == gauge", "value")[:, 0].tolist() == [-2.5, -5, -7.5]


@pytest.mark.parametrize(
    "temporality", [AggregationTemporality.CUMULATIVE, AggregationTemporality.DELTA]
)
@pytest.mark.parametrize("exponential", [False, True])
def test_histograms_give_the_quantiles_of_each_period(temporality, exponential):
    rounds = [
        np.linspace(*ends, 400).tolist() for ends in ((50, 75), (50, 100), (250, 1000), (5, 10))
    ]
    aggregation = (
        {metrics.Histogram: ExponentialBucketHistogramAggregation()} if exponential else {}
    )
    requests = list(exported(temporality, rounds, aggregation))
    found = features(requests, "type == histogram", "median(buckets)", "p95(buckets)")
    np.testing.assert_allclose(
        found[1:], np.quantile(rounds, [0.5, 0.95], axis=1).T[1:], rtol=0.1 if exponential else 0.01
    )
    assert np.isnan(found[0]).all() == (temporality == AggregationTemporality.CUMULATIVE)


def test_a_histogram_begins_anew_when_its_process_does():
    before, after = (
        list(exported(AggregationTemporality.CUMULATIVE, each))
        for each in ([[60] * 99], [[7], [7] * 9])
    )
    assert features([before[0], after[1]], "type == histogram", "median(buckets)")[1, 0] == 7.5


def test_spans_give_service_operation_duration_and_error():
    tracer = TracerProvider(resource=RESOURCE).get_tracer("test")
    spans = [
        tracer.start_span("GET", attributes={"http.route": "/"}, start_time=START * 10**9)
        for _ in "ab"
    ]
    spans[1].set_status(StatusCode.ERROR)
    for span in spans:
        span.end(START * 10**9 + 12_500_000)
    request = encode_spans(spans)
    document = MessageToDict(request, use_integers_for_enums=True)
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span["traceId"] = base64.b64decode(span["traceId"]).hex()  # as OTLP's JSON has it
    texts = ["service", "operation", "error", "attributes.http.route", "trace_id"]
    reader = decoder(["duration_ms"], texts, time="time", input={"feed": "otlp_spans"})
    batch = reader.decode(
        Records.of([request.SerializeToString(), json.dumps(document).encode()])
    ).batch
    assert [tuple(event.values()) for event in events_of(batch)] == 2 * [
        (12.5, "cart", "GET", error, "/", f"{span.context.trace_id:032x}", START * 10**6 + 12_500)
        for span, error in zip(spans, ("false", "true"), strict=True)
    ]


def test_logs_are_the_same_in_both_encodings():
    reader = decoder(
        texts=["service", "severity", "message"], time="time", input={"feed": "otlp_logs"}
    )
    binary, text = (
        list(events_of(reader.decode(Records.of(producers.otlp_logs(1, as_json=each))).batch))
        for each in (False, True)
    )
    assert binary == text
    assert [event["text message"] for event in text] == [
        line.decode()[36:] for line in producers.text(1)
    ]


@pytest.mark.parametrize("aggregation", [None, ExponentialBucketHistogramAggregation()])
def test_a_point_without_a_recorded_value_is_no_reset(aggregation):
    chosen = aggregation and {metrics.Histogram: aggregation}
    requests = list(exported(AggregationTemporality.CUMULATIVE, [[10]] * 4, chosen))
    for metric in requests[2].resource_metrics[0].scope_metrics[0].metrics:
        [point] = getattr(metric, metric.WhichOneof("data")).data_points
        point.flags = 1
        point.ClearField("as_int" if metric.WhichOneof("data") == "sum" else "count")
        if metric.name == "sent":
            point.as_int = 0
    counts = features(requests, "type == histogram", "rate(value)", "median(buckets)")
    assert counts[:, 0] == pytest.approx([np.nan, 0.1, np.nan, 0.1], nan_ok=True)
    assert np.isnan(counts[:, 1]).tolist() == [True, False, True, False]
    sent = features(requests, "name == sent", "rate(value)")
    assert sent[:, 0] == pytest.approx([np.nan, 10, np.nan, 17.5], nan_ok=True)
