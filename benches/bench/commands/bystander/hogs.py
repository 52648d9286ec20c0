"""What the other caller does in the rows about shares, over either protocol."""

import asyncio
import contextlib
import gzip
import random
import uuid
from collections.abc import Awaitable, Callable

from bench.traffic.http import BROKEN, CHARGE, Client, head, operation
from bench.traffic.http2 import WIDE, Http2

from .crowds import CALLER, Crowd

STREAMS = 100  # On each HTTP/2 connection.
# Where it invents credentials, it has an address of its own.
ELSEWHERE = "127.0.0.2"


class Hog:
    """Its clients are connections over HTTP/1, and streams over HTTP/2."""

    def __init__(self, crowd: Crowd, http2: bool) -> None:
        self.crowd, self.http2, self.port = crowd, http2, crowd.gateway.port
        self.connections: list[Http2] = []
        self.joined = 0

    def connection(self, source: str | None = None, window: int = WIDE) -> Http2:
        if self.joined % STREAMS == 0:
            self.connections.append(Http2(self.port, source, window))
            self.crowd.clients.append(self.connections[-1].task)
        self.joined += 1
        return self.connections[-1]

    def arrive(self, count: int, seconds: float, client: Callable[[], Awaitable[None]]) -> None:
        delays = (seconds * number / count for number in range(count))

        async def visit() -> None:
            await asyncio.sleep(next(delays))
            with contextlib.suppress(*BROKEN):
                await client()

        self.crowd.add(count, visit)

    def repeat(self, count: int, request: Callable[[], bytes], pause: float, source: str | None = None) -> None:
        """Clients that arrive over a second, and send again and again. They pause after anything but a success."""

        async def client() -> None:
            with contextlib.closing(Client(self.port, None, source)) as link:
                sender = self.connection(source) if self.http2 else link
                while True:
                    if (await sender.call(request())).answer.result != "ok":
                        await asyncio.sleep(pause)

        self.arrive(count, 1, client)

    def slow_readers(self) -> None:
        """Each takes 4 KiB a second, so none counts as stalled."""

        async def over_http1() -> None:
            async with self.crowd.sent(operation("/large", CALLER)) as link:
                while await asyncio.get_running_loop().sock_recv(link, 2048):
                    await asyncio.sleep(0.5)

        async def over_http2() -> None:
            connection = self.connection(window=2048)
            stream = await connection.send(operation("/large", CALLER))
            while not stream.ended.is_set():
                await asyncio.sleep(0.5)
                connection.allow(stream, 2048)

        self.arrive(400, 3, over_http2 if self.http2 else over_http1)

    def abandon(self, path: str, count: int, seconds: float) -> None:
        async def over_http1() -> None:
            async with self.crowd.sent(operation(path, CALLER)):
                await asyncio.sleep(0.1)

        async def over_http2() -> None:
            connection = self.connection(window=2048)
            stream = await connection.send(operation(path, CALLER))
            await asyncio.sleep(0.1)
            connection.reset(stream)

        self.arrive(count, seconds, over_http2 if self.http2 else over_http1)

    def abandoned_streams(self) -> None:
        self.abandon("/stream", 400, 3)

    def passing_streams(self) -> None:
        self.abandon("/ticker", 6000, 10)

    def large_heads(self) -> None:
        def request() -> bytes:
            lines = f"Idempotency-Key: {uuid.uuid4()}", f"Content-Length: {len(CHARGE)}", "X-Pad: " + "p" * 48_000
            return head("POST", "/upload", str(uuid.uuid4()), *lines)

        async def over_http1() -> None:
            await self.crowd.stall(request(), source=ELSEWHERE)

        async def over_http2() -> None:
            self.connection(ELSEWHERE).begin(request())

        self.arrive(100 * STREAMS if self.http2 else 2500, 3, over_http2 if self.http2 else over_http1)

    def hopeless_retries(self) -> None:
        stuck = operation("/busy", CALLER)
        self.repeat(8, lambda: stuck, 0.005)

    def backlog(self) -> None:
        """Each of its operations is refused once, and then tried each second until it succeeds."""

        async def client() -> None:
            request = operation("/flaky", CALLER)
            with contextlib.closing(Client(self.port)) as link:
                sender = self.connection() if self.http2 else link
                while (await sender.call(request)).answer.result != "ok":
                    await asyncio.sleep(1)

        self.arrive(500, 1, client)

    def costly_bodies(self) -> None:
        dice = random.Random(1)
        body = gzip.compress(b"[%b]" % b",".join(b'{"b":%d,"a":1}' % dice.randrange(1000) for _ in range(600_000)), 1)
        lines = "Content-Type: application/json", "Content-Encoding: gzip", f"Content-Length: {len(body)}"
        self.repeat(80, lambda: head("POST", "/upload", CALLER, f"Idempotency-Key: {uuid.uuid4()}", *lines) + body, 1)

    def slow_requests(self) -> None:
        self.repeat(1200, lambda: operation("/second", CALLER), 0.5)

    def waiters(self) -> None:
        hanging = operation("/hang", CALLER)
        self.repeat(4200, lambda: hanging, 0.2)

    def auth_calls(self) -> None:
        self.repeat(2200, lambda: operation("/upload", str(uuid.uuid4())), 1, ELSEWHERE)

    def events(self) -> None:
        self.repeat(2, lambda: operation("/upload", CALLER), 0)
