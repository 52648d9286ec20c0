"""The clients of the chaos run. They retry, change credentials, look up, cancel, and note all that they hear."""

import asyncio
import base64
import enum
import itertools
import json
import random
import time
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from bench.traffic.http import number_in

from .balancer import Balancer
from .http import message
from .settings import QUEUED_ROUTES

# How many first requests may be under way, and how many operations may be waiting to try again.
CLIENTS, MAX_RETRYING = 192, 2000
# In seconds, for one operation with all its retries.
PATIENCE = 120
USERS, MAX_TOKENS = 1000, 4
# Five, so that each meets all three kinds of key.
LOGINS = ("opaque token", "JWT", "password", "API key", "guest")

# Shares of operations.
SENT_TWICE, SUCCESS_IGNORED, NEVER_RETRIED = 0.06, 0.02, 0.05
# How often a client sends a line to a queued route, and its greatest length. That queues a fifth of all operations.
SENDS_A_LINE, LONGEST_LINE = 0.05, 9
# The share of accepted operations that their clients try to cancel.
CANCELLED = 0.15
# Shares of retries.
REFRESHED, LOOKED_UP_FIRST = 0.4, 0.3


class Claim(enum.Enum):
    """What a response says of its operation."""

    NOTHING = enum.auto()
    QUEUED = enum.auto()
    RUNNING = enum.auto()
    UNKNOWN = enum.auto()
    DONE = enum.auto()
    NOT_DONE = enum.auto()
    CANCELLED = enum.auto()


CLAIM_OF_STATE = {
    "queued": Claim.QUEUED,
    "running": Claim.RUNNING,
    "unknown": Claim.UNKNOWN,
    "completed": Claim.DONE,
    "failed": Claim.NOT_DONE,
    "rejected": Claim.NOT_DONE,
    "cancelled": Claim.CANCELLED,
}


class Exchange(NamedTuple):
    """A request and its response. `code` names the response, and `body` is kept only if it is a success."""

    request: int
    kind: str
    token: int
    port: int
    sent_at: float
    received_at: float
    claim: Claim
    code: str
    body: bytes

    @property
    def is_acceptance(self) -> bool:
        return self.code in ("accepted", "success")


class Line(NamedTuple):
    """One caller's operations on a queued route. Each is sent once the one before it has been accepted."""

    number: int
    path: bytes
    operations: list["Operation"]


@dataclass(slots=True)
class Operation:
    """Its order decides its kind of key and of credentials. A token is one of its successive credentials."""

    order: int
    key: bytes
    line: Line | None = None
    tokens: int = 1
    exchanges: list[Exchange] = field(default_factory=list)
    is_overdue: bool = False

    def refresh(self) -> int:
        self.tokens = min(self.tokens + 1, MAX_TOKENS)
        return self.tokens - 1

    def first_success(self) -> Exchange | None:
        return next((exchange for exchange in self.exchanges if exchange.body), None)

    def credentials(self, token: int) -> bytes:
        """A header, without its line's end."""
        if self.line:
            return b"Authorization: Bearer shop-%d" % (self.line.number % USERS)
        user, secret = self.order % USERS, b"%d-%d" % (self.order, token)
        match LOGINS[self.order % len(LOGINS)]:
            case "guest" if token == 0:
                return b"Cookie: guest=%d" % user
            case "API key":
                return b"X-API-Key: " + secret
            case "password":
                return b"Authorization: Basic " + base64.b64encode(b"user-%d:%b" % (user, secret))
            case "JWT" | "guest":
                claims = b'{"iss":"https://id.test","sub":"user-%d","jti":"%b"}' % (user, secret)
                payload = base64.urlsafe_b64encode(claims).rstrip(b"=")
                return b"Authorization: Bearer eyJhbGciOiJIUzI1NiJ9.%b.c2lnbmF0dXJl" % payload
            case _:
                return b"Authorization: Bearer opaque-" + secret


