"""Each kind of server that the rig starts: how to reach it, and what to ask it."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from bench.host import eventually, program
from bench.traffic.http import fetch

from .process import Server

TOKEN = "bench-admin-token"


@dataclass(eq=False)
class Gateway(Server):
    admin_port: int = 0

    def ready(self) -> bool:
        return fetch(self.admin_port, "/readyz/store")[0] == 200

    def admin(self, path: str) -> Any:
        return json.loads(self.admin_bytes(path))

    def admin_bytes(self, path: str) -> bytes:
        status, answer = fetch(self.admin_port, path, headers={"Authorization": f"Bearer {TOKEN}"})
        if status != 200:
            raise RuntimeError(f"{path} answered {status}: {answer!r}")
        return answer

    def accept_loss(self) -> None:
        """Has it look for a loss of records, and accepts any that it finds."""
        self.ready()
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        fetch(self.admin_port, "/v1/store/accept-loss", b'{"note": "emptied by the benchmark"}', headers)

    def metric(self, name: str, label: str = "") -> float:
        """The sum of the series of `name`; with `label`, such as 'result="replayed"', of those that have it."""
        lines = fetch(self.admin_port, "/metrics")[1].decode().splitlines()
        series = [line for line in lines if line.startswith((name + " ", name + "{")) and label in line]
        return sum(float(line.rsplit(" ", 1)[1]) for line in series)

    def requests(self, result: str) -> int:
        return round(self.metric("oncegate_requests_total", f'result="{result}"'))


class Backend(Server):
    """nginx: answers every request alike, and notes its Idempotency-Key."""

    def take_effects(self) -> Counter[str]:
        """How often each key has arrived since the last call. Call it while nothing is being sent."""
        noted, mark = self.folder / "keys", f"mark-{time.monotonic_ns()}"
        fetch(self.port, "/", headers={"Idempotency-Key": mark})
        eventually(lambda: mark in noted.read_text(), "the backend to write its notes")
        effects = Counter(noted.read_text().split())
        os.truncate(noted, 0)
        del effects[mark]
        return effects


class Redis(Server):
    @property
    def url(self) -> str:
        return f"redis://127.0.0.1:{self.port}"

    def ready(self) -> bool:
        return self.cli("ping") == "PONG"

    def cli(self, *words: object) -> str:
        """What redis-cli prints, which is nothing if the server is down."""
        command = [program("redis-cli", "redis-tools"), "-p", str(self.port), *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120).stdout.strip()

    def used_bytes(self) -> int:
        return int(self.cli("info", "memory").split("used_memory:")[1].split()[0])

    def is_primary(self) -> bool:
        return self.cli("role").startswith("master")


class Postgres(Server):
    @property
    def url(self) -> str:
        return f"postgres://gate@127.0.0.1:{self.port}/postgres"

    def ready(self) -> bool:
        command = [program("pg_isready", "postgresql"), "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        return subprocess.run(command).returncode == 0

    def sql(self, statement: str) -> str:
        return subprocess.check_output([program("psql", "postgresql"), "-XAtc", statement, self.url], text=True).strip()

    def stop(self) -> None:
        """PostgreSQL's own kind of crash, which takes its children along."""
        self.signal(signal.SIGQUIT)
        self.process.wait()


class MariaDb(Server):
    @property
    def url(self) -> str:
        return f"mysql://gate:gate@127.0.0.1:{self.port}/gate"

    def ready(self) -> bool:
        with contextlib.suppress(subprocess.CalledProcessError):
            return self.sql("SELECT 1").endswith("1")
        return False

    def sql(self, statements: str) -> str:
        """Each value comes on a line of its own, as `name: value`."""
        login = ["--no-defaults", "-h127.0.0.1", f"-P{self.port}", "-ugate", "-pgate"]
        command = [program("mariadb", "mariadb-client"), *login, "--vertical", "-e", statements]
        return subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout.strip()


@dataclass
class Store:
    """`settings` is a gateway's `store` section. `redis` lists the nodes that hold data, first primaries first."""

    settings: dict[str, Any]
    redis: list[Redis] = field(default_factory=list)
    sentinels: list[Redis] = field(default_factory=list)
    postgres: Postgres | None = None

    def cpu_seconds(self) -> float:
        return sum(server.cpu_seconds() for server in [*self.redis, self.postgres] if server)
