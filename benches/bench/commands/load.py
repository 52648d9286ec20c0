"""Load-tests oncegate beside nginx, HAProxy and nginx + Lua + Redis, and checks that each key ran once.

The proxy under test has one core to itself; wrk, the backend and the store share the others. Each case runs flat out
and then at a fixed rate. Rounds interleave the proxies, and each figure is the median over them. Only ratios within
one run mean much, and CPU for each request is the steadiest.

Exits with 1 if oncegate ran a key twice, answered one that never ran, or failed a request.
"""

import argparse
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import chart, options
from bench.host import OTHER_CORES, eventually
from bench.report import machine, progress, table
from bench.servers import Backend, Rig
from bench.servers.proxies import GATEWAY, LUA, REPLAYED_KEYS, WORK, Proxy, baselines, gateway
from bench.servers.rig import STORES
from bench.traffic.wrk import Load, wrk


@dataclass
class Round:
    per_second: float
    p99_ms: float
    paced_per_second: float
    paced_p50_ms: float
    paced_p99_ms: float
    proxy_us: float
    store_us: float
    memory_mib: float
    bytes_per_key: float
    keys: int
    ran_twice: int
    never_ran: int
    failed: int

    @property
    def cpu_us(self) -> float:
        return self.proxy_us + self.store_us


Results = dict[tuple[str, str], list[Round]]


