// The flame graph, on a canvas that is only as tall as its viewport. Neighbouring frames under 1.5
// pixels wide are drawn as one sliver, so the work depends on the screen's size, not the profile's.

const $ = (id) => document.getElementById(id);
const dark = matchMedia("(prefers-color-scheme: dark)");
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

// Sizes the canvas for the screen's pixels, which also clears it.
function penFor(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = "middle";
  return pen;
}

// For each kind of frame: hue, range of hues, saturation, and lightness in light and in dark mode.
const SHADES = {
  user: [22, 24, 88, 70, 58],
  kernel: [196, 18, 62, 75, 62],
  python: [95, 40, 45, 70, 55],
  mark: [348, 0, 45, 80, 68],
  group: [42, 0, 12, 84, 62],
};

function shadeOf(key) {
  let hash = 0;
  for (let i = 0; i < key.length; i++) hash = Math.imul(hash ^ key.charCodeAt(i), 0x9e3779b1);
  const [hue, range, saturation, day, night] = SHADES[kindOf(key)];
  return `hsl(${hue + ((hash >>> 24) * range) / 256} ${saturation - 14 * dark.matches}% ${dark.matches ? night : day}%)`;
}

// The 0.02 keeps a few samples' difference in a thin frame pale, as NOISE does in difference_svg.c.
function shadeOfChange(change, width) {
  const strength = Math.min(Math.abs(change) / (width + 0.02) / 0.4, 1);
  const lightness = dark.matches ? 66 : 90 - 22 * strength;
  return `hsl(${change > 0 ? 5 : 215} ${90 * Math.sqrt(strength)}% ${lightness}%)`;
}

