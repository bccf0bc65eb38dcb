// A profile as a call tree. A frame's key is a digit for its kind, and then its name. In `totals`
// and `selves`, index 0 is the profile, and index 1 is the profile that it is compared with.
// `width` sums the frame's fractions of both, so that what has gone is still seen.

const KINDS = ["user", "kernel", "mark", "group", "user", "user", "python"];
const kindOf = (key) => KINDS[key[0]];
const nameOf = (key) => key.slice(1) + (kindOf(key) === "kernel" ? "_[k]" : "");

function newFrame(key, parent) {
  const depth = parent ? parent.depth + 1 : 0;
  return { key, parent, depth, totals: [0, 0], selves: [0, 0], width: 0, children: new Map() };
}

function childOf(parent, key) {
  let child = parent.children.get(key);
  if (!child) parent.children.set(key, (child = newFrame(key, parent)));
  return child;
}

function addSide(root, side, { names, frames }) {
  const path = [root];
  for (let i = 0; i < frames.length; i += 3) {
    const depth = frames[i], total = frames[i + 2], parent = path[depth - 1];
    const frame = (path[depth] = childOf(parent, names[frames[i + 1]]));
    frame.totals[side] += total;
    frame.selves[side] += total;
    if (depth > 1) parent.selves[side] -= total;
    else root.totals[side] += total;
  }
}

class Profile {
  // With a `scale`, amounts are compared: one unit after is worth that many units before.
  constructor(after, before, scale) {
    this.type = after.type;
    this.unit = after.unit; // "bytes", "microseconds", or the noun for what is counted
    this.frequency = after.frequency_hz;
    this.hasMixedRates = !!(after.has_mixed_rates || before?.has_mixed_rates);
    this.isComparison = !!before;
    this.isAbsolute = !!scale;
    this.root = newFrame("3all", null);
    this.functions = new Map();
    [after, before].forEach((tree, side) => {
      if (!tree) return;
      addSide(this.root, side, tree);
      this.addFunctions(side, tree);
    });
    const [afterTotal, beforeTotal] = this.root.totals;
    this.wholes = [(scale ? beforeTotal / scale : afterTotal) || 1, beforeTotal || 1];
    this.leaves = [];
    this.survey(this.root);
  }

  // The functions' counts come with the tree, and include the frames that it has folded.
  addFunctions(side, { names, counts }) {
    names.forEach((key, i) => {
      if (!counts[2 * i + 1] && !counts[2 * i]) return;
      if (!this.functions.has(key)) this.functions.set(key, { key, totals: [0, 0], selves: [0, 0] });
      this.functions.get(key).selves[side] = counts[2 * i];
      this.functions.get(key).totals[side] = counts[2 * i + 1];
    });
  }

  share(counts, side) {
    return counts[side] / this.wholes[side];
  }

  // It is worked out and rounded as --top does it.
  percent(counts, side) {
    return `${fixed((100 * counts[side]) / this.wholes[side], 1)}%`;
  }

  change(counts) {
    return this.share(counts, 0) - this.share(counts, 1);
  }

  widthOf(counts) {
    return this.share(counts, 0) + this.share(counts, 1);
  }

  // Every wait ends in the scheduler, so for all types but CPU, self counts go to the leaf user
  // frame.
  ownerOf(frame) {
    while (this.type !== "cpu" && frame.depth > 1 && kindOf(frame.key) === "kernel") frame = frame.parent;
    return frame;
  }

  survey(frame) {
    if (frame.selves[0] || frame.selves[1]) this.leaves.push({ at: this.ownerOf(frame), counts: frame.selves });
    frame.width = this.widthOf(frame.totals);
    for (const child of frame.children.values()) this.survey(child);
  }

  // The inverted tree would be far larger, so a frame's callers are only found when they are
  // needed.
  invertedRoot() {
    const { totals, width } = this.root;
    return (this.inverse ??= { ...newFrame("3all", null), totals, width, pending: this.leaves });
  }

  expand(frame) {
    for (const { at, counts } of frame.pending) {
      const sums = at.parent ? childOf(frame, at.key).totals : frame.selves;
      sums[0] += counts[0];
      sums[1] += counts[1];
      if (at.parent) (frame.children.get(at.key).pending ??= []).push({ at: at.parent, counts });
    }
    for (const child of frame.children.values()) child.width = this.widthOf(child.totals);
    frame.pending = null;
  }

  // Sorts by name, so that nothing jumps in a live graph. The inverted graph has the widest first.
  childrenOf(frame) {
    if (frame.sorted) return frame.sorted;
    const isInverted = !!frame.pending;
    if (isInverted) this.expand(frame);
    const byName = (a, b) => (a.key.slice(1) < b.key.slice(1) ? -1 : 1);
    return (frame.sorted = [...frame.children.values()].sort(isInverted ? (a, b) => b.width - a.width : byName));
  }

  // Returns the fraction of the samples that have a matching frame.
  matchedShare(matches) {
    const sum = (frame) => {
      if (frame.parent && matches(frame.key)) return frame.totals[0];
      let total = 0;
      for (const child of frame.children.values()) total += sum(child);
      return total;
    };
    return this.share([sum(this.root)], 0);
  }

  describe(counts) {
    if (!this.isComparison) return `${amount(this.unit, counts[0])}, ${this.percent(counts, 0)}`;
    return `${this.percent(counts, 1)} \u2192 ${this.percent(counts, 0)} (${points(this.change(counts))})`;
  }
}

const count = (value) => value.toLocaleString("en");
const percent = (share) => `${fixed(100 * share, 1)}%`;
const points = (change) => (change < 0 ? "\u2212" : "+") + fixed(Math.abs(100 * change), 1);
const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const duration = (microseconds) => scaled(microseconds, 1000, ["\u00b5s", "ms", "s"]);
const shortAmount = (unit, value) => (unit === "microseconds" ? duration(value) : unit === "bytes" ? bytes(value) : `${value}`);

function amount(unit, value) {
  if (unit === "microseconds" || unit === "bytes") return shortAmount(unit, value);
  return `${count(value)} ${unit}${value === 1 ? "" : "s"}`;
}

// Rounds a tie to the even digit, as printf does.
function fixed(value, decimals) {
  const isTie = (value * 2 ** (decimals + 1)) % 2 === 1, step = 10 ** decimals;
  return (isTie ? (2 * Math.round((value * step) / 2)) / step : value).toFixed(decimals);
}

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit + 1 < units.length; unit++) value /= step;
  return `${fixed(value, unit === 0 || value >= 100 ? 0 : value >= 10 ? 1 : 2)} ${units[unit]}`;
}

const quoted = (key) => `"${nameOf(key)}"`;

// A query in double quotes is one function's whole name. Any other is matched in any letter case as
// plain text, and also as a regular expression if it is a valid one.
function matcher(query, profile) {
  if (/^".*"$/.test(query)) {
    const keys = [...profile.functions.keys()].filter((key) => quoted(key) === query);
    const functions = keys.filter((key) => kindOf(key) !== "group"); // a thread may have a function's name
    return (key) => (functions.length ? functions : keys).includes(key);
  }
  let pattern = null;
  try {
    if (!/^\[\w+\]$/.test(query)) pattern = new RegExp(query, "i"); // unless a mark, like [dropped]
  } catch {}
  const plain = query.toLowerCase(), known = new Map();
  return (key) => {
    if (!known.has(key)) known.set(key, nameOf(key).toLowerCase().includes(plain) || !!pattern?.test(nameOf(key)));
    return known.get(key);
  };
}

