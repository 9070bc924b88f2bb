from threading import Event

from playwright.sync_api import expect

from readnext.feed.messages import Click
from readnext.lab.demo import demo_site, demo_traffic
from tests.api_support import Api
from tests.support import eventually
from tests.widget_support import OVERFLOW, Tab


def test_its_home_page_and_articles_each_show_several_placements(system, browser):
    api, stopping = Api(system), Event()
    for id in map(str, range(24)):
        api.put(id, url=f"/sport/{id}", image=f"/images/{id}.svg", categories=["Sport"])
    url = demo_site.serve(system.settings, api.publisher, stopping)
    try:
        api.settle()
        with browser.new_context(viewport={"width": 390, "height": 800}) as context:
            page = (tab := Tab(context)).page
            page.goto(url)
            expect(page.locator("h2")).to_have_text(["For you", "Latest", "Most read", "Sport"])
            page.wait_for_function("document.images[0].naturalWidth == 1200")
            assert page.evaluate(OVERFLOW) == 0
            page.get_by_role("checkbox").check()
            page.get_by_role("navigation", name="Most read").get_by_role("link").first.click()
            expect(page.locator("h2")).to_have_text(["More on this story", "Read next", "Most read"])
            (click,) = eventually(lambda: api.archived(Click))
            expect(page.locator("h1")).to_have_text(f"Story {click.clicked}")
            assert (click.widget, click.reader[:4]) == ("most-read", "web:")
            assert page.evaluate(OVERFLOW) == 0
            assert tab.errors == tab.warnings == []
            assert page.goto(f"{url}/sport/none").status == 404
    finally:
        stopping.set()


def test_a_restart_withdraws_the_articles_that_its_readers_would_not_click(system, site, monkeypatch):
    monkeypatch.setattr(demo_traffic, "PUBLISHER", site.publisher)
    site.publish(1, 2)
    site.view(1, times=5)
    system.settle()
    assert len(site.ask()) == 2
    eventually(lambda: demo_traffic.withdraw_earlier_articles(system.settings) or not site.ask())
