"""The SVG, in a real browser."""

import re

import pytest


def frame(page, name):
    return page.locator("#frames g", has_text=re.compile(rf"^{name} \("))


def width(page, name):
    return float(frame(page, name).locator("rect").get_attribute("width"))


def test_hover_zoom_and_search(agent, programs, page, tmp_path):
    svg = tmp_path / "flame.svg"
    stacks = agent.run("-o", svg, "--", programs.build("split.c"), 10).stacks
    page.goto(svg.as_uri())
    assert width(page, "thirty") == pytest.approx(1400 * stacks.share("thirty"))

    frame(page, "thirty").hover()
    samples = stacks.having("thirty").total()
    assert page.text_content("#details").startswith(f"thirty ({samples} samples")

    frame(page, "thirty").click()
    assert width(page, "thirty") == width(page, "all") == pytest.approx(1400)
    assert not frame(page, "sixty").is_visible()
    page.click("#reset")
    assert frame(page, "sixty").is_visible()

    page.keyboard.press("/")
    page.keyboard.type("^(sixty|ten)$")
    share = stacks.share("sixty") + stacks.share("ten")
    assert float(page.text_content("#matched").split("%")[0]) == pytest.approx(
        100 * share, abs=0.06
    )
    assert page.locator("#frames .match").count() == 2
    page.keyboard.press("Escape")
    assert page.locator("#frames .match").count() == 0


def test_a_run_with_no_samples(agent, page, spawn, tmp_path):
    svg = tmp_path / "flame.svg"
    agent.run("-o", svg, "-f", 1, "--time", 50, "--pid", spawn("sleep", "60").pid)
    page.goto(svg.as_uri())
    assert page.text_content("#details").startswith("0 samples")
