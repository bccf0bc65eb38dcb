"""The viewer in a real browser: served, and from a file."""

import random
import re
import subprocess
import time

import pytest
from playwright.sync_api import expect

from support.agent import Stacks, wait_for
from support.page import BOXES, boxes, colour_at, drag, point_at, share_of
from support.views import AS_TEXT, Served, hostile_worker


def test_zoom_search_inversion_and_the_table_in_a_file(agent, programs, page, tmp_path):
    stacks = agent.run(
        "-o", tmp_path / "a.html", "-f", 499, "--", programs.build("split.c"), 10
    ).stacks
    page.goto((tmp_path / "a.html").as_uri())
    assert share_of(page, "thirty") == pytest.approx(stacks.share("thirty"))
    assert page.locator("#rows td:last-child").all_text_contents()[:3] == ["sixty", "thirty", "ten"]

    page.mouse.move(*point_at(page, "thirty"))
    expect(page.locator("#tip")).to_contain_text(f"thirty{stacks.having('thirty').total()} samples")
    page.mouse.click(*point_at(page, "thirty"))
    assert share_of(page, "thirty") == pytest.approx(1) and "sixty" not in boxes(page)
    page.click("#reset")

    plain = colour_at(page, "sixty")
    page.keyboard.press("/")
    page.keyboard.type("^(sixty|ten)$")
    share = stacks.share("sixty") + stacks.share("ten")
    assert float(page.text_content("#matched").split("%")[0]) == pytest.approx(
        100 * share, abs=0.06
    )
    assert page.locator("#rows tr").count() == 2 and colour_at(page, "sixty") != plain
    page.fill("#search", "[dropped]")
    assert page.text_content("#matched") == "0.0% matched"
    page.keyboard.press("Escape")
    page.emulate_media(color_scheme="dark")
    wait_for(lambda: colour_at(page, "sixty") != plain)

    page.click("#inverted")
    own = stacks.where(lambda stack: stack[-1] == "sixty").total() / stacks.total()
    assert boxes(page)["sixty"][::2] == [0, 1] and share_of(page, "sixty") == pytest.approx(own)
    assert boxes(page)["main"][2] == 2


def test_hostile_names_stay_text(agent, programs, page, tmp_path):
    served = Served(
        agent, "-o", tmp_path / "a.html", "--", hostile_worker(programs, tmp_path), 10**6
    )
    for url in (served.url, (tmp_path / "a.html").as_uri()):
        page.goto(url)
        expect(page.locator("#rows td:last-child").first).to_have_text(AS_TEXT)
        page.mouse.move(*point_at(page, AS_TEXT))
        expect(page.locator("#tip b")).to_have_text(AS_TEXT)
        assert page.text_content("#title") == r'<b>"&\x1b[2J\x0a'
        if url == served.url:
            page.select_option("#service", index=1)
            expect(page.locator("#folded")).to_have_attribute("href", re.compile("service=%3Cb"))
            assert AS_TEXT in boxes(page)
            served.run.stop(status=143)


def test_live_pickers_downloads_and_the_stores_timeline(agent, programs, cgroup, store, page):
    options = [
        "--cgroup",
        cgroup,
        "--store",
        store.path,
        "--flush-interval",
        100,
        "--on-cpu",
        "--off-cpu",
    ]
    served = Served(agent, *options, "-f", 499)
    served.run.wait_until_sampling()
    times = [time.time()]
    for name in ("alpha", "beta"):
        line = f"echo 0 >{cgroup}/cgroup.procs; exec {programs.worker(name)} 700"
        subprocess.run(["sh", "-c", line], check=True)
        times.append(time.time())
    wait_for(
        lambda: served.stacks("from=-1h") == served.stacks() and served.stacks().having("beta")
    )
    page.goto(served.url)
    assert {"alpha", "beta"} <= boxes(page).keys()
    expect(page.locator("#health")).to_contain_text(re.compile(r" 0 lost .* 0(\.0+)?% \[dropped\]"))

    page.select_option("#service", "beta")
    wait_for(lambda: "alpha" not in boxes(page))
    with page.expect_download() as download:
        page.click("#folded")
    assert Stacks.from_folded(download.value.path()) == served.stacks("service=beta")
    page.select_option("#service", "")
    page.select_option("#type", "off_cpu")
    expect(page.locator("#details")).to_contain_text(re.compile(r"\d .?s, 100|No samples"))
    page.select_option("#type", "cpu")

    wait_for(lambda: page.evaluate("timeline.data?.bars.some((bar) => bar > 1)"))
    drag(page, times[0] + 0.2, times[1] - 0.2)
    wait_for(lambda: "alpha" in boxes(page) and "beta" not in boxes(page))
    page.click("#compare")
    drag(page, times[1] + 0.2, times[2] - 0.2)
    expect(page.locator("#details")).to_contain_text("Red grew")
    (red, _, blue, _), (other_red, _, other_blue, _) = (
        colour_at(page, it) for it in ("beta", "alpha")
    )
    assert red > blue and other_red < other_blue
    page.click("#live")
    expect(page.locator("#details")).to_contain_text("all: ")

    served.run.stop()
    expect(page.locator("#trouble")).to_contain_text("has stopped")


def test_fifty_thousand_frames_cost_only_what_the_screen_shows(agent, page, tmp_path):
    chance = random.Random(1)
    for name in "ab":
        stacks = [
            [f"f{depth}_{chance.randrange(depth * 3)}" for depth in range(1, 14)]
            for _ in range(3000)
        ]
        (tmp_path / name).write_text("".join(f"{';'.join(stack)} 1\n" for stack in stacks))
    assert agent.bare("diff", "a", "b", "-o", "d.html", cwd=tmp_path).returncode == 0
    page.goto((tmp_path / "d.html").as_uri())
    boxes(page)
    size = (
        "(function size(f) { return [...f.children.values()].reduce((n, c) => n + size(c), 1); })"
    )
    assert page.evaluate(f"{size}(flame.profile.root)") > 50_000
    for button in ("#inverted", "#upright"):
        page.click(button)
        assert len(page.evaluate(BOXES)) < 4000 and page.locator("#rows tr").count() == 200
