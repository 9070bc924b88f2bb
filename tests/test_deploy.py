"""Each deployment file passes its own tool's check, and agrees with the program."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from ipaddress import ip_address
from pathlib import Path

import pytest
import typer
import yaml

from readnext import cli, settings
from tests.support import eventually

DEPLOY = Path(__file__).parents[1] / "deploy"
MANIFESTS = [
    DEPLOY / "kubernetes" / f"{name}.yaml"
    for name in ("nginx", "gateway", "worker", "catalogue", "dashboard")
]
SECRETS = {"FEED_SECRET": "x" * 16, "DASHBOARD_LOGIN": "name:password", "STORE_PASSWORD": "secret"}


def check(program, *arguments, **options):
    found = shutil.which(program, path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if found is None:
        pytest.skip(f"{program} is not on PATH")
    done = subprocess.run([found, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def assert_is_command(arguments):
    group = typer.main.get_command(cli.build())
    group.commands[arguments[0]].make_context(arguments[0], arguments[1:])


def test_the_dockerfile():
    assert re.search(r"^USER [1-9]", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    check("hadolint", DEPLOY / "Dockerfile")


def test_compose(monkeypatch):
    done = check("docker-compose", "-f", DEPLOY / "compose.yaml", "config", env=os.environ | SECRETS)
    ours = [service for service in yaml.safe_load(done.stdout)["services"].values() if "build" in service]
    assert len(ours) == 5
    for service in ours:
        assert_is_command(service["command"])
    for name, value in ours[0]["environment"].items():
        monkeypatch.setenv(name, value)
    assert settings.load(config=DEPLOY / "readnext.toml").redis == "redis://:secret@redis:6379"


def test_kubernetes(monkeypatch):
    listed = yaml.safe_load((DEPLOY / "kubernetes" / "kustomization.yaml").read_text())["resources"]
    assert listed == [file.name for file in MANIFESTS]
    for file in MANIFESTS:
        [container] = next(yaml.safe_load_all(file.read_text()))["spec"]["template"]["spec"]["containers"]
        assert_is_command(container["args"])
        assert container["livenessProbe"] and container["resources"]["limits"]
        assert (
            container["name"] != "nginx" or container["resources"]["limits"]["cpu"]
        )  # it sets the processes
    for name in ("FEED_SECRET", "DASHBOARD_LOGIN"):
        monkeypatch.setenv(f"READNEXT_{name}", SECRETS[name])
    loaded = settings.load(config=DEPLOY / "kubernetes" / "readnext.toml")
    assert loaded.address == "0.0.0.0"
    for pod in ("10.244.1.7", "172.17.0.4", "192.168.3.9", "100.96.2.5", "fd00:10:244::7"):
        assert any(ip_address(pod) in network for network in loaded.trusted_proxies)
    assert not any(network.is_global for network in loaded.trusted_proxies)
    check("kubernetes-validate", "--strict", *MANIFESTS)


def test_systemd(tmp_path):
    for unit in (DEPLOY / "systemd").iterdir():
        text = unit.read_text()
        for command in re.findall(r"ExecStart=/usr/local/bin/readnext (.*)", text):
            assert_is_command(shlex.split(command))
        (tmp_path / unit.name).write_text(text.replace("/usr/local/bin/readnext", sys.executable))
    units = [str(unit).replace("@.", "@8071.") for unit in tmp_path.iterdir()]
    assert "readnext" not in check("systemd-analyze", "verify", *units).stderr


def test_the_alert_rules():
    check("promtool", "check", "config", "prometheus.yaml", cwd=DEPLOY / "prometheus")
    check("promtool", "test", "rules", "rules_test.yaml", cwd=DEPLOY / "prometheus")


def test_alerts_use_metrics_that_exist_and_are_explained(system, site):
    [group] = yaml.safe_load((DEPLOY / "prometheus" / "rules.yaml").read_text())["groups"]
    manual = (DEPLOY.parent / "docs" / "reference" / "monitoring.md").read_text()
    assert [rule["alert"] for rule in group["rules"][1:] if rule["alert"] not in manual] == []
    used = {name for rule in group["rules"] for name in re.findall(r"readnext_\w+", rule["expr"])}
    site.ask()
    name = re.compile(r"^(?:# TYPE )?(\w+)", re.MULTILINE)  # list_missing has no samples while all is well
    eventually(lambda: used <= set(name.findall(system.http("GET", "/metrics")[1])))
