// The store's samples over time. The user drags out one range to view, or two to compare. A button
// marks each incident, and picks the minute before it.

const timeline = {
  AXIS: 18,
  STEPS: [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400, 604800],
  data: null,
  ranges: [], // of Unix milliseconds; with two, the first is "before"
  drag: null,
  LEAD_UP_MS: 60000,

  xOf(ms) {
    return ((ms - this.data.from_ms) / (this.data.to_ms - this.data.from_ms)) * $("timeline").clientWidth;
  },

  timeAt({ clientX }) {
    const { left, width } = $("timeline").getBoundingClientRect();
    const part = Math.min(Math.max((clientX - left) / width, 0), 1);
    return Math.round(this.data.from_ms + part * (this.data.to_ms - this.data.from_ms));
  },

  label(ms) {
    const date = new Date(ms), isToday = date.toDateString() === new Date().toDateString();
    const day = isToday ? "" : `${date.toLocaleDateString(undefined, { month: "short", day: "numeric" })} `;
    return day + date.toTimeString().slice(0, 8);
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

  markIncidents(isEmpty) {
    const marks = (isEmpty ? [] : this.data.incidents).map(({ id, time_ms, kind, count, summary }) => {
      const mark = Object.assign(document.createElement("button"), { className: kind, textContent: kind });
      mark.title = `Incident ${id}, at ${this.label(time_ms)}${count > 1 ? `, ${count} times` : ""}: ${summary}`;
      const part = Math.min(Math.max(this.xOf(time_ms) / $("timeline").clientWidth, 0), 1);
      mark.classList.toggle("late", part > 0.9);
      mark.style.left = `${100 * part}%`;
      mark.onclick = () => pickRanges([[time_ms - this.LEAD_UP_MS, time_ms + 1]]);
      return mark;
    });
    $("incidents").replaceChildren(...marks);
  },

  draw() {
    const { clientWidth: width, clientHeight } = $("timeline"), height = clientHeight - this.AXIS;
    const pen = penFor($("timeline"), width, clientHeight);
    const text = this.ranges.map(([from, to]) => `${this.label(from)} to ${this.label(to)}`);
    const isEmpty = !this.data || this.data.from_ms >= this.data.to_ms;
    $("ranges").textContent =
      text.length === 2 ? `Before: ${text[0]} \u00b7 after: ${text[1]}`
      : (text[0] ?? (isEmpty ? "The store has nothing in this span yet." : "Drag out a range of the store."));
    this.markIncidents(isEmpty);
    if (isEmpty) return;

    const { bars } = this.data, most = Math.max(...bars), step = width / bars.length;
    pen.fillStyle = colour("--accent");
    bars.forEach((bar, i) => bar && pen.fillRect(i * step, height, Math.max(step - 1, 1), -1 - (bar / most) * (height - 4)));
    this.drawAxis(pen, width, height);
    this.ranges.forEach(([from, to], i) => {
      pen.fillStyle = pen.strokeStyle = colour(this.ranges.length < 2 ? "--text" : i ? "--grew" : "--shrank");
      const box = [this.xOf(from), 0.5, this.xOf(to) - this.xOf(from), height];
      pen.globalAlpha = 0.18;
      pen.fillRect(...box);
      pen.globalAlpha = 1;
      pen.strokeRect(...box);
    });
  },

  begin(event, isSecond) {
    if (event.button !== 0 || !(this.data?.from_ms < this.data?.to_ms)) return;
    $("timeline").setPointerCapture(event.pointerId);
    this.drag = { start: this.timeAt(event), x: event.clientX, kept: isSecond ? this.ranges.slice(0, 1) : [] };
  },

  // A drag of 2 pixels or less selects no range, and leaves only the ranges in `kept`.
  move(event) {
    if (!this.drag) return;
    const { start, x, kept } = this.drag, now = this.timeAt(event);
    const isMeant = Math.abs(event.clientX - x) > 2 && now !== start;
    this.ranges = isMeant ? [...kept, [Math.min(start, now), Math.max(start, now)]] : kept;
    this.draw();
  },
};

