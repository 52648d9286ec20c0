"""What the other caller does in each row."""

import asyncio
import contextlib
import socket
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from bench.servers import Gateway, Server
from bench.traffic.http import BROKEN, Call, Client, call, head, keyed_head, operation

MIB, CALLER = 2**20, "crowd"
OPEN_FOR, TIMEOUT = 10, 30  # The gateway's defaults, in seconds.


class Crowd:
    """One caller with many connections. A client that stalls does not come back once the gateway has dropped it."""

    def __init__(self, gateway: Gateway, backend: Server, tasks: asyncio.TaskGroup) -> None:
        self.gateway, self.backend, self.tasks = gateway, backend, tasks
        self.clients: list[asyncio.Task[object]] = []
        self.large: list[asyncio.Task[Call]] = []
        self.downtime = (0.0, 0.0)
        self.hot = operation("/large", CALLER)

    def add(self, count: int, client: Callable[[], Coroutine[Any, Any, object]]) -> None:
        self.clients += [self.tasks.create_task(client()) for _ in range(count)]

    def send_large(self, path: str, caller: str) -> None:
        self.large.append(self.tasks.create_task(call(self.gateway.port, keyed_head(path, caller, 0), TIMEOUT)))

    async def leave(self) -> None:
        for client in self.clients:
            client.cancel()
        await asyncio.gather(*self.clients, return_exceptions=True)

    @contextlib.asynccontextmanager
    async def sent(self, data: bytes, port: int | None = None, source: str = "") -> AsyncIterator[socket.socket]:
        """A connection that has sent `data`, and reads nothing."""
        loop = asyncio.get_running_loop()
        with socket.socket() as link:
            link.setblocking(False)
            # With loopback's own sizes, the kernel would take a whole answer off the gateway's hands.
            link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1460)
            if source:
                link.bind((source, 0))
            await loop.sock_connect(link, ("127.0.0.1", port or self.gateway.port))
            await loop.sock_sendall(link, data)
            yield link

    async def stall(self, data: bytes, port: int | None = None, source: str = "") -> None:
        with contextlib.suppress(*BROKEN):
            async with self.sent(data, port, source):
                await asyncio.Event().wait()

    async def stall_upload(self, upload: bytes, trickle: bytes = b"") -> None:
        """Tries again if refused at once, or a place that the bystander held just then would stay free for good."""
        with contextlib.suppress(*BROKEN):
            while True:
                async with self.sent(upload) as link:
                    await asyncio.sleep(0.2)
                    with contextlib.suppress(BlockingIOError):
                        link.recv(1)
                        continue
                    while True:
                        link.send(trickle)
                        await asyncio.sleep(0.5)

    async def fail_five_times(self) -> None:
        # At once, since a bystander's success in between would end the run of failures.
        await asyncio.gather(*(call(self.gateway.port, head("GET", "/broken", CALLER)) for _ in range(5)))

    async def store_hot_answer(self) -> None:
        first = await call(self.gateway.port, self.hot, TIMEOUT)
        if first.answer.result != "ok":
            raise RuntimeError(f"the answer to replay got {first.answer.result}")

    async def start_slow_answers(self) -> None:
        """A third caller's, which the backend sends once the crowd has taken the room."""
        for _ in range(50):
            self.send_large("/slow", "third")
        await asyncio.sleep(0.2)

    async def nothing(self) -> None:
        """For a quiet run."""

    async def broken_page(self) -> None:
        async def client() -> None:
            while True:
                await self.fail_five_times()
                await asyncio.sleep(1)

        self.add(1, client)

    async def stalled_probe(self) -> None:
        await self.fail_five_times()
        await asyncio.sleep(OPEN_FOR + 0.1)
        self.add(1, lambda: self.stall(head("POST", "/broken", CALLER, f"Content-Length: {MIB}") + b"x"))
        await asyncio.sleep(0.1)

    async def refused_connections(self) -> None:
        began = time.monotonic()
        self.backend.stop()
        await asyncio.sleep(0.3)
        self.backend.start(wait=False)
        # Polled closely, so that no time after its return is left out of the count.
        async with asyncio.timeout(TIMEOUT):
            while (await call(self.backend.port, head("GET", "/", CALLER))).answer.result != "ok":
                await asyncio.sleep(0.002)
        self.downtime = (began, time.monotonic())

    async def empty_heads(self) -> None:
        await self.start_slow_answers()
        self.add(25, lambda: self.stall_upload(keyed_head("/upload", CALLER, 10 * MIB)))
        # Exactly the rest of max_buffered. Another 10 MiB would be refused, and leave room for everyone else.
        self.add(1, lambda: self.stall_upload(keyed_head("/upload", CALLER, 6 * MIB)))

    async def replays(self, connections: int) -> None:
        async def client() -> None:
            with contextlib.closing(Client(self.gateway.port, patience=None)) as link:
                while True:
                    if (await link.call(self.hot)).answer.result != "ok":
                        await asyncio.sleep(0.1)

        self.add(connections, client)

    async def unread_replays(self) -> None:
        await self.start_slow_answers()
        self.add(300, lambda: self.stall(self.hot))

    async def trickling_uploads(self) -> None:
        # With no key, an upload is streamed, and so holds a place in max_in_flight.
        upload = head("POST", "/upload", CALLER, f"Content-Length: {MIB}") + b"x"
        self.add(1024, lambda: self.stall_upload(upload, b"x"))

    async def idle_connections(self) -> None:
        self.add(256, lambda: self.stall(head("GET", "/", CALLER)))

    async def idle_admin_connections(self) -> None:
        self.add(256, lambda: self.stall(head("GET", "/healthz", CALLER), self.gateway.admin_port))

    async def large_answers(self) -> None:
        async def client() -> None:
            while True:
                self.send_large("/large", CALLER)
                await asyncio.sleep(0.01)

        self.add(1, client)
