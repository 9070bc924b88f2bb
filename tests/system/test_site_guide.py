"""Follows docs/guides/site.md as it is written. Only the two ports differ."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from readnext import settings
from readnext.lab.system import free_port
from tests.api_support import Website
from tests.support import eventually

GUIDE = Path(__file__).parents[2] / "docs" / "guides" / "site.md"
HEADLINES = ["Harbour reopens", "Council backs the tram", "Choir wins again"]


def test_the_guide_leads_from_a_feed_to_a_click_on_the_dashboard(browser, tmp_path):
    port = free_port()
    env = {name: value for name, value in os.environ.items() if name not in settings.VARIABLES}
    env |= {"READNEXT_PORT": str(port), "PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"}
    terminal = {"cwd": tmp_path, "env": env, "text": True}

    def run(command):
        return subprocess.run(shlex.split(command), capture_output=True, check=True, **terminal).stdout

    with Website() as site:
        guide = GUIDE.read_text().replace("http://localhost:8000", site.url).replace(":8070", f":{port}")
        toml, start, check, make_key, tag = re.findall(r"```\w+\n(.*?)```", guide, re.DOTALL)
        items = (
            f"<item><title>{title}</title><link>{site.url}/news/{n}?utm_source=rss</link></item>"
            for n, title in enumerate(HEADLINES)
        )
        site.pages["/feed.xml"] = f'<rss version="2.0"><channel>{"".join(items)}</channel></rss>'
        file = tmp_path / re.search(r"put this in `(.*?)`", guide)[1]
        file.parent.mkdir()
        file.write_text(toml)

        with subprocess.Popen(shlex.split(start), stdout=subprocess.PIPE, **terminal) as up:
            try:
                assert "ready" in up.stdout.readline()
                eventually(lambda: re.search(r"feed\.xml +3 ", run(check)))
                tag = tag.replace("KEY", run(make_key).split()[-1])
                for n, title in enumerate(HEADLINES):
                    site.pages[f"/news/{n}"] = f"<!doctype html><title>{title}</title><h1>{title}</h1>{tag}"

                with browser.new_page() as page:
                    links = page.get_by_role("navigation", name="Read next").get_by_role("link")
                    eventually(
                        lambda: page.goto(f"{site.url}/news/0", wait_until="networkidle") and links.count()
                    )
                    expect(links).to_have_text(HEADLINES[1:])
                    links.last.click()
                    expect(page.locator("h1")).to_have_text(HEADLINES[2])
                    page.goto(re.search(r"<(http://.*?)>", guide)[1])
                    expect(page.locator("#clicks .value")).to_have_text("1", timeout=30_000)
            finally:
                up.terminate()
