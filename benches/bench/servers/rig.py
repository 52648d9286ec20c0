"""Sets up and starts each kind of server, in a temporary folder and on a free port."""

import base64
import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from bench.host import ALL_CORES, BENCHES, ROOT, eventually, free_port, pinned, program

from .kinds import TOKEN, Backend, Gateway, MariaDb, Postgres, Redis, Store
from .process import Server

STORES = ("sqlite", "redis", "sentinel", "cluster", "postgres", "hybrid")
ANSWER = (
    '{"id":"ch_3MmlLrLkdIwHu7ix0snN0B15","amount":50000,"currency":"inr","status":"succeeded",'
    '"customer":"cus_9s6XKzkNRiz8i3","created":1679090539,"order_id":"ord_20481",'
    '"receipt":"https://shop.test/receipts/3MmlLrLkdIwHu7ix0snN0B15"}'
)
LARGE_ANSWER = ROOT / "tests/fixtures/answer-4k.json"
NGINX = """{modules}
daemon off; master_process off; pid nginx.pid; error_log stderr error;
events {{ worker_connections 4096; }}
http {{
  access_log off; keepalive_requests 100000000; client_max_body_size 0;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  {shared}
  server {{ listen 127.0.0.1:{port} backlog=4096; {server} }}
}}"""


