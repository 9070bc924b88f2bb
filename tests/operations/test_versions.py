"""Programs and servers that are too old, and a Redis that does not tell."""

import os
from pathlib import Path

import pytest

from readnext.local import programs
from readnext.local.programs import locate, version_of
from readnext.operations import doctor
from readnext.operations.migrations import migrate
from readnext.storage import versions
from readnext.storage.stores import Stores


@pytest.mark.parametrize(
    ("program", "script", "is_used"),
    [
        ("nginx", "echo 'nginx version: nginx/1.18.0 (Ubuntu)' >&2", False),
        ("nginx", "echo 'nginx version: nginx/1.19.10' >&2", True),
        ("nginx", "echo 'nginx version: openresty/1.21.4.1' >&2", True),
        ("nginx", "echo 'libssl.so.1.1.1: cannot open shared object file' >&2; exit 127", False),
        ("redis-server", "echo 'Redis server v=6.2.14 sha=00000000:0 malloc=jemalloc-5.1.0'", False),
        ("redis-server", "echo 'Redis server v=7.0.15 sha=00000000:0 malloc=jemalloc-5.3.0'", True),
        ("mongod", "echo 'db version v5.0.26'", False),
        ("mongod", "echo 'db version v10.0.1'", True),
    ],
)
def test_a_program_on_path_is_used_only_if_it_is_new_enough(tmp_path, monkeypatch, program, script, is_used):
    (theirs := tmp_path / program).write_text(f"#!/bin/sh\n{script}\n")
    theirs.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert (locate(program) == theirs) == is_used
    assert version_of(locate(program)) >= programs._OLDEST[program]


def test_our_nginx_runs_through_a_link(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "_OLDEST", {"nginx": (99,)})
    (link := Path(tmp_path, "nginx")).symlink_to(locate("nginx"))
    assert version_of(link) >= (1, 28)


def test_an_install_counts_though_the_installer_would_abort_at_exit(tmp_path, monkeypatch):
    (tmp_path / "rattler.py").write_text(
        "import atexit, os, types\n"
        "VirtualPackage = types.SimpleNamespace(detect=list)\n"
        "async def solve(*_, **__): atexit.register(os._exit, 134)\n"
        "async def install(_, prefix, **__): os.mkdir(prefix)\n"
    )
    for name in ("PYTHONPATH", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    assert (programs.installed("nginx", "nginx") / "installed").exists()


@pytest.mark.parametrize("server", versions.OLDEST)
def test_an_old_server_is_refused_by_name(system, monkeypatch, server):
    monkeypatch.setitem(versions.OLDEST, server, 99)
    with system.stores() as stores:
        for start in (stores.check_formats, lambda: migrate(stores)):
            with pytest.raises(versions.TooOld, match=rf"^{server} \d+\.\d+\.\d+ is too old: .* 99 or later"):
                start()
    last = list(doctor.examine(system.settings))[-1]
    assert (last.level, last.subject, last.remedy) == ("problem", server, "Upgrade the server.")


def test_a_redis_that_denies_info_still_answers_and_gives_its_version(system):
    url = system.settings.redis.replace("//", "//limited:secret@", 1)
    with system.stores() as stores, Stores(url, system.settings.mongodb) as limited:
        stores.redis.execute_command("ACL SETUSER limited on >secret ~* &* +@all -info")
        try:
            assert versions.of_redis(limited.redis) == versions.of_redis(stores.redis)
            findings = list(doctor.examine(system.settings.model_copy(update={"redis_url": url})))
        finally:
            stores.redis.acl_deluser("limited")
    [redis] = [each for each in findings if each.subject == "Redis" and "histories" not in each.text]
    assert (redis.level, "+info" in redis.remedy) == ("warning", True)
    assert {"Processes", "Archive"} <= {each.subject for each in findings}
