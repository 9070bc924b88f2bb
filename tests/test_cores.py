import os

import pytest

from readnext import cores
from readnext.local.programs import locate
from readnext.nginx import config
from readnext.settings import Settings


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "250000 100000\n"}, [2.5]),
        ("0::/", {"cpu.max": "max 100000\n"}, []),
        ("0::/pod/one", {"pod/one/cpu.max": "max 100000", "pod/cpu.max": "50000 100000"}, [0.5]),
        (
            "4:cpu,cpuacct:/docker/1f\n0::/",
            {"cpu/cpu.cfs_quota_us": "8000", "cpu/cpu.cfs_period_us": "1000"},
            [8],
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, []),
        ("3:cpuset:/", {"cpu/cpu.cfs_quota_us": "1000", "cpu/cpu.cfs_period_us": "1000"}, []),
    ],
)
def test_quotas_are_read_from_either_version_of_cgroups(tmp_path, membership, files, quotas):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": membership}
    assert list(cores.cgroup_quotas(tmp_path)) == []
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cores.cgroup_quotas(tmp_path)) == quotas


@pytest.mark.parametrize(
    ("allowed", "quotas", "processes"), [(128, [], 32), (16, [], 4), (128, [64, 7.5], 2), (128, [0.25], 1)]
)
def test_nginx_has_processes_for_the_containers_cores(monkeypatch, allowed, quotas, processes):
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(allowed))
    monkeypatch.setattr(cores, "cgroup_quotas", lambda: quotas)
    assert f"worker_processes {processes};" in config.render(Settings(), [], locate("nginx"))
