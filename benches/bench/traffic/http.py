"""HTTP/1.1 clients for loopback: a blocking one for single calls, and a light one for many connections at once."""

import asyncio
import contextlib
import json
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import HTTPConnection

CHARGE = b'{"amount":50000,"currency":"inr"}'
BROKEN = (OSError, EOFError)


def connect(port: int, timeout: float = 30) -> contextlib.closing[HTTPConnection]:
    return contextlib.closing(HTTPConnection("127.0.0.1", port, timeout))


def ask(
    connection: HTTPConnection, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
) -> tuple[int, bytes]:
    """One GET, or a POST if there is a body."""
    connection.request("GET" if body is None else "POST", path, body, dict(headers or {}))
    answer = connection.getresponse()
    return answer.status, answer.read()


def fetch(
    port: int, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
) -> tuple[int, bytes]:
    """As `ask`, on a connection of its own."""
    with connect(port) as connection:
        return ask(connection, path, body, headers)


def head(method: str, path: str, caller: str | None, *lines: str) -> bytes:
    credentials = [f"Authorization: Bearer {caller}"] if caller else []
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: shop.test", *credentials, *lines, "", ""]).encode()


def keyed_head(path: str, caller: str | None, length: int) -> bytes:
    return head("POST", path, caller, f"Idempotency-Key: {uuid.uuid4()}", f"Content-Length: {length}")


def operation(path: str, caller: str | None = None) -> bytes:
    """A small POST with a fresh key."""
    return keyed_head(path, caller, len(CHARGE)) + CHARGE


def number_in(fields: bytes, name: bytes) -> int:
    """A header's value, or 0 if it is absent. Both arguments are in lower case."""
    return int(fields.partition(b"\r\n%b:" % name)[2].partition(b"\r")[0] or 0)


@dataclass(frozen=True)
class Answer:
    """`result` is "ok", a problem's code, a status, "timeout" or "lost". The last two have the status 0."""

    result: str
    status: int = 0
    start: bytes = b""
    length: int = 0
    replayed: bool = False


@dataclass(frozen=True)
class Call:
    request: bytes
    answer: Answer
    began: float
    ended: float

    @property
    def ms(self) -> float:
        return (self.ended - self.began) * 1e3


class Client:
    """Holds one connection. Far lighter than a general client, so that the latency it sees is not its own."""

    def __init__(self, port: int, patience: float | None = 30, source: str | None = None) -> None:
        self.port, self.patience, self.source = port, patience, (source, 0) if source else None
        self.link: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def call(self, request: bytes, body: bytes = b"") -> Call:
        """Pass a large body apart, so that clients share it and do not each hold a copy while they wait."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(self.patience):
                answer = await self._exchange(request, body)
        except BROKEN as error:
            self.close()
            answer = Answer("timeout" if isinstance(error, TimeoutError) else "lost")
        return Call(request, answer, began, time.monotonic())

    async def _exchange(self, request: bytes, body: bytes) -> Answer:
        """Every answer here has a Content-Length. Only the start of a body is held."""
        self.link = self.link or await asyncio.open_connection("127.0.0.1", self.port, local_addr=self.source)
        reader, writer = self.link
        writer.write(request + body)
        fields = (await reader.readuntil(b"\r\n\r\n")).lower()
        status, length = int(fields.split()[1]), number_in(fields, b"content-length")
        start = await reader.readexactly(min(length, 2048))
        left = length - len(start)
        while left:
            if not (piece := await reader.read(left)):
                raise EOFError
            left -= len(piece)
        if b"connection: close" in fields:
            self.close()
        if b"application/problem+json" in fields:
            return Answer(json.loads(start)["code"], status)
        result = "ok" if status // 100 == 2 else str(status)
        return Answer(result, status, start, length, b"idempotent-replayed: true" in fields)

    def close(self) -> None:
        if self.link:
            self.link[1].transport.abort()
        self.link = None


async def call(port: int, request: bytes, patience: float = 5) -> Call:
    """One request, on a connection of its own."""
    with contextlib.closing(Client(port, patience)) as client:
        return await client.call(request)
