import pytest

from tests.api_support import Api


@pytest.fixture
def api(system):
    return Api(system)
