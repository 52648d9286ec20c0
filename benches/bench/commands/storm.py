"""Shows what reaches a backend in a retry storm, and what clients see in an overload.

  retries   three layers each try three times against a backend that answers only 503, and ignore Retry-After
  overload  ten times more clients than max_in_flight, against a backend that queues what it cannot serve

Exits with 1 if the retry budget or the bound on memory is passed. Latencies are printed and never judged.
"""

import argparse
import asyncio
import contextlib
import math
import os
import random
import time
from collections import defaultdict
from typing import Any

from bench import options
from bench.host import OTHER_CORES, PROXY_CORE
from bench.report import fail_on, machine, percentile, progress, table
from bench.servers import Rig
from bench.traffic.http import CHARGE, Client, keyed_head, operation

CLICKS_PER_SECOND, TRIES = 100, 3
RATIO, FLOOR, WINDOW = 0.1, 10, 10  # The default budget.
MANY = "Budget alone, with a caller for each click"
WORKERS, SERVICE_SECONDS, MAX_BUFFERED_MIB, HEADROOM_MIB = 32, 0.05, 64, 100


async def click_away(port: int, seconds: int, tries: int, callers: int) -> int:
    """Each click sends its key `tries` times, whatever the answer. Returns the requests that were answered."""

    async def click(number: int) -> int:
        await asyncio.sleep(number / CLICKS_PER_SECOND)
        request = operation("/v1/charges", f"caller-{number % callers}")
        with contextlib.closing(Client(port)) as client:
            return sum([(await client.call(request)).answer.status != 0 for _ in range(tries)])

    return sum(await asyncio.gather(*map(click, range(seconds * CLICKS_PER_SECOND))))


def retries(rig: Rig, args: argparse.Namespace) -> list[str]:
    backend, store, clicks = rig.backend(503), rig.store("redis"), args.seconds * CLICKS_PER_SECOND
    third_layer = {"retry": {"attempts": TRIES, "when": ["not_sent", 503], "base": "10ms"}}
    cases: dict[str, dict[str, bool] | None] = {
        "No gateway": None,
        "Budget and breaker off": {"retry_budget": False, "breaker": False},
        "Budget alone": {"breaker": False},
        MANY: {"breaker": False},
        "Budget and breaker (the default)": {},
    }
    rows, faults = [], []
    for name, switches in cases.items():
        progress(f"Storm: {name}")
        port, tries = backend.port, TRIES**3
        if switches is not None:
            gateway = rig.gateway(store.settings, {"url": backend.url, **switches}, PROXY_CORE, defaults=third_layer)
            port, tries = gateway.port, TRIES**2
        began = time.monotonic()
        sent = asyncio.run(click_away(port, args.seconds, tries, clicks if name == MANY else 1))
        windows = math.ceil((time.monotonic() - began) / WINDOW)
        effects = backend.take_effects()
        first, reached, allowed = len(effects), effects.total(), None
        if switches is not None and "retry_budget" not in switches:
            allowed = first + int(RATIO * first) + FLOOR * windows
            allowed += max(FLOOR * windows, (allowed - first) // 10) if name == MANY else 0  # The overdraft.
            faults += [f"{name}: {reached} requests reached the backend"] if reached > allowed else []
        rows.append([name, sent, first, reached, reached / clicks, allowed])
    head = ["In front of the backend", "Clients sent", "First attempts", "Reached it", "For each click", "Bound"]
    table(f"{clicks:,} clicks in {args.seconds} s, with three layers of three tries", head, rows)
    return faults


async def crowd(port: int, clients: int, seconds: int, body: bytes, patience: float) -> dict[int, list[float]]:
    """Latencies in ms by status. A client goes on at once after a success, and after about `patience` otherwise."""
    latencies: dict[int, list[float]] = defaultdict(list)
    counted_from = time.monotonic() + 1

    async def visit() -> None:
        await asyncio.sleep(random.random())  # They arrive over a second, which is not counted.
        with contextlib.closing(Client(port)) as client:
            while (began := time.monotonic()) < counted_from + seconds:
                status = (await client.call(keyed_head("/v1/charges", None, len(body)), body)).answer.status
                if began >= counted_from:
                    latencies[status].append((time.monotonic() - began) * 1e3)
                if status != 201:
                    await asyncio.sleep(random.uniform(0, 2 * patience))

    await asyncio.gather(*(visit() for _ in range(clients)))
    return latencies


def summary(latencies: list[float]) -> list[float | None]:
    return [len(latencies), *(percentile(latencies, percent) if latencies else None for percent in (50, 99))]


def overload(rig: Rig, args: argparse.Namespace) -> list[str]:
    slow = f'location / {{ content_by_lua_block {{ require("slow")({WORKERS}, {SERVICE_SECONDS}) }} }}'
    backend, store = rig.nginx_lua(slow, "client_body_buffer_size 2m;"), rig.store("redis")
    large = b"x" * 2**20
    rows: list[list[Any]] = []
    faults = []
    for clients, max_in_flight, body in [
        (WORKERS, WORKERS, CHARGE),
        (10 * WORKERS, WORKERS, CHARGE),
        (10 * WORKERS, 1024, CHARGE),
        (10 * WORKERS, WORKERS, large),
        (10 * WORKERS, 1024, large),
    ]:
        progress(f"Overload: {clients} clients, max_in_flight {max_in_flight}, {len(body):,} bytes")
        upstream = {"url": backend.url, "max_in_flight": max_in_flight}
        gateway = rig.gateway(store.settings, upstream, PROXY_CORE, limits={"max_buffered": f"{MAX_BUFFERED_MIB}MiB"})
        # Large bodies sent any faster would measure this process.
        seen = asyncio.run(crowd(gateway.port, clients, args.seconds, body, 1 if body is large else 0.25))
        admitted, refused, peak = seen.pop(201, []), seen.pop(503, []), gateway.memory_mib(peak=True)
        other = sum(map(len, seen.values()))
        rows.append([clients, max_in_flight, len(body), *summary(admitted), *summary(refused), other, peak])
        faults += [f"{peak:.0f} MiB were resident"] if peak > MAX_BUFFERED_MIB + HEADROOM_MIB else []
        gateway.stop()
    title = f"{args.seconds} s against {WORKERS} workers that take {SERVICE_SECONDS * 1e3:.0f} ms each"
    head = ["Clients", "max_in_flight", "Body bytes", "Admitted", "p50 ms", "p99 ms", "Refused", "p50 ms", "p99 ms"]
    table(f"{title}, with max_buffered at {MAX_BUFFERED_MIB} MiB", [*head, "Other", "Peak MiB"], rows)
    return faults


PARTS = {part.__name__: part for part in (retries, overload)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.gateway(parser)
    options.parts(parser, PARTS, default=list(PARTS))
    options.number(parser, "--seconds", 5, "of each run")


def run(args: argparse.Namespace) -> None:
    print(machine(), flush=True)
    os.sched_setaffinity(0, OTHER_CORES)  # This process is the load.
    faults = []
    for name in args.parts:
        with Rig(args.gateway, OTHER_CORES) as rig:
            faults += PARTS[name](rig, args)
    fail_on(faults)
