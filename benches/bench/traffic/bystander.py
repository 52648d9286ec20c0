"""The bystander: a caller whose steady traffic shows what other work costs it."""

import asyncio
import contextlib
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from .http import CHARGE, Call, call, head
from .http2 import Http2

RATE, PATIENCE = 100, 5  # Its requests a second, and how many seconds it waits for each.


@dataclass(frozen=True)
class Habit:
    """What it sends. All `copies` go at once, and must succeed. With `resends`, a timeout gets one more try."""

    path: str = "/charges"
    lines: tuple[str, ...] = ()
    body: bytes = CHARGE
    copies: int = 1
    resends: bool = False
    http2: bool = False

    def request(self, key: uuid.UUID) -> bytes:
        if self.path == "/healthz":
            return head("GET", self.path, "bystander")
        lines = f"Idempotency-Key: {key}", f"Content-Length: {len(self.body)}", *self.lines
        return head("POST", self.path, "bystander", *lines) + self.body

    async def send(self, port: int, request: bytes) -> Call:
        """On a connection of its own."""
        if not self.http2:
            return await call(port, request, PATIENCE)
        with contextlib.closing(Http2(port)) as connection:
            return await connection.call(request, PATIENCE)

    async def operate(self, port: int, key: uuid.UUID) -> Call:
        calls = await asyncio.gather(*(self.send(port, self.request(key)) for _ in range(self.copies)))
        worst = max(calls, key=lambda call: (call.answer.result != "ok", call.ended))
        if self.resends and worst.answer.result == "upstream_timeout":
            return replace(await self.send(port, worst.request), began=worst.began)
        return worst


def bystander(port: int, habit: Habit, meanwhile: Callable[[], object], keys: Sequence[uuid.UUID] = ()) -> list[Call]:
    """Sends `keys` and then fresh ones, for as long as `meanwhile` runs.

    It sends on schedule whether or not earlier requests were answered, so that a stall costs every request in it.
    """

    async def send_all() -> list[Call]:
        work, began = asyncio.create_task(asyncio.to_thread(meanwhile)), time.monotonic()
        calls: list[asyncio.Task[Call]] = []
        while not work.done():
            key = keys[len(calls)] if len(calls) < len(keys) else uuid.uuid4()
            calls.append(asyncio.create_task(habit.operate(port, key)))
            await asyncio.sleep(began + len(calls) / RATE - time.monotonic())
        await work
        return await asyncio.gather(*calls)

    return asyncio.run(send_all())


async def not_kept(port: int, calls: list[Call], seconds: float) -> Counter[str]:
    """The successes in `calls` that are not replayed alike within `seconds`, by what a replay got instead."""
    successes = [first for first in calls if first.answer.result == "ok"]
    queue, missing = iter(successes), Counter(unconfirmed=len(successes))

    async def check() -> None:
        for first in queue:
            passing = ("in_progress", "overloaded", "store_unavailable", "timeout")
            while (again := (await call(port, first.request)).answer).result in passing:
                await asyncio.sleep(0.2)
            missing["unconfirmed"] -= 1
            if again != replace(first.answer, replayed=True):
                missing["changed" if again.result == "ok" else again.result] += 1

    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*(check() for _ in range(16))), seconds)
    return +missing
