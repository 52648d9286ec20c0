"""Shows what the operator's calls and the background work cost as the store fills.

An empty, a small and a large store are filled by real requests, then measured in turns, so that all three meet the
same noise. A call's time is the best of many. Idle CPU is that of a gateway and its store while no request comes:
it covers the gauges, and the search for lapsed leases, probes, events and expired rows.

`oncegate ops find` then searches the large store, for one key and for a list of them. A bystander sends 100 POSTs a
second throughout, each with a fresh key and on a new connection. Searches alternate with quiet stretches, and the
run fails if a search takes over 30 s for a million records or raises the bystander's median latency by over 20%.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bench import options
from bench.host import eventually
from bench.report import machine, percentile, progress, table
from bench.servers import Gateway, Rig, Store
from bench.servers.kinds import TOKEN
from bench.servers.rig import random_key
from bench.traffic.bystander import Habit, bystander
from bench.traffic.http import fetch
from bench.traffic.wrk import fill

PAGE = 100
SMALL = 1000
TERMS = (1, 400)
QUIET_SECONDS = 5
MAX_SECONDS_A_MILLION, MAX_RISE_PERCENT = 30, 20


@dataclass
class Site:
    """A store that holds this many records, and a gateway on it."""

    store: Store
    gateway: Gateway
    completed: int
    unknown: int

    def cpu_ms(self) -> float:
        """From each process's own clock, since the ticks in /proc are too coarse for an idle one."""
        clocks = (~server.process.pid << 3 | 2 for server in [self.gateway, *self.store.redis])
        return sum(map(time.clock_gettime, clocks)) * 1000

    def walk(self, query: str = "") -> list[str]:
        """Reads the whole list, and gives each page's path."""
        paths = [f"/v1/operations?limit={PAGE}{query}"]
        while cursor := self.gateway.admin(paths[-1])["next"]:
            paths.append(f"{paths[0]}&cursor={cursor}")
        return paths

    def calls(self) -> list[Callable[[], None]]:
        """The first page, the last page, a scrape, and a search that finds nothing."""
        pages = self.walk()
        if len(pages) != max(1, -(-self.unknown // PAGE)):
            raise SystemExit(f"{self.unknown} unknown operations were listed in {len(pages)} pages")
        chosen = pages[:1], pages[-1:], ["/metrics"], self.walk("&search=nowhere")
        return [partial(self.read, paths) for paths in chosen]

    def read(self, paths: list[str]) -> None:
        for path in paths:
            self.gateway.admin_bytes(path)


def post(gateway: Gateway, path: str, count: int, status: int) -> None:
    def send(number: int) -> int:
        headers = {"Idempotency-Key": f"{path}-{number}", "Content-Type": "application/json"}
        return fetch(gateway.port, path, b'{"order_id":"ord_%d"}' % number, headers)[0]

    with ThreadPoolExecutor(16) as pool:
        if others := set(pool.map(send, range(count))) - {status}:
            raise gateway.failure(f"{path} answered {others}, not {status}:")


def build_site(rig: Rig, kind: str, completed: int, unknown: int) -> Site:
    """The unknown operations come first, so that they are the store's oldest and coldest records."""
    store, backend, silent = rig.store(kind), rig.backend(), rig.backend(504)
    settings: dict[str, Any] = {
        "store": store.settings | {"timeout": "10s"},
        "upstream": backend.url,
        "upstreams": {"silent": {"url": silent.url, "breaker": False}},
        "routes": [{"path": "/v1/charges"}, {"path": "/lost", "upstream": "silent", "labels": "json:/order_id"}],
    }
    filler = rig.gateway(**settings)
    post(filler, "/lost", unknown, 504)
    named = min(completed, SMALL)
    post(filler, "/v1/charges", named, 201)
    stored = named + fill(filler, completed - named)
    eventually(lambda: not filler.admin("/v1/operations?state=running")["operations"], "the last answers")
    filler.stop()

    # Events are on only from here, so that the outbox is watched and empty.
    events = {"url": backend.url, "secret": "whsec_" + random_key()}
    gateway = rig.gateway(**settings, events=events)
    eventually(lambda: gateway.metric("oncegate_unknown_operations") == unknown, f"the gauge to show {unknown}")
    return Site(store, gateway, stored, unknown)


def idle_ms_per_second(sites: list[Site], seconds: int) -> list[float]:
    before = [site.cpu_ms() for site in sites]
    time.sleep(seconds)
    return [(site.cpu_ms() - used) / seconds for site, used in zip(sites, before, strict=True)]


def best_ms(sites: list[Site], rounds: int) -> list[list[float]]:
    def timed(call: Callable[[], None]) -> float:
        began = time.perf_counter()
        call()
        return (time.perf_counter() - began) * 1000

    calls = [site.calls() for site in sites]
    times = [[[timed(call) for call in own] for own in calls] for _ in range(rounds)]
    return [[min(column) for column in zip(*own, strict=True)] for own in zip(*times, strict=True)]


def bystander_ms(gateway: Gateway, meanwhile: Callable[[], object]) -> list[float]:
    calls = bystander(gateway.port, Habit("/v1/charges"), meanwhile)
    if failures := {call.answer.result for call in calls} - {"ok"}:
        raise SystemExit(f"the bystander got {failures}")
    return [call.ms for call in calls]


def find_seconds(site: Site, client: Path, keys: list[str]) -> float:
    command = [str(client), "ops", "find", "-", "--json", "--admin", f"127.0.0.1:{site.gateway.admin_port}"]
    variables, began = {**os.environ, "ONCEGATE_ADMIN_TOKEN": TOKEN}, time.monotonic()
    found = subprocess.run(command, input="\n".join(keys), env=variables, capture_output=True, text=True, timeout=600)
    seconds, read = time.monotonic() - began, re.search(r"among (\d+) record", found.stderr)
    if found.returncode or not read or int(read[1]) < site.completed:
        raise SystemExit(f"the search did not read all {site.completed} records:\n{found.stderr[-2000:]}")
    if missed := set(keys) - {operation["key"] for operation in json.loads(found.stdout)}:
        raise SystemExit(f"the search missed {len(missed)} of {len(keys)} keys")
    return seconds


@dataclass
class Search:
    """The slowest search's time, and the bystander's latencies over all searches and all quiet stretches."""

    records: int
    terms: int
    seconds: float
    quiet_ms: list[float]
    during_ms: list[float]

    @property
    def rise_percent(self) -> float:
        return (statistics.median(self.during_ms) / statistics.median(self.quiet_ms) - 1) * 100

    def meets_goals(self) -> bool:
        allowed = MAX_SECONDS_A_MILLION * max(1, self.records // 1_000_000)
        return self.seconds <= allowed and self.rise_percent <= MAX_RISE_PERCENT

    def row(self) -> list[object]:
        both = self.quiet_ms, self.during_ms
        tails = [percentile(times, 99) for times in both]
        return [self.records, self.terms, self.seconds, *map(statistics.median, both), self.rise_percent, *tails]


def search(site: Site, client: Path, terms: int, rounds: int) -> Search:
    keys = [f"/v1/charges-{number}" for number in range(min(site.completed, SMALL))][-terms:]
    seconds: list[float] = []
    quiet, during = bystander_ms(site.gateway, lambda: time.sleep(QUIET_SECONDS)), []
    for _ in range(rounds):
        during += bystander_ms(site.gateway, lambda: seconds.append(find_seconds(site, client, keys)))
        quiet += bystander_ms(site.gateway, lambda: time.sleep(QUIET_SECONDS))
    return Search(site.completed + site.unknown, len(keys), max(seconds), quiet, during)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.gateway(parser)
    parser.add_argument("--store", choices=("redis", "sqlite"), action="append", help="default: both")
    options.number(parser, "--completed", 1_000_000, "operations in the large store")
    options.number(parser, "--unknown", 10_000, "operations in the large store")
    options.number(parser, "--rounds", 100, "of each call")
    options.number(parser, "--idle", 30, "seconds over which idle CPU is read")
    options.number(parser, "--searches", 2, "for each row")
    parser.add_argument("--only", choices=("calls", "search"), help="one of the two tables; default: both")
    parser.add_argument("--client", type=Path, metavar="BINARY", help="for `ops find`; default: the gateway")


def run(args: argparse.Namespace) -> None:
    rows: list[list[object]] = []
    searches: list[tuple[str, Search]] = []
    for kind in args.store or ("redis", "sqlite"):
        with Rig(args.gateway) as rig:
            large = build_site(rig, kind, args.completed, args.unknown)
            if args.only != "search":
                sites = [build_site(rig, kind, 0, 0), build_site(rig, kind, SMALL, SMALL), large]
                progress(f"{kind}: measuring")
                idle, best = idle_ms_per_second(sites, args.idle), best_ms(sites, args.rounds)
                for site, times, cpu in zip(sites, best, idle, strict=True):
                    rows.append([kind, site.completed, site.unknown, *times, cpu])
            if args.only != "calls":
                progress(f"{kind}: searching")
                client = (args.client or args.gateway).resolve()
                searches += [(kind, search(large, client, terms, args.searches)) for terms in TERMS]
    if rows:
        head = ["Store", "Completed", "Unknown", "First page", "Last page", "Scrape", "Search of the unknown"]
        table(f"Milliseconds, for pages of {PAGE}, on {machine()}", [*head, "Idle CPU a second"], rows)
    if searches:
        head = ["Store", "Records", "Terms", "Seconds", "Quiet median", "Median", "Rise %", "Quiet p99", "p99"]
        title = f"A search of every record, and a bystander's latency in milliseconds, on {machine()}"
        table(title, head, [[kind, *result.row()] for kind, result in searches])
    if not all(result.meets_goals() for _, result in searches):
        raise SystemExit("a search was too slow, or cost the bystander too much")
