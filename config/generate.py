"""Writes two weeks of made-up events for an example configuration, as JSON Lines.

python config/generate.py cards | stream-detect scan - --config config/cards.yaml

Events that belong to a planted fault name it in the field `planted`, which no monitor reads.
"""

import argparse
import json
import random
import signal
import sys
from itertools import count

START = 1_798_761_600  # 2027-01-01
DAY = 86_400
DAYS = 14


def moments(events):
    return (random.uniform(0, DAYS * DAY) for _ in range(events))


def cards():
    """Each card has its own usual spend and home, and a few purchases abroad."""
    countries, numbers = ["DE", "FR", "GB", "NL", "ES"], count(1)
    spends = [random.lognormvariate(3.2, 0.7) for _ in range(500)]

    def payment(at, card, **changes):
        abroad = random.random() < 0.01
        return {
            "ts": at,
            "transaction": f"t-{next(numbers)}",
            "card": f"card-{card}",
            "amount": round(spends[card] * random.lognormvariate(0, 0.5), 2),
            "country": random.choice(countries) if abroad else countries[card % len(countries)],
        } | changes

    yield from (payment(at, random.randrange(len(spends))) for at in moments(50_000))
    yield payment(10 * DAY, 7, amount=round(40 * spends[7], 2), planted="large purchase")
    for attempt in range(12):
        yield payment(11 * DAY + 15 * attempt, 42, amount=1.0, planted="card testing")
    yield payment(12 * DAY, 99, country="BR", planted="new country")


def orders():
    """An order's total follows from its quantity and the product's price, less a small discount."""
    prices, numbers = [random.uniform(5, 200) for _ in range(20)], count(1)

    def order(at, product, quantity, charged_for, **changes):
        return {
            "ts": at,
            "order": f"o-{next(numbers)}",
            "product": f"product-{product}",
            "quantity": quantity,
            "total": round(charged_for * prices[product] * random.uniform(0.9, 1), 2),
            "channel": random.choices(["web", "app", "phone"], [6, 3, 1])[0],
        } | changes

    for at in moments(40_000):
        quantity = min(1 + int(random.expovariate(0.5)), 12)
        yield order(at, random.randrange(len(prices)), quantity, quantity)
    yield order(10 * DAY, 3, 400, 400, planted="huge quantity")
    yield order(11 * DAY, 8, 7, 1, planted="seven for the price of one")
    yield order(12 * DAY, 15, 2, 2, channel="staging", planted="unknown channel")


def intrusion():
    """Each host uses a few ports, sends a few kilobytes at a time, and seldom fails to connect."""

    def connection(at, host, **changes):
        return {
            "ts": at,
            "source": f"10.0.0.{host}",
            "port": random.choices([443, 53, 5432, 22], [70, 20, 8, 2])[0],
            "bytes_out": int(random.lognormvariate(7.5, 0.6)),
            "seconds": round(random.lognormvariate(-1, 0.6), 3),
            "outcome": "refused" if random.random() < 0.02 else "ok",
        } | changes

    yield from (connection(at, random.randint(1, 10)) for at in moments(60_000))
    for port in range(1000, 1200):
        yield connection(10 * DAY + port / 10, 3, port=port, outcome="refused", planted="port scan")
    for guess in range(60):
        yield connection(11 * DAY + guess, 5, port=22, outcome="refused", planted="guessing")
    yield connection(12 * DAY, 8, bytes_out=900_000_000, seconds=240.0, planted="exfiltration")
    yield connection(13 * DAY, 9, port=4444, planted="back door")


USES = {"cards": cards, "orders": orders, "intrusion": intrusion}


def generate(use, seed=0):
    random.seed(seed)
    events = [event | {"ts": round(START + event["ts"], 3)} for event in USES[use]()]
    return sorted(events, key=lambda event: event["ts"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("use", choices=USES)
    parser.add_argument("--seed", type=int, default=0)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # so that `| head` ends it quietly
    sys.stdout.writelines(
        json.dumps(event) + "\n" for event in generate(**vars(parser.parse_args()))
    )
