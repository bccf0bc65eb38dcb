// The store's values over time: in all, in a lane for each of the top processes, and as resident memory.
// The user drags out one range to view, or two to compare. A button marks each incident, and picks the
// minute before it.

const timeline = {
  ALL: 52, // heights, in pixels
  LANE: 17,
  AXIS: 18,
  STEPS: [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 604800],
  LEAD_UP_MS: 60000,
  data: null,
  ranges: [], // that are drawn, in Unix milliseconds; with two, the first is "before"
  hasSnapped: false,
  drag: null,
  pointer: null, // where the mouse is, while it is over the timeline
  cursor: null, // the keyboard's bar, and the bar at which its range starts

  isEmpty() {
    return !this.data || this.data.from_ms >= this.data.to_ms;
  },

  xOf(ms) {
    return ((ms - this.data.from_ms) / (this.data.to_ms - this.data.from_ms)) * $("timeline").clientWidth;
  },

  timeAt({ clientX }) {
    const { left, width } = $("timeline").getBoundingClientRect();
    const part = Math.min(Math.max((clientX - left) / width, 0), 1);
    return Math.round(this.data.from_ms + part * (this.data.to_ms - this.data.from_ms));
  },

  barAt(ms) {
    const { from_ms, step_ms, bars } = this.data;
    return Math.min(Math.max(Math.floor((ms - from_ms) / step_ms), 0), bars.length - 1);
  },

  rangeOfBars(first, last) {
    const { from_ms, to_ms, step_ms } = this.data;
    return [from_ms + Math.min(first, last) * step_ms, Math.min(from_ms + (Math.max(first, last) + 1) * step_ms, to_ms)];
  },

  // Widens a range to the edges of its bars; or returns null if those are empty.
  barsAround([from, to]) {
    if (this.isEmpty() || to <= this.data.from_ms || from >= this.data.to_ms) return null;
    const first = this.barAt(from), last = this.barAt(to - 1);
    return this.data.bars.slice(first, last + 1).some(Boolean) ? this.rangeOfBars(first, last) : null;
  },

  label(ms, isExact) {
    const date = new Date(ms), isToday = date.toDateString() === new Date().toDateString();
    const day = isToday ? "" : `${date.toLocaleDateString(undefined, { month: "short", day: "numeric" })} `;
    return day + date.toTimeString().slice(0, 8) + (isExact ? `.${String(date.getMilliseconds()).padStart(3, "0")}` : "");
  },

  describe([from, to]) {
    return `${this.label(from, to - from < 10000)} to ${this.label(to, to - from < 10000)}`;
  },

  // The lanes of the processes share one scale.
  lanes() {
    const { type, unit, bars, lanes, memory, memory_is_whole } = this.data;
    const most = Math.max(...lanes.flatMap((lane) => lane.bars));
    const all = [{ name: type, bars, unit, most: Math.max(...bars), height: this.ALL, shade: "--accent" }];
    all.push(...lanes.map((lane) => ({ ...lane, unit, most, height: this.LANE, shade: "--lane" })));
    const name = memory_is_whole ? "memory" : "memory, without the oldest processes";
    if (memory.some(Boolean)) all.push({ name, bars: memory, unit: "bytes", most: Math.max(...memory), height: 1.5 * this.LANE, shade: "--memory" });
    return all;
  },

  drawAxis(pen, width, height) {
    const { from_ms, to_ms } = this.data, least = ((to_ms - from_ms) / width) * 130;
    const step = 1000 * (this.STEPS.find((seconds) => 1000 * seconds >= least) ?? Math.ceil(least / 1000));
    pen.font = "11px system-ui, sans-serif";
    pen.fillStyle = colour("--faint");
    for (let ms = Math.ceil(from_ms / step) * step; ms < to_ms; ms += step) {
      pen.fillRect(this.xOf(ms), height, 1, 12);
      pen.fillText(this.label(ms), this.xOf(ms) + 4, height + this.AXIS / 2);
    }
  },

  drawLane(pen, { bars, most, height, shade }, bottom) {
    pen.fillStyle = colour("--line");
    pen.fillRect(0, bottom, $("timeline").clientWidth, 1);
    pen.fillStyle = colour(shade);
    bars.forEach((bar, i) => {
      const [left, right] = this.rangeOfBars(i, i).map((ms) => Math.round(this.xOf(ms)));
      if (bar) pen.fillRect(left, bottom, Math.max(right - left, 1), -1 - (bar / most) * (height - 4));
    });
  },

  drawRange(pen, range, shade, height) {
    const box = [this.xOf(range[0]), 0.5, this.xOf(range[1]) - this.xOf(range[0]), height];
    pen.fillStyle = pen.strokeStyle = colour(shade);
    pen.globalAlpha = 0.18;
    pen.fillRect(...box);
    pen.globalAlpha = 1;
    pen.strokeRect(...box);
  },

  // The buttons are kept while the incidents are the same, so that the keyboard's focus stays.
  markIncidents() {
    const incidents = this.isEmpty() ? [] : this.data.incidents, marks = $("incidents");
    if (incidents.map(({ id }) => id).join() !== [...marks.children].map(({ value }) => value).join())
      marks.replaceChildren(...incidents.map(({ id, kind }) => Object.assign(element("button", kind), { className: kind, value: id })));
    incidents.forEach(({ id, time_ms, count, summary }, i) => {
      const mark = marks.children[i], part = Math.min(Math.max(this.xOf(time_ms) / $("timeline").clientWidth, 0), 1);
      mark.title = `Incident ${id}, at ${this.label(time_ms)}${count > 1 ? `, ${count} times` : ""}: ${summary}`;
      mark.classList.toggle("late", part > 0.9);
      mark.style.left = `${100 * part}%`;
      mark.onclick = () => pickRanges([[time_ms - this.LEAD_UP_MS, time_ms + 1]]);
    });
  },

  caption() {
    const text = this.ranges.map((range) => this.describe(range));
    const note = this.hasSnapped ? " \u00b7 snapped to the recorded data" : "";
    if (text.length > 0) return (text.length === 2 ? `Before: ${text[0]} \u00b7 after: ${text[1]}` : text[0]) + note;
    return !this.data ? "" : this.isEmpty() ? "The store has nothing in this span yet." : "Drag out a range of the store.";
  },

  draw() {
    const lanes = this.isEmpty() ? [] : this.lanes(), canvas = $("timeline");
    const height = lanes.reduce((sum, lane) => sum + lane.height, 0);
    if (height > 0) canvas.style.height = `${height + this.AXIS}px`;
    const pen = penFor(canvas, canvas.clientWidth, canvas.clientHeight);
    $("ranges").textContent = this.caption();
    $("lanes").replaceChildren(
      ...lanes.map(({ name, unit, bars, height }) => {
        const label = element("div", element("span", name), element("span", `up to ${amount(unit, Math.max(...bars))}`));
        label.style.height = `${height}px`;
        return label;
      }),
    );
    this.markIncidents();
    if (lanes.length === 0) return tip.hide("timeline");

    lanes.reduce((top, lane) => (this.drawLane(pen, lane, top + lane.height), top + lane.height), 0);
    this.drawAxis(pen, canvas.clientWidth, height);
    this.ranges.forEach((range, i) => this.drawRange(pen, range, this.ranges.length < 2 ? "--text" : i ? "--grew" : "--shrank", height));
    const cursor = canvas.matches(":focus-visible") && this.cursor;
    if (cursor) this.drawRange(pen, this.rangeOfBars(cursor.start, cursor.bar), "--text", height);
    this.showTip(lanes, cursor);
  },

  showTip(lanes, cursor) {
    if (this.drag || !(this.pointer || cursor)) return tip.hide("timeline");
    const bar = this.pointer ? this.barAt(this.timeAt(this.pointer)) : Math.min(cursor.bar, this.data.bars.length - 1);
    const range = this.rangeOfBars(bar, bar), { left, bottom } = $("timeline").getBoundingClientRect();
    const lines = lanes.filter(({ bars }, i) => i === 0 || bars[bar]).map(({ name, unit, bars }) => `${name}: ${amount(unit, bars[bar])}`);
    tip.show("timeline", this.pointer ?? { clientX: left + this.xOf(range[0]), clientY: bottom - this.AXIS }, this.describe(range), ...lines);
  },

  // ---- The pointer ----

  begin(event, isSecond) {
    if (event.button !== 0 || this.isEmpty()) return;
    $("timeline").setPointerCapture(event.pointerId);
    this.drag = { start: this.timeAt(event), x: event.clientX, kept: isSecond ? view.ranges.slice(0, 1) : [], old: this.ranges };
  },

  // A drag of 2 pixels or less selects no range, and leaves only the ranges in `kept`.
  move(event) {
    this.pointer = event?.pointerType === "mouse" ? { clientX: event.clientX, clientY: event.clientY } : null;
    if (this.drag && event) {
      const { start, x, kept } = this.drag, now = this.timeAt(event);
      const isMeant = Math.abs(event.clientX - x) > 2 && now !== start;
      this.ranges = isMeant ? [...kept, [Math.min(start, now), Math.max(start, now)]] : kept;
      this.hasSnapped = false;
    }
    this.draw();
  },

  end(event) {
    if (!this.drag) return;
    this.move(event);
    const { old } = this.drag, picked = this.ranges;
    this.drag = null;
    this.ranges = old;
    // A touch is cancelled when the browser takes it for scrolling.
    if (event.type === "pointerup") pickRanges(picked);
    this.draw();
  },

  // ---- The keyboard ----

  press(event, isSecond) {
    const moves = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
    if (this.isEmpty() || event.altKey || !(event.key in moves || event.key === "Enter")) return;
    event.preventDefault();
    const last = this.data.bars.length - 1, { bar, start } = this.cursor ?? { bar: last, start: last };
    const next = Math.min(Math.max(bar + (moves[event.key] ?? 0), 0), last);
    this.pointer = null;
    this.cursor = { bar: next, start: event.shiftKey ? start : next };
    if (event.key === "Enter") pickRanges([...(isSecond ? view.ranges.slice(0, 1) : []), this.rangeOfBars(start, next)]);
    this.draw();
  },
};

