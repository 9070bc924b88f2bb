"""The servers' programs: those on PATH if new enough, or else conda-forge's, installed into the cache."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from readnext.errors import UserError
from readnext.storage.versions import OLDEST

# MongoDB opens only its own release series' files, and the next's: a change here needs an upgrade step.
PACKAGES = {"redis-server": "redis-server >=8,<9", "mongod": "mongodb 8.0.*", "nginx": "nginx >=1.28"}
_OLDEST = {
    "redis-server": (OLDEST["Redis"],),
    "mongod": (OLDEST["MongoDB"],),
    "nginx": (1, 19, 5),  # the first with -e
}


def locate(program: str, package: str | None = None) -> Path:
    found, oldest = shutil.which(program), _OLDEST.get(program)
    if found and (oldest is None or version_of(Path(found)) >= oldest):
        return Path(found)
    wanted = f"{program} {'.'.join(map(str, oldest))} or later" if oldest else program
    prefix = installed(package or PACKAGES[program], wanted)
    # sbin first, since bin/nginx is only a script, which fails when it is run through a link.
    found = shutil.which(program, path=f"{prefix}/sbin:{prefix}/bin")
    if found is None:
        raise UserError(f"{prefix} lacks {program}: delete that folder to have it installed again")
    return Path(found)


def installed(package: str, wanted: str) -> Path:
    """The package's folder. `wanted` is what PATH would need to have in its place."""
    prefix = user_cache_path("readnext") / "programs" / re.sub(r"[^\w.]+", "-", package).strip("-.")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "installed").exists():
            print(f"PATH has no {wanted}. Installing conda-forge's into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            # In a process of its own, so that the installer's threads and memory do not stay with us.
            command = [sys.executable, "-P", "-m", __name__, package, str(prefix)]
            if subprocess.run(command, stdout=sys.stderr).returncode:
                raise UserError(f"could not install {package}: check the network, or put {wanted} on PATH")
            (prefix / "installed").touch()
    return prefix


@cache
def version_of(program: Path) -> tuple[int, ...]:
    """Empty if it does not run, or does not say."""
    flag = "-v" if program.name == "nginx" else "--version"
    try:
        done = subprocess.run([program, flag], capture_output=True, text=True, errors="replace", check=True)
    except (OSError, subprocess.CalledProcessError):
        return ()
    found = re.search(r"(\d+)\.(\d+)\.(\d+)", done.stdout + done.stderr)
    return tuple(map(int, found.groups())) if found else ()


async def _install(package: str, prefix: str) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=True)


if __name__ == "__main__":
    try:
        asyncio.run(_install(*sys.argv[1:]))
    except Exception as error:
        sys.exit(str(error))
    os._exit(0)  # the installer's threads sometimes abort an interpreter that shuts down
