import re

import numpy as np
import polars as pl
import pytest

from stream_detect import config as configuration
from stream_detect.engine import Engine
from stream_detect.events.batch import NO_TIME, Batch
from stream_detect.events.values.texts import texts_of
from stream_detect.pages import Pager
from stream_detect.report import Report, traces
from stream_detect.report.alphas import Alphas
from stream_detect.report.axis import plausible_range
from stream_detect.report.summary import MonitorSummary
from tests.pages import fleets
from tests.report import pages

MONITOR = {"name": "m", "key": "host", "features": ["cpu", "latency"], "detectors": ["zscore"]}


def outputs(config, frame, batch_size=1000):
    timed = "ts" in frame.columns
    engine = Engine(config.monitors, timed=timed)
    for part in frame.with_row_index().iter_slices(batch_size):
        offsets = part["index"].to_numpy().astype(np.int64)
        times = part["ts"].to_numpy() * 1_000_000 if timed else np.full(len(part), NO_TIME)
        numbers = {path: part[path].to_numpy().astype(float) for path in config.fields.numbers}
        texts = {path: texts_of(part[path].to_list()) for path in config.fields.texts}
        yield engine.process(Batch(offsets * 0, offsets, times, numbers, texts))
    yield engine.finish()


def write_report(path, frame, source="hosts.csv", **settings):
    config = configuration.parse({"monitors": [MONITOR | settings]})
    report, pager, alerts = Report(config, source), Pager(config.monitors), []
    for output in outputs(config, frame):
        report.add(output)
        pager.take("", output.notes)
        if "labels" not in settings:
            report.add_pages(output.alerts)
        elif output.notes:
            report.add_pages(pager.advance(output.notes[-1].time - 1))
        alerts += output.alerts
    report.add_pages(pager.finish())
    report.write(path, len(frame), {"truncated": 2}, {"ROC-AUC": 0.93})
    return [alert for alert in alerts if alert["status"] == "firing"]


@pytest.fixture(scope="module")
def chromium():
    with pages.browser() as browser:
        yield browser


@pytest.fixture
def visit(chromium):
    """Open a page, and require that it asks for nothing else and causes no complaint."""
    page, requests, complaints = chromium.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    def visit(path):
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert (len(requests), complaints) == (1, [])


def test_the_page_shows_series_incidents_outliers_alphas_and_labels(visit, tmp_path):
    firing = write_report(tmp_path / "r.html", pages.fleet(), alpha=1e-4)
    page = visit(tmp_path / "r.html")
    assert page.locator(".monitor details").count() == 3
    for shape in ("band", "value", "flagged", "incident"):
        box = page.locator(f".monitor details svg .{shape}").first.evaluate(
            "shape => shape.getBBox().x"
        )
        assert 130 <= box <= 1970
    assert page.locator(".pair svg .flagged").count() == 1
    worst = max(firing, key=lambda alert: alert["score"])
    assert worst["summary"] in page.inner_text(".incidents")
    assert page.inner_text(".monitor .tiles b") == str(len(firing))
    assert page.inner_text(".chosen").split()[::3] == ["1e-4", str(len(firing))]
    assert "0.9300" in page.inner_text("#labels")
    assert "2 truncated" in page.inner_text("header")
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_it_opens_with_the_pages_which_lead_to_their_members_charts(visit, tmp_path):
    fleet = fleets.Fleet(600, minutes=200).multiply("delay", 9, (120, 200), zone="west")
    mild = fleet.pods.filter(zone="north")["pod"][-1]
    events = fleet.multiply("load", 1.8, (170, 175), pod=mild).events
    write_report(tmp_path / "r.html", events, **fleets.MONITOR)
    page = visit(tmp_path / "r.html")
    group, lone = page.locator("section").first.locator("details").all()
    assert "200 of 200 pods in zone west" in group.inner_text()
    assert mild in lone.inner_text()
    assert (
        group.locator("i.group").bounding_box()["x"] < lone.locator(".track i").bounding_box()["x"]
    )
    for entry, charts in (group, 3), (lone, 1):
        assert not entry.locator("svg").first.is_visible()
        entry.locator("summary").click()
        assert (
            entry.locator("svg:visible .flagged").count() >= entry.locator("svg").count() == charts
        )
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_under_auto_it_shows_what_the_scan_gave_and_an_incident_that_fired_again(visit, tmp_path):
    row = pl.int_range(pl.len())
    cpu = pl.col("cpu") + 40 * (row >= 4000) + 900 * (row == 4200)
    frame = pages.fleet(hosts=["a"]).with_columns(cpu)
    firing = write_report(tmp_path / "r.html", frame, detectors=None)
    page = visit(tmp_path / "r.html")
    chosen = page.locator(".chosen td").all_inner_texts()
    assert (chosen[0], chosen[3]) == ("auto", str(len(firing)))
    assert "started" in firing[-1]
    first = next(each for each in firing if each["incident"] == firing[-1]["incident"])
    [told] = page.locator(".incidents tr", has_text=firing[-1]["summary"]).all_inner_texts()
    assert first["summary"] in told