def key_for(order: int) -> bytes:
    """A key of the client's own choosing, a random UUID, or one with no version, as Stripe's Python SDK makes."""
    if order % 3 == 0:
        return b"order-%012x" % order
    bits, version = random.getrandbits, 4 if order % 3 == 1 else 0xE
    return b"%08x-%04x-%x%03x-a%03x-%012x" % (bits(32), bits(16), version, bits(12), bits(12), order)


def order_of(key: str) -> int:
    return int(key[-12:], 16)


def interpret(head: bytes, body: bytes) -> tuple[Claim, str]:
    if head.startswith(b"http/1.1 201"):
        return Claim.DONE, "success"
    if b"\r\nidempotent-replayed:" in head:  # Whatever it holds, the gateway replays only what it takes to be done.
        return Claim.DONE, "replayed error"
    if not body.startswith(b"{"):  # No response, or the proxy's.
        return Claim.NOTHING, head[9:12].decode() or "no response"
    fields = json.loads(body)
    if "code" not in fields and "state" not in fields:
        return Claim.NOT_DONE, "backend error"
    code = "accepted" if head.startswith(b"http/1.1 202") else fields.get("code") or fields["state"]
    # `no_record` has the state `unknown`, but is about no operation.
    return Claim.NOTHING if code == "no_record" else CLAIM_OF_STATE.get(fields.get("state"), Claim.NOTHING), code


