// Zoom, search and hover for the flame graph that svg.c draws.
"use strict";
const MARGIN = 10, CHARACTER = 6.7;
const svg = document.documentElement;
const details = document.getElementById("details");
const summary = details.textContent;

// In document order: each frame comes before its callees, and after all that lies to its left.
const frames = Array.from(document.querySelectorAll("#frames g"), (element) => {
  const [depth, start, samples] = element.dataset.at.split(" ").map(Number);
  const [title, rect, text] = element.children;
  const name = title.textContent.replace(/ \([^(]*$/, "");
  return { element, rect, text, name, depth, start, samples, title: title.textContent };
});
const frameOf = new Map(frames.map((frame) => [frame.element, frame]));
let focus = frames[0];

function create(parent, namespace, tag, attributes) {
  const element = parent.appendChild(document.createElementNS(namespace, tag));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

const HTML = "http://www.w3.org/1999/xhtml";
const holder = create(svg, svg.namespaceURI, "foreignObject", { y: 7, width: 480, height: 28 });
const controls = create(holder, HTML, "div", { id: "controls" });
const matched = create(controls, HTML, "span", { id: "matched" });
const search = create(controls, HTML, "input", { id: "search", placeholder: "Search (/)" });
const reset = create(controls, HTML, "button", { id: "reset" });
reset.textContent = "Reset zoom";

function shorten(text, width) {
  const room = Math.floor((width - 6) / CHARACTER);
  if (room < 3) return "";
  const characters = Array.from(text);
  return characters.length <= room ? text : characters.slice(0, room - 1).join("") + "\u2026";
}

function pageWidth() {
  return Math.max(svg.getBoundingClientRect().width, 600);
}

function draw() {
  const full = pageWidth() - 2 * MARGIN;
  holder.setAttribute("x", MARGIN + full - 480);
  reset.disabled = focus === frames[0];
  for (const frame of frames) {
    const start = Math.max(frame.start, focus.start);
    const end = Math.min(frame.start + frame.samples, focus.start + focus.samples);
    const x = MARGIN + ((start - focus.start) * full) / focus.samples;
    const width = ((end - start) * full) / focus.samples;
    frame.element.classList.toggle("hidden", width <= 0);
    frame.element.classList.toggle("above", frame.depth < focus.depth);
    if (width <= 0) continue;
    frame.rect.setAttribute("x", x);
    frame.rect.setAttribute("width", width);
    frame.text.setAttribute("x", x + 3);
    frame.text.textContent = shorten(frame.name.replace(/_\[k\]$/, ""), width);
  }
}

function zoom(frame) {
  focus = frame;
  draw();
}

// Matches the query as plain text, and also as a regular expression if it is a valid one.
function matcher(query) {
  let pattern = null;
  try {
    if (!/^\[\w+\]$/.test(query)) pattern = new RegExp(query, "i"); // unless a mark, like [dropped]
  } catch {}
  const plain = query.toLowerCase();
  return (name) => query !== "" && (name.toLowerCase().includes(plain) || !!pattern?.test(name));
}

function highlight() {
  const matches = matcher(search.value);
  let samples = 0, countedTo = 0;
  for (const frame of frames) {
    const match = frame.depth > 0 && matches(frame.name);
    frame.element.classList.toggle("match", match);
    if (match && frame.start >= countedTo) {
      samples += frame.samples;
      countedTo = frame.start + frame.samples;
    }
  }
  const share = samples ? (100 * samples) / frames[0].samples : 0;
  matched.textContent = search.value ? `${share.toFixed(1)}% matched` : "";
}

svg.addEventListener("click", (event) => {
  const frame = frameOf.get(event.target.parentNode);
  if (frame) zoom(frame);
});
svg.addEventListener("mouseover", (event) => {
  const frame = frameOf.get(event.target.parentNode);
  const counts = frame?.title.slice(frame.name.length);
  const room = pageWidth() - 2 * MARGIN - (counts?.length ?? 0) * CHARACTER;
  details.textContent = frame ? shorten(frame.name, room) + counts : summary;
});
window.addEventListener("keydown", (event) => {
  const wantsSearch = event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey));
  if (wantsSearch && event.target !== search) {
    event.preventDefault();
    search.focus();
  } else if (event.key === "Escape") {
    search.value = "";
    highlight();
    zoom(frames[0]);
  }
});
search.addEventListener("input", highlight);
reset.addEventListener("click", () => zoom(frames[0]));
window.addEventListener("resize", draw);

svg.removeAttribute("viewBox");
svg.setAttribute("width", "100%");
draw();
