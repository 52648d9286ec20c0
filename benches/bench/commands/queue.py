"""Measures the queue's speed and size, on one Redis with an append-only file and on SQLite.

accept   compares acceptances with fresh keys, in turns, with bodies of 1 kB.
idle     times a request from its sending to its delivery, and counts an idle gateway's store calls.
backlog  compares the deliveries from a small and a large backlog, in turns, by gateways that have just started.
held     compares a store that has a long line behind an unknown request with one that has none, in turns.

Exits with 1 if the backend gets any key twice. Speeds are printed and never judged.
"""

import argparse
import asyncio
import contextlib
import os
import statistics
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from bench import options
from bench.host import ALL_CORES, eventually
from bench.report import machine, progress, table
from bench.servers import Rig
from bench.servers.rig import ANSWER, random_key
from bench.traffic.http import CHARGE, Client, fetch, operation
from bench.traffic.wrk import wrk

Rows = Iterator[tuple[str, float]]

SMALL_BACKLOG, SAMPLES, IDLE_SECONDS = 1000, 100, 5
LINE_CLIENTS, LINE_REQUESTS = 16, 32
NOTES = "log_format note '$msec $http_idempotency_key';"
RECEIVER = f"""access_log notes note buffer=256k flush=100ms if=$http_idempotency_key;
  if ($http_x_silence) {{ return 504; }}
  default_type application/json; return 201 '{ANSWER}';"""
ROUTES = [
    {"path": "/queued", "upstream": "receiver", "queue": {"max": 10_000_000}},
    {"path": "/lines", "upstream": "receiver", "queue": {"max": 10_000_000, "order": ["query:line"]}},
]


class Site:
    """A gateway with its own store, a receiver for its queues, and a backend for its other requests."""

    def __init__(self, rig: Rig, kind: str, routes: list[dict[str, Any]] = ROUTES) -> None:
        store = rig.store(kind).settings if kind == "sqlite" else self.durable_redis(rig)
        self.receiver = rig.nginx(RECEIVER, NOTES)
        upstreams = {"receiver": {"url": self.receiver.url}}
        self.gateway = rig.gateway(store, rig.backend().url, upstreams=upstreams, routes=routes)

    @staticmethod
    def durable_redis(rig: Rig) -> dict[str, Any]:
        return {"url": rig.redis("appendonly yes").url, "encryption_keys": [random_key()]}

    def send(self, path: str, seconds: int = 1, **more: int) -> float:
        """Gives the requests a second."""
        load = wrk(self.gateway.port, "fresh", seconds, 64, ALL_CORES, path=path, **more)
        load.require_success(self.gateway)
        return load.per_second

    def fresh_keys(self) -> float:
        return self.send("/direct")

    def accepted(self) -> int:
        return self.gateway.requests("queued")

    def fill(self, path: str, count: int) -> None:
        wanted = self.accepted() + count
        while (left := wanted - self.accepted()) > 0:
            progress(f"{left:,} to go")
            self.send(path, 10 if left > 200_000 else 1)

    def delivered(self) -> int:
        return round(self.gateway.metric("oncegate_queue_deliveries_total", "completed"))

    def await_deliveries(self, count: Callable[[], int]) -> None:
        eventually(lambda: self.delivered() >= count(), "deliveries", 300, every=0.25)

    def take_arrivals(self) -> dict[str, float]:
        """When each key has reached the receiver, since the last call."""
        time.sleep(0.2)  # Its notes are buffered.
        notes = [line.split() for line in (self.receiver.folder / "notes").read_text().splitlines()]
        os.truncate(self.receiver.folder / "notes", 0)
        if twice := [key for key, count in Counter(note[-1] for note in notes).items() if count > 1]:
            raise self.gateway.failure(f"FAILED: {len(twice)} keys were delivered twice, such as {twice[0]}")
        return {key: float(at) for at, key in notes}


def accept(rig: Rig, kind: str, args: argparse.Namespace) -> Rows:
    site, stalled = Site(rig, kind), Site(rig, kind)
    stalled.receiver.stop()
    rounds = []
    for _ in range(args.rounds):
        fresh, alone = site.send("/direct", bytes=1000), stalled.send("/queued", bytes=1000)
        rounds.append((fresh, alone, site.send("/queued", bytes=1000)))
        site.await_deliveries(site.accepted)
    site.take_arrivals()
    titles = "Fresh keys a second", "Acceptances a second, with the backend down", "Acceptances a second, delivering"
    yield from zip(titles, map(statistics.median, zip(*rounds, strict=True)), strict=True)


def idle(rig: Rig, kind: str, _: argparse.Namespace) -> Rows:
    site, plain, sent = Site(rig, kind), Site(rig, kind, []), {}
    for key in (str(uuid.uuid4()) for _ in range(SAMPLES)):
        time.sleep(0.02)
        sent[key] = time.time()
        fetch(site.gateway.port, "/queued", CHARGE, {"Idempotency-Key": key})
    site.await_deliveries(lambda: SAMPLES)
    delays = (at - sent[key] for key, at in site.take_arrivals().items())
    yield "From sending to delivery, median ms", statistics.median(delays) * 1e3

    def store_calls() -> list[float]:
        return [it.gateway.metric("oncegate_store_duration_seconds_count") for it in (site, plain)]

    time.sleep(2)
    before = store_calls()
    time.sleep(IDLE_SECONDS)
    for title, old, new in zip(("two empty queues", "no queue"), before, store_calls(), strict=True):
        yield f"Store calls a second, idle with {title}", (new - old) / IDLE_SECONDS


