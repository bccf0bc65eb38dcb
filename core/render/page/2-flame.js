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
  isInverted: false,
  matches: null,
  path: [], // the keys down to the frame that is zoomed to
  rows: [], // of boxes

  layOut() {
    const { profile } = this, width = $("scroller").clientWidth;
    let focus = this.isInverted ? profile.invertedRoot() : profile.root;
    this.rows = [];
    for (const key of this.path) {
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
      : profile.isComparison && !focus.parent ? "Red grew and blue shrank, as a share of the whole."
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
  },

  frameAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + $("scroller").scrollTop) / this.ROW)];
    return row?.find((box) => offsetX >= box.x && offsetX < box.x + box.width)?.frame;
  },

  zoom(frame) {
    for (this.path = []; frame?.parent; frame = frame.parent) this.path.unshift(frame.key);
    this.layOut();
    $("scroller").scrollTop = Math.min($("scroller").scrollTop, this.path.length * this.ROW);
  },

  hover(event) {
    const frame = event && this.frameAt(event), tip = $("tip"), { profile } = this;
    tip.hidden = !frame;
    $("flame").style.cursor = frame ? "pointer" : "";
    if (!frame) return;
    const self = this.isInverted ? "" : ` \u00b7 self ${profile.describe(frame.selves)}`;
    tip.replaceChildren(element("b", nameOf(frame.key)), profile.describe(frame.totals) + self);
    tip.style.left = "0";
    tip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8), 0)}px`;
    const below = event.clientY + 18;
    tip.style.top = `${below + tip.offsetHeight < innerHeight ? below : below - tip.offsetHeight - 30}px`;
  },
};

// Strings are appended as text nodes, so a name can never become markup.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