def test_a_limit_that_was_warned_of_and_then_passed_comes_first(visit, tmp_path):
    frame = pages.fleet(hosts=["a"], minutes=900).with_columns(disk=pl.int_range(pl.len()) / 9)
    write_report(tmp_path / "r.html", frame, features={"disk": {"above": 95, "within": "2h"}})
    _, _, peak, told = visit(tmp_path / "r.html").locator(".incidents td").all_inner_texts()[:4]
    assert peak == "limit"
    assert re.search("reaches 95 .*fired again .* above 95", told, re.DOTALL)


def test_users_text_stays_text(visit, tmp_path):
    markup = '"></text></svg></summary><b id="injected">&amp;</b>'
    frame = pages.fleet(hosts=(markup, "x" * 900)).rename({"cpu": "<i id=injected>"})
    write_report(tmp_path / "r.html", frame, markup, features=["<i id=injected>", "latency"])
    page = visit(tmp_path / "r.html")
    assert page.locator("#injected").count() == 0
    assert markup in page.inner_text("#pages")
    assert (
        page.inner_text("h1")
        == page.inner_text(".monitor summary:has-text('injected') b")
        == markup
    )
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


FLEET = pages.fleet(minutes=600)


@pytest.mark.parametrize(
    ("frame", "settings"),
    [
        (FLEET.head(0), {}),
        (FLEET.head(1), {}),
        (FLEET.drop("ts"), {"key": None, "features": ["cpu"]}),
        (FLEET.reverse(), {"emit": "events"}),
        (FLEET.with_columns(cpu=5.0, latency=np.nan), {}),
        (FLEET.with_columns(pl.col("cpu") * 1e300, pl.col("latency") * 1e-6 + 1e9), {}),
        (FLEET, {"features": [], "silence": "5m", "detectors": None}),
        (FLEET, {"window": "5m", "features": {"n": "count"}, "season": "1d", "alpha": "9/day"}),
    ],
    ids=["empty", "one", "untimed", "reversed", "flat", "extreme", "silence", "windows"],
)
def test_unusual_data_gives_a_sound_page(visit, tmp_path, frame, settings):
    write_report(tmp_path / "r.html", frame, **settings)
    shown = visit(tmp_path / "r.html").text_content("main")
    assert "Top incidents" in shown
    assert not re.search(r"\b(nan|inf)\b", shown)


def test_the_page_stays_small_and_finds_a_late_key_among_thousands(tmp_path):
    hosts = [f"host-{number}" for number in range(2000)]
    frame = pages.fleet(hosts, minutes=150)
    late = (pl.col("host") == "host-1999") & (pl.col("ts") == frame["ts"].max())
    frame = frame.with_columns(latency=pl.when(late).then(1e12).otherwise("latency"))
    write_report(tmp_path / "r.html", frame, alpha=0.01)
    html = (tmp_path / "r.html").read_text()
    assert "<summary><b>host-1999</b>" in html
    assert len(html) < 500_000


@pytest.mark.parametrize("batch_size", [37, 5000])
def test_traces_hold_each_buckets_extremes_however_the_axis_grew(batch_size):
    frame = pages.fleet(minutes=1500)
    config = configuration.parse({"monitors": [MONITOR]})
    summary = MonitorSummary(config.monitors[0])
    for output in outputs(config, frame, batch_size):
        summary.add(output.scored["m"], output.alerts, output.counts["m"])
    own = frame.filter(host="web-2")
    buckets = summary.axis.buckets(own["ts"].to_numpy() * 1_000_000)
    cpu = summary.traces.planes[summary.traces.by_key["web-2"], :, :, 0]
    assert len(set(buckets)) > 250
    for bucket in set(buckets):
        values = own["cpu"].to_numpy()[buckets == bucket]
        assert (-cpu[bucket, traces.LEAST], cpu[bucket, traces.GREATEST]) == (
            min(values),
            max(values),
        )


def test_a_stray_time_does_not_stretch_the_axis():
    assert plausible_range(np.array([100, 101, 9999, 102, -9999, 103, 104]), None) == (100, 104)
    times = np.arange(9000, 10_000)
    times[500:503] = 0  # a producer's placeholder
    assert plausible_range(times, None) == (9000, 9999)
    assert plausible_range(np.arange(100, 110), None) == (100, 109)


def test_other_alphas_agree_with_counting_by_hand():
    random = np.random.default_rng(0)
    slots, scores = random.integers(0, 7, 5000), random.exponential(1, 5000)
    scores[::50] = np.nan
    counted = Alphas(0.003, quiet=10)
    for rows in np.array_split(np.arange(5000), 9):
        counted.add(slots[rows], scores[rows])
    for index, alpha in enumerate(counted.alphas):
        flags = [np.flatnonzero(scores[slots == slot] >= -np.log10(alpha)) for slot in range(7)]
        assert counted.flagged[index] == sum(map(len, flags))
        assert counted.incidents[index] == sum((np.diff(f, prepend=-99) > 10).sum() for f in flags)