class Clients:
    def __init__(self, ports: list[int]) -> None:
        self.balancer = Balancer(ports)
        self.operations: list[Operation] = []
        self.lines: list[Line] = []
        self.requests = itertools.count(1)
        self.retry_after: dict[int, int] = {}
        self.room = asyncio.Semaphore(MAX_RETRYING)
        self.next_start = 0.0
        self.is_ending = False

    async def load(self, rate: int) -> None:
        """Starts operations until `is_ending`, and then sees them through."""

        async def client() -> None:
            while not self.is_ending:
                now, is_line = time.monotonic(), random.random() < SENDS_A_LINE
                count = random.randint(1, LONGEST_LINE) if is_line else 1
                self.next_start = max(self.next_start, now - 0.1) + count / rate
                if self.next_start > now:
                    await asyncio.sleep(self.next_start - now)
                if is_line:
                    await set_aside(self.send_line(count))
                    continue
                operation = self.new_operation()
                is_done = await self.begin(operation) and random.random() > SUCCESS_IGNORED
                if not is_done and random.random() > NEVER_RETRIED:
                    await set_aside(self.pursue(operation))

        async def set_aside(work: Coroutine[None, None, None]) -> None:
            await self.room.acquire()
            tasks.create_task(work).add_done_callback(lambda _: self.room.release())

        async with asyncio.TaskGroup() as tasks:
            for _ in range(CLIENTS):
                tasks.create_task(client())

    def new_operation(self, line: Line | None = None) -> Operation:
        order = len(self.operations)
        self.operations.append(Operation(order, key_for(order), line))
        return self.operations[order]

    async def send_line(self, length: int) -> None:
        self.lines.append(line := Line(len(self.lines), random.choice(list(QUEUED_ROUTES)).encode(), []))
        for _ in range(length):
            line.operations.append(operation := self.new_operation(line))
            if not await self.submit(operation):
                operation.is_overdue = True
                return
            if random.random() < CANCELLED:
                head = b"DELETE /_oncegate/status%b?key=%b HTTP/1.1" % (line.path, operation.key)
                await self.send(operation, "cancel", 0, head)
            # A late duplicate must neither bring it back nor move it.
            if random.random() < SENT_TWICE:
                await self.post(random.choice(line.operations), 0)

    async def submit(self, operation: Operation) -> bool:
        """Tries until it is accepted."""
        give_up_at, ceiling = time.monotonic() + PATIENCE, 0.1
        while time.monotonic() < give_up_at:
            copies = [self.post(operation, 0) for _ in range(1 + (random.random() < SENT_TWICE))]
            if any(exchange.is_acceptance for exchange in await asyncio.gather(*copies)):
                return True
            await asyncio.sleep(self.retry_after.pop(operation.order, 0) + random.uniform(0, ceiling))
            ceiling = min(2 * ceiling, 2)
        return False

    async def begin(self, operation: Operation) -> bool:
        if random.random() > SENT_TWICE:
            return (await self.post(operation, 0)).claim is Claim.DONE
        other_token = operation.refresh() if random.random() < 0.5 else 0
        both = await asyncio.gather(self.post(operation, 0), self.post(operation, other_token))
        return any(exchange.claim is Claim.DONE for exchange in both)

    async def pursue(self, operation: Operation) -> None:
        """Tries until it hears that the operation is done. It never changes the key."""
        began, last = time.monotonic(), operation.exchanges[-1]
        ceiling = 0.1
        while time.monotonic() < began + PATIENCE:
            if last.claim is Claim.UNKNOWN and (self.is_ending or time.monotonic() > began + PATIENCE / 2):
                return  # Probes back off, so they can outlast any client. The audit sees whether they settled it.
            await asyncio.sleep(self.retry_after.pop(operation.order, 0) + random.uniform(0, ceiling))
            ceiling = min(2 * ceiling, 2)
            if last.code == "credentials_changed" or random.random() < LOOKED_UP_FIRST:
                last = await self.look_up(operation)
                if last.claim is Claim.DONE:
                    return
                if last.claim in (Claim.RUNNING, Claim.UNKNOWN):
                    continue
            token = operation.refresh() if random.random() < REFRESHED else operation.tokens - 1
            last = await self.post(operation, token)
            if last.claim is Claim.DONE:
                return
        operation.is_overdue = True

    async def look_up(self, operation: Operation) -> Exchange:
        """Asks with the first token, and then with each later one, until one finds an attempt that may have run."""
        kind = random.choice(("status", "result"))
        line = b"GET /_oncegate/%b/charges?key=%b HTTP/1.1" % (kind.encode(), operation.key)
        for token in range(operation.tokens):
            exchange = await self.send(operation, kind, token, line)
            if exchange.claim not in (Claim.NOTHING, Claim.NOT_DONE):
                break
        return exchange

    async def resend(self, operations: Iterable[Operation]) -> None:
        """Sends each one that was acknowledged once more, with the token that got its success."""
        queue = iter([(each, success) for each in operations if (success := each.first_success())])

        async def client() -> None:
            for operation, success in queue:
                for _ in range(5):
                    if (await self.post(operation, success.token, "resend")).claim is not Claim.NOTHING:
                        break
                    await asyncio.sleep(1)

        await asyncio.gather(*(client() for _ in range(CLIENTS)))

    async def post(self, operation: Operation, token: int, kind: str = "post") -> Exchange:
        line = operation.line
        head = b"POST %b HTTP/1.1\r\nIdempotency-Key: %b" % (line.path if line else b"/charges", operation.key)
        if line:
            head += b"\r\nX-Line: %d" % line.number
        return await self.send(operation, kind, token, head, b'{"order":%d}' % operation.order)

    async def send(self, operation: Operation, kind: str, token: int, head: bytes, body: bytes = b"") -> Exchange:
        request, sent_at = next(self.requests), time.monotonic()
        head += b"\r\nHost: shop.test\r\n%b\r\nX-Request-Id: %d" % (operation.credentials(token), request)
        port, (head, body) = await self.balancer.send(message(head, body))
        claim, code = interpret(head, body)
        if claim is not Claim.DONE:
            self.retry_after[operation.order] = number_in(head, b"retry-after")
        kept = body if code == "success" else b""
        exchange = Exchange(request, kind, token, port, sent_at, time.monotonic(), claim, code, kept)
        operation.exchanges.append(exchange)
        return exchange
