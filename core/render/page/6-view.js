// What the user has chosen to see. It lives in the URL's fragment, so that Back, a reload and a pasted
// link all give the same view. Every control calls `navigate`, and `showView` then does the rest.

const SPANS = ["15m", "1h", "6h", "1d", "7d"];

function parseView(fragment) {
  const given = new URLSearchParams(fragment.slice(1));
  const ranges = given.getAll("range").map((text) => text.split("-").map(Number));
  return {
    type: given.get("type") ?? "",
    service: given.get("service") ?? "",
    span: SPANS.includes(given.get("span")) ? given.get("span") : "",
    ranges: ranges.filter(([from, to]) => from >= 0 && from < to && to < 1e14).map((range) => range.slice(0, 2)).slice(0, 2),
    paused: given.has("paused"),
    inverted: given.has("inverted"),
    sort: given.get("sort") === "total" ? "total" : "self",
    search: given.get("search") ?? "",
    zoom: given.getAll("zoom"),
  };
}

function fragmentOf({ type, service, span, ranges, paused, inverted, sort, search, zoom }) {
  const plain = Object.entries({ type, service, span, paused: +paused, inverted: +inverted, sort: sort === "total" && sort, search });
  const lists = [...ranges.map((range) => ["range", range.join("-")]), ...zoom.map((key) => ["zoom", key])];
  return `#${new URLSearchParams([...plain.filter(([, value]) => value), ...lists])}`;
}

let view = parseView(location.hash);

// With `replaces`, as for a correction or a further letter of a search, Back skips the earlier view.
function navigate(changes, replaces) {
  const fragment = fragmentOf({ ...view, ...changes });
  if (fragment === fragmentOf(view)) return;
  view = parseView(fragment);
  if (replaces) location.replace(location.href.split("#")[0] + fragment);
  else location.hash = fragment;
  showView();
}

addEventListener("hashchange", () => {
  const next = parseView(location.hash);
  if (fragmentOf(next) === fragmentOf(view)) return;
  view = next;
  showView();
});

