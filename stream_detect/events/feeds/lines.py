"""Lines of text: a header that a pattern takes apart, and then the message."""

import numpy as np
import polars as pl

from stream_detect.config.input import Input
from stream_detect.errors import UserError
from stream_detect.events.cells import END, KIND, START, TEXT, Spans
from stream_detect.events.feeds.tree import Nodes, Tree
from stream_detect.events.feeds.unnest import FeedEvents, Unread
from stream_detect.events.values.strings import column_of, strings

ISO_TIME = r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[-+]\d\d:?\d\d)?"
BSD_TIME = r"[A-Z][a-z][a-z] [ \d]?\d \d\d:\d\d:\d\d"
C_TIME = rf"[A-Z][a-z][a-z] {BSD_TIME}(?:\.\d+)? \d{{4}}"
BEFORE_TIME = r'(?:level=\w+ |\[?[A-Za-z]+\]?[ :] *)??(?:\[|(?:time|timestamp|ts|t)="?)?'
PATTERNS = {
    "syslog": rf"(?:<\d+>)?(?P<time>{BSD_TIME}|{ISO_TIME}) (?P<host>[^ ]+) "
    r"(?P<program>[^ \[:]+)(?:\[\d+\])?: ?",
    "rfc5424": r"<\d+>1 (?P<time>[^ ]+) (?P<host>[^ ]+) (?P<program>[^ ]+) [^ ]+ [^ ]+ "
    r"(?:-|(?:\[(?:[^\]\\]|\\.)*\])+) ?\x{feff}?",
    "access": r"(?P<client>[^ ]+) [^ ]+ [^ ]+ \[(?P<time>\d\d/[^\]]+)\] "
    r'"(?P<request>[^"\\]*(?:\\.[^"\\]*)*)" (?P<status>\d+) (?P<bytes>[^ ]+) ?',
    "glog": r"(?P<level>[IWEF])(?P<time>\d{4} \d\d:\d\d:\d\d\.\d+) +\d+ (?P<source>[^ \]]+)\] ",
    "timed": rf"{BEFORE_TIME}(?P<time>{ISO_TIME}|{C_TIME}|{BSD_TIME})(?: UTC)?[\]\":]? *",
}
HEADER = "_header"


def groups(lines: pl.Series, pattern: str | None) -> pl.DataFrame:
    expression = PATTERNS.get(pattern or "", pattern or "").replace(r"\d", "[0-9]")
    try:
        return lines.str.extract_groups(f"^(?P<{HEADER}>{expression})").struct.unnest()
    except pl.exceptions.PolarsError as error:
        cause = next((line for line in str(error).splitlines() if "error:" in line[:9]), error)
        raise UserError(
            f"input.pattern is no regular expression that can be used: {cause}"
        ) from None


def fields(settings: Input) -> list[str]:
    names = groups(pl.Series([""]), settings.pattern).columns
    return list(dict.fromkeys([*(name for name in names[1:] if not name.isdecimal()), "message"]))


def lines(tree: Tree, records: Unread, settings: Input) -> FeedEvents:
    rows = np.flatnonzero(records.reasons == 0)
    starts, ends = records.starts[rows], records.ends[rows]
    if not settings.pattern:
        return FeedEvents(rows, lambda path: tree.add(TEXT, starts, ends) * (path == "message"))
    found = groups(strings(Spans(tree.data, starts, ends)), settings.pattern)

    def field(path: str) -> Nodes:
        if path in found.columns:
            column = column_of(found[path])
            table = column.table[:, 0]
            nodes = tree.add_texts(Spans(column.data, table[:, START], table[:, END]))
            return np.where(table[:, KIND] == TEXT, nodes, 0)
        if path != "message":
            return np.zeros_like(rows)
        header = found[HEADER].str.len_bytes().fill_null(0).to_numpy()
        return tree.add(TEXT, starts + header, ends)

    return FeedEvents(rows, field)
