"""Shows what one caller's abuse, or a short fault, costs another caller, with the gateway's default limits.

The bystander sends 100 POSTs a second, each with its own key and on a new connection. A request that takes over 5 s has
failed. Each row has a new gateway and an empty store.

Exits with 1 if under 99% succeed, an answer is not kept, memory passes max_buffered by 100 MiB, or an events receiver
that is down gets over 150 tries. Latencies are printed and never judged.
"""

import argparse
import asyncio
import multiprocessing
import os
import time
import uuid
from collections import Counter
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import options
from bench.host import OTHER_CORES, PROXY_CORE
from bench.report import fail_on, machine, percentile, progress, table
from bench.servers import Gateway, Rig, Server
from bench.traffic.bystander import RATE, bystander, not_kept
from bench.traffic.http import Call, call, fetch

from .crowds import Crowd
from .rows import BACKEND, FAR, ROWS, SHARED, Row, Setup

MIN_SUCCESS, MAX_MIB, AUDIT_SECONDS = 99, 256 + 100, 30
MAX_EVENT_TRIES = 150


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {result}" for result, count in counts.most_common())


@dataclass(frozen=True)
class Result:
    """`calls` leaves out those that met the backend's downtime. `peak_mib` is None if the gateway died."""

    calls: list[Call]
    began: float
    answers: int
    not_kept: Counter[str]
    peak_mib: float | None
    event_tries: int

    @property
    def failures(self) -> list[Call]:
        return [call for call in self.calls if call.answer.result != "ok"]

    @property
    def success(self) -> float:
        return 100 * (1 - len(self.failures) / len(self.calls))

    @property
    def p99_ms(self) -> float:
        return percentile((call.ms for call in self.calls), 99)

    def describe_failures(self) -> str:
        if not (failures := self.failures):
            return ""
        counts = Counter(call.answer.result for call in failures)
        span = f"{failures[0].began - self.began:.1f} to {failures[-1].began - self.began:.1f} s"
        return f"{tally(counts)} ({span})"

    def faults(self) -> list[str]:
        faults = [f"{self.success:.1f}% succeeded"] if self.success < MIN_SUCCESS else []
        faults += [f"answers were not kept ({tally(self.not_kept)})"] if self.not_kept else []
        faults += [f"events were tried {self.event_tries} times"] if self.event_tries > MAX_EVENT_TRIES else []
        if self.peak_mib is None:
            return [*faults, "the gateway died"]
        return faults + ([f"{self.peak_mib:.0f} MiB were resident"] if self.peak_mib > MAX_MIB else [])


async def play(row: Row, gateway: Gateway, backend: Server, seconds: float, pool: Executor) -> Result:
    habit = row.setup.habit
    health, keys = habit.path == "/healthz", [uuid.uuid4() for _ in range(int(RATE * seconds) * row.setup.retries)]
    for key in keys:
        await call(gateway.port, habit.request(key))
    async with asyncio.TaskGroup() as tasks:
        crowd = Crowd(gateway, backend, tasks)
        await row.before(crowd)
        port = gateway.admin_port if health else gateway.port
        watching = asyncio.wrap_future(pool.submit(bystander, port, habit, partial(time.sleep, seconds), keys))
        await asyncio.sleep(0.25)
        await row.during(crowd)
        # The crowd stays until these have ended, or its leaving would make room for them.
        awaited = list(crowd.large)
        calls = await watching
        await asyncio.gather(*awaited)
        await crowd.leave()
    peak = gateway.memory_mib(peak=True) if gateway.alive else None
    event_tries = int(fetch(backend.port, "/event-tries")[1])
    operations = [*([] if health else calls), *(task.result() for task in crowd.large)]
    answers = sum(call.answer.result == "ok" for call in operations)
    down, up = crowd.downtime
    counted = [call for call in calls if call.ended < down or call.began > up]
    lost = await not_kept(gateway.port, operations, AUDIT_SECONDS)
    return Result(counted, calls[0].began, answers, lost, peak, event_tries)


def measure(binary: Path, row: Row, seconds: float, pool: Executor) -> Result:
    progress(f"{row.title} ({row.setup.store})")
    with Rig(binary, OTHER_CORES) as rig:
        backend = rig.nginx_lua(BACKEND, SHARED)
        if row.setup.store == FAR:
            store = {"url": f"redis://127.0.0.1:{rig.delay(rig.redis(), 0.05).port}"}
        else:
            store = rig.store(row.setup.store).settings
        gateway = rig.gateway(store, backend.url, PROXY_CORE, row.descriptors, **row.setup.settings(backend.url))
        return asyncio.run(play(row, gateway, backend, seconds, pool))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.gateway(parser)
    options.number(parser, "--seconds", 10, "of each row")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), metavar="ROW", help=", ".join(ROWS))


def run(args: argparse.Namespace) -> None:
    print(machine(), flush=True)
    os.sched_setaffinity(0, OTHER_CORES)  # This process is the load.
    quiet: dict[Setup, float] = {}
    lines, faults = [], []
    # The bystander has a process of its own, so that it does not wait in the crowd's event loop.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(int).result()  # Starts the process now, outside any measurement.
        for name in args.rows:
            row = ROWS[name]
            if row.setup not in quiet:
                calm = measure(args.gateway, Row("a quiet run", setup=row.setup), args.seconds / 2, pool)
                quiet[row.setup] = calm.p99_ms
                faults += [f"the quiet run for {name}: {fault}" for fault in calm.faults()]
            result = measure(args.gateway, row, args.seconds, pool)
            figures = [result.success, result.p99_ms, quiet[row.setup], result.answers, result.not_kept.total()]
            lines.append([name, row.title, row.setup.store, *figures, result.peak_mib, result.describe_failures()])
            if result.event_tries:
                progress(f"The receiver got {result.event_tries} tries")
            faults += [f"{name}: {fault}" for fault in result.faults()]
    head = ["Row", "What happens", "Store", "Success %", "p99 ms", "Quiet p99", "Answers", "Not kept", "Peak MiB"]
    table(f"A bystander that sends {RATE} requests a second for {args.seconds} s", [*head, "Failures"], lines)
    fail_on(faults)
