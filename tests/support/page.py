"""What the viewer has drawn, in a browser that Playwright drives."""

BOXES = """flame.rows.flatMap((row, y) =>
    row.map((box) => [box.frame && nameOf(box.frame.key), box.x, box.width, y]))"""

# The times of the columns that have a lane's colour, just above the lane's base.
INKED = """(lane) => {
    const lanes = timeline.lanes(), canvas = $("timeline");
    const { left } = canvas.getBoundingClientRect();
    const bottom = lanes.slice(0, lane + 1).reduce((sum, it) => sum + it.height, 0);
    const context = canvas.getContext("2d");
    const { data } = context.getImageData(0, Math.floor(bottom) - 4, canvas.width, 1);
    const columns = [...Array(canvas.width).keys()].filter((x) => data[4 * x + 3] > 200);
    return columns.map((x) => timeline.timeAt({ clientX: left + x }) / 1000);
}"""


def boxes(page):
    page.wait_for_selector("#rows tr")
    return {name: rest for name, *rest in sorted(page.evaluate(BOXES), key=lambda it: it[2])}


def point_at(page, name):
    x, width, row = boxes(page)[name]
    canvas = page.locator("#flame").bounding_box()
    return canvas["x"] + x + width / 2, canvas["y"] + 19 * row + 9


def share_of(page, name):
    return boxes(page)[name][1] / boxes(page)["all"][1]


def colour_at(page, name):
    x, width, row = boxes(page)[name]
    return page.evaluate(
        f"[...$('flame').getContext('2d').getImageData({x + width - 3}, {19 * row + 2}, 1, 1).data]"
    )


def lanes(page):
    page.wait_for_selector("#lanes div")
    return page.locator("#lanes span:first-child").all_text_contents()


def inked_times(page, lane):
    return page.evaluate(INKED, lanes(page).index(lane))


def drag(page, start, end):
    """Over the timeline, between two Unix times."""
    lanes(page)
    line = page.locator("#timeline").bounding_box()
    left, right = (page.evaluate(f"timeline.xOf({1000 * it})") for it in (start, end))
    page.mouse.move(line["x"] + left, line["y"] + 20)
    page.mouse.down()
    page.mouse.move(line["x"] + right, line["y"] + 20, steps=3)
    page.mouse.up()


def table(page):
    """Rows of self, total, amount and name."""
    page.wait_for_selector("#rows tr")
    return page.evaluate(
        "[...$('rows').rows].map((row) => [...row.cells].map((it) => it.textContent))"
    )


def download(page, link, path):
    """Saves the file that a click on the link hands to the browser."""
    script = """(link) => new Promise((resolve) => {
        URL.createObjectURL = (blob) => (blob.bytes().then((bytes) => resolve([...bytes])), "#");
        HTMLAnchorElement.prototype.click = () => {};
        $(link).dispatchEvent(new MouseEvent("click", { cancelable: true }));
    })"""
    path.write_bytes(bytes(page.evaluate(script, link)))
    return path
