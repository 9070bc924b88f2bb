import os
import shutil
import time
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


def pytest_collection_modifyitems(config, items):
    if config.pluginmanager.hasplugin("rerunfailures"):
        for item in items:
            item.add_marker(pytest.mark.flaky(reruns=3, only_rerun=MissedDeadline.__name__))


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
def system(tmp_path_factory):
    """The real stack with default settings, shared by all tests: each takes a publisher of its own."""
    with Running(tmp_path_factory.mktemp("system")) as running:
        yield running


@pytest.fixture
def site(system):
    return system.site()


@pytest.fixture(scope="module")
def browser():
    """The machine's own Chromium, driven by Playwright."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=program,
            args=["--disable-quic"],
            ignore_default_args=["--disable-back-forward-cache"],  # readers have it
        )
        yield chromium
        chromium.close()
