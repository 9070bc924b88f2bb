"""Hosts with networks and disks of their own, as Linux namespaces. They need root."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from readnext import process
from readnext.lab.waiting import until
from readnext.local import programs

BRIDGE_ADDRESS = "10.77.0.1"
_UNSHARE = ["unshare", "--net", "--mount"]


def why_unavailable() -> str | None:
    """Why there can be no namespaces here, if there cannot."""
    if missing := [name for name in ("unshare", "nsenter", "ip", "mount") if not shutil.which(name)]:
        return f"{missing[0]} is not on PATH"
    if subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        return "making namespaces needs root"
    return None


def isolate() -> None:
    """Goes on in namespaces that reach nothing else, by running this process's command again there."""
    if os.environ.get("DRILL_IS_ISOLATED") != str(os.getpid()):
        for program in programs.PACKAGES:  # while there is a network to install them from
            programs.locate(program)
        os.environ["DRILL_IS_ISOLATED"] = str(os.getpid())
        os.execvp(_UNSHARE[0], [*_UNSHARE, *process.COMMAND, *sys.argv[1:]])
    _run("ip link set lo up", "ip link add name br0 type bridge")
    _run(f"ip address add {BRIDGE_ADDRESS}/24 dev br0", "ip link set br0 up")


class Host:
    """Joined to the bridge, where the caller is."""

    def __init__(self, number: int) -> None:
        self.address, self._veth = f"10.77.0.{10 + number}", f"host{number}"
        self._namespace_holder = process.spawn(["unshare", "--net", "sleep", "infinity"])
        network = Path(f"/proc/{self._namespace_holder.pid}/ns/net")
        until(lambda: network.readlink() != Path("/proc/self/ns/net").readlink(), "a namespace")
        self.prefix = ["nsenter", f"--net={network}"]
        """Runs the command that follows it on this host."""
        _run(f"ip link add name {self._veth} type veth peer name eth0 netns {self._namespace_holder.pid}")
        _run(f"ip link set {self._veth} master br0 up")
        for command in ("link set lo up", f"address add {self.address}/24 dev eth0", "link set eth0 up"):
            subprocess.run([*self.prefix, "ip", *command.split()], check=True)

    @contextmanager
    def cut_off(self) -> Iterator[None]:
        """Its packets vanish, with no error at either end."""
        _run(f"ip link set {self._veth} nomaster")
        yield
        _run(f"ip link set {self._veth} master br0")

    def close(self) -> None:
        self._namespace_holder.kill()
        self._namespace_holder.wait()


def mount_disk(folder: Path) -> None:
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1g,mode=700", "drill", folder], check=True)


def unmount_disks(folder: Path) -> None:
    for disk in filter(Path.is_mount, folder.iterdir()):
        subprocess.run(["umount", "--lazy", disk], check=True)


@contextmanager
def full(disk: Path) -> Iterator[None]:
    assert disk.is_mount()
    with (disk / "filler").open("wb", buffering=0) as filler:
        for size in (2**24, 2**12):
            with suppress(OSError):
                while filler.write(bytes(size)):
                    pass
    yield
    (disk / "filler").unlink()


def _run(*commands: str) -> None:
    for command in commands:
        subprocess.run(command.split(), check=True)
