"""Redis and MongoDB as a large site runs them: replicated, with passwords and TLS."""

import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import Any, Self

from pymongo import MongoClient
from redis import Redis
from redis.backoff import NoBackoff
from redis.crc import key_slot
from redis.retry import Retry

from readnext.lab.system import free_port
from readnext.lab.waiting import until
from readnext.local.programs import locate
from readnext.local.supervisor import ChildProcess
from readnext.storage.connect import OUTAGES

SERVICE = "readnext"


class ReplicatedStores:
    """All on one address, which is on loopback or in a network of the caller's own."""

    def __init__(self, folder: Path, address: str = "127.0.0.1") -> None:
        self.folder, self.address, self._password = folder, address, token_hex(12)
        self.redis: dict[int, ChildProcess] = {}
        self.mongodb: dict[int, ChildProcess] = {}
        """Each by its port."""
        self._children: list[ChildProcess] = []
        self._certificate = folder / "certificate.pem"
        self._key = folder / "key.pem"
        request = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=drill -addext"
        )
        names = f"subjectAltName=IP:{address},IP:127.0.0.1"
        files: list[str | Path] = ["-out", self._certificate, "-keyout", self._key]
        subprocess.run([*request.split(), names, *files], check=True, capture_output=True)

    def start_sentinel(self, make_disk: Callable[[Path], None] = Path.mkdir) -> str:
        """A primary, a replica and three sentinels. Returns their URL."""
        first = self._start_redis([], make_disk)
        self._start_redis([f"replicaof {self.address} {first}"], make_disk)
        until(self.is_replicated, "Redis's replica")
        watching = [
            f"sentinel monitor {SERVICE} {self.address} {first} 2",
            f"sentinel auth-pass {SERVICE} {self._password}",
            f"sentinel down-after-milliseconds {SERVICE} 2000",
            f"sentinel failover-timeout {SERVICE} 3000",
        ]
        self._sentinels = [self._start_redis(watching, Path.mkdir, "--sentinel") for _ in range(3)]
        return self._redis_url("sentinel", self._sentinels, SERVICE)

    def start_cluster(self, shards: int = 3) -> str:
        """Each shard has a replica. Returns their URL."""
        lines = ["cluster-enabled yes", "tls-cluster yes", "cluster-node-timeout 2000"]
        lines += ["cluster-require-full-coverage no"]
        ports = [self._start_redis([*lines, f"cluster-port {free_port()}"]) for _ in range(2 * shards)]
        for port in ports:
            until(lambda port=port: self.ask(port, "PING"), "Redis")  # type: ignore[misc]
        login = ["--tls", "--cacert", str(self._certificate), "--no-auth-warning", "-a", self._password]
        nodes = [f"{self.address}:{port}" for port in ports]
        create = ["--cluster", "create", *nodes, "--cluster-replicas", "1", "--cluster-yes"]
        program = locate("redis-server").with_name("redis-cli")
        subprocess.run([program, *login, *create], check=True, capture_output=True)
        until(lambda: all(map(self._is_serving, ports)), "the cluster")
        until(self.is_replicated, "the cluster's replicas")
        return self._redis_url("cluster", ports[:3], "")

    def start_replica_set(self) -> str:
        """Three members. Returns their URL."""
        (secret := self.folder / "secret").write_text(self._password)
        secret.chmod(0o600)
        (both := self.folder / "both.pem").write_text(self._key.read_text() + self._certificate.read_text())
        for port in [free_port() for _ in range(3)]:
            (data := self.folder / f"mongodb-{port}").mkdir()
            options: list[str | Path] = [
                *("--port", str(port), "--bind_ip", ",".join({self.address, "127.0.0.1"}), "--nounixsocket"),
                *("--dbpath", data, "--wiredTigerCacheSizeGB", "0.25", "--oplogSize", "1000", "--quiet"),
                *("--replSet", SERVICE, "--keyFile", secret, "--tlsMode", "requireTLS"),
                *("--tlsCertificateKeyFile", both, "--tlsCAFile", self._certificate),
                *(
                    "--tlsAllowConnectionsWithoutCertificates",
                    "--setParameter=diagnosticDataCollectionEnabled=0",
                ),
            ]
            self.mongodb[port] = self._start(f"mongodb-{port}", [locate("mongod"), *options])
        hosts, first = [f"{self.address}:{port}" for port in self.mongodb], next(iter(self.mongodb))
        for port in self.mongodb:
            until(lambda port=port: self._tell(port, "hello"), "MongoDB")  # type: ignore[misc]
        members = [{"_id": number, "host": host} for number, host in enumerate(hosts)]
        timing = {"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500}
        self._tell(first, "replSetInitiate", {"_id": SERVICE, "members": members, "settings": timing})
        primary = until(self.mongodb_primary, "MongoDB's election")
        self._tell(primary, "createUser", "readnext", pwd=self._password, roles=["root"])
        query = f"replicaSet={SERVICE}&authSource=admin&tls=true&tlsCAFile={self._certificate}"
        return f"mongodb://readnext:{self._password}@{','.join(hosts)}/readnext?{query}"

    def ask(self, port: int, *command: str) -> Any:
        """One Redis server's answer."""
        tls: dict[str, Any] = {
            "ssl": True,
            "ssl_ca_certs": str(self._certificate),
            "retry": Retry(NoBackoff(), 0),
        }
        with Redis(self.address, port, password=self._password, decode_responses=True, **tls) as client:
            return client.execute_command(*command)

    def redis_primary(self) -> int:
        """As the sentinels see it."""
        return int(self.ask(self._sentinels[0], "SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE)[1])

    @contextmanager
    def shard_lost(self, key: str, hangs: bool = False) -> Iterator[None]:
        """Kills or pauses both servers of the shard that has this key."""
        ranges = self.ask(next(iter(self.redis)), "CLUSTER", "SLOTS")
        [nodes] = [nodes for first, last, *nodes in ranges if first <= key_slot(key.encode()) <= last]
        primary = nodes[0][1]
        [replica] = [
            p for p in self.redis if self.ask(p, "INFO", "replication").get("master_port") == primary
        ]
        for port in replica, primary:
            if hangs:
                self.redis[port].popen.send_signal(signal.SIGSTOP)
            else:
                self.redis[port].kill()
        try:
            yield
        finally:
            for port in primary, replica:  # in turn, or the replica would take over
                if hangs:
                    self.redis[port].popen.send_signal(signal.SIGCONT)
                else:
                    self.redis[port].start()
                until(partial(self._is_serving, port), "the shard")

    def is_replicated(self) -> bool:
        links = [self.ask(port, "INFO", "replication").get("master_link_status") for port in self.redis]
        return 2 * links.count("up") == len(links)

    def can_fail_over(self) -> bool:
        """Whether each sentinel knows the others, and a sound replica."""
        for port in self._sentinels:
            replicas = self.ask(port, "SENTINEL SLAVES", SERVICE)
            if self.ask(port, "SENTINEL MASTER", SERVICE)["num-other-sentinels"] < 2:
                return False
            if not any(each["flags"] == "slave" and each["master-link-status"] == "ok" for each in replicas):
                return False
        return self.is_replicated()

    def mongodb_primary(self) -> int | None:
        for port, child in self.mongodb.items():
            with suppress(*OUTAGES):
                if child.popen.poll() is None and self._tell(port, "hello")["isWritablePrimary"]:
                    return port
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.kill()

    def _is_serving(self, port: int) -> bool:
        return bool(self.ask(port, "CLUSTER INFO")["cluster_state"] == "ok")

    def _start_redis(
        self, lines: list[str], make_disk: Callable[[Path], None] = Path.mkdir, *flags: str
    ) -> int:
        port = free_port()
        make_disk(data := self.folder / f"redis-{port}")
        common = [f"bind {self.address}", "port 0", f"tls-port {port}", f"dir {data}", "tls-replication yes"]
        common += [f"tls-cert-file {self._certificate}", f"tls-key-file {self._key}", "tls-auth-clients no"]
        common += [f"tls-ca-cert-file {self._certificate}", f"requirepass {self._password}"]
        if not flags:
            common += [f"masterauth {self._password}", 'save ""', "appendonly yes", "appendfsync no"]
            common += ["repl-diskless-sync-delay 0", "maxmemory 3gb", "maxmemory-policy volatile-lru"]
        (file := self.folder / f"redis-{port}.conf").write_text("\n".join([*common, *lines, ""]))
        child = self._start(f"redis-{port}", [locate("redis-server"), file, *flags])
        if not flags:
            self.redis[port] = child
        return port

    def _start(self, name: str, command: list[str | Path]) -> ChildProcess:
        child = ChildProcess(name, command, self.folder / f"{name}.log")
        child.start()
        self._children.append(child)
        return child

    def _redis_url(self, kind: str, ports: list[int], service: str) -> str:
        hosts = ",".join(f"{self.address}:{port}" for port in ports)
        return f"rediss+{kind}://:{self._password}@{hosts}/{service}?ssl_ca_certs={self._certificate}"

    def _tell(self, port: int, *command: Any, **fields: Any) -> Any:
        """Over loopback, from which MongoDB lets its first user be made."""
        options: dict[str, Any] = {"tlsCAFile": str(self._certificate), "serverSelectionTimeoutMS": 2000}
        with MongoClient[Any]("127.0.0.1", port, directConnection=True, tls=True, **options) as client:
            return client.admin.command(*command, **fields)
