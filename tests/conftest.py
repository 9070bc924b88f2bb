from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import Running

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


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
