"""Carries out a Dockerfile without Docker: each stage is a folder, and each RUN a bubblewrap in it.

The base image is stood in for by a minimal Debian of its release, with conda-forge's Python of its version.
"""

import json
import os
import re
import shlex
import shutil
import ssl
import subprocess
import time
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from string import Template

from readnext.errors import UserError
from readnext.lab.drills import hosts
from readnext.local.programs import installed

_BASE = re.compile(r"python:(?P<python>3\.\d+)-slim-(?P<release>[a-z]+)")
_PATH = "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"
_DOWNLOAD_VARIABLES = re.compile(r"(https?|no)_proxy|pip_(index_url|default_timeout)", re.IGNORECASE)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout


def _with_retry(download, *arguments):
    """For a step that needs the network. A fault of our own fails twice."""
    try:
        return download(*arguments)
    except (AssertionError, UserError):
        time.sleep(10)
        return download(*arguments)


def why_unavailable():
    if os.geteuid():
        return "building a clean root needs root"
    if missing := [name for name in ("apt-get", "mmdebstrap", "bwrap") if not shutil.which(name)]:
        return f"{missing[0]} is not on PATH"
    if subprocess.run(
        ["bwrap", "--bind", "/", "/", "--unshare-pid", "--proc", "/proc", "true"], capture_output=True
    ).returncode:
        return "bubblewrap cannot make namespaces here"
    return hosts.why_unavailable() if _debian_mirrors() else "apt knows no Debian mirror"


def _debian_mirrors():
    return run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()


@dataclass
class Image:
    root: Path
    env: dict = field(default_factory=lambda: {"PATH": _PATH, "LANG": "C.UTF-8"})
    user: str = "0"
    workdir: str = "/"
    entrypoint: list = field(default_factory=list)

    def path(self, name):
        return self.root / Path(self.workdir, name).relative_to("/")

    def command(self, words, env, mounts, options=(), is_build=False):
        """Runs `words` as a container would. After the build, its root is read-only and it has no rights."""
        accounts = (line.split(":") for line in self.path("/etc/passwd").read_text().splitlines())
        _, _, uid, gid, _, home, _ = next(each for each in accounts if self.user in (each[0], each[2]))
        variables = {"HOME": home} | self.env | env
        return [
            *("bwrap", "--bind" if is_build else "--ro-bind", self.root, "/", "--chdir", self.workdir),
            *("--ro-bind", "/sys", "/sys", "--dev", "/dev", "--proc", "/proc"),
            *("--perms", "1777", "--tmpfs", "/tmp"),
            *(
                "--perms",
                "1777",
                "--tmpfs",
                "/dev/shm",
                "--unshare-pid",
                "--unshare-uts",
                "--die-with-parent",
            ),
            *(word for inside, (kind, outside) in mounts.items() for word in (kind, outside, inside)),
            "--clearenv",
            *(word for name, value in variables.items() for word in ("--setenv", name, value)),
            *options,
            *("setpriv", "--reuid", uid, "--regid", gid, "--clear-groups"),
            *(() if is_build else ("--inh-caps", "-all", "--bounding-set", "-all", "--no-new-privs")),
            *words,
        ]


def build(dockerfile, context, folder):
    """Returns the last stage. An instruction or option that this does not know is an error."""
    text = re.sub(r"^\s*#.*\n", "", dockerfile.read_text(), flags=re.MULTILINE).replace("\\\n", "")
    ignored = Path(f"{dockerfile}.dockerignore").read_text().split()
    stages = {}
    for instruction, rest in (line.split(maxsplit=1) for line in text.splitlines() if line.strip()):
        words = shlex.split(rest)
        match instruction, words:
            case "FROM", [base] | [base, "AS", _]:
                image = stages[words[-1]] = Image(folder / f"stage{len(stages)}")
                run("cp", "-a", _with_retry(_base, base, folder), image.root)
            case "WORKDIR", [name]:
                image.workdir = str(Path(image.workdir, name))
                image.path(".").mkdir(parents=True, exist_ok=True)
            case "ENV", _:
                pairs = (word.split("=", 1) for word in words)
                image.env |= {name: Template(value).substitute(image.env) for name, value in pairs}
            case "USER", [user]:
                image.user = user
            case "COPY", [option, source, target] if option.startswith("--from="):
                image.path(target).parent.mkdir(parents=True, exist_ok=True)
                stage = stages[option.removeprefix("--from=")]
                run("cp", "-a", "--link", "-T", stage.path(source), image.path(target))
            case "COPY", [*sources, target]:
                for source in sources:
                    _copy(context, Path(source), image.path(target), target.endswith("/"), ignored)
            case "RUN", _:
                _with_retry(_run_step, image, rest)
            case "ENTRYPOINT", _:
                image.entrypoint = json.loads(rest)
            case _:
                assert instruction in ("EXPOSE", "CMD"), f"cannot carry out {instruction} {rest}"
    return image


def _base(name, folder):
    root, base = folder / name.replace(":", "-"), _BASE.fullmatch(name)
    assert base, f"nothing stands in for {name}"
    if not (root / "usr" / "local" / "bin" / "python").exists():
        shutil.rmtree(root, ignore_errors=True)
        options = "--variant=essential", "--include=passwd,libstdc++6,netbase", "--aptopt=Acquire::Retries 5"
        run("mmdebstrap", *options, base["release"], root, _debian_mirrors()[0])
        python = installed(f"python {base['python']}.*", "Python to copy")
        run("cp", "-a", "-T", python, root / "usr" / "local")
        (root / "etc" / "hosts").touch()
    return root


def _copy(context, source, target, is_into_folder, ignored):
    def is_in_context(file):
        matches = [p for p in ignored if any(fnmatch(each, p.lstrip("!")) for each in (file, *file.parents))]
        return not matches or matches[-1].startswith("!")

    if (context / source).is_dir():
        files = (path.relative_to(context) for path in (context / source).rglob("*") if path.is_file())
        targets = {file: target / file.relative_to(source) for file in files}
    else:
        targets = {source: target / source.name if is_into_folder else target}
    files = list(filter(is_in_context, targets))
    assert files, f"the build context has no {source}"
    for file in files:
        targets[file].parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(context / file, targets[file])


def _run_step(image, script):
    """It downloads as this machine does: with its resolver, authorities, proxy and package index."""
    env = {name: value for name, value in os.environ.items() if _DOWNLOAD_VARIABLES.fullmatch(name)}
    env |= {"SSL_CERT_FILE": _AUTHORITIES, "PIP_CERT": _AUTHORITIES}
    files = {name: name for name in ("/etc/resolv.conf", "/etc/hosts")}
    files[_AUTHORITIES] = ssl.get_default_verify_paths().cafile or _AUTHORITIES
    mounts = {inside: ("--ro-bind", outside) for inside, outside in files.items()}
    image.path(_AUTHORITIES).parent.mkdir(parents=True, exist_ok=True)
    run(*image.command(["/bin/sh", "-c", script], env, mounts, is_build=True), umask=0o022)
