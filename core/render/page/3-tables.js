// The table of top functions, and the agent's own statistics.

const TOP_ROWS = 200;

function topRow(profile, entry, column, most) {
  const figure = (counts) => {
    const change = profile.change(counts);
    const cell = element("td", profile.isComparison ? points(change) : percent(profile.share(counts, 0)));
    cell.title = profile.describe(counts);
    if (profile.isComparison && Math.abs(change) >= 0.0005) cell.className = change > 0 ? "grew" : "shrank";
    return cell;
  };
  const name = element("td", nameOf(entry.key));
  name.title = nameOf(entry.key);
  name.style.setProperty("--share", percent(entry[column] / most));
  return element("tr", figure(entry.selves), figure(entry.totals), name);
}

// Lists the top functions by `column`; in a comparison, by how far each has moved.
function showTop(profile, column, matches) {
  const size = (counts) => (profile.isComparison ? Math.abs(profile.change(counts)) : counts[0]);
  const other = column === "self" ? "total" : "self";
  const entries = [];
  for (const entry of profile.functions.values()) {
    if (kindOf(entry.key) !== "group" && (!matches || matches(entry.key)))
      entries.push({ ...entry, self: size(entry.selves), total: size(entry.totals) });
  }
  entries.sort((a, b) => b[column] - a[column] || b[other] - a[other]);
  const most = entries[0]?.[column] || 1;
  $("rows").replaceChildren(...entries.slice(0, TOP_ROWS).map((entry) => topRow(profile, entry, column, most)));
}

const sumOf = (figures) => Object.values(figures).reduce((a, b) => a + b, 0);

function accountTable(caption, figures, format) {
  const rows = Object.entries(figures).filter(([, value]) => value > 0);
  const row = ([name, value]) => element("tr", element("td", name.replaceAll("_", " ")), element("td", format(value)));
  return element("table", element("caption", caption), ...(rows.length ? rows.map(row) : [element("tr", element("td", "none"))]));
}

// The percentages come from the profile that is shown, so that they agree with its frames.
function showHealth() {
  if (!app.state) return;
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

