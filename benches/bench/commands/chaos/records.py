"""What the gateways' own records say at the end of the chaos run, read through the admin API."""

import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from bench.servers import Gateway

from .clients import order_of

# In seconds: how long probes get to settle what is still open once the faults are over. A dead gateway's probes
# are taken over within 30.
SETTLING_LIMIT = 45
# In seconds, for the queues. Each unknown head holds its line up anew, and a line whose gateway died can rest a minute.
DRAINING_LIMIT = 150

# A history has one of these only if its operation has been unknown.
EVENTS_OF_DOUBT = frozenset(
    {"uncertain_answer", "no_answer", "stopped_waiting", "lease_lapsed", "late_answer_conflict"}
    | {"reconcile_inconclusive", "reconciled_completed", "reconciled_not_run"}
)


class Record(NamedTuple):
    """`digest` is the stored response's SHA-256, in hex."""

    id: str
    state: str
    digest: str | None
    was_unknown: bool


def await_settling(gateway: Gateway) -> None:
    """Gives up quietly, since the audit counts what is left."""
    for limit, states in ((DRAINING_LIMIT, ["queued"]), (SETTLING_LIMIT, ["running", "unknown"])):
        deadline = time.monotonic() + limit
        while time.monotonic() < deadline and any(any(listing(gateway, state)) for state in states):
            time.sleep(1)


def read_records(gateway: Gateway) -> dict[int, list[Record]]:
    """By order. To the gateway most tokens are another caller, so an order may have several records."""
    records: dict[int, list[Record]] = {}
    for found in listing(gateway, "any"):
        was_unknown = any(entry["event"] in EVENTS_OF_DOUBT for entry in found["history"])
        digest = (found.get("response") or {}).get("sha256")
        record = Record(found["id"], sys.intern(found["state"]), digest, was_unknown)
        records.setdefault(order_of(found["key"]), []).append(record)
    return records


def listing(gateway: Gateway, state: str) -> Iterator[dict[str, Any]]:
    cursor: str | None = ""
    while cursor is not None:
        page = read(gateway, f"/v1/operations?state={state}&limit=1000&cursor={quote(cursor)}")
        if page.get("unreadable"):
            raise SystemExit(f"{page['unreadable']} records cannot be read")
        yield from page["operations"]
        cursor = page["next"]


def read(gateway: Gateway, path: str) -> Any:
    """Bears with a gateway that is still starting, or finding its store again."""
    for _ in range(20):
        try:
            return gateway.admin(path)
        except (OSError, RuntimeError):
            time.sleep(0.5)
    return gateway.admin(path)
