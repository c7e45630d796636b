"""The fields of OTLP's Protobuf messages that are read, under the names that its JSON uses."""

from functools import cache

import numpy as np

from stream_detect.arrays import Array
from stream_detect.events.feeds import tree_scan as scan

# NUMBER:NAME:TYPE, with a star if the field is repeated.
TIMES = "2:startTimeUnixNano:FIXED64 3:timeUnixNano:FIXED64"
SCALARS = "1:stringValue:STRING 2:boolValue:BOOL 3:intValue:INT64 4:doubleValue:DOUBLE"
MESSAGES = {
    "otlp_metrics": "1:resourceMetrics:ResourceMetrics*",
    "ResourceMetrics": "1:resource:Resource 2:scopeMetrics:ScopeMetrics*",
    "ScopeMetrics": "2:metrics:Metric*",
    "Metric": "1:name:STRING 3:unit:STRING 5:gauge:Sum 7:sum:Sum 9:histogram:Histogram "
    "10:exponentialHistogram:Exponential 11:summary:Summary",
    "Sum": "1:dataPoints:Point* 2:aggregationTemporality:INT64 3:isMonotonic:BOOL",
    "Point": f"{TIMES} 4:asDouble:DOUBLE 6:asInt:FIXED64 7:attributes:KeyValue* 8:flags:INT64",
    "Histogram": "1:dataPoints:HistogramPoint* 2:aggregationTemporality:INT64",
    "HistogramPoint": f"{TIMES} 4:count:FIXED64 6:bucketCounts:FIXED64* 7:explicitBounds:DOUBLE* "
    "9:attributes:KeyValue* 10:flags:INT64",
    "Exponential": "1:dataPoints:ExponentialPoint* 2:aggregationTemporality:INT64",
    "ExponentialPoint": f"{TIMES} 1:attributes:KeyValue* 4:count:FIXED64 6:scale:SINT32 "
    "7:zeroCount:FIXED64 8:positive:Buckets 10:flags:INT64",
    "Buckets": "1:offset:SINT32 2:bucketCounts:INT64*",
    "Summary": "1:dataPoints:SummaryPoint*",
    "SummaryPoint": f"{TIMES} 4:count:FIXED64 7:attributes:KeyValue* 8:flags:INT64",
    "otlp_spans": "1:resourceSpans:ResourceSpans*",
    "ResourceSpans": "1:resource:Resource 2:scopeSpans:ScopeSpans*",
    "ScopeSpans": "2:spans:Span*",
    "Span": "1:traceId:STRING 5:name:STRING 7:startTimeUnixNano:FIXED64 8:endTimeUnixNano:FIXED64 "
    "9:attributes:KeyValue* 15:status:Status",
    "Status": "3:code:INT64",
    "otlp_logs": "1:resourceLogs:ResourceLogs*",
    "ResourceLogs": "1:resource:Resource 2:scopeLogs:ScopeLogs*",
    "ScopeLogs": "2:logRecords:LogRecord*",
    "LogRecord": "1:timeUnixNano:FIXED64 3:severityText:STRING 5:body:Body "
    "6:attributes:KeyValue* 9:traceId:STRING 11:observedTimeUnixNano:FIXED64",
    "Resource": "1:attributes:KeyValue*",
    "KeyValue": "1:key:STRING 2:value:AnyValue",
    "AnyValue": SCALARS,
    "Body": f"{SCALARS} 6:kvlistValue:Members",
    "Members": "1:values:KeyValue*",
}
FIELD_NUMBERS = 16


@cache
def rules(root: str) -> tuple[Array, bytes]:
    """The kernel's table by type and field number, with `root` as type 0, and the fields' names."""
    types = sorted(MESSAGES, key=lambda name: name != root)
    table, names = np.zeros((len(types), FIELD_NUMBERS), scan.RULE), b""
    for message, fields in MESSAGES.items():
        for number, name, written in (field.split(":") for field in fields.split()):
            kind, span = written.rstrip("*"), (len(names), len(names) + len(name))
            reading = (
                (scan.MESSAGE, types.index(kind)) if kind in types else (getattr(scan, kind), 0)
            )
            table[types.index(message), int(number)] = *reading, written.endswith("*"), *span
            names += name.encode()
    return table, names
