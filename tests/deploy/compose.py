"""Starts a Compose file's services without Docker, each on an address of its own in a private network.

Redis and MongoDB are the builds that `up` runs, with the file's command and what their images would add.
"""

import ctypes
import os
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from pymongo import MongoClient

from readnext import process
from readnext.lab.drills.hosts import BRIDGE_ADDRESS, Host
from readnext.local.programs import locate
from tests.deploy.image import run
from tests.support import eventually

PATIENCE = 240
_CLONE_NEWNET = 0x40000000
_MONGO_IMAGE_ENV = {"GLIBC_TUNABLES": "glibc.pthread.rseq=0"}


@dataclass
class Container:
    name: str
    host: Host
    log: Path
    popen: subprocess.Popen
    wrap: object
    """Makes a command that runs with this container's network, files and settings."""

    def run(self, *words):
        return run(*self.wrap(words))

    def output_if_well(self, *words):
        done = subprocess.run(self.wrap(words), capture_output=True, text=True)
        print(done.stdout, done.stderr)
        return "" if done.returncode else done.stdout

    def stop(self):
        """As `docker stop` does, with SIGTERM to the command alone. Returns its status."""
        [init] = psutil.Process(self.popen.pid).children()
        init.children()[0].terminate()
        return self.popen.wait(PATIENCE)


class Project:
    def __init__(self, config, image, folder, stack):
        self.containers = []
        self._config, self._image, self._folder, self._stack = config, image, folder, stack
        self._sockets = stack.enter_context(TemporaryDirectory())  # the folder's path may be too long for one
        self._hosts = folder / "hosts"
        self._hosts.write_text("127.0.0.1 localhost\n")

    def start(self, name):
        """One more container of the service."""
        service, number = self._config["services"][name], len(self.containers)
        host, own_name = Host(number), f"{name}-{number}"
        self._stack.callback(host.close)
        with self._hosts.open("a") as hosts:
            hosts.write(f"{host.address} {own_name} {name}\n")
        prepare = self._ours if "build" in service else self._store
        wrap, command = prepare(service, own_name)
        log = self._folder / f"{own_name}.log"
        with log.open("wb") as output:
            popen = process.spawn([*host.prefix, *wrap(command)], stdout=output, stderr=output)
        self._stack.callback(popen.wait)
        self._stack.callback(popen.kill)
        container = Container(own_name, host, log, popen, lambda words: [*host.prefix, *wrap(words)])
        self.containers.append(container)
        if "build" not in service:
            self._await_store(service, container)
        return container

    def wait_until(self, check):
        """Fails at once if a container has failed."""

        def is_done():
            assert not [each.name for each in self.containers if each.popen.poll()]
            return check()

        return eventually(is_done, PATIENCE)

    def _ours(self, service, name):
        image, mounts = self._image, {"/etc/hosts": ("--ro-bind", self._hosts)}
        # The working folder is all that a container may write to, as under the Kubernetes files.
        volumes = {image.workdir: name} | {
            each["target"]: each["source"] for each in service.get("volumes", ())
        }
        for target, volume in volumes.items():
            if not (self._folder / volume).exists():  # a new volume begins as the image's folder
                run("cp", "-a", image.path(target), self._folder / volume)
            mounts[target] = "--bind", self._folder / volume
        for each in service["configs"]:
            image.path(each["target"]).touch()
            mounts[each["target"]] = "--ro-bind", self._config["configs"][each["source"]]["file"]

        def wrap(words):
            return image.command(words, service["environment"], mounts, ["--hostname", name])

        return wrap, [*image.entrypoint, *service["command"]]

    def _store(self, service, name):
        (folder := self._folder / name).mkdir()
        command, env = service["command"], service["environment"]
        if command[0] == "mongod":
            command, env = [*command, "--auth", "--bind_ip_all", "--dbpath", "."], _MONGO_IMAGE_ENV | env
            command += ["--unixSocketPrefix", self._sockets]
        env = env | {"PATH": f"{locate(command[0]).parent}:{os.defpath}"}
        prefix = ["env", "-i", "-C", folder, *(f"{key}={value}" for key, value in env.items())]
        return lambda words: [*prefix, *words], command

    def _await_store(self, service, container):
        kind, *test = service["healthcheck"]["test"]
        if kind == "CMD-SHELL":
            self.wait_until(lambda: container.output_if_well("sh", "-c", f"{test[0]} && echo healthy"))
            return
        # MongoDB's test needs mongosh. Its first user is made over a local connection, as the image does.
        self.wait_until(lambda: "Waiting for connections" in container.log.read_text())
        name, password = (
            service["environment"][f"MONGO_INITDB_ROOT_{key}"] for key in ("USERNAME", "PASSWORD")
        )
        with MongoClient(f"mongodb://{self._sockets.replace('/', '%2F')}%2Fmongodb-27017.sock") as client:
            client.admin.command("createUser", name, pwd=password, roles=["root"])


@contextmanager
def project(config, image, folder):
    """Meanwhile this thread is in the services' network, which reaches nothing else."""
    libc = ctypes.CDLL(None)
    with ExitStack() as stack:
        before = stack.enter_context(Path("/proc/thread-self/ns/net").open("rb"))
        assert libc.unshare(_CLONE_NEWNET) == 0
        stack.callback(libc.setns, before.fileno(), _CLONE_NEWNET)
        run("ip", "link", "add", "name", "br0", "up", "type", "bridge")
        run("ip", "address", "add", f"{BRIDGE_ADDRESS}/24", "dev", "br0")
        running = Project(config, image, folder, stack)
        try:
            yield running
        finally:
            for each in running.containers:  # pytest shows this after a failure
                print(f"--- {each.name}\n{each.log.read_text()[-3000:]}")
