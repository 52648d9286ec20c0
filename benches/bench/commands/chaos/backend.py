"""The backend of the chaos run: three servers that share a ledger and misbehave, each behind a modelled proxy.

It never looks at the idempotency key, so every request that reaches it may take effect.
"""

import asyncio
import enum
import itertools
import random
import socket
import struct
import time
from collections import Counter
from typing import NamedTuple

from bench.traffic.http import number_in

from .http import Connection, message
from .settings import RECONCILE_AFTER, TIMEOUT

ENVOY_SILENCE = b"upstream connect error or disconnect/reset before headers. reset reason: connection termination"
ENVOY_NEVER_SENT = b"upstream connect error or disconnect/reset before headers. reset reason: connection failure"
UNAVAILABLE = b"HTTP/1.1 503 Service Unavailable\r\nServer: envoy"
ERROR_IN_200 = message(b"HTTP/1.1 200 OK", b'{"error":"ledger_locked"}')
SERVER_ERROR = message(b"HTTP/1.1 500 Internal Server Error", b'{"error":"internal"}')


class Fate(enum.Enum):
    SUCCEEDS = "succeeded"
    ERROR_IN_200 = "got an error in a 200"
    SERVER_ERROR = "got a 500"
    NOT_FORWARDED = "were not forwarded by the proxy"
    DIES_BEFORE_COMMIT = "died before the commit"
    DIES_AFTER_COMMIT = "died after the commit"
    OUTLIVES_PROXY = "committed after the proxy gave up"
    LATE = "got a late response"
    HANGS = "hung"


# Out of every 10,000 requests.
MISHAPS = {
    Fate.ERROR_IN_200: 100,
    Fate.SERVER_ERROR: 100,
    Fate.NOT_FORWARDED: 10,
    Fate.DIES_BEFORE_COMMIT: 30,
    Fate.DIES_AFTER_COMMIT: 30,
    Fate.OUTLIVES_PROXY: 10,
    Fate.LATE: 10,
    Fate.HANGS: 1,
}
FATES = [*Counter(MISHAPS).elements(), *itertools.repeat(Fate.SUCCEEDS, 10_000 - sum(MISHAPS.values()))]


class Attempt(NamedTuple):
    """A request as it reached the backend. `request` is the number that its client gave it."""

    order: int
    request: int
    arrived_at: float

    def response(self, source: bytes = b"backend") -> bytes:
        """`source` tells the first response from a probe's, so that a probe cannot hide the loss of the first."""
        return b'{"order":%d,"charge":%d,"source":"%b"}' % (self.order, self.request, source)


class Backend:
    def __init__(self, ports: list[int]) -> None:
        # The attempts that took effect, by order.
        self.ledger: dict[int, list[Attempt]] = {}
        # When each request of a line arrived, by order, whether or not it took effect.
        self.arrivals: dict[int, list[float]] = {}
        self.fates: Counter[Fate] = Counter()
        self.probes: Counter[str] = Counter()
        self.probe_failures = 0.15
        self.servers = [Server(self, port) for port in ports]

    def commit(self, attempt: Attempt) -> None:
        self.ledger.setdefault(attempt.order, []).append(attempt)


class Server:
    listener: asyncio.Server

    def __init__(self, backend: Backend, port: int) -> None:
        self.backend, self.port = backend, port
        self.handlers: set[Handler] = set()
        self.crashes = 0

    async def start(self) -> None:
        loop = asyncio.get_running_loop()
        self.listener = await loop.create_server(lambda: Handler(self), "127.0.0.1", self.port, backlog=1024)

    async def crash(self) -> None:
        """Refuses new connections, resets the open ones, and drops the work that is under way."""
        # asyncio leaks a connection that it has accepted, but not yet set up, when its listener closes.
        asyncio.get_running_loop().remove_reader(self.listener.sockets[0])
        await asyncio.sleep(0.001)
        self.crashes += 1
        self.listener.close()
        for handler in list(self.handlers):
            handler.reset()


