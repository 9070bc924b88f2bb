import pytest

from tests.api_support import Website
from tests.widget_support import Newspaper, Tab


@pytest.fixture
def paper(api):
    with Website() as website:
        yield Newspaper(api, website)


@pytest.fixture
def tab(browser):
    with browser.new_context(viewport={"width": 800, "height": 600}) as context:
        yield (opened := Tab(context))
        assert opened.errors == []


@pytest.fixture
def page(tab):
    return tab.page
