"""The two layouts, among a site's own styles."""

import pytest
from playwright.sync_api import expect

from tests.widget_support import HEAD, OVERFLOW, photo

BOXES = "(all) => all.map((each) => each.getBoundingClientRect().toJSON())"
# What themes commonly do to bare elements.
THEME = """<style>
  nav, aside, section, header { position: fixed !important; top: 0; width: 100%; background: black }
  nav ul, ul { display: flex; margin: 2em; padding: 2em; list-style: square }
  nav li, li { float: left; width: 20%; margin: 1em }
  nav a { color: white }
  img { width: 100%; height: 400px; float: left; margin: 2em }
  h2 { font-size: 4em; margin: 3em }
</style>"""


@pytest.fixture
def paper(paper):
    paper.pages["/photo.svg"] = photo()
    paper.publish("abcde", image=f"{paper.url}/photo.svg")
    paper.api.put("long", title="Donaudampfschifffahrts" * 8, url="/long", image=f"{paper.url}/missing.jpg")
    paper.api.settle()
    return paper


def show(page, paper, attributes, before=""):
    page.goto(paper.page(before + paper.tag(attributes)))
    expect(page.get_by_role("link")).to_have_count(6)


def boxes(page, selector):
    return page.eval_on_selector_all(selector, BOXES)


def test_large_images_and_long_words_fit_any_screen(paper, page):
    for layout, widest in (("list", 100), ("cards", 430)):
        show(page, paper, f"data-images data-layout={layout}")
        expect(page.locator("img")).to_have_count(5)  # the broken one has gone
        for width, columns in ((240, 1), (390, 2), (1280, 3)):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(OVERFLOW) == 0
            for image in boxes(page, "img"):
                assert 50 < image["width"] < widest
                assert image["width"] / image["height"] == pytest.approx(1.5, abs=0.02)
            assert len({entry["x"] for entry in boxes(page, "li")}) == (columns if layout == "cards" else 1)
    tops = [headline["top"] for headline in boxes(page, "span")]  # they line up, with an image or without
    assert tops == pytest.approx([tops[0]] * 3 + [tops[3]] * 3, abs=1)


def test_images_are_shown_where_asked_for(paper, page):
    for attributes, is_shown in {
        "": False,
        "data-images": True,
        "data-images=true": True,
        "data-images=false": False,
        "data-images=0": False,
        "data-layout=cards": True,
        "data-layout=cards data-images=False": False,
    }.items():
        show(page, paper, attributes)
        assert (page.locator("img").count() > 0) == is_shown, attributes


def test_a_sites_rules_for_its_menu_and_for_bare_elements_have_no_effect(paper, page):
    for layout in ("list", "cards"):
        measured = []
        for theme in ("", THEME):
            show(page, paper, f"data-images data-layout={layout}", theme)
            expect(page.locator("img")).to_have_count(5)
            across = {(box["x"], box["width"]) for box in boxes(page, ".readnext, ul, li, a")}
            measured.append((across, {(box["width"], box["height"]) for box in boxes(page, "h2, img")}))
        assert measured[0] == measured[1]
        expect(page.locator(".readnext")).to_have_css("position", "static")


def test_it_has_the_sites_fonts_and_colours_and_can_be_restyled(paper, page):
    style = """<style>
      body { font-family: monospace } a { color: rgb(1, 2, 3) }
      .readnext { margin: 7px; --readnext-columns: 2; --readnext-gap: 30px }
      .readnext li { border-width: 5px }
    </style>"""
    show(page, paper, "data-layout=cards", style)
    expect(page.locator("span").first).to_have_css("font-family", "monospace")
    expect(page.locator("span").first).to_have_css("color", "rgb(1, 2, 3)")
    expect(page.locator(".readnext")).to_have_css("margin-top", "7px")
    expect(page.locator("li").first).to_have_css("border-top-width", "5px")
    first, second, third, *_ = boxes(page, "li")
    assert (second["left"] - first["right"], third["left"]) == (30, first["left"])


def test_without_a_layout_it_is_a_plain_list_whose_images_still_fit(paper, page):
    page.goto(paper.page(paper.tag("data-layout=none data-images data-exclude=long") + paper.tag()))
    expect(page.get_by_role("link")).to_have_count(6)
    expect(page.locator("li").first).to_have_css("display", "list-item")
    expect(page.get_by_role("link").first).to_have_css("text-decoration-line", "underline")
    page.wait_for_function("document.images[0].naturalWidth")
    assert page.evaluate(OVERFLOW) == 0


def test_its_styles_need_nothing_of_a_content_security_policy(api, paper, page):
    policy = f"default-src 'none'; script-src {api.system.url}; connect-src {api.system.url}"
    headers = {"Content-Type": "text/html", "Content-Security-Policy": policy}
    paper.pages["/strict"] = lambda _: (200, headers, f"{HEAD}<body>{paper.tag()}".encode())
    page.goto(f"{paper.url}/strict")
    expect(page.get_by_role("link").first).to_have_css("display", "flex")
