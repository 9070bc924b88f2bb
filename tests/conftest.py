import os
import shutil
import time
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import Running

# Smaller than the default models, and on every mirror of the Hub.
os.environ.setdefault("READNEXT_TAGGER", "dslim/bert-base-NER")
os.environ.setdefault("READNEXT_TRANSLATOR", "google/flan-t5-small")
# Or every system that serves `related` would load PyTorch. The tests of embeddings name their model.
os.environ.setdefault("READNEXT_EMBEDDER", "")

# Tests run side by side, and threads that spin while they wait would starve the others.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


class MissedDeadline(Exception):
    """A test failed while a gateway was answering from memory, as it may on a busy machine."""


_SHARED_SYSTEM = pytest.StashKey[Running]()
_TURN = pytest.StashKey[int]()
_DRILLS, _WITHOUT_SYSTEM, _ON_SHARED_SYSTEM, _ON_OWN_SYSTEM = range(4)


def _turn_of(file):
    """The drills take most of the CPU, so they run beside tests that wait for no other process."""
    names = vars(file[0].module).keys()
    if "system" not in names and any("system" in item.fixturenames for item in file):
        return _ON_SHARED_SYSTEM
    if file[0].path.name == "test_drills.py":
        return _DRILLS
    return _ON_OWN_SYSTEM if {"Running", "compose"} & names else _WITHOUT_SYSTEM


def pytest_collection_modifyitems(config, items):
    for _, file in groupby(items, attrgetter("path")):
        turn = _turn_of(file := list(file))
        for item in file:
            item.stash[_TURN] = turn
    items.sort(key=lambda item: item.stash[_TURN])
    if config.pluginmanager.hasplugin("rerunfailures"):
        for item in items:
            item.add_marker(pytest.mark.flaky(reruns=3, only_rerun=MissedDeadline.__name__))


def pytest_runtest_setup(item):
    """Once its tests are over, the shared system would go on using a tenth of a core."""
    if item.stash[_TURN] > _ON_SHARED_SYSTEM and (system := item.config.stash.get(_SHARED_SYSTEM, None)):
        system.stop()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Only that failure earns a test another run, with a new publisher."""
    began = time.time()
    try:
        return (yield)
    except AssertionError as error:
        system = item.funcargs.get("system")
        if isinstance(system, Running) and system.log.exists() and system.may_have_missed_deadline(began):
            raise MissedDeadline(error) from error
        raise


@pytest.fixture(scope="session")
def shared():
    """The folder of research data sets beside the checkout, which is not ours to ship."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the research data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def system(tmp_path_factory, pytestconfig):
    """The real stack with default settings, shared by all tests: each takes a publisher of its own."""
    with Running(tmp_path_factory.mktemp("system")) as running:
        pytestconfig.stash[_SHARED_SYSTEM] = running
        yield running


@pytest.fixture
def site(system):
    return system.site()


@pytest.fixture(scope="module")
def browser():
    """The machine's own Chromium, driven by Playwright."""
    from playwright.sync_api import sync_playwright

    # The shell opens a page with an eighth of the CPU that the whole browser takes.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=program,
            # Readers have the back/forward cache.
            args=["--disable-quic", "--enable-bfcache"],
            ignore_default_args=["--disable-back-forward-cache"],
        )
        yield chromium
        chromium.close()
