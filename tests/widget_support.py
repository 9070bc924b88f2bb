"""A publisher's pages with the widget on them, and a reader's browser."""

from contextlib import contextmanager

from playwright.sync_api import expect

PATIENCE = 20_000
STORAGE = "[localStorage.length, sessionStorage.length, document.cookie]"
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
HEAD = '<!doctype html><meta name="viewport" content="width=device-width">'

expect.set_options(timeout=PATIENCE)


def photo(hue=200):
    """As a page of a `Website`: 1,200 by 800 pixels."""
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="800">'
        f'<rect width="1200" height="800" fill="hsl({hue} 45% 72%)"/>'
        '<circle cx="850" cy="240" r="110" fill="#fff9"/>'
        f'<path d="M0 800V560l330-260 340 330 200-140 330 230v80z" fill="hsl({hue} 35% 38%)"/></svg>'
    )
    return lambda _: (200, {"Content-Type": "image/svg+xml"}, svg.encode())


def go_back(page):
    """Fails unless the page comes from the back/forward cache."""
    page.go_back(wait_until="commit")
    page.wait_for_function("window.isRestored")


@contextmanager
def leaving_and_coming_back(page):
    """Ends once every list is redrawn, since a click during a redraw is lost."""
    page.evaluate("document.querySelectorAll('.readnext a').forEach((link) => link.dataset.old = 1)")
    yield
    go_back(page)
    expect(page.locator("[data-old]")).to_have_count(0)


class Tab:
    """Opens pages that note being restored, and keeps their errors and the widget's warnings."""

    def __init__(self, context):
        self.page, self.errors, self.warnings = context.new_page(), [], []
        self.page.add_init_script(
            "addEventListener('pageshow', (event) => window.isRestored = event.persisted)"
        )
        self.page.on("pageerror", self.errors.append)
        self.page.on("console", lambda said: "readnext:" in said.text and self.warnings.append(said.text))


def warning(page, text):
    return page.expect_console_message(lambda said: said.text.startswith("readnext:") and text in said.text)


class Newspaper:
    """One publisher's articles and pages."""

    def __init__(self, api, website):
        self.api, self.pages, self.url = api, website.pages, website.url
        self.script = f"{api.system.url}/widget.js"

    def tag(self, attributes="", key=None):
        return (
            f'<script async src="{self.script}" data-publisher="{self.api.publisher}" '
            f'data-key="{key or self.api.public}" {attributes}></script>'
        )

    def publish(self, ids, before="", attributes="", **fields):
        """Each article has a page with one tag. The last is the newest."""
        for id in ids:
            self.api.put(id, url=f"{self.url}/{id}", **fields)
            self.pages[f"/{id}"] = f"{HEAD}<h1>{id}</h1>{before}{self.tag(f'data-article={id} {attributes}')}"
        self.api.settle()

    def page(self, body, path="/page"):
        self.pages[path] = f"{HEAD}<body>{body}"
        return self.url + path
