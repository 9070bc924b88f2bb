"""The Dockerfile's steps in a clean root, and the Compose services in that root."""

import http.client
import json
import os
import re
import shlex
import shutil
import tomllib
from base64 import b64encode
from contextlib import closing, suppress
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from readnext.durations import HOUR
from readnext.feed.messages import Request
from readnext.feed.orp import encoder, logs
from readnext.lab.simulator import SimulatedSite
from readnext.local.programs import locate
from readnext.recommenders import registry
from readnext.storage import health
from readnext.storage.redis.leases import holder_of
from readnext.storage.stores import Stores
from tests.deploy import compose, image
from tests.support import now

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
SECRETS = {"FEED_SECRET": "x" * 16, "DASHBOARD_LOGIN": "name:password", "STORE_PASSWORD": "secret"}


def test_the_pins_cover_the_projects_dependencies_and_name_no_host():
    text = (DEPLOY / "requirements.txt").read_text()
    lines = [line for line in text.splitlines() if not line.startswith("#")]
    assert "://" not in text and all(re.fullmatch(r"[\w.-]+==[\w.]+", line) for line in lines)
    pins = dict(line.split("==") for line in lines)
    for each in map(
        Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    ):
        pin = pins.get(canonicalize_name(each.name))
        assert pin and pin in each.specifier, f"{each}: run the command at the top of deploy/requirements.txt"


@pytest.fixture
def services(tmp_path):
    if reason := image.why_unavailable():
        pytest.skip(reason)
    program, file = locate("docker-compose", "docker-compose >=2"), DEPLOY / "compose.yaml"
    config = json.loads(image.run(program, "-f", file, "config", "--format=json", env=os.environ | SECRETS))
    [(context, dockerfile)] = {
        (Path(each["build"]["context"]), each["build"]["dockerfile"])
        for each in config["services"].values()
        if "build" in each
    }
    for store in ("redis-server", "mongod"):  # while there is a network to install them from
        locate(store)
    try:
        with compose.project(
            config, image.build(context / dockerfile, context, tmp_path), tmp_path
        ) as project:
            yield config["services"], project
    finally:
        shutil.rmtree(tmp_path)  # over a gigabyte


def get(container, port, path):
    """The body, or nothing unless the status is 200."""
    login = {"Authorization": f"Basic {b64encode(SECRETS['DASHBOARD_LOGIN'].encode()).decode()}"}
    with suppress(OSError), closing(http.client.HTTPConnection(container.host.address, port)) as connection:
        connection.request("GET", path, headers=login)
        response = connection.getresponse()
        return response.read().decode() if response.status == 200 else ""
    return ""


@pytest.mark.timeout(900)
def test_the_services_serve_a_replay_through_nginx_and_take_another_worker_and_gateway(services, tmp_path):
    config, project = services
    started = {name: project.start(name) for name in sorted(config, key=lambda name: "build" in config[name])}
    nginx, port = started["nginx"], config["nginx"]["ports"][0]["target"]
    urls = [config["nginx"]["environment"][f"READNEXT_{store}_URL"] for store in ("REDIS", "MONGODB")]
    urls = [re.sub(r"@(\w+)", lambda name: f"@{started[name[1]].host.address}", url) for url in urls]
    messages = list(SimulatedSite(seed=1, readers=50).log(now() - HOUR, pages=400))

    def replay(part):
        """Returns the replies' lists."""
        folder = tmp_path / nginx.name
        lines = (logs.format_line(*encoder.to_exact_body(each), each.time) for each in part)
        (folder / "log").write_text("".join(lines))
        (folder / "log").chmod(0o644)
        url = f"--url=http://nginx:{port}/orp/{SECRETS['FEED_SECRET']}"
        nginx.run("readnext", "replay", "log", url, "--connections=4", "--predictions=replies")
        return [line.split("\t")[-1] for line in (folder / "replies").read_text().splitlines()]

    def has_caught_up(count):
        found = health.check(stores, lambda _: [registry.DEFAULT])
        archived = sum(1 for _ in stores.archive.deliveries(replies=False))
        return archived == count and not found.missing and not found.lag

    def busy(role):
        """The hosts of the gateways that have taken messages, or of the workers that have jobs."""
        holders = {
            holder_of(token) for token in stores.leases.tokens(stores.registry.now()).values() if token
        }
        members = (each for each in stores.registry.members() if each.role == role)
        return {each.host for each in members if each.figures.get("accepted") or each.name in holders}

    with Stores(*urls) as stores:
        project.wait_until(lambda: get(nginx, port, "/readyz") and get(nginx, port, "/metrics"))
        replay(messages[: (half := len(messages) // 2)])
        project.wait_until(lambda: has_caught_up(half))

        worker, gateway = project.start("worker"), project.start("gateway")
        project.wait_until(lambda: busy("worker") >= {started["worker"].name, worker.name})
        project.wait_until(
            lambda: gateway.host.address in (tmp_path / nginx.name / "nginx/nginx.conf").read_text()
        )
        assert started["gateway"].stop() == 0  # so that only the new one can answer
        project.wait_until(lambda: get(nginx, port, "/readyz"))
        lists = replay(messages[half:])
        assert len(lists) == sum(isinstance(each, Request) for each in messages[half:])
        assert all(re.search(r"\[\d+(,\d+)+\]", each) for each in lists), lists[:3]
        project.wait_until(lambda: has_caught_up(len(messages)) and busy("gateway") == {gateway.name})

        manual = (ROOT / "docs" / "reference" / "deployment.md").read_text()
        [doctor] = re.findall(r"^docker compose .* exec gateway (readnext doctor.*)", manual, re.MULTILINE)
        project.wait_until(lambda: "MongoDB's has" in gateway.output_if_well(*shlex.split(doctor)))

    for container in (
        nginx,
        gateway,
        worker,
        *(started[name] for name in ("worker", "catalogue", "dashboard")),
    ):
        assert container.stop() == 0