def measure(proxy: Proxy, work: str, backend: Backend, args: argparse.Namespace) -> Round:
    primaries = [node for node in proxy.store.redis if node.is_primary()]
    proxy.empty_redis()
    effects: Counter[str] = Counter()
    stored = f"{random.getrandbits(32):08x}"

    def send(seconds: int, **more: int) -> Load:
        label = stored if work == "replay" else f"{random.getrandbits(32):08x}"
        port, cores = proxy.server.port, OTHER_CORES
        load = wrk(port, work, seconds, args.connections, cores, label=label, keys=REPLAYED_KEYS, **more)
        time.sleep(0.2)  # wrk hangs up on its last requests, which still run.
        effects.update(backend.take_effects())
        return load

    def readings() -> tuple[float, float, int]:
        return proxy.server.cpu_seconds(), proxy.store.cpu_seconds(), sum(node.used_bytes() for node in primaries)

    if work == "replay":
        eventually(lambda: send(1) and len(effects) >= REPLAYED_KEYS, "the answers to be stored", 120)
    before, conflicts_before = readings(), proxy.conflicts()
    flat_out = send(args.seconds)
    proxy_cpu, store_cpu, grown = (now - then for now, then in zip(readings(), before, strict=True))
    bytes_per_key = grown / len(effects) if work == "fresh" and effects else 0.0
    paced = send(args.seconds, rate=args.rate)

    answered, refused = flat_out.requests + paced.requests, flat_out.refused + paced.refused
    # wrk hangs up on one request of each connection in each run, so the mix's share of new keys is only that exact.
    new_keys = {"fresh": answered - refused, "mix": answered * 7 // 10 - 2 * args.connections - 2}.get(work, 0)
    return Round(
        per_second=flat_out.per_second,
        p99_ms=flat_out.p99_ms,
        paced_per_second=paced.per_second,
        paced_p50_ms=paced.p50_ms,
        paced_p99_ms=paced.p99_ms,
        proxy_us=proxy_cpu / flat_out.requests * 1e6,
        store_us=store_cpu / flat_out.requests * 1e6,
        memory_mib=proxy.server.memory_mib(),
        bytes_per_key=bytes_per_key,
        keys=len(effects),
        ran_twice=sum(count > 1 for count in effects.values()),
        never_ran=max(0, new_keys - len(effects)),
        failed=flat_out.errors + paced.errors + max(0, refused - (proxy.conflicts() - conflicts_before)),
    )


def median(rounds: list[Round], figure: str) -> float:
    return float(statistics.median(getattr(one, figure) for one in rounds))


def total(rounds: list[Round], figure: str) -> int:
    return sum(getattr(one, figure) for one in rounds)


def report(results: Results, rate: int) -> None:
    def show(title: str, combine: Callable[[list[Round], str], float | None], columns: dict[str, str]) -> None:
        rows = [
            [WORK[work], name, *(combine(rounds, figure) for figure in columns.values())]
            for (work, name), rounds in results.items()
        ]
        table(title, ["Work", "Proxy", *columns], rows)

    flat_out = {"Requests/s": "per_second", "p99 ms": "p99_ms", "Proxy CPU µs": "proxy_us", "Store CPU µs": "store_us"}
    flat_out |= {"Memory MiB": "memory_mib", "Redis bytes/key": "bytes_per_key"}
    show("Flat out (CPU is for each request)", lambda rounds, figure: median(rounds, figure) or None, flat_out)
    paced = {"Requests/s": "paced_per_second", "p50 ms": "paced_p50_ms", "p99 ms": "paced_p99_ms"}
    show(f"At {rate:,} requests a second", median, paced)
    checks = {"Keys": "keys", "Ran twice": "ran_twice", "Never ran": "never_ran", "Failed requests": "failed"}
    show("Counted at the backend, over all rounds", total, checks)


def report_ratios(results: Results) -> None:
    rows = []
    for title, work, other, figure, better in [
        ("Fresh keys, requests for each CPU second", "fresh", LUA, "cpu_us", "higher"),
        ("Fresh keys, requests a second", "fresh", LUA, "per_second", "higher"),
        ("Fresh keys, p99 latency flat out", "fresh", LUA, "p99_ms", "lower"),
        ("Redis bytes for each key", "fresh", LUA, "bytes_per_key", "lower"),
        ("Replays, requests a second", "replay", LUA, "per_second", "higher"),
        ("Mix, requests a second", "mix", LUA, "per_second", "higher"),
        ("Pass-through, requests a second", "plain", "nginx", "per_second", "higher"),
        ("Pass-through, requests a second", "plain", "HAProxy", "per_second", "higher"),
    ]:
        if (work, other) in results and (ours := median(results[work, GATEWAY], figure)):
            ratio = ours / median(results[work, other], figure)
            rows.append([title, other, f"{1 / ratio if figure == 'cpu_us' else ratio:.2f}×", better])
    if rows:
        table("oncegate beside the others", ["Measure", "Beside", "Ratio", "Better is"], rows)


def draw(results: Results, caption: str) -> str:
    groups: dict[str, dict[str, list[float]]] = {}
    for (work, name), rounds in results.items():
        groups.setdefault(WORK[work], {})[name] = [median(rounds, "per_second"), median(rounds, "cpu_us")]
    return chart.bars(["Requests a second", "CPU µs for each, proxy and store"], groups, GATEWAY, caption)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.gateway(parser)
    parser.add_argument("--store", choices=STORES, default="redis", help="oncegate's store (default: redis)")
    parser.add_argument("--work", choices=WORK, nargs="+", default=list(WORK), help="default: all")
    options.number(parser, "--seconds", 3, "of each run")
    options.number(parser, "--rounds", 3, "of each case")
    options.number(parser, "--connections", 64, "that wrk holds")
    options.number(parser, "--rate", 2000, "the fixed rate, a second")
    parser.add_argument("--alone", action="store_true", help="leave the other proxies out")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the results")


def run(args: argparse.Namespace) -> None:
    if args.chart and not args.chart.parent.is_dir():
        raise SystemExit(f"--chart: there is no folder {args.chart.parent}")
    results: Results = {}
    with Rig(args.gateway, OTHER_CORES) as rig:
        backend = rig.backend()
        proxies = [gateway(rig, backend, rig.store(args.store))]
        proxies += [] if args.alone else baselines(rig, backend)
        cases = [(work, proxy) for work in args.work for proxy in proxies if work in proxy.does] * args.rounds
        for number, (work, proxy) in enumerate(cases, 1):
            measured = measure(proxy, work, backend, args)
            results.setdefault((work, proxy.name), []).append(measured)
            progress(f"[{number}/{len(cases)}] {WORK[work]}, {proxy.name}: {measured.per_second:,.0f} a second")

    method = f"{machine()}; {args.store}; {args.connections} connections; median of {args.rounds} × {args.seconds} s"
    print(method)
    report(results, args.rate)
    report_ratios(results)
    ours = [one for (_, name), rounds in results.items() if name == GATEWAY for one in rounds]
    if any(one.ran_twice or one.never_ran or one.failed for one in ours):
        raise SystemExit("FAILED: see oncegate's rows in the count at the backend")
    if args.chart:
        args.chart.write_text(draw(results, method))
