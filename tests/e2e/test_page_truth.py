"""The page against loads whose times are known, in Chromium and in Firefox."""

import contextlib
import re
import subprocess
import urllib.request
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from support.agent import NANOBEE, Stacks, wait_for
from support.day import MIB
from support.page import boxes, download, drag, inked_times, lanes, point_at, table
from support.receivers import free_port, is_listening
from support.views import Served, pprof, pprof_stacks, unmarked

pytestmark = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)


@contextlib.contextmanager
def serving(store):
    """nanobee query --serve, which ends with status 0 when it is told to."""
    port = free_port()
    with subprocess.Popen([NANOBEE, "query", "--store", store.path, f"--serve={port}"]) as server:
        try:
            wait_for(lambda: is_listening(port))
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}/")
        finally:
            server.terminate()
    assert server.returncode == 0


@pytest.fixture(scope="module")
def copied(day):
    with serving(day.store) as server:
        yield server


def fragment(*spans, **others):
    ranges = [f"range={round(1000 * start)}-{round(1000 * end)}" for start, end in spans]
    return "#" + "&".join([*(f"{key}={value}" for key, value in others.items()), *ranges])


def test_each_load_is_drawn_at_its_time_in_its_lane_and_in_its_unit(day, copied, page):
    page.goto(copied.url)
    for name in ("first", "second"):
        times = inked_times(page, f"alpha ({day.pids[name]})")
        assert (times[0], times[-1]) == pytest.approx(day.spans[name], abs=0.08)
    start, end = day.spans["holder"]
    assert not [it for it in inked_times(page, "cpu") if start + 0.8 < it < end - 0.15]
    assert start - 1.2 < inked_times(page, "memory")[0] < end
    assert 64 * MIB < max(page.evaluate("timeline.data.memory")) < 90 * MIB

    page.select_option("#type", "off_cpu")
    wait_for(lambda: lanes(page)[0] == "off_cpu")
    total = day.store.stacks("--type", "off_cpu").total()
    assert sum(page.evaluate("timeline.data.bars")) == total
    expect(page.locator("#lanes div").first).to_contain_text(re.compile(r"up to [\d.]+ ms"))


def test_a_short_range_snaps_to_what_there_is(day, copied, page):
    page.goto(copied.url + fragment(type="off_cpu"))
    start = day.spans["holder"][0] + 0.5
    drag(page, start, start + 0.03)
    expect(page.locator("#ranges")).to_contain_text("snapped")
    ((first, last),) = page.evaluate("timeline.ranges")
    assert first <= 1000 * start < last and last - first > 500
    assert any("sleep" in name for name in boxes(page) if name)


def test_the_table_and_the_downloads_are_what_is_shown(day, copied, page, tmp_path):
    for kind in ("cpu", "off_cpu"):
        page.goto(copied.url + fragment(type=kind))
        wait_for(lambda kind=kind: page.evaluate("flame.profile?.type") == kind)
        top = day.store.command("query", "--type", kind).stdout.splitlines()[1:]
        assert [" ".join(row) for row in table(page)[: len(top)]] == [
            " ".join(it.split()) for it in top
        ]
        stacks = day.store.stacks("--type", kind)
        assert Stacks.from_folded(download(page, "folded", tmp_path / "a")) == stacks
        column, factor = ("samples", 1) if kind == "cpu" else (kind, 1000)
        got = pprof_stacks(download(page, "pprof", tmp_path / "a"))[column]
        assert got == {stack: factor * count for stack, count in unmarked(stacks).items()}
        assert f"Type: {column}" in pprof(tmp_path / "a", "-top")
        expect(page.locator("#rates")).to_be_hidden()


def test_mixed_sample_rates_are_said_and_give_the_right_time(
    agent, store, programs, page, tmp_path
):
    for hertz in (499, 1996):
        agent.run("--store", store.path, "-f", hertz, "--", programs.worker("alpha"), 200)
    with serving(store) as server:
        page.goto(server.url)
        expect(page.locator("#rates")).to_be_visible()
        urllib.request.urlretrieve(f"{server.url}profile.pb.gz", tmp_path / "b")
        for path in (download(page, "pprof", tmp_path / "a"), tmp_path / "b"):
            assert pprof_stacks(path)["cpu"].total() == pytest.approx(400e6, rel=0.15)


def test_a_comparison_has_both_sides_or_says_which_is_empty(agent, day, copied, page, tmp_path):
    spans = [day.spans["first"], day.spans["twins"]]
    page.goto(copied.url + fragment(*spans))
    expect(page.locator("#details")).to_contain_text("Red grew")
    changes = agent.bare("diff", download(page, "folded", tmp_path / "a")).stdout
    assert re.search(r"grew\n.* right\n", changes) and re.search(r"shrank\n.* alpha\n", changes)
    columns = pprof_stacks(download(page, "pprof", tmp_path / "a"))
    assert [columns[it].total() for it in ("after", "before")] == page.evaluate(
        "flame.profile.root.totals"
    )
    page.goto(copied.url + fragment((1000, 1001), spans[1]))
    expect(page.locator("#details")).to_contain_text("The range before is empty")
    assert page.evaluate("flame.rows") == [] and page.locator("#rows tr").count() == 0


