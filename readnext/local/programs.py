"""The servers' programs: those on PATH, or else conda-forge's, installed once into the user's cache."""

import asyncio
import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from readnext.errors import UserError

# MongoDB opens only its own release series' files, and the next's: a change here needs an upgrade step.
PACKAGES = {"redis-server": "redis-server >=8,<9", "mongod": "mongodb 8.0.*", "nginx": "nginx >=1.28"}


def locate(program: str, package: str | None = None) -> Path:
    package = package or PACKAGES[program]
    prefix = user_cache_path("readnext") / "programs" / re.sub(r"[^\w.]+", "-", package).strip("-.")
    if found := shutil.which(program):
        return Path(found)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "installed").exists():
            print(f"Installing {package} from conda-forge into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            # In a process of its own, so that the installer's threads and memory do not stay with us.
            command = [sys.executable, "-P", "-m", __name__, package, str(prefix)]
            if subprocess.run(command, stdout=sys.stderr).returncode:
                raise UserError(f"could not install {package}: check the network, or put {program} on PATH")
            (prefix / "installed").touch()
    found = shutil.which(program, path=f"{prefix}/bin:{prefix}/sbin")
    if found is None:
        raise UserError(f"{prefix} lacks {program}: delete that folder to have it installed again")
    return Path(found)


async def _install(package: str, prefix: str) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=True)


if __name__ == "__main__":
    try:
        asyncio.run(_install(*sys.argv[1:]))
    except Exception as error:
        sys.exit(str(error))
