// The controls, and where the data comes from: the page itself, or the agent that served it.

const STATE_TIMEOUT_MS = 5000;
const TIMELINE_MS = 2000; // the least time between two readings of the timeline
const TIMELINE_LOAD = 0.05; // the most of the agent's time that those readings may take
const FIRST_SAMPLES_MS = 3000; // by when a new run has met the services that are busy

const app = {
  file: null, // the data of an .html file
  state: null,
  stored: null, // the latest timeline, for its services and types
  isGone: false,
  hasRestarted: false, // and the choice of a service has yet to be checked
  selection: null, // of the profile that is shown or is being loaded
  isLoaded: false,
  timelineQuery: null,
  timelineDue: 0,
  round: 0,
  timer: 0,
};

const isPressed = (id) => $(id).getAttribute("aria-pressed") === "true";
const press = (id, on) => $(id).setAttribute("aria-pressed", !!on);

function entitle(title) {
  $("title").textContent = title;
  document.title = `${title} \u00b7 nanobee`;
}

// Changes only the options that differ, since replacing one would close an open menu.
function offer(id, values) {
  for (const option of [...$(id).options]) if (!values.includes(option.value)) option.remove();
  values.forEach((value, i) => {
    if ($(id).options[i]?.value !== value) $(id).add([...$(id).options].find((it) => it.value === value) ?? new Option(value || "All services", value), i);
  });
}

function showProfile() {
  const { profile } = flame;
  flame.matches = profile && view.search ? matcher(view.search, profile) : null;
  $("matched").textContent = flame.matches ? `${percent(profile.matchedShare(flame.matches))} matched` : "";
  for (const id of ["pprof", "folded"]) $(id).setAttribute("aria-disabled", !profile);
  $("rates").hidden = !profile?.hasMixedRates;
  showTop(profile, flame.matches);
  showHealth();
  if (profile) flame.layOut();
}

function showNothing(message) {
  flame.clear(message);
  showProfile();
}

function showControls() {
  const isLive = app.state?.stats && !view.paused && view.ranges.length === 0;
  press("upright", !view.inverted);
  press("inverted", view.inverted);
  press("by-self", view.sort === "self");
  press("by-total", view.sort === "total");
  press("live", !app.isGone && (app.state?.stats ? isLive : view.ranges.length === 0));
  $("live").textContent = app.isGone ? "Stopped" : app.state?.stats === null ? "Whole store" : "Live";
  if ($("search").value !== view.search) $("search").value = view.search;
  for (const id of ["service", "span"]) $(id).value = view[id];
  $("type").value = view.type || $("type").options[0]?.value;
}

// A picture is never left under the labels of another selection.
function showView() {
  const selection = JSON.stringify([view.type, view.service, view.ranges]);
  const isNew = selection !== app.selection;
  app.selection = selection;
  showControls();
  if (isNew && app.file) {
    const { trees, before, scale } = app.file;
    flame.profile = new Profile(trees.find(({ type }) => type === view.type) ?? trees[0], before, scale);
  } else if (isNew) {
    app.isLoaded = timeline.hasSnapped = false;
    timeline.ranges = view.ranges;
    if (view.ranges.length !== 1) press("compare", view.ranges.length === 2);
    flame.clear(app.isGone ? "No data, since nanobee is out of reach." : "Loading\u2026");
  }
  showProfile();
  if (app.file) return;
  const hasNewTimeline = app.timelineQuery !== timelineQuery();
  if (hasNewTimeline) forgetTimeline();
  timeline.draw();
  if (isNew || hasNewTimeline) refresh(true);
}

// ---- When the agent serves the page ----

function queryOf(range) {
  const parts = { type: view.type, service: view.service, from: range?.[0], to: range?.[1] };
  const encode = (value) => (typeof value === "number" ? (value / 1000).toFixed(3) : encodeURIComponent(value));
  return Object.entries(parts).flatMap(([name, value]) => (value ? `${name}=${encode(value)}` : [])).join("&");
}

const timelineQuery = () => queryOf([view.span && `-${view.span}`]);

function forgetTimeline() {
  Object.assign(app, { timelineQuery: timelineQuery(), timelineDue: 0 });
  timeline.data = timeline.drag = null;
}

// Builds an absolute URL: fetch refuses a relative URL if the page's address holds a token.
async function ask(route, options) {
  const reply = await fetch(new URL(route, location.origin + location.pathname), options);
  if (!reply.ok) throw new Error((await reply.text()).trim());
  return reply.json();
}

