"""Builds a site by following docs/guides/site.md as it is written. Only the two ports differ.

It leaves screenshots in its temporary folder, which pytest's --basetemp chooses.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from readnext import settings
from readnext.lab.system import free_port
from tests.api_support import Website
from tests.support import LONG_DEADLINE, eventually
from tests.widget_support import HEAD, OVERFLOW, Tab, leaving_and_coming_back, photo

GUIDE = Path(__file__).parents[2] / "docs" / "guides" / "site.md"
SECTIONS = {
    "News": (
        "Harbour reopens after the storm",
        "Storm damage to the harbour wall will take a year to repair",
        "Council backs the tram",
        "Night buses return in March",
        "Two schools are to merge despite parents' protests",
        "Rents rise faster than wages for a third year",
        "Library opens on Sundays",
        "Bakers warn of dearer bread",
    ),
    "Sport": (
        "Rovers win in extra time",
        "Rowing club buys its first new boat since 1987",
        "Marathon route changes",
        "Goalkeeper signs until 2030",
        "Swimmers take six medals",
        "Cyclists get a winter track",
        "Chess prodigy beats a grandmaster at eleven",
        "Skaters return to the lake",
    ),
    "Culture": (
        "Choir wins again",
        "Museum shows a lost portrait of the town's founder",
        "Jazz festival names its guests",
        "Old cinema finds a buyer",
        "Poet of the docks dies at 91",
        "Theatre stages a play in a car park",
    ),
}
ARTICLES = [(section, title) for section, titles in SECTIONS.items() for title in titles]
# The site's own theme, which has no rule for the widget.
THEME = """<style>
  body { font: 17px/1.5 sans-serif; color: #222; max-width: 1080px; margin: 4.5em auto; padding: 0 1em }
  a { color: #14507a } h1, h2 { font-family: serif; line-height: 1.2 }
  nav { position: fixed; inset: 0 0 auto; padding: 1em; background: #14507a }
  nav a { color: white; margin: 1em }
  @media (min-width: 900px) { body { display: grid; grid-template-columns: 1fr 320px; gap: 3em } }
</style><nav><a href="/">Gazette</a><a href="/privacy">Privacy</a></nav>"""
CONSENT_MANAGER = """<script>
  const answer = (given) => setReadnextConsent(given = JSON.parse(localStorage.answer = given));
  onload = () => setTimeout(() => localStorage.answer && answer(localStorage.answer), 300);
</script>"""
READER = "localStorage['readnext-reader']"


class Terminal:
    def __init__(self, folder, port):
        env = {name: value for name, value in os.environ.items() if name not in settings.VARIABLES}
        env |= {"READNEXT_PORT": str(port), "PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"}
        self.options = {"cwd": folder, "env": env, "text": True, "stdout": subprocess.PIPE}

    def run(self, command):
        return subprocess.run(shlex.split(command), check=True, **self.options).stdout


@pytest.fixture
def site():
    with Website() as serving:
        items = []
        for n, (section, title) in enumerate(ARTICLES):
            serving.pages[f"/{n}.svg"] = photo(n * 47)
            image = f'<enclosure url="/{n}.svg" type="image/svg+xml"/>' if n % 7 < 6 else ""
            link = f"{serving.url}/news/{n}?utm_source=rss"
            items.append(
                f"<item><title>{title}</title><link>{link}</link><category>{section}</category>{image}</item>"
            )
        serving.pages["/feed.xml"] = f'<rss version="2.0"><channel>{"".join(items)}</channel></rss>'
        yield serving


def build(site, article, home="", everywhere=""):
    def page(main):
        return f"{HEAD}{THEME}{everywhere}<main>{main}</main><aside></aside>"

    site.pages |= {"/": page(f"<h1>Gazette</h1>{home}"), "/privacy": page("<h1>Privacy</h1>")}
    for n, (_, title) in enumerate(ARTICLES):
        site.pages[f"/news/{n}"] = page(f"<h1>{title}</h1><p>{'The story goes on. ' * 16}</p>{article}")


def listed(page, counts):
    """Waits for the page's lists, and returns their headlines."""
    for heading, count in counts.items():
        expect(page.get_by_role("navigation", name=heading).get_by_role("link")).to_have_count(count)
    headlines = page.locator(".readnext a").all_inner_texts()
    assert len(set(headlines)) == sum(counts.values())
    assert page.locator("a[href*=utm_]").count() == 0
    return headlines


def photograph(page, path):
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 900})
        page.wait_for_function(
            "[...document.images].every((image) => (image.loading = 'eager') && image.complete)"
        )
        page.screenshot(path=f"{path}-{width}.png", full_page=True)
        assert page.evaluate(OVERFLOW) == 0


def test_the_guide_leads_from_a_feed_to_a_whole_site(browser, site, tmp_path):
    terminal = Terminal(tmp_path, port := free_port())
    guide = GUIDE.read_text().replace("http://localhost:8000", site.url).replace(":8070", f":{port}")
    toml, start, check, make_key, tag, placements, *templates = re.findall(
        r"```\w+\n(.*?)```", guide, re.DOTALL
    )
    file = tmp_path / re.search(r"put this in `(.*?)`", guide)[1]
    file.parent.mkdir()
    file.write_text(LONG_DEADLINE + toml)

    with subprocess.Popen(shlex.split(start), **terminal.options) as up, browser.new_context() as context:
        try:
            assert "ready" in up.stdout.readline()
            eventually(lambda: re.search(rf"feed\.xml +{len(ARTICLES)} ", terminal.run(check)))
            key = terminal.run(make_key).split()[-1]
            build(site, tag.replace("KEY", key))
            tab = Tab(context)
            click_through_to_the_dashboard(tab.page, site, re.search(r"<(http://.*?)>", guide)[1])

            for command in placements.splitlines():
                terminal.run(command)
            article, home, consent = (template.replace("KEY", key) for template in templates)
            build(site, article, home, consent + CONSENT_MANAGER)
            lists = tab.page.locator(".readnext")  # a placement takes up to a second to reach the gateways
            eventually(lambda: tab.page.goto(site.url, wait_until="networkidle") and lists.count() == 3)
            tab.warnings.clear()
            browse(tab.page, site, tmp_path)
            assert tab.errors == tab.warnings == []
        finally:
            up.terminate()


def click_through_to_the_dashboard(page, site, dashboard):
    links = page.get_by_role("navigation", name="Read next").get_by_role("link")
    eventually(lambda: page.goto(f"{site.url}/news/2", wait_until="networkidle") and links.count())
    headlines = listed(page, {"Read next": 6})
    assert ARTICLES[2][1] not in headlines
    links.last.click()
    expect(page.locator("h1")).to_have_text(headlines[-1])
    page.goto(dashboard)
    expect(page.locator("#clicks .value")).to_have_text("1", timeout=30_000)


def browse(page, site, folder):
    on_home = {"Most read": 4, "Sport": 3, "For you": 6}
    on_article = {"Most read": 4, "More on this story": 3, "Read next": 6}

    page.goto(site.url)
    listed(page, on_home)
    assert set(page.get_by_role("navigation", name="Sport").get_by_role("link").all_inner_texts()) < {
        *SECTIONS["Sport"]
    }
    photograph(page, folder / "home")
    assert page.evaluate("localStorage.length") == 0
    page.evaluate("answer(true)")
    reader = page.evaluate(READER)

    page.goto(f"{site.url}/news/0")
    read = [ARTICLES[0][1], listed(page, on_article)[0]]
    photograph(page, folder / "article")
    with leaving_and_coming_back(page):
        page.get_by_role("link", name=read[1]).click()
        expect(page.locator("h1")).to_have_text(read[1])
        listed(page, on_article)
    expect(page.get_by_role("link", name=read[1])).to_have_count(0)
    for total in (19, 20):  # all that are unread
        page.get_by_role("button", name="More stories").click()
        expect(page.locator(".readnext a")).to_have_count(total)

    page.goto(site.url)  # with no referrer, so only the reader's history tells what was read
    assert not set(read) & set(listed(page, on_home))
    assert page.evaluate(READER) == reader is not None

    sent = []
    with leaving_and_coming_back(page):
        page.get_by_role("link", name="Privacy").click()
        page.wait_for_url("**/privacy")
        page.evaluate("answer(false)")
        page.on("request", lambda request: request.post_data and sent.append(request.post_data))
    page.locator(".readnext a").first.click()
    listed(page, on_article)
    assert sent and reader not in "".join(sent) and page.evaluate(READER) is None
