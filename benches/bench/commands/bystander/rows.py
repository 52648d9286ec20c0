"""The rows of the bystander benchmark, and the backend that serves them all."""

import gzip
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any

from bench.servers.rig import random_key
from bench.traffic.bystander import Habit
from bench.traffic.http import CHARGE

from .crowds import Crowd
from .hogs import Hog

FAR = "redis, 50 ms away"
# Each body starts uniquely. The filler is random, so that no store can compress it.
SHARED = """client_body_buffer_size 2m; large_client_header_buffers 4 64k; lua_shared_dict seen 8m;
  init_by_lua_block { package.loaded.filler = io.open("/dev/urandom"):read(2^20 - 32) }"""
BACKEND = """location / { content_by_lua_block {
  ngx.req.read_body()
  local path, body, seen = ngx.var.uri, ngx.var.request_id, ngx.shared.seen
  local seconds = {["/slow"] = 1, ["/second"] = 1, ["/brief"] = 0.05, ["/late"] = 0.6, ["/hang"] = 60}
  if seconds[path] then ngx.sleep(seconds[path]) end
  if path == "/busy" or path == "/flaky" and seen:add(ngx.var.http_idempotency_key, 1) then return ngx.exit(429) end
  if path == "/events" then seen:incr("events", 1, 0) return ngx.exit(503) end
  if path == "/event-tries" then body = tostring(seen:get("events") or 0) end
  if path == "/auth" and ngx.var.http_authorization ~= "Bearer bystander" then ngx.sleep(3) end
  if path == "/auth" then ngx.header.x_user = ngx.var.http_authorization end
  if path == "/stream" or path == "/ticker" then
    ngx.header.content_type = "text/event-stream"
    ngx.print(path == "/stream" and package.loaded.filler:sub(1, 900000) or body)
    ngx.flush(true)
    return ngx.sleep(path == "/stream" and 60 or 2)
  end
  if path == "/slow" or path == "/large" then body = body .. package.loaded.filler end
  ngx.status = path == "/broken" and 500 or 201
  ngx.header.content_length = #body
  ngx.print(body)
} }"""


@dataclass(frozen=True)
class Setup:
    """What a row shares with its quiet run. `settings` gives more of them, from the backend's URL.

    With `retries`, the backend has refused each of the bystander's requests once before the window.
    """

    store: str = "redis"
    habit: Habit = field(default_factory=Habit)
    settings: Callable[[str], dict[str, Any]] = lambda _: {}
    retries: bool = False


@dataclass(frozen=True)
class Row:
    """`before` ends before the bystander starts, and `during` begins a quarter of a second after."""

    title: str
    during: Callable[[Crowd], Awaitable[None]] = Crowd.nothing
    before: Callable[[Crowd], Awaitable[None]] = Crowd.nothing
    setup: Setup = field(default_factory=Setup)
    descriptors: int | None = None


def replays(connections: int, store: str) -> Row:
    title = f"{connections:,} connections replay one 1 MiB answer"
    return Row(title, lambda crowd: crowd.replays(connections), Crowd.store_hot_answer, Setup(store))


def hog(title: str, play: Callable[[Hog], None], setup: Setup, http2: bool) -> Row:
    async def during(crowd: Crowd) -> None:
        play(Hog(crowd, http2))

    setup = replace(setup, habit=replace(setup.habit, http2=http2))
    return Row(f"{title}; HTTP/{1 + http2}", during, setup=setup)


def short_timeout(url: str) -> dict[str, Any]:
    upstream = {"url": url, "max_in_flight": 128, "breaker": False}
    return {"upstreams": {"default": upstream}, "defaults": {"timeout": "400ms", "wait": "400ms"}}


# In each, the bystander needs the very thing that the crowd takes.
UPLOADS, RETRIES = Setup(habit=Habit(body=b"y" * 32_000)), Setup(habit=Habit("/flaky"), retries=True)
HOGS = {
    "readers": ("400 answers of 1 MiB are read slowly", Hog.slow_readers, UPLOADS),
    "streams": ("400 event streams of 900 kB are abandoned", Hog.abandoned_streams, UPLOADS),
    "headers": (
        "48 kB heads with invented credentials and no body",
        Hog.large_heads,
        Setup(habit=Habit(lines=("X-Pad: " + "p" * 20_000,))),
    ),
    "budget": ("one key is retried without end", Hog.hopeless_retries, RETRIES),
    "backlog": ("500 more retries follow an outage", Hog.backlog, RETRIES),
    "gzip": (
        "80 clients send 2 MB of gzip",
        Hog.costly_bodies,
        Setup(habit=Habit(lines=("Content-Encoding: gzip",), body=gzip.compress(CHARGE))),
    ),
    "places": ("1,200 clients send requests that take a second", Hog.slow_requests, Setup()),
    "late": (
        "600 streams a second pass their timeout",
        Hog.passing_streams,
        Setup(habit=Habit("/late", resends=True), settings=short_timeout),
    ),
    "waiters": (
        "4,200 duplicates wait",
        Hog.waiters,
        Setup(habit=Habit("/brief", copies=2), settings=lambda _: {"defaults": {"wait": "30s"}}),
    ),
    "auth": (
        "2,200 invented credentials each keep auth for 3 s",
        Hog.auth_calls,
        Setup(settings=lambda url: {"auth": {"url": f"{url}/auth"}, "defaults": {"scope": "auth:X-User"}}),
    ),
    "events": (
        "the events receiver is down",
        Hog.events,
        Setup(settings=lambda url: {"events": {"url": f"{url}/events", "secret": f"whsec_{random_key()}"}}),
    ),
}
ROWS = {
    "page": Row("five GETs a second of a page that answers 500", Crowd.broken_page),
    "probe": Row(
        "five such GETs, then a stalled upload as the probe; all before the window", before=Crowd.stalled_probe
    ),
    "refused": Row("the backend refuses connections for 300 ms", Crowd.refused_connections),
    "heads": Row("26 heads declare 256 MiB in all, and stall; 50 large answers are due", Crowd.empty_heads),
    "replay-redis": replays(500, "redis"),
    "replay-sqlite": replays(2000, "sqlite"),
    "replay-postgres": replays(2000, "postgres"),
    "unread": Row("300 replays are never read; 50 large answers are due", Crowd.unread_replays, Crowd.store_hot_answer),
    "trickle": Row("1,024 uploads trickle", Crowd.trickling_uploads),
    "idle": Row("256 idle connections, with 1,024 descriptors", Crowd.idle_connections, descriptors=1024),
    "idle-admin": Row(
        "256 idle admin connections, with 1,024 descriptors; the bystander GETs /healthz",
        Crowd.idle_admin_connections,
        setup=Setup(habit=Habit("/healthz")),
        descriptors=1024,
    ),
    "far": Row("up to 100 fresh 1 MiB answers a second", Crowd.large_answers, setup=Setup(FAR)),
    **{f"{name}-h{1 + http2}": hog(*row, http2) for name, row in HOGS.items() for http2 in (False, True)},
}
