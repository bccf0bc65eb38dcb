// The controls, and where the data comes from: the page itself, or the agent that served it.

const TIMELINE_MS = 10000;
const app = { column: "self", state: null, round: 0, timer: 0, timelineAt: 0 };

const isPressed = (id) => $(id).getAttribute("aria-pressed") === "true";
const press = (id, on) => $(id).setAttribute("aria-pressed", on);

function showSearch() {
  const query = $("search").value, { profile } = flame;
  if (!profile) return;
  flame.matches = query ? matcher(query) : null;
  $("matched").textContent = query ? `${percent(profile.matchedShare(flame.matches))} matched` : "";
  showTop(profile, app.column, flame.matches);
  flame.layOut();
}

function show(after, before) {
  flame.profile = new Profile(after, before);
  showHealth();
  showSearch();
}

function entitle(title) {
  $("title").textContent = title;
  document.title = `${title} \u00b7 nanobee`;
}

// Adds options to a menu. None is ever removed, since changing them would close an open menu.
function offer(id, values) {
  for (const value of values) {
    const options = [...$(id).options];
    if (options.some((option) => option.value === value)) continue;
    $(id).add(new Option(value, value), options.find((option) => id === "service" && option.value > value));
  }
}

// ---- When the agent serves the page ----

function queryOf(range) {
  const parts = { type: $("type").value, service: $("service").value, from: range?.[0], to: range?.[1] };
  const encode = (value) => (typeof value === "number" ? (value / 1000).toFixed(3) : encodeURIComponent(value));
  return Object.entries(parts).flatMap(([name, value]) => (value ? `${name}=${encode(value)}` : [])).join("&");
}

// Builds an absolute URL: fetch refuses a relative URL if the page's address holds a token.
async function ask(route) {
  const reply = await fetch(new URL(route, location.origin + location.pathname));
  if (!reply.ok) throw new Error((await reply.text()).trim());
  return reply.json();
}

async function loadState() {
  const state = (app.state = await ask("api/state"));
  entitle(state.title);
  offer("type", state.types);
  offer("service", state.services);
  $("history").hidden = !state.has_store;
  showAccounts(state.stats);
}

async function loadTimeline() {
  const data = await ask(`api/timeline?${queryOf([$("span").value && `-${$("span").value}`])}`);
  if (timeline.drag) return;
  timeline.data = data;
  app.timelineAt = data.from_ms < data.to_ms ? Date.now() : 0;
  offer("type", data.types);
  offer("service", data.services);
  timeline.draw();
}

async function loadProfile(round) {
  const [after, before] = [...timeline.ranges].reverse(), query = queryOf(after);
  $("pprof").href = `profile.pb.gz?${query}`;
  $("folded").href = `profile.folded?${query}`;
  if (after) $("details").textContent = "Reading the store\u2026";
  const trees = [await ask(`api/tree?${query}`), before && (await ask(`api/tree?${queryOf(before)}`))];
  if (round === app.round) show(...trees);
}

// Reloads the data. `isNew` means that the user has changed the selection.
async function refresh(isNew) {
  const round = ++app.round;
  clearTimeout(app.timer);
  app.isOwed ||= isNew;
  try {
    if (isNew || !document.hidden) {
      await loadState();
      if (app.isOwed || (isPressed("live") && !timeline.drag)) await loadProfile(round);
      if (round === app.round) app.isOwed = false;
      if (app.state.has_store && Date.now() - app.timelineAt > TIMELINE_MS) await loadTimeline();
      $("trouble").textContent = "";
    }
  } catch (error) {
    $("trouble").textContent = `${error instanceof TypeError ? "nanobee has stopped, or is out of reach" : error.message} \u00b7 `;
  }
  if (round === app.round) app.timer = setTimeout(refresh, app.state?.refresh_ms ?? 1000);
}

function pickRanges(ranges) {
  timeline.ranges = ranges;
  timeline.drag = null;
  press("live", ranges.length === 0);
  if (ranges.length !== 1) press("compare", ranges.length === 2);
  timeline.draw();
  refresh(true);
}

function startServed() {
  for (const id of ["service", "downloads", "live", "agent"]) $(id).hidden = false;
  $("service").add(new Option("All services", ""));
  for (const id of ["service", "type", "span"]) {
    $(id).onchange = () => {
      app.timelineAt = 0;
      refresh(true);
    };
  }
  $("live").onclick = () => (isPressed("live") ? press("live", false) : pickRanges([]));
  $("compare").onclick = () => {
    press("compare", !isPressed("compare"));
    if (timeline.ranges.length === 2) pickRanges(timeline.ranges.slice(1));
  };
  $("timeline").onpointerdown = (event) => timeline.begin(event, event.shiftKey || isPressed("compare"));
  $("timeline").onpointermove = (event) => timeline.move(event);
  $("timeline").onlostpointercapture = (event) => {
    timeline.move(event);
    pickRanges(timeline.ranges);
  };
  refresh(true);
}

// ---- From a file ----

function startOffline({ title, trees, before }) {
  entitle(title);
  offer("type", trees.map((tree) => tree.type));
  $("type").hidden = trees.length < 2;
  $("type").onchange = () => show(trees[$("type").selectedIndex], before);
  show(trees[0], before);
}

// ---- In both cases ----

function invert(on) {
  press("upright", !on);
  press("inverted", on);
  flame.isInverted = on;
  if (flame.profile) flame.zoom(null);
}

function order(column) {
  app.column = column;
  press("by-self", column === "self");
  press("by-total", column === "total");
  showSearch();
}

function searchFor(query) {
  $("search").value = query;
  showSearch();
}

function redraw() {
  if (flame.profile) flame.layOut();
  if (!$("history").hidden) timeline.draw();
}

function onKey(event) {
  if (event.key === "/" && event.target !== $("search")) {
    event.preventDefault();
    $("search").select();
  } else if (event.key === "Escape" && $("search").value) {
    searchFor("");
  } else if (event.key === "Escape" && flame.profile) {
    flame.zoom(null);
  }
}

addEventListener("DOMContentLoaded", () => {
  $("upright").onclick = () => invert(false);
  $("inverted").onclick = () => invert(true);
  $("by-self").onclick = () => order("self");
  $("by-total").onclick = () => order("total");
  $("search").oninput = showSearch;
  $("rows").onpointerdown = (event) => {
    const name = event.target.closest("tr").lastChild.textContent;
    const exact = `^${name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
    searchFor($("search").value === exact ? "" : exact);
  };
  $("reset").onclick = () => flame.zoom(null);
  $("flame").onclick = (event) => flame.frameAt(event) && flame.zoom(flame.frameAt(event));
  $("flame").onmousemove = (event) => flame.hover(event);
  $("flame").onmouseleave = () => flame.hover(null);
  $("scroller").onscroll = () => flame.draw();
  addEventListener("keydown", onKey);
  dark.addEventListener("change", redraw);
  new ResizeObserver(() => requestAnimationFrame(redraw)).observe($("scroller"));
  if ($("data")) startOffline(JSON.parse($("data").textContent));
  else startServed();
});