def drain(site: Site, count: int) -> tuple[float, float]:
    """Starts the gateway on its backlog, and stops it again. Gives its first deliveries' rate, and its peak MiB."""
    site.gateway.start()
    site.await_deliveries(lambda: count)
    peak = site.gateway.memory_mib(peak=True)
    site.gateway.shut_down()
    # A few were tried before, and come after their backoff.
    times = sorted(site.take_arrivals().values())[count // 10 : count - count // 10]
    return len(times) / (times[-1] - times[0]), peak


def pile_up(site: Site, fill: Callable[[], object]) -> int:
    """Fills the queue while its receiver is down, and leaves the gateway stopped. Gives how many it accepted."""
    site.receiver.stop()
    fill()
    count = site.accepted()
    site.gateway.shut_down()
    site.receiver.start()
    return count


def backlog(rig: Rig, kind: str, args: argparse.Namespace) -> Rows:
    large, small, rounds = Site(rig, kind), Site(rig, kind), []
    pile_up(large, lambda: large.fill("/queued", args.backlog))
    for _ in range(3 * args.rounds):
        count = pile_up(small, lambda: small.send("/queued", rate=SMALL_BACKLOG))
        rounds.append((*drain(small, count), *drain(large, count)))
        small.gateway.start()
    small_rate, small_peak, rate, peak = map(statistics.median, zip(*rounds, strict=True))
    yield f"Deliveries a second, from a backlog of {SMALL_BACKLOG:,}", small_rate
    yield f"Deliveries a second, from a backlog of {args.backlog:,}", rate
    yield f"Peak MiB, with a backlog of {SMALL_BACKLOG:,}", small_peak
    yield f"Peak MiB, with a backlog of {args.backlog:,}", peak


def through_a_line(site: Site) -> float:
    """Requests a second, from the first one's sending to the last one's delivery."""

    async def client() -> None:
        with contextlib.closing(Client(site.gateway.port)) as link:
            for _ in range(LINE_REQUESTS):
                await link.call(operation("/lines?line=free", "bench-caller"))

    async def crowd() -> None:
        await asyncio.gather(*(client() for _ in range(LINE_CLIENTS)))

    count, began = LINE_CLIENTS * LINE_REQUESTS, time.time()
    wanted = site.delivered() + count
    asyncio.run(crowd())
    site.await_deliveries(lambda: wanted)
    return count / (max(site.take_arrivals().values()) - began)


def held(rig: Rig, kind: str, args: argparse.Namespace) -> Rows:
    free, blocked = sites = Site(rig, kind), Site(rig, kind)
    head = {"Idempotency-Key": str(uuid.uuid4()), "Authorization": "Bearer bench-caller", "X-Silence": "1"}
    fetch(blocked.gateway.port, "/lines?line=held", CHARGE, head)
    blocked.fill("/lines?line=held", args.held)
    # The other store is as large, so that only the line differs.
    free.fill("/lines", args.held)
    free.await_deliveries(free.accepted)
    free.take_arrivals()
    if len(blocked.take_arrivals()) != 1:
        raise blocked.gateway.failure("FAILED: the unknown request did not hold up its line")
    for name, measure in ("Another line", through_a_line), ("Another route", Site.fresh_keys):
        rounds = [[measure(site) for site in sites] for _ in range(args.rounds)]
        usual, beside = map(statistics.median, zip(*rounds, strict=True))
        yield f"{name}, requests a second", usual
        yield f"{name}, beside {args.held:,} behind an unknown request", beside


PARTS = {"accept": accept, "idle": idle, "backlog": backlog, "held": held}
STORES = {"redis": "Redis", "sqlite": "SQLite"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.gateway(parser)
    options.parts(parser, PARTS, list(PARTS))
    parser.add_argument("--store", choices=STORES, nargs="+", default=list(STORES), help="default: both")
    options.number(parser, "--rounds", 5, "of which the median counts")
    options.number(parser, "--backlog", 1_000_000, "requests in the large backlog")
    options.number(parser, "--held", 100_000, "requests behind the unknown one")


def run(args: argparse.Namespace) -> None:
    rows: dict[str, list[float]] = {}
    for kind in args.store:
        for part in args.parts:
            progress(f"{part} ({kind})")
            with Rig(args.gateway) as rig:
                for title, value in PARTS[part](rig, kind, args):
                    progress(f"{title}: {value:,.1f}")
                    rows.setdefault(title, []).append(value)
    head = ["", *(STORES[kind] for kind in args.store)]
    table(f"The queue, on {machine()}", head, ([title, *values] for title, values in rows.items()))