class Rig(contextlib.ExitStack):
    """Starts servers on `cores`, unless a call names others, and stops them on leaving."""

    def __init__(self, binary: Path, cores: Sequence[int] = ALL_CORES) -> None:
        super().__init__()
        self.binary, self.cores = binary.resolve(), cores
        if not os.access(self.binary, os.X_OK):
            raise SystemExit(f"{binary} is missing. Run `cargo build --release`, or name a binary with --gateway.")

    def __enter__(self) -> Self:
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
        return self

    def folder(self, config: str = "") -> Path:
        """A temporary folder with one file, named config."""
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="oncegate-bench-")))
        (folder / "config").write_text(config)
        return folder

    def run(self, server: Server, cores: Sequence[int] | None = None) -> None:
        server.command = pinned(server.command, cores or self.cores)
        server.start(wait=False)
        self.callback(server.stop)
        server.wait_until_ready()

    def gateway(
        self,
        store: Mapping[str, Any],
        upstream: str | Mapping[str, Any],
        cores: Sequence[int] | None = None,
        descriptors: int | None = None,
        **more: Any,
    ) -> Gateway:
        """`upstream` is the default one's URL or settings, and `more` holds other sections. It logs only warnings."""
        default = {"url": upstream} if isinstance(upstream, str) else upstream
        settings = {**more, "store": store, "upstreams": {"default": default, **more.get("upstreams", {})}}
        port, admin_port = free_port(), free_port()
        admin = {"listen": f"127.0.0.1:{admin_port}", "token": TOKEN}
        whole = {"listen": f"127.0.0.1:{port}", "admin": admin, "log": {"level": "warn"}, **settings}
        folder = self.folder(json.dumps(whole, indent=1))
        command = ["env", f"STATE_DIRECTORY={folder}/state", str(self.binary), "serve", "--config", "config"]
        gateway = Gateway(command, folder, port, admin_port=admin_port)
        if descriptors:
            gateway.command = [program("prlimit", "util-linux"), f"--nofile={descriptors}", *gateway.command]
        self.run(gateway, cores)
        return gateway

    def delay(self, target: Server, round_trip: float) -> Server:
        """A relay to `target` that adds `round_trip` seconds, half in each direction."""
        port = free_port()
        command = [
            sys.executable,
            str(Path(__file__).with_name("delay.py")),
            str(port),
            str(target.port),
            str(round_trip),
        ]
        relay = Server(command, self.folder(), port)
        self.run(relay)
        return relay

    def nginx(self, server: str, shared: str = "", modules: str = "", cores: Sequence[int] | None = None) -> Server:
        """`server` goes into the one server block, and `shared` into the http block."""
        nginx = Server(*self._nginx(server, shared, modules))
        self.run(nginx, cores)
        return nginx

    def nginx_lua(self, server: str, shared: str = "", cores: Sequence[int] | None = None) -> Server:
        """nginx that can `require` the modules in lua/."""
        modules = [Path(f"/usr/lib/nginx/modules/{name}_module.so") for name in ("ndk_http", "ngx_http_lua")]
        if not all(module.exists() for module in modules):
            raise SystemExit(
                "nginx's Lua module is missing. On Debian or Ubuntu: apt-get install libnginx-mod-http-lua"
            )
        loads = "".join(f"load_module {module};" for module in modules)
        return self.nginx(server, f'lua_package_path "{BENCHES}/lua/?.lua;;"; {shared}', loads, cores)

    def backend(self, status: int = 201, body: str = ANSWER) -> Backend:
        server = "access_log keys key buffer=256k flush=100ms if=$http_idempotency_key;"
        # nginx takes no parameter of 4 KiB or more, so a long body begins with variables.
        *pieces, last = (body[start : start + 2000] for start in range(0, len(body), 2000))
        server += "".join(f"set $piece{number} '{piece}';" for number, piece in enumerate(pieces))
        text = "".join(f"${{piece{number}}}" for number in range(len(pieces))) + last
        server += f"default_type application/json; return {status} '{text}';"
        backend = Backend(*self._nginx(server, "log_format key $http_idempotency_key;", ""))
        self.run(backend)
        return backend

    def _nginx(self, server: str, shared: str, modules: str) -> tuple[list[str], Path, int]:
        port = free_port()
        folder = self.folder(NGINX.format(modules=modules, shared=shared, server=server, port=port))
        return [program("nginx"), "-e", "stderr", "-p", str(folder), "-c", str(folder / "config")], folder, port

    def redis(self, *lines: str, sentinel: bool = False) -> Redis:
        """`lines` are added to its configuration. Without them it keeps nothing on disk."""
        port = free_port()
        own = [] if sentinel else ['save ""', "repl-diskless-sync-delay 0"]
        folder = self.folder("\n".join(["bind 127.0.0.1", f"port {port}", *own, *lines, ""]))
        redis = Redis([program("redis-server"), str(folder / "config"), *["--sentinel"] * sentinel], folder, port)
        self.run(redis)
        return redis

    def sentinel(self, *lines: str, sentinels: int = 1) -> Store:
        """A primary named main and two replicas, each configured with `lines`."""
        primary = self.redis(*lines)
        replicas = [self.redis(*lines, f"replicaof 127.0.0.1 {primary.port}") for _ in range(2)]
        eventually(lambda: primary.cli("info", "replication").count("state=online") == 2, "replicas to attach")
        watch = (
            f"sentinel monitor main 127.0.0.1 {primary.port} {sentinels // 2 + 1}",
            "sentinel down-after-milliseconds main 1500",
            "sentinel failover-timeout main 4000",
        )
        watchers = [self.redis(*watch, sentinel=True) for _ in range(sentinels)]

        def sees_all(watcher: Redis) -> bool:
            linked = watcher.cli("sentinel", "replicas", "main").count("master-link-status\nok")
            return linked == 2 and f"sentinels={sentinels}" in watcher.cli("info", "sentinel")

        eventually(lambda: all(map(sees_all, watchers)), "the sentinels to find every node")
        return Store({"url": f"redis+sentinel://{_addresses(watchers)}/main"}, [primary, *replicas], watchers)

    def cluster(self, *lines: str, replicas: int = 0) -> Store:
        """Three shards with `replicas` each, every node configured with `lines`."""
        own = ("cluster-enabled yes", "cluster-node-timeout 1500")
        nodes = [self.redis(*own, f"cluster-port {free_port()}", *lines) for _ in range(3 * (1 + replicas))]
        members = _addresses(nodes).split(",")
        said = nodes[0].cli("--cluster", "create", *members, "--cluster-replicas", replicas, "--cluster-yes")

        def joined(node: Redis) -> bool:
            state = node.cli("cluster", "info") + node.cli("info", "replication")
            return "cluster_state:ok" in state and "master_link_status:down" not in state

        eventually(lambda: all(map(joined, nodes)), f"the cluster to form:\n{said}")
        return Store({"url": f"redis+cluster://{_addresses(nodes)}"}, nodes)

    def postgres(self) -> Postgres:
        """With its default durability: every commit is synced."""
        folder, port = self.folder(), free_port()
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if user:
            shutil.chown(folder, user)
        initdb = [program("initdb", "postgresql"), "-A", "trust", "-U", "gate", "--no-sync", "--no-locale", "data"]
        subprocess.run(initdb, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)
        command = [program("postgres", "postgresql"), "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        postgres = Postgres(command, folder, port, user)
        self.run(postgres)
        return postgres

    def mariadb(self, *options: str) -> MariaDb:
        """`options` are added to its command. By default every commit is synced."""
        setup = """SET sql_log_bin = 0;
            CREATE DATABASE IF NOT EXISTS gate;
            CREATE USER IF NOT EXISTS gate@'127.0.0.1' IDENTIFIED BY 'gate';
            GRANT ALL ON *.* TO gate@'127.0.0.1';
        """
        folder, port = self.folder(setup), free_port()
        common = ["--no-defaults", f"--datadir={folder}/data", f"--tmpdir={folder}"]
        common += ["--user=root"] if os.geteuid() == 0 else []
        install = [program("mariadb-install-db", "mariadb-server"), *common, "--skip-test-db"]
        subprocess.run(install, check=True, capture_output=True)
        own = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket", "--skip-name-resolve"]
        command = [program("mariadbd", "mariadb-server"), *common, *own, f"--init-file={folder}/config", *options]
        mariadb = MariaDb(command, folder, port)
        self.run(mariadb)
        return mariadb

    def store(self, kind: str) -> Store:
        """One of STORES, empty."""
        match kind:
            case "sqlite":
                return Store({"url": f"sqlite:{self.folder()}/oncegate.db"})
            case "redis":
                redis = self.redis()
                return Store({"url": redis.url}, [redis])
            case "sentinel":
                return self.sentinel()
            case "cluster":
                return self.cluster()
            case "postgres":
                postgres = self.postgres()
                return Store({"url": postgres.url}, postgres=postgres)
            case "hybrid":
                postgres, cache = self.postgres(), self.redis()
                return Store({"url": postgres.url, "cache": cache.url}, [cache], postgres=postgres)
        raise ValueError(f"no such store: {kind}")


def random_key() -> str:
    """For encryption, or to sign events."""
    return base64.b64encode(os.urandom(32)).decode()


def _addresses(servers: Iterable[Server]) -> str:
    return ",".join(f"127.0.0.1:{server.port}" for server in servers)
