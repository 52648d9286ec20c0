"""Three gateways, their store and three backend servers fail under load, and an audit holds the gateway to its promise.

Clients retry through any gateway, change credentials, and send some requests twice at once. The backend puts errors
in a 200, dies before or after its commit, and sits behind a proxy that reports silence as a 503. Probes ask its ledger.
A fifth of the operations go to queued routes, in lines, and some of those are cancelled. At the end, all that clients
were told and every final record is held against that ledger. No fault loses a record, so a gateway that reports a loss
fails the run too.

The run goes on until it has had its operations, its faults, and every kind of store fault. It exits with 1 on any miss,
or if too little happened to show one. docs/testing.md describes the run and its audit.
"""

import argparse
import asyncio
import gc
import random
import time

from bench import options
from bench.host import free_port
from bench.report import fail_on, progress
from bench.servers import Rig

from . import stores
from .audit import Audit, Case, false_alarms
from .backend import Backend
from .clients import Clients, Operation
from .faults import Faults
from .records import await_settling, read_records
from .report import explain_misses, print_tables
from .settings import PROTECTIONS, settings


def still_needed(clients: Clients, faults: Faults, args: argparse.Namespace) -> list[str]:
    """The run ends by counts and not by the clock, so that a slow machine makes it longer instead of weaker."""
    counts = {"operations": args.operations - len(clients.operations), "faults": args.faults - len(faults.done)}
    kinds = faults.store.faults.keys() - {fault.kind for fault in faults.done if fault.part == "store"}
    more = [f"{count:,} more {what}" for what, count in counts.items() if count > 0]
    return more + [f"store: {kind}" for kind in sorted(kinds)]


async def under_faults(clients: Clients, faults: Faults, args: argparse.Namespace, began: float) -> None:
    load, troubles = asyncio.create_task(clients.load(args.rate)), asyncio.create_task(faults.run())
    try:
        # A hold stops new operations, so the counts would never be reached.
        while still_needed(clients, faults, args):
            fail_on(false_alarms(faults.gateways))
            if (await asyncio.wait([load, troubles], timeout=5))[0]:
                break  # Only an error ends either, and it is raised below.
            tell(began, f"{len(clients.operations):,} operations, {len(faults.done)} faults")
            gc.freeze()  # A full collection over millions of notes would stall the clients and the backend.
    finally:
        faults.ending.set()
        clients.is_ending = True
    tell(began, "no more faults or new operations; waiting for the clients to finish")
    await asyncio.gather(load, troubles)


def to_resend(operations: list[Operation], sample: int) -> list[Operation]:
    """All that took more than one request, and a sample of the rest."""
    plain = [each for each in operations if len(each.exchanges) == 1]
    return [each for each in operations if len(each.exchanges) > 1] + random.sample(plain, min(sample, len(plain)))


async def play(faults: Faults, args: argparse.Namespace) -> None:
    began, backend, gateway = time.monotonic(), faults.backend, faults.gateways[0]
    clients = Clients([each.port for each in faults.gateways])
    for server in backend.servers:
        await server.start()
    try:
        async with asyncio.timeout(args.time_limit):
            await under_faults(clients, faults, args, began)
            gc.disable()
            tell(began, "sending operations once more, while probes settle what is open")
            resending = clients.resend(to_resend(clients.operations, args.resend))
            await asyncio.gather(resending, asyncio.to_thread(await_settling, gateway))
            tell(began, "reading every record")
            records = await asyncio.to_thread(read_records, gateway)
    except TimeoutError:
        needed = "; ".join(still_needed(clients, faults, args)) or "the audit"
        raise SystemExit(f"FAILED: not finished after {args.time_limit} s. Still needed: {needed}") from None

    audit = Audit(faults.done, false_alarms(faults.gateways))

    def case_of(operation: Operation) -> Case:
        order = operation.order
        return Case(operation, backend.ledger.get(order, []), records.get(order, []), backend.arrivals.get(order, []))

    for each in clients.operations:
        audit.examine(case_of(each))
    for line in clients.lines:
        audit.examine_line([case_of(each) for each in line.operations])
    explain_misses(audit, gateway, began)
    print_tables(audit, backend, clients.operations)
    fail_on(audit.objections(len(clients.operations)))
    tell(began, "passed")


def tell(began: float, text: str) -> None:
    progress(f"{time.monotonic() - began:4.0f} s: {text}")


def start_store(rig: Rig, args: argparse.Namespace) -> stores.Store:
    if args.store == "sentinel":
        return stores.Sentinel(rig, args.replicas, args.forced)
    if args.store == "cluster":
        return stores.Cluster(rig, args.replicas)
    if args.store == "sqlite":
        return stores.Sqlite(rig)
    if args.store == "redis":
        return stores.LoneRedis(rig)
    return stores.Postgres(rig) if args.store == "postgres" else stores.MariaDb(rig)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.gateway(parser)
    add = parser.add_argument
    kinds = ("sqlite", "redis", "sentinel", "cluster", "postgres", "mysql")
    add("--store", choices=kinds, default="sentinel", help="mysql is MariaDB (%(default)s)")
    options.number(parser, "--operations", 100_000, "at least so many")
    options.number(parser, "--faults", 50, "at least so many")
    options.number(parser, "--rate", 1000, "operations a second, at most")
    add("--replicas", choices=("auto", "0", "1", "2"), default="auto", help="store.replicas (default: auto)")
    add("--forced", action="store_true", help="with Sentinel, fail over only by SENTINEL FAILOVER")
    options.number(parser, "--resend", 100_000, "untroubled operations to send again")
    add("--without", choices=PROTECTIONS, action="append", default=[], help="drop a protection, to see the audit fail")
    options.number(parser, "--time-limit", 1800, "seconds for the whole run")


def run(args: argparse.Namespace) -> None:
    with Rig(args.gateway) as rig:
        store, ports = start_store(rig, args), [free_port() for _ in range(3)]
        backend = Backend(ports)
        gateways = [rig.gateway(**settings(store.settings(), ports, args.without)) for _ in range(3)]
        asyncio.run(play(Faults(gateways, store, backend), args))
