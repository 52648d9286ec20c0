"""The two ends of the chaos run: clients that retry, and a backend that counts effects."""

import asyncio
import contextlib
import json
import random
import re
import time
from collections import Counter
from dataclasses import dataclass

CLIENTS = 64
# In seconds: for one request, and for one operation with all its retries.
REQUEST_TIMEOUT, PATIENCE = 2, 90
BROKEN = (OSError, EOFError, TimeoutError)

Link = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def read_message(reader: asyncio.StreamReader) -> tuple[str, str]:
    """The head and the body. Every message here has a Content-Length."""
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    return head, (await reader.readexactly(int(header(head, "content-length")))).decode()


def header(head: str, name: str) -> str:
    found = re.search(rf"^{name}: *(.*?)\r$", head, re.IGNORECASE | re.MULTILINE)
    if not found:
        raise ValueError(f"no {name} in {head!r}")
    return found[1]


def message(head: str, body: str) -> bytes:
    return f"{head}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


class Backend:
    """Takes up to 20 ms, so that faults find attempts under way. One request in 100 fails, and has no effect."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.effects: Counter[str] = Counter()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(*BROKEN, asyncio.CancelledError), contextlib.closing(writer):
            while True:
                key = header((await read_message(reader))[0], "idempotency-key")
                if random.random() < 0.01:
                    writer.write(message("HTTP/1.1 500 Internal Server Error", '{"code":"backend_failed"}'))
                    continue
                self.effects[key] += 1
                answer = json.dumps({"key": key, "effect": self.effects[key]})
                await asyncio.sleep(random.uniform(0, 0.02))
                writer.write(message("HTTP/1.1 201 Created", answer))


@dataclass(frozen=True, slots=True)
class Receipt:
    """A success, as a client heard of it."""

    body: str
    port: int
    at: float


@dataclass(slots=True)
class Operation:
    key: str
    receipt: Receipt | None = None
    # What the last request of all got: a success's body, or "outcome_unknown".
    end: str | None = None


class Clients:
    def __init__(self, ports: list[int]) -> None:
        self.idle: dict[int, list[Link]] = {port: [] for port in ports}
        self.operations: list[Operation] = []
        self.is_ending = False

    async def load(self, rate: int) -> None:
        async def client() -> None:
            while not self.is_ending:
                self.operations.append(operation := Operation(f"op-{len(self.operations)}"))
                copies = [self.perform(operation) for _ in range(2 if random.random() < 0.2 else 1)]
                await asyncio.gather(*copies, asyncio.sleep(random.uniform(0, 2 * CLIENTS / rate)))

        await asyncio.gather(*(client() for _ in range(CLIENTS)))

    async def audit(self) -> None:
        queue = iter(self.operations)

        async def client() -> None:
            for operation in queue:
                operation.end = await self.perform(operation)

        await asyncio.gather(*(client() for _ in range(CLIENTS)))

    async def perform(self, operation: Operation) -> str | None:
        """Retries until it has succeeded or is unknown."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            port = random.choice(list(self.idle))
            with contextlib.suppress(*BROKEN):
                head, body = await self.send(port, operation.key)
                if head.startswith("HTTP/1.1 201"):
                    operation.receipt = operation.receipt or Receipt(body, port, time.monotonic())
                    return body
                if json.loads(body)["code"] == "outcome_unknown":
                    return "outcome_unknown"
            await asyncio.sleep(random.uniform(0, 0.2))
        return None

    async def send(self, port: int, key: str) -> tuple[str, str]:
        async with asyncio.timeout(REQUEST_TIMEOUT):
            idle = self.idle[port]
            reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
            try:
                writer.write(message(f"POST /charges HTTP/1.1\r\nHost: shop.test\r\nIdempotency-Key: {key}", "{}"))
                answer = await read_message(reader)
            except BaseException:
                writer.close()
                raise
        idle.append((reader, writer))
        return answer