def test_the_view_is_in_the_url(day, copied, page):
    page.goto(copied.url)
    page.select_option("#service", "twins")
    wait_for(lambda: "alpha" not in boxes(page))
    drag(page, day.spans["twins"][0], day.spans["twins"][1] - 0.01)
    wait_for(lambda: page.evaluate("app.isLoaded && view.ranges.length"))
    page.mouse.click(*point_at(page, "right"))
    page.fill("#search", "igh")
    shown = page.text_content("#details"), page.text_content("#ranges"), table(page)
    assert shown[0].startswith("right: ")
    page.reload()
    expect(page.locator("#details")).to_have_text(shown[0])
    expect(page.locator("#ranges")).to_have_text(shown[1])
    assert table(page) == shown[2]
    for condition in ("!view.search", "!view.zoom.length", "!view.ranges.length", "!view.service"):
        page.evaluate("history.back()")
        wait_for(lambda condition=condition: page.evaluate(condition))
    wait_for(lambda: "alpha" in boxes(page))
    assert page.input_value("#search") == page.input_value("#service") == ""


def test_the_keyboard_reaches_everything(copied, page):
    page.goto(copied.url)
    lanes(page), boxes(page)

    def tab_to(selector):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("(it) => document.activeElement.matches(it)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    for selector in ("#service", "#inverted", "#pprof", "#compare", "#timeline"):
        tab_to(selector)
    for key in ("Home", "Shift+PageDown", "Enter"):
        page.keyboard.press(key)
    wait_for(lambda: "right" not in boxes(page) and "alpha" in boxes(page))
    tab_to("#flame")
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#details")).to_contain_text("_start: ")
    expect(page.locator("#tip b")).to_have_text("_start")
    tab_to("#rows tr")
    second = table(page)[1][-1]
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert [row[-1] for row in table(page)] == [second]


def test_a_row_picks_that_function_alone_and_a_phone_shows_all_of_it(agent, page, tmp_path):
    long = "a::very::" + "long_" * 40
    (tmp_path / "a").write_text(f"t;{long};Read 1 9\nt;{long};read 9 1\nt;other 990 0\n")
    agent.bare("diff", "a", "-o", "a.html", cwd=tmp_path)
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto((tmp_path / "a.html").as_uri())
    assert "+99.0" in table(page)[-1] + table(page)[-2]
    assert not page.evaluate(
        "[...document.querySelectorAll('#rows td, html')]"
        ".some((it) => it.scrollWidth > it.clientWidth)"
    )
    row = page.get_by_title("Read", exact=True)
    row.dispatch_event("pointerdown", {"pointerType": "touch"})
    row.dispatch_event("pointercancel", {"pointerType": "touch"})
    assert page.input_value("#search") == ""
    row.click()
    assert [row[-1] for row in table(page)] == ["Read"] and page.text_content(
        "#matched"
    ) == "90.0% matched"


def test_a_live_page_follows_the_graph_a_stop_and_a_restart(agent, programs, page, tmp_path):
    first = Served(agent, "--on-cpu", "--off-cpu", "-f", 499, "--", programs.worker("alpha"), 10**6)
    page.goto(first.url)
    wait_for(lambda: page.locator("#service option").count() == 2)
    page.select_option("#service", "alpha")
    page.mouse.move(*point_at(page, "main"))
    expect(page.locator("#tip")).not_to_have_text(page.text_content("#tip"))

    page.click("#live")
    wait_for(lambda: first.stacks().total() > page.evaluate("flame.profile.root.totals[0]") + 150)
    shown = page.evaluate("flame.profile.root.totals[0]")
    assert Stacks.from_folded(download(page, "folded", tmp_path / "a")).total() == shown
    (tmp_path / "a").write_bytes(first.get("/profile.pb.gz?type=off_cpu"))
    assert "Type: off_cpu" in pprof(tmp_path / "a", "-top")
    page.click("#live")

    first.run.stop(status=143)
    expect(page.locator("#trouble")).to_contain_text("has stopped")
    expect(page.locator("#live")).to_have_text("Stopped")
    page.select_option("#type", "off_cpu")
    assert page.evaluate("flame.rows") == [] and page.locator("#rows tr").count() == 0

    second = Served(agent, "--", programs.worker("beta"), 10**6, port=first.port)
    wait_for(lambda: "beta" in boxes(page))
    expect(page.locator("#service option")).to_have_text(["All services", "beta"])
    expect(page.locator("#trouble")).to_be_empty()
    assert (page.input_value("#type"), page.text_content("#live")) == ("cpu", "Live")
    second.run.stop(status=143)
