"""Reports of generated data, in a real browser. Run as a module, it draws the manual's picture."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

from tests.servers import program

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "report.png"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def fleet(hosts=("web-1", "web-2", "db-1"), minutes=3 * 1440):
    """A reading a minute from each host. The first has a spike and a stall, the second a leak."""
    random = np.random.default_rng(1)
    minute, host = np.divmod(np.arange(minutes * len(hosts)), len(hosts))
    cpu = 35 + 4 * host + 6 * np.sin(minute / 1440 * 2 * np.pi) + random.normal(0, 2, len(host))
    latency = (20 + 8 * host) * random.lognormal(0, 0.08, len(host))

    def during(number, share, length):
        return (host == number) & (minute >= share * minutes) & (minute < share * minutes + length)

    spike, stall, leak = during(0, 0.45, 4), during(0, 0.78, 50), during(1, 0.6, 25)
    cpu += 42 * spike + 25 * leak
    latency *= 1 + 1.2 * stall
    return pl.DataFrame(
        {
            "ts": 1_798_761_600 + 60 * minute,
            "host": np.array(hosts)[host],
            "cpu": cpu.round(1),
            "latency": latency.round(1),
            "fault": (spike | stall | leak).astype(int),
        }
    )


@contextmanager
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program("chromium", "chromium"), args=OFFLINE
        )


def zones():
    """Twelve hosts in three zones, of which one slows down for an hour."""
    hosts = fleet([f"web-{number}" for number in range(1, 13)])
    row = pl.int_range(pl.len())
    slow = (row % 3 == 2) & (row // 12).is_between(3900, 3960)
    return hosts.with_columns(
        pl.col("latency") * (1 + 2 * slow), zone=pl.format("eu-{}", row % 3 + 1)
    )


def draw_picture():
    with tempfile.TemporaryDirectory() as folder, browser() as chromium:
        zones().write_csv(f"{folder}/hosts.csv")
        options = "--key host --time ts --features cpu,latency --labels zone --report report.html"
        scan = [sys.executable, "-m", "stream_detect", "scan", "hosts.csv", *options.split()]
        subprocess.run(scan, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        page = chromium.new_page(viewport={"width": 1100, "height": 688})
        page.goto(f"file://{folder}/report.html")
        page.locator("#pages summary:has(.group)").first.click()
        page.screenshot(path=PICTURE)


if __name__ == "__main__":
    draw_picture()