const flame = {
  ROW: 19,
  profile: null,
  matches: null,
  rows: [], // of boxes
  pointer: null, // where the mouse is, while it is over the graph
  cursor: [], // the keys down to the frame that the keyboard has reached

  clear(message) {
    this.profile = this.focus = null;
    this.rows = [];
    $("extent").style.height = "0";
    $("details").textContent = message;
    this.draw();
  },

  layOut() {
    const { profile } = this, width = $("scroller").clientWidth;
    let focus = view.inverted ? profile.invertedRoot() : profile.root;
    this.rows = [];
    for (const key of view.zoom) {
      const next = profile.childrenOf(focus).find((child) => child.key === key);
      if (!next) break;
      this.rows.push([{ frame: focus, x: 0, width, isAbove: true }]);
      focus = next;
    }
    this.focus = focus;
    if (focus.width > 0) this.place(focus, 0, width / focus.width);
    $("extent").style.height = `${this.rows.length * this.ROW}px`;
    $("reset").disabled = !focus.parent;
    $("details").textContent =
      focus.width === 0 ? "No samples."
      : profile.isComparison && !focus.parent ? `Red grew and blue shrank, ${profile.isAbsolute ? "in percent of the old total" : "as a share of the whole"}.`
      : `${nameOf(focus.key)}: ${profile.describe(focus.totals)}`;
    this.draw();
  },

  place(frame, x, scale) {
    (this.rows[frame.depth] ??= []).push({ frame, x, width: frame.width * scale });
    let sliver = null;
    for (const child of this.profile.childrenOf(frame)) {
      const width = child.width * scale;
      if (width >= 1.5) {
        sliver = null;
        this.place(child, x, scale);
      } else {
        if (!sliver) (this.rows[child.depth] ??= []).push((sliver = { x, width: 0 }));
        sliver.width += width;
      }
      x += width;
    }
  },

  drawBox(pen, { frame, x, width, isAbove }, y, character) {
    const isMatch = frame?.parent && this.matches?.(frame.key);
    pen.globalAlpha = !frame || isAbove || (this.matches && !isMatch) ? 0.45 : 1;
    pen.fillStyle =
      !frame ? "#999"
      : isMatch ? "#d78df2"
      : this.profile.isComparison ? shadeOfChange(this.profile.change(frame.totals), frame.width)
      : shadeOf(frame.key);
    pen.fillRect(x, y, width > 3 ? width - 1 : width, this.ROW - 1);
    const room = Math.floor((width - 8) / character);
    if (!frame || room < 3) return;
    const name = frame.key.slice(1);
    pen.fillStyle = pen.globalAlpha < 1 && dark.matches ? "#fff" : "#1b1811";
    pen.globalAlpha = pen.globalAlpha < 1 ? 0.8 : 1;
    pen.fillText(name.length > room ? `${name.slice(0, room - 1)}\u2026` : name, x + 4, y + this.ROW / 2, width - 6);
  },

  draw() {
    const { clientWidth, clientHeight, scrollTop } = $("scroller");
    const height = Math.min(clientHeight, this.rows.length * this.ROW);
    const pen = penFor($("flame"), clientWidth, height);
    $("flame").style.height = `${height}px`;
    pen.font = `11px ${colour("--mono")}`;
    const character = pen.measureText("m").width;
    for (let row = Math.floor(scrollTop / this.ROW); row * this.ROW < scrollTop + height; row++)
      for (const box of this.rows[row] ?? []) this.drawBox(pen, box, row * this.ROW - scrollTop, character);
    const box = $("flame").matches(":focus-visible") && this.cursorBox();
    if (box) {
      pen.globalAlpha = 1;
      pen.lineWidth = 2;
      pen.strokeStyle = colour("--text");
      pen.strokeRect(box.x + 1, box.frame.depth * this.ROW - scrollTop + 1, Math.max(box.width - 3, 1), this.ROW - 3);
    }
    this.showTip(box);
  },

  frameAt({ clientX, clientY }) {
    const { left, top } = $("flame").getBoundingClientRect(), x = clientX - left;
    const row = this.rows[Math.floor((clientY - top + $("scroller").scrollTop) / this.ROW)];
    return row?.find((box) => x >= box.x && x < box.x + box.width)?.frame;
  },

  pathOf(frame) {
    return frame?.parent ? [...this.pathOf(frame.parent), frame.key] : [];
  },

  zoom(frame) {
    this.cursor = this.pathOf(frame);
    navigate({ zoom: this.cursor });
    $("scroller").scrollTop = Math.min($("scroller").scrollTop, this.cursor.length * this.ROW);
  },

  // Describes the frame under the mouse, or else the keyboard's. Every drawing calls this.
  showTip(box) {
    const { left, top } = $("flame").getBoundingClientRect(), { profile } = this;
    const frame = this.pointer ? this.frameAt(this.pointer) : box?.frame;
    $("flame").style.cursor = frame ? "pointer" : "";
    if (!frame) return tip.hide("flame");
    const self = view.inverted ? "" : ` \u00b7 self ${profile.describe(frame.selves)}`;
    const place = this.pointer ?? { clientX: left + box.x, clientY: top + (frame.depth + 0.5) * this.ROW - $("scroller").scrollTop };
    tip.show("flame", place, nameOf(frame.key), profile.describe(frame.totals) + self);
  },

  hover(event) {
    this.pointer = event && { clientX: event.clientX, clientY: event.clientY };
    this.showTip();
  },

  // Returns the box of the keyboard's frame, or of its nearest caller that is still drawn.
  cursorBox() {
    let box = this.rows[0]?.[0];
    for (const key of this.cursor) {
      const next = box && this.rows[box.frame.depth + 1]?.find(({ frame }) => frame?.parent === box.frame && frame.key === key);
      if (!next) break;
      box = next;
    }
    return box;
  },

  press(event) {
    const box = this.cursorBox();
    if (!box) return;
    const { frame } = box, beside = this.rows[frame.depth].filter((it) => it.frame);
    const callees = (this.rows[frame.depth + 1] ?? []).filter((it) => it.frame?.parent === frame);
    const targets = {
      ArrowUp: frame.parent,
      ArrowDown: callees.sort((a, b) => b.width - a.width)[0]?.frame,
      ArrowLeft: beside[beside.indexOf(box) - 1]?.frame,
      ArrowRight: beside[beside.indexOf(box) + 1]?.frame,
      Enter: frame,
    };
    if (!(event.key in targets) || event.altKey) return;
    event.preventDefault();
    this.pointer = null;
    this.cursor = this.pathOf(targets[event.key] ?? frame);
    if (event.key === "Enter") this.zoom(frame);
    const y = this.cursor.length * this.ROW, { scrollTop, clientHeight } = $("scroller");
    $("scroller").scrollTop = Math.min(y, Math.max(scrollTop, y + this.ROW - clientHeight));
    this.draw();
  },
};

// The one tooltip. Only its latest owner can hide it.
const tip = {
  owner: null,

  show(owner, { clientX, clientY }, title, ...lines) {
    const box = $("tip");
    this.owner = owner;
    box.hidden = false;
    box.replaceChildren(element("b", title), ...lines.map((line) => element("div", line)));
    box.style.left = "0";
    box.style.left = `${Math.max(Math.min(clientX + 14, innerWidth - box.offsetWidth - 8), 0)}px`;
    const below = clientY + 18;
    box.style.top = `${below + box.offsetHeight < innerHeight ? below : below - box.offsetHeight - 30}px`;
  },

  hide(owner) {
    if (owner === this.owner) $("tip").hidden = true;
  },
};

// Strings are appended as text nodes, so a name can never become markup.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