// Offers what the run and its store have, and replaces a choice that neither has. After a restart, a
// live view does not keep a choice that only the store has.
function offerChoices() {
  const { state } = app, stored = app.stored ?? { types: [], services: [] };
  const services = [...new Set([...state.services, ...stored.services])].sort(), types = [...new Set([...state.types, ...stored.types])];
  const knowsRun = !state.stats || state.services.length > 0 || state.stats.duration_ms > FIRST_SAMPLES_MS;
  const knowsStore = !state.has_store || !!app.stored, mustRun = app.hasRestarted && !!state.stats && view.ranges.length === 0;
  const changes = {};
  if (view.type && (mustRun ? !state.types.includes(view.type) : knowsStore && !types.includes(view.type))) changes.type = "";
  if (view.service && knowsRun && (mustRun ? !state.services.includes(view.service) : knowsStore && !services.includes(view.service))) changes.service = "";
  if (!state.has_store && view.ranges.length > 0) changes.ranges = [];
  app.hasRestarted &&= !knowsRun;
  const chosen = { ...view, ...changes };
  offer("type", [...new Set([...types, chosen.type].filter(Boolean))]);
  offer("service", [...new Set(["", ...services, chosen.service])]);
  navigate(changes, true);
  showControls();
}

async function loadState() {
  const state = await ask("api/state", { signal: AbortSignal.timeout(STATE_TIMEOUT_MS) });
  if (app.state && state.run !== app.state.run) {
    Object.assign(app, { hasRestarted: true, isLoaded: false, stored: null });
    forgetTimeline();
  }
  app.state = state;
  app.isGone = false;
  entitle(state.title);
  $("history").hidden = !state.has_store;
  $("agent").hidden = !state.stats;
  if (state.stats) showAccounts(state.stats);
  offerChoices();
}

async function loadTimeline() {
  const query = app.timelineQuery, start = Date.now();
  const data = await ask(`api/timeline?${query}`);
  if (timeline.drag || query !== app.timelineQuery) return;
  timeline.data = app.stored = data;
  app.timelineDue = timeline.isEmpty() ? 0 : Date.now() + Math.max(TIMELINE_MS, (Date.now() - start) / TIMELINE_LOAD);
  timeline.draw();
  offerChoices();
}

// Every type but CPU time is recorded by whole windows, so a range snaps to those that it touches. An
// empty range within bars that are not empty snaps to those bars.
async function loadRange(range) {
  let result;
  for (const wanted of [range, timeline.barsAround(range)].filter(Boolean)) {
    const { from_ms, to_ms } = $("type").value === "cpu" ? {} : await ask(`api/windows?${queryOf(wanted)}`);
    const snapped = from_ms < to_ms ? [from_ms, to_ms] : wanted, tree = await ask(`api/tree?${queryOf(snapped)}`);
    if (tree.frames.length > 0) return { tree, range: snapped };
    result ??= { tree, range };
  }
  return result;
}

async function loadProfile(round) {
  const sides = [];
  for (const range of view.ranges) sides.push(await loadRange(range));
  const [after, before] = sides.length ? [...sides].reverse() : [{ tree: await ask(`api/tree?${queryOf()}`) }];
  if (round !== app.round) return;
  app.isLoaded = true;
  $("pprof").href = `profile.pb.gz?${queryOf(after.range)}`;
  $("folded").href = `profile.folded?${queryOf(after.range)}`;
  if (!timeline.drag) timeline.ranges = sides.map(({ range }) => range);
  timeline.hasSnapped = !timeline.drag && timeline.ranges.join() !== view.ranges.join();
  timeline.draw();
  const empty = ["before", "after"].filter((_, i) => before && sides[i].tree.frames.length === 0);
  if (empty.length > 0) return showNothing(`The range ${empty.join(" is empty, and the range ")} is empty, so there is nothing to compare.`);
  flame.profile = new Profile(after.tree, before?.tree);
  showProfile();
}

async function load(round) {
  await loadState();
  const wantsTimeline = () => round === app.round && app.state.has_store && Date.now() >= app.timelineDue;
  if (view.ranges.length > 0 && !timeline.data && wantsTimeline()) await loadTimeline();
  if (round === app.round && (!app.isLoaded || (isPressed("live") && app.state.stats && !timeline.drag))) await loadProfile(round);
  if (wantsTimeline()) await loadTimeline();
}