class Handler(Connection):
    def __init__(self, server: Server) -> None:
        self.server, self.backend, self.born_after = server, server.backend, server.crashes
        self.later = asyncio.get_running_loop().call_later

    @property
    def has_crashed(self) -> bool:
        return self.born_after != self.server.crashes

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.server.handlers.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.server.handlers.discard(self)

    def message_received(self, head: bytes, body: bytes) -> None:
        if self.has_crashed:  # It was accepted just as the server crashed.
            self.reset()
        elif head.startswith(b"post "):
            order = int(body.removeprefix(b'{"order":').removesuffix(b"}"))
            if b"\r\nx-line:" in head:
                self.backend.arrivals.setdefault(order, []).append(time.monotonic())
            self.charge(Attempt(order, number_in(head, b"x-request-id"), time.monotonic()))
        elif head.startswith(b"get /ledger/"):
            self.probe(int(head.split()[1].removeprefix(b"/ledger/")))
        else:
            self.send(message(b"HTTP/1.1 200 OK"))

    def charge(self, attempt: Attempt) -> None:
        fate = random.choice(FATES)
        self.backend.fates[fate] += 1
        match fate:
            case Fate.SUCCEEDS:
                self.work(attempt, random.random() * 0.02)
            case Fate.LATE:
                self.work(attempt, TIMEOUT * random.uniform(1, 2))
            case Fate.ERROR_IN_200:
                self.send(ERROR_IN_200)
            case Fate.SERVER_ERROR:
                self.send(SERVER_ERROR)
            case Fate.NOT_FORWARDED:
                self.send(message(UNAVAILABLE, ENVOY_NEVER_SENT, b"text/plain"))
            case Fate.DIES_BEFORE_COMMIT:
                self.report_silence()
            case Fate.DIES_AFTER_COMMIT:
                self.backend.commit(attempt)
                self.report_silence()
            case Fate.OUTLIVES_PROXY:
                self.later(random.uniform(0, RECONCILE_AFTER / 3), self.backend.commit, attempt)
                self.report_silence()
            case Fate.HANGS if random.random() < 0.5:
                self.backend.commit(attempt)

    def work(self, attempt: Attempt, seconds: float) -> None:
        """Commits either first or last, so that faults find attempts on both sides of their commits."""
        commits_first = random.random() < 0.5
        if commits_first:
            self.backend.commit(attempt)
        self.later(seconds, self.finish, attempt, commits_first)

    def finish(self, attempt: Attempt, is_committed: bool) -> None:
        # Only a crash ends the work. It goes on if the gateway has merely gone away.
        if not self.has_crashed:
            if not is_committed:
                self.backend.commit(attempt)
            self.send(message(b"HTTP/1.1 201 Created", attempt.response()))

    def report_silence(self) -> None:
        chance = random.random()
        if chance < 0.6:
            self.send(message(UNAVAILABLE, ENVOY_SILENCE, b"text/plain"))
        elif chance < 0.8:
            self.send(message(b"HTTP/1.1 502 Bad Gateway", b"Bad Gateway", b"text/plain"))
        else:
            self.reset()

    def probe(self, order: int) -> None:
        if random.random() < self.backend.probe_failures:
            self.backend.probes["failed"] += 1
            self.report_silence()
        elif effects := self.backend.ledger.get(order):
            self.backend.probes["found a charge"] += 1
            self.send(message(b"HTTP/1.1 200 OK", effects[0].response(b"probe")))
        else:
            self.backend.probes["found none"] += 1
            self.send(message(b"HTTP/1.1 404 Not Found", b"{}"))

    def send(self, response: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(response)

    def reset(self) -> None:
        if not self.transport.is_closing():
            # Lingering for no time turns the close into a reset.
            linger = struct.pack("ii", 1, 0)
            self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            self.transport.abort()
