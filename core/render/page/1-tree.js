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
  constructor(after, before) {
    this.type = after.type;
    this.unit = after.unit; // "bytes", "microseconds", or the noun for what is counted
    this.isComparison = !!before;
    this.root = newFrame("3all", null);
    [after, before].forEach((tree, side) => tree && addSide(this.root, side, tree));
    this.functions = new Map();
    this.leaves = [];
    this.survey(this.root);
  }

  share(counts, side) {
    return counts[side] / (this.root.totals[side] || 1);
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

  // Sums the counts of each function in a subtree. A recursive function counts once.
  survey(frame) {
    let entry = this.functions.get(frame.key);
    if (!entry) this.functions.set(frame.key, (entry = { key: frame.key, totals: [0, 0], selves: [0, 0], open: 0 }));
    const owner = this.ownerOf(frame);
    for (const side of [0, 1]) {
      if (entry.open === 0) entry.totals[side] += frame.totals[side];
      this.functions.get(owner.key).selves[side] += frame.selves[side];
    }
    if (frame.selves[0] || frame.selves[1]) this.leaves.push({ at: owner, counts: frame.selves });
    frame.width = this.widthOf(frame.totals);
    entry.open++;
    for (const child of frame.children.values()) this.survey(child);
    entry.open--;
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

  amount(value) {
    if (this.unit === "microseconds") return scaled(value, 1000, ["\u00b5s", "ms", "s"]);
    if (this.unit === "bytes") return bytes(value);
    return `${count(value)} ${this.unit}${value === 1 ? "" : "s"}`;
  }

  describe(counts) {
    if (!this.isComparison) return `${this.amount(counts[0])}, ${percent(this.share(counts, 0))}`;
    return `${percent(this.share(counts, 1))} \u2192 ${percent(this.share(counts, 0))} (${points(this.change(counts))})`;
  }
}

const count = (value) => value.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const points = (change) => (change < 0 ? "\u2212" : "+") + Math.abs(100 * change).toFixed(1);
const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit + 1 < units.length; unit++) value /= step;
  return `${value.toFixed(unit === 0 || value >= 100 ? 0 : value >= 10 ? 1 : 2)} ${units[unit]}`;
}

// Matches the query as plain text, and also as a regular expression if it is a valid one.
function matcher(query) {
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