// Reloads the data. `isNew` means that the user has changed the selection.
async function refresh(isNew) {
  const round = ++app.round;
  let trouble = "";
  clearTimeout(app.timer);
  try {
    if (isNew || !document.hidden) await load(round);
    else trouble = $("trouble").textContent;
  } catch (error) {
    app.isGone = error instanceof TypeError || error instanceof DOMException;
    trouble = app.isGone ? "nanobee has stopped, or is out of reach. The page goes on when it is back." : error.message;
    // A link may name a type that this agent does not know.
    if (!app.isGone && view.type && !app.state?.types.includes(view.type)) navigate({ type: "" }, true);
  }
  if (round !== app.round) return;
  if (trouble && !app.isLoaded) showNothing(app.isGone ? "No data, since nanobee is out of reach." : "No data.");
  if ($("trouble").textContent !== trouble) $("trouble").textContent = trouble;
  showControls();
  app.timer = setTimeout(refresh, app.state?.refresh_ms ?? 1000);
}

const pickRanges = (ranges) => navigate({ ranges, paused: false });

function startServed() {
  for (const id of ["service", "downloads", "live"]) $(id).hidden = false;
  for (const id of ["service", "span"]) $(id).onchange = () => navigate({ [id]: $(id).value });
  $("live").onclick = () => navigate({ ranges: [], paused: isPressed("live") && !!app.state?.stats });
  $("compare").onclick = () => {
    press("compare", !isPressed("compare"));
    if (view.ranges.length === 2) pickRanges(view.ranges.slice(1));
  };
  $("pprof").onclick = (event) => download(event, "pb.gz", pprofOf);
  $("folded").onclick = (event) => download(event, "folded", foldedOf);
  Object.assign($("timeline"), {
    onpointerdown: (event) => timeline.begin(event, event.shiftKey || isPressed("compare")),
    onpointermove: (event) => timeline.move(event),
    onpointerleave: () => timeline.move(null),
    onpointerup: (event) => timeline.end(event),
    onpointercancel: (event) => timeline.end(event),
    onkeydown: (event) => timeline.press(event, isPressed("compare")),
    onblur: () => timeline.draw(),
  });
}

// ---- From a file ----

function startOffline(data) {
  app.file = data;
  entitle(data.title);
  offer("type", data.trees.map((tree) => tree.type));
  $("type").hidden = data.trees.length < 2;
  if (!data.trees.some(({ type }) => type === view.type)) view.type = "";
}

// ---- In both cases ----

function redraw() {
  if (flame.profile) flame.layOut();
  if (!$("history").hidden) timeline.draw();
}

function onKey(event) {
  if (event.key === "/" && event.target !== $("search")) {
    event.preventDefault();
    $("search").select();
  } else if (event.key === "Escape" && view.search) {
    navigate({ search: "" });
  } else if (event.key === "Escape") {
    flame.zoom(null);
  }
}

addEventListener("DOMContentLoaded", () => {
  $("type").onchange = () => navigate({ type: $("type").value });
  $("upright").onclick = () => navigate({ inverted: false, zoom: [] });
  $("inverted").onclick = () => navigate({ inverted: true, zoom: [] });
  $("by-self").onclick = () => navigate({ sort: "self" });
  $("by-total").onclick = () => navigate({ sort: "total" });
  $("search").oninput = () => navigate({ search: $("search").value }, !!view.search);
  $("rows").onclick = (event) => pickRow(event.target.closest("tr"));
  $("rows").onkeydown = pressInTable;
  $("reset").onclick = () => {
    flame.zoom(null);
    $("flame").focus();
  };
  Object.assign($("flame"), {
    onclick: (event) => flame.frameAt(event) && flame.zoom(flame.frameAt(event)),
    onpointermove: (event) => flame.hover(event.pointerType === "touch" ? null : event),
    onpointerleave: () => flame.hover(null),
    onkeydown: (event) => flame.press(event),
    onfocus: () => flame.draw(),
    onblur: () => flame.draw(),
  });
  $("scroller").onscroll = () => flame.draw();
  addEventListener("keydown", onKey);
  dark.addEventListener("change", redraw);
  new ResizeObserver(() => requestAnimationFrame(redraw)).observe($("scroller"));
  if ($("data")) startOffline(JSON.parse($("data").textContent));
  else startServed();
  showView();
});
