"""Each kind of server that the rig starts: how to reach it, stop it, and read what it costs."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from signal import SIGCONT, SIGSTOP, SIGTERM
from typing import Any

TOKEN = "bench-admin-token"


def program(name: str, package: str | None = None) -> str:
    postgres = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", *map(str, postgres)]))
    if not found:
        raise SystemExit(f"{name} is missing. On Debian or Ubuntu: apt-get install {package or name}")
    return found


def eventually(condition: Callable[[], object], what: str, seconds: float = 30) -> None:
    """Waits until `condition` is true. An OSError counts as "not yet"."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if condition():
                return
        time.sleep(0.05)
    raise SystemExit(f"waited {seconds:g} s in vain for {what}")


def fetch(
    port: int, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
) -> tuple[int, bytes]:
    """One GET, or a POST if there is a body."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET" if body is None else "POST", path, body, dict(headers or {}))
        answer = connection.getresponse()
        return answer.status, answer.read()


@dataclass(eq=False)
class Server:
    """A process that listens on `port`. After `stop`, `start` brings it back with the same port and files."""

    command: list[str]
    folder: Path
    port: int
    user: str | None = None
    process: subprocess.Popen[bytes] = field(init=False, repr=False)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def ready(self) -> bool:
        socket.create_connection(("127.0.0.1", self.port), timeout=1).close()
        return True

    def start(self, *, wait: bool = True) -> None:
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, user=self.user
            )
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self) -> None:
        try:
            eventually(lambda: not self.alive or self.ready(), "a server to start")
        except SystemExit as error:
            raise SystemExit(f"{error}: {' '.join(self.command)}\n{self.log[-2000:]}") from None
        if not self.alive:
            raise SystemExit(f"{' '.join(self.command)} ended:\n{self.log[-2000:]}")

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def stop(self) -> None:
        """As a crash would: with no chance to tidy up."""
        self.process.kill()
        self.process.wait()

    def shut_down(self, number: int = SIGTERM) -> None:
        """Asks it to stop, and waits until it has."""
        self.signal(number)
        eventually(lambda: not self.alive, f"{' '.join(self.command)} to stop", 120)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Freezes it and its children for the length of the block."""
        self.signal(SIGSTOP)
        children = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError, IndexError):
                if int(stat.read_text().rsplit(")", 1)[1].split()[1]) == self.process.pid:
                    os.kill(child := int(stat.parent.name), SIGSTOP)
                    children.append(child)
        try:
            yield
        finally:
            for child in children:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(child, SIGCONT)
            self.signal(SIGCONT)

    def cpu_seconds(self) -> float:
        """User and system time so far, its children's included."""
        ticks = 0
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError, IndexError):
                fields = stat.read_text().rsplit(")", 1)[1].split()
                if str(self.process.pid) in (stat.parent.name, fields[1]):
                    ticks += sum(map(int, fields[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def memory_mib(self, *, peak: bool = False) -> float:
        """Resident now, or at its highest so far."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:" if peak else "VmRSS:")[1].split()[0]) / 1024


@dataclass(eq=False)
class Gateway(Server):
    admin_port: int = 0

    def ready(self) -> bool:
        return fetch(self.admin_port, "/readyz/store")[0] == 200

    def admin(self, path: str, body: object = None) -> Any:
        """The admin API's JSON answer. With a body, the call is a POST."""
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
        status, answer = fetch(self.admin_port, path, None if body is None else json.dumps(body).encode(), headers)
        if status != 200:
            raise RuntimeError(f"{path} answered {status}: {answer!r}")
        return json.loads(answer)

    def metric(self, name: str, label: str = "") -> float:
        """The sum of the series of `name`; with `label`, such as 'result="replayed"', of those that have it."""
        lines = fetch(self.admin_port, "/metrics")[1].decode().splitlines()
        series = [line for line in lines if line.startswith((name + " ", name + "{")) and label in line]
        return sum(float(line.rsplit(" ", 1)[1]) for line in series)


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
