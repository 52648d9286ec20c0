"""The gateways' settings in the chaos run: what the manual advises, with its minutes shortened to seconds."""

from collections.abc import Collection, Mapping
from typing import Any

from bench.servers.rig import random_key

# In seconds.
STORE_TIMEOUT, LEASE = 2, 3
TIMEOUT, GRACE = 2, 8
RECONCILE_AFTER = 3

PROTECTIONS = ("caller-guard", "outcomes", "order")
# Each queued route's path, and how long its clients wait for the backend's own response.
QUEUED_ROUTES = {"/jobs": "0s", "/hooks": "10ms"}
# A stored request holds credentials, so a queue needs one.
ENCRYPTION_KEY = random_key()


def settings(store: Mapping[str, Any], backend_ports: list[int], without: Collection[str]) -> dict[str, Any]:
    """As `Rig.gateway` takes them."""
    urls = [f"http://127.0.0.1:{port}" for port in backend_ports]
    error_in_200 = {"when": {"status": 200, "json:/error": "ledger_locked"}, "as": "server_error"}
    route = {
        "path": "/charges",
        "require_key": True,
        "timeout": f"{TIMEOUT}s",
        "grace": f"{GRACE}s",
        "caller_guard": "caller-guard" not in without,
        "outcomes": [] if "outcomes" in without else [error_in_200],
        "reconcile": {
            "url": urls[0] + "/ledger/{json:/order}",
            "after": f"{RECONCILE_AFTER}s",
            "applied": [200],
            "not_applied": [404],
            "replay": {"status": 201},
        },
    }
    queue = {"order": None if "order" in without else ["header:X-Line"]}
    queued = [{**route, "path": path, "wait": wait, "queue": queue} for path, wait in QUEUED_ROUTES.items()]
    return {
        "store": {**store, "timeout": f"{STORE_TIMEOUT}s", "lease": f"{LEASE}s", "encryption_keys": ENCRYPTION_KEY},
        "upstream": {"url": urls, "health": {"path": "/healthz", "every": "500ms"}, "breaker": {"open_for": "500ms"}},
        "routes": [route, *queued],
    }
