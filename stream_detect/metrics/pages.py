"""Open pages as series, by their labels."""

from collections import Counter
from collections.abc import Iterable, Sequence

from stream_detect.config.monitor import Monitor
from stream_detect.engine.output import Alert
from stream_detect.metrics.label_names import beside

MOST_SERIES = 500

Series = frozenset[tuple[str, str]]


def count_pages(name: str, monitors: Sequence[Monitor], pages: Iterable[Alert]) -> Counter[Series]:
    """Groups come first. Pages beyond the cap are counted without their labels."""
    private = [each for each in monitors if not (each.export_keys or each.export_bands is True)]
    named = {each.name for each in monitors} - {each.name for each in private}
    # A label that copies a field of the key would give the key away.
    hidden = {
        label
        for each in private
        for label, field in each.label_fields.items()
        if field in each.key_fields
    }
    counts: Counter[Series] = Counter()
    for page in sorted(pages, key=lambda page: page["kind"] != "group"):
        own = {"name": name, "monitor": page["monitor"], "kind": page["kind"]}
        labels = {k: v for k, v in page.get("labels", {}).items() if k not in hidden}
        # A dashboard cannot know the labels' names, so they are also given as one text.
        about = {"about": ", ".join(f"{k}={v}" for k, v in sorted(labels.items()))}
        if page["monitor"] in named and page["kind"] != "group":
            labels["key"] = page["key"]
        series = frozenset(beside(own | about, labels).items())
        fits = series in counts or len(counts) < MOST_SERIES
        counts[series if fits else frozenset(own.items())] += 1
    return counts
