import json

import pytest
from playwright.sync_api import expect

from readnext.durations import DAY, HOUR
from tests.support import eventually, now


@pytest.fixture
def site(site):
    """The lower an id, the newer its article."""
    for id, category in enumerate((7, 7, 7, 8, 9), 1):
        site.publish(id, created_at=now() - id * DAY + HOUR)
        site.view(id, categories=(str(category),), times=6 - id)
    site.system.settle()
    return site


def test_rules_set_by_command_apply_to_orp_replies(site):
    def rule(verb, *words):
        return site.system.run("rule", verb, site.publisher, *words)

    for words, expected in (
        (("pin", "5", "--for", "1h"), [5, 1, 2, 3, 4]),
        (("block", "1"), [5, 2, 3, 4]),
        (("cap", "1"), [5, 2, 4]),
        (("block", "--category", "8"), [5, 2]),
        (("max-age", "3d"), [2]),
        (("remove", "block-article", "1"), [1]),
    ):
        assert (rule(*words).stderr, words) == ("", words)
        eventually(lambda: site.ask() == expected)  # noqa: B023
    kinds = [each["kind"] for each in json.loads(rule("list", "--json").stdout)]
    assert kinds == ["pin", "cap", "block-category", "max-age"]
    assert "has no rule 'pin 4'" in rule("remove", "pin", "4").stderr
    assert "matches nothing yet: unknown category '88'" in rule("block", "--category", "88").stderr


def test_the_dashboard_sets_and_removes_rules(site, browser):
    with browser.new_page() as page:
        page.goto(f"{site.system.url}/rules?publisher={site.publisher}")
        pin = page.locator("form", has=page.get_by_role("button", name="Pin"))
        pin.get_by_label("Article").fill("4")
        pin.get_by_label("For").fill("soon")
        pin.get_by_role("button", name="Pin").click()
        expect(page.get_by_text("is not a positive duration")).to_be_visible()
        pin.get_by_label("Article").fill("4")
        pin.get_by_label("For").fill("2h")
        pin.get_by_role("button", name="Pin").click()
        expect(page.get_by_role("cell", name="Story 4")).to_be_visible()
        eventually(lambda: site.ask(limit=2) == [4, 1])
        page.get_by_role("button", name="Remove").click()
        eventually(lambda: site.ask(limit=2) == [1, 2])
