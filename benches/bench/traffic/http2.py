"""A light HTTP/2 client for loopback, which takes the same requests as the HTTP/1.1 ones."""

import asyncio
import contextlib
import itertools
import json
import time
from dataclasses import dataclass, field

from .http import BROKEN, Answer, Call

DATA, HEADERS, RESET, SETTINGS, WINDOW_UPDATE, CONTINUATION = 0, 1, 3, 4, 8, 9
END_STREAM, END_HEADERS = 1, 4
MAX_FRAME, WIDE = 16_384, 2**30
# HPACK's static table, and its Huffman codes for the digits.
STATUSES = dict(zip(range(0x88, 0x8F), (200, 204, 206, 304, 400, 404, 500), strict=True))
DIGITS = {f"{digit:05b}" if digit < 3 else f"{digit + 22:06b}": str(digit) for digit in range(10)}


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def literal(text: bytes) -> bytes:
    if len(text) < 127:
        return bytes([len(text)]) + text
    length, rest = bytearray([127]), len(text) - 127
    while rest >= 128:
        length.append(rest % 128 + 128)
        rest //= 128
    return bytes([*length, rest]) + text


def head_frames(stream: int, head: bytes, ends: bool) -> bytes:
    line, *lines = head.split(b"\r\n")
    method, path, _ = line.split()
    fields = [(b":method", method), (b":scheme", b"http"), (b":path", path)]
    fields += [(name.lower(), value) for name, _, value in (line.partition(b": ") for line in lines)]
    block = b"".join(b"\0" + literal(name) + literal(value) for name, value in fields)
    frames = b""
    for start in range(0, len(block), MAX_FRAME):
        flags = END_HEADERS * (start + MAX_FRAME >= len(block)) | END_STREAM * (ends and not start)
        frames += frame(CONTINUATION if start else HEADERS, flags, stream, block[start : start + MAX_FRAME])
    return frames


def status_in(block: bytes) -> int:
    """It comes first, and is never in the dynamic table, since this client allows none."""
    block = block.removeprefix(b"\x20")
    if block[0] in STATUSES:
        return STATUSES[block[0]]
    digits = code = ""
    for bit in "".join(f"{byte:08b}" for byte in block[2 : 2 + block[1] % 128]):
        code += bit
        if code in DIGITS:
            digits, code = digits + DIGITS[code], ""
    return int(digits)


@dataclass
class Stream:
    """`status` stays 0 if it is lost."""

    number: int
    status: int = 0
    start: bytes = b""
    length: int = 0
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    def answer(self) -> Answer:
        if self.status // 100 == 2:
            return Answer("ok", self.status, self.start, self.length)
        is_problem = b'"code"' in self.start
        return Answer(json.loads(self.start)["code"] if is_problem else str(self.status or "lost"), self.status)


class Http2:
    """One connection. A stream gets `window` bytes of its response, and more only through `allow`."""

    def __init__(self, port: int, source: str | None = None, window: int = WIDE) -> None:
        self.port, self.source, self.window = port, source, window
        self.numbers, self.credit = itertools.count(1, 2), 65_535
        self.streams: dict[int, Stream] = {}
        self.unsent: asyncio.Queue[bytes] = asyncio.Queue()
        self.has_credit, self.uploading = asyncio.Event(), asyncio.Lock()
        self.task = asyncio.create_task(self._run())

    def begin(self, request: bytes) -> tuple[Stream, bytes]:
        """Sends the head alone, and gives the body."""
        head, _, body = request.partition(b"\r\n\r\n")
        stream = Stream(next(self.numbers))
        self.streams[stream.number] = stream
        self.unsent.put_nowait(head_frames(stream.number, head, not body and b"Content-Length: 0" in head))
        if self.task.done():
            stream.ended.set()
        return stream, body

    async def send(self, request: bytes) -> Stream:
        """A stream's own window is as large as the connection's, so with one upload at a time only that counts."""
        async with self.uploading:
            stream, body = self.begin(request)
            for start in range(0, len(body), MAX_FRAME):
                piece = body[start : start + MAX_FRAME]
                while self.credit < len(piece) and not stream.ended.is_set():
                    self.has_credit.clear()
                    await self.has_credit.wait()
                if stream.ended.is_set():
                    break
                self.credit -= len(piece)
                self.unsent.put_nowait(frame(DATA, END_STREAM * (start + MAX_FRAME >= len(body)), stream.number, piece))
        return stream

    async def call(self, request: bytes, patience: float | None = 30) -> Call:
        began = time.monotonic()
        try:
            async with asyncio.timeout(patience):
                stream = await self.send(request)
                await stream.ended.wait()
        except TimeoutError:
            return Call(request, Answer("timeout"), began, time.monotonic())
        return Call(request, stream.answer(), began, time.monotonic())

    def allow(self, stream: Stream, size: int) -> None:
        self.unsent.put_nowait(frame(WINDOW_UPDATE, 0, stream.number, size.to_bytes(4)))

    def reset(self, stream: Stream) -> None:
        self.streams.pop(stream.number, None)
        self.unsent.put_nowait(frame(RESET, 0, stream.number, (8).to_bytes(4)))

    def close(self) -> None:
        self.task.cancel()

    async def _run(self) -> None:
        with contextlib.suppress(*BROKEN):
            source = (self.source, 0) if self.source else None
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port, local_addr=source)
            settings = (1).to_bytes(2) + bytes(4) + (4).to_bytes(2) + self.window.to_bytes(4)
            writer.write(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0, settings))
            writer.write(frame(WINDOW_UPDATE, 0, 0, WIDE.to_bytes(4)))
            writing = asyncio.create_task(self._write(writer))
            try:
                while True:
                    head = await reader.readexactly(9)
                    payload = await reader.readexactly(int.from_bytes(head[:3]))
                    self._receive(head[3], head[4], int.from_bytes(head[5:]), payload)
            finally:
                writing.cancel()
                writer.transport.abort()
        for number in list(self.streams):
            self._receive(RESET, 0, number, b"")

    async def _write(self, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(*BROKEN):
            while True:
                writer.write(await self.unsent.get())
                await writer.drain()

    def _receive(self, kind: int, flags: int, number: int, payload: bytes) -> None:
        if kind == SETTINGS and not flags:
            self.unsent.put_nowait(frame(SETTINGS, 1, 0))
        elif kind == WINDOW_UPDATE and not number:
            self.credit += int.from_bytes(payload)
            self.has_credit.set()
        elif kind in (HEADERS, DATA, RESET) and (stream := self.streams.get(number)):
            if kind == DATA:
                stream.start += payload[: 2048 - len(stream.start)]
                stream.length += len(payload)
            else:
                stream.status = status_in(payload) if kind == HEADERS else 0
            if kind == RESET or flags & END_STREAM:
                self.streams.pop(number).ended.set()
                self.has_credit.set()
