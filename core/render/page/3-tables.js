// The table of top functions, and the agent's own statistics.

const TOP_ROWS = 200;

// A function keeps its row from one refresh to the next, so that a click or the keyboard's focus is
// not lost.
let topRows = new Map();

function fillRow(row, profile, entry, most) {
  const [self, total, value, name] = row.cells;
  for (const [cell, counts] of [[self, entry.selves], [total, entry.totals]]) {
    const change = profile.change(counts);
    cell.textContent = profile.isComparison ? points(change) : profile.percent(counts, 0);
    cell.title = profile.describe(counts);
    cell.className = !profile.isComparison || Math.abs(change) < 0.0005 ? "" : change > 0 ? "grew" : "shrank";
  }
  value.textContent = profile.isComparison ? "" : shortAmount(profile.unit, entry.selves[0]);
  name.style.setProperty("--share", percent(entry[view.sort] / most));
  row.setAttribute("aria-selected", view.search === quoted(entry.key));
}

function newRow(key) {
  const name = Object.assign(element("td", nameOf(key)), { title: nameOf(key) });
  return Object.assign(element("tr", element("td"), element("td"), element("td"), name), { key, tabIndex: -1 });
}

// Lists the top functions in the order of --top; in a comparison, by how far each has moved.
function topEntries(profile, matches) {
  const size = (counts) => (profile.isComparison ? Math.abs(profile.change(counts)) : counts[0]);
  const other = view.sort === "self" ? "total" : "self";
  const entries = [];
  for (const entry of profile.functions.values()) {
    const isListed = kindOf(entry.key) !== "group" || entry.selves[0] || entry.selves[1];
    if (isListed && (!matches || matches(entry.key))) entries.push({ ...entry, self: size(entry.selves), total: size(entry.totals) });
  }
  const byName = (a, b) => (a.key.slice(1) < b.key.slice(1) ? -1 : 1);
  return entries.sort((a, b) => b[view.sort] - a[view.sort] || b[other] - a[other] || byName(a, b)).slice(0, TOP_ROWS);
}

function showTop(profile, matches) {
  const entries = profile ? topEntries(profile, matches) : [], body = $("rows"), focused = document.activeElement;
  const hadFocus = body.contains(focused), old = topRows;
  topRows = new Map(entries.map(({ key }) => [key, old.get(key) ?? newRow(key)]));
  for (const [key, row] of old) if (!topRows.has(key)) row.remove();
  entries.forEach((entry, i) => {
    const row = topRows.get(entry.key);
    fillRow(row, profile, entry, entries[0][view.sort] || 1);
    if (body.rows[i] !== row) body.insertBefore(row, body.rows[i] ?? null);
  });
  $("amount").textContent = !profile || profile.isComparison ? "" : profile.type === "cpu" ? "Samples" : "Amount";
  const current = hadFocus && body.contains(focused) ? focused : body.rows[0];
  for (const row of body.rows) row.tabIndex = row === current ? 0 : -1;
  if (hadFocus && document.activeElement !== current) current?.focus({ preventScroll: true });
}

function pickRow(row) {
  if (row) navigate({ search: view.search === quoted(row.key) ? "" : quoted(row.key) });
}

function pressInTable(event) {
  const row = event.target.closest("tr"), { rows } = $("rows");
  const targets = { ArrowUp: row.previousSibling, ArrowDown: row.nextSibling, Home: rows[0], End: rows[rows.length - 1] };
  if (event.key === "Enter" || event.key === " ") pickRow(row);
  else if (event.key in targets) Object.assign(targets[event.key] ?? row, { tabIndex: 0 }).focus();
  else return;
  event.preventDefault();
  if (document.activeElement !== row) row.tabIndex = -1;
}

const sumOf = (figures) => Object.values(figures).reduce((a, b) => a + b, 0);

function accountTable(caption, figures, format) {
  const rows = Object.entries(figures).filter(([, value]) => value > 0);
  const row = ([name, value]) => element("tr", element("td", name.replaceAll("_", " ")), element("td", format(value)));
  return element("table", element("caption", caption), ...(rows.length ? rows.map(row) : [element("tr", element("td", "none"))]));
}

// The percentages come from the profile that is shown, so that they agree with its frames.
function showHealth() {
  if (!app.state?.stats) return;
  const { duration_ms, samples, memory } = app.state.stats, lost = sumOf(samples.dropped);
  const shareOf = (mark) => flame.profile?.matchedShare((key) => kindOf(key) === "mark" && nameOf(key) === mark) ?? 0;
  const warning = (text, amount) => Object.assign(element("span", text), { className: amount ? "grew" : "" });
  $("health").replaceChildren(
    `${count(samples.taken)} samples in ${count(Math.round(duration_ms / 1000))} s \u00b7 `,
    warning(`${count(lost)} lost`, lost),
    ` \u00b7 of this profile, ${percent(shareOf("[truncated]"))} [truncated] and `,
    warning(`${percent(shareOf("[dropped]"))} [dropped]`, shareOf("[dropped]")),
    ` \u00b7 ${bytes(sumOf(memory.plan_bytes))} of memory`,
  );
}

function showAccounts({ samples, stacks, memory }) {
  const full = Object.entries(memory.high_water).map(([name, gauge]) => [name, gauge.overflows]);
  showHealth();
  $("accounts").replaceChildren(
    accountTable("Samples lost", samples.dropped, count),
    accountTable("Stacks truncated", stacks.truncated, count),
    accountTable("Times a table was full", Object.fromEntries(full), count),
    accountTable("Memory", memory.plan_bytes, bytes),
  );
}

