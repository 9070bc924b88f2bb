import pytest

from tests.api_support import Website
from tests.catalogue.newsroom import Newsroom


@pytest.fixture
def website():
    with Website() as website:
        yield website


@pytest.fixture
def newsroom(system, website):
    return Newsroom(system, website)
