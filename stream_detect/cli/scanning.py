"""What the `scan` command shows and writes while the engine runs."""

import logging
import math
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from stream_detect.api.backtest import Scan, Step
from stream_detect.api.evaluation import TITLES, Evaluation
from stream_detect.api.top import Top
from stream_detect.cli.output import AlertPrinter, Shown
from stream_detect.config import Config, Monitor
from stream_detect.engine.output import Alert
from stream_detect.errors import UserError
from stream_detect.pages import has_pager

log = logging.getLogger(__name__)

NOTABLE = {
    "filtered": "filtered out",
    "missing": "missing values",
    "late": "late",
    "stray": "stray times",
    "suppressed": "held back",
    "evicted": "keys evicted",
}


def check_outputs(outputs: list[str | None], inputs: list[str | None]) -> None:
    """Refuse at once what would fail after a long scan, or would overwrite an input."""
    taken = [Path(name).resolve() for name in inputs if name]
    for name in filter(None, outputs):
        path = Path(name)
        if path.resolve() in taken:
            raise UserError(f"cannot write to {name}: this command already uses that file")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise UserError(f"cannot write to {name}: name a file in a folder that is writable")
        taken.append(path.resolve())


def run_scan(scan: Scan, shown: Shown) -> None:
    every_alert, label, top, scores, report = shown
    began, printer = time.monotonic(), AlertPrinter()
    labels = Evaluation(scan.config, label) if label else None
    best = None if top is None else Top(scan.config, top)
    listeners: list[Callable[[Step], None]] = [each.add for each in (labels, best) if each]
    if report:
        from stream_detect.report import Report

        page = Report(scan.config, Path(scan.source.name).name)
        listeners.append(lambda step: page.add(step.output))
        listeners.append(lambda step: page.add_pages(step.pages))
    firing: Counter[str] = Counter()
    paged: Counter[str] = Counter()
    with ExitStack() as stack:
        if scores:
            listeners.append(stack.enter_context(_score_file(scan, scores)))
        show_progress = stack.enter_context(progress(scan.source.share_read() is not None))
        for step in scan:
            alerts = step.output.alerts
            firing.update(alert["monitor"] for alert in alerts if is_first(alert))
            paged.update(page_kinds(step.pages))
            printer.print([] if best else alerts if every_alert else step.pages)
            for listener in listeners:
                listener(step)
            show_progress(scan.source.share_read(), scan.rows)
    printer.print(best.alerts if best else [])
    summarise(scan.rows, scan.rejects, time.monotonic() - began)
    for monitor in scan.config.monitors:
        counts = scan.counts[monitor.name] + Counter(firing=firing[monitor.name])
        summarise_monitor(monitor, counts, int(scan.engine.gauges()[monitor.name]["keys"]))
    summarise_pages(scan.config, paged)
    metrics = {TITLES[name]: value for name, value in (labels.metrics() if labels else {}).items()}
    for title, value in metrics.items():
        log.info("  %-19s %s", title, "undefined" if math.isnan(value) else f"{value:.4f}")
    if report:
        page.write(report, scan.rows, scan.rejects, metrics)
        log.info("Wrote %s", report)


@contextmanager
def _score_file(scan: Scan, name: str) -> Iterator[Callable[[Step], None]]:
    from stream_detect.api.score_file import ScoreFile  # polars is slow to import

    with ExitStack() as stack:
        writers: list[ScoreFile] = []

        def add(step: Step) -> None:
            try:
                if not writers:  # only now, so that a misspelt field leaves an older file whole
                    file = stack.enter_context(Path(name).open("wb", buffering=0))
                    writers.append(ScoreFile(scan.config, file))
                writers[0].add(step)
            except OSError as error:
                raise UserError(f"cannot write to {name}: {error.strerror or error}") from None

        yield add


@contextmanager
def progress(sized: bool) -> Iterator[Callable[[float | None, int], None]]:
    """Gives a function of the share that has been read, and the number of rows."""
    if not sys.stderr.isatty():
        yield lambda share, rows: None
        return
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.description}"),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # or piped alerts would land on the terminal
    ) as bar:
        task = bar.add_task("", total=1 if sized else None)
        yield lambda share, rows: bar.update(task, completed=share, description=f"{rows:,} rows")


def summarise(rows: int, rejects: Counter[str], seconds: float) -> None:
    rejected = f", {rejects.total():,} rejected" if rejects else ""
    log.info("Read %s in %.1f s%s.", _counted(rows, "row"), seconds, rejected)


def summarise_monitor(monitor: Monitor, counts: Counter[str], keys: int) -> None:
    """`counts` are the engine's, and as `firing` that of the incidents begun."""
    parts = [_counted(keys, "key")] if monitor.key else []
    parts += [_counted(counts["scored"], "window" if monitor.window_us else "event") + " scored"]
    raised = "alert" if monitor.emit == "events" else "incident"
    parts += [f"{counts['flagged']:,} flagged", _counted(counts["firing"], raised)]
    parts += [f"{counts[name]:,} {words}" for name, words in NOTABLE.items() if counts[name]]
    log.info("%s: %s.", monitor.name, ", ".join(parts))
    if not counts["scored"] and (monitor.measures or monitor.categories):
        cause = "it had too few events to learn from"
        if counts["filtered"] and not counts["events"]:
            cause = "no row passed its `where`"
        log.warning("%s scored nothing: %s.", monitor.name, cause)


def page_kinds(pages: list[Alert]) -> list[str]:
    return [page["kind"] for page in pages if page["status"] == "firing"]


def summarise_pages(config: Config, kinds: Counter[str]) -> None:
    if has_pager(config.monitors):
        pages, groups = _counted(kinds.total(), "page"), _counted(kinds["group"], "group")
        log.info("%s, with %s among them.", pages, groups)


def is_first(alert: Alert) -> bool:
    """Whether it begins an incident. Every later alert says when that `started`."""
    return "started" not in alert


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
