// The downloads are made from the profile that is on the screen, since the agent's has moved on. A
// comparison has both sides: two counts to a folded line, or two columns in pprof.

function* stacksOf(frame, path = []) {
  if (frame.parent && (frame.selves[0] || frame.selves[1])) yield { path, counts: frame.selves };
  for (const child of frame.children.values()) yield* stacksOf(child, [...path, child.key]);
}

function foldedOf(profile) {
  const lines = [];
  for (const { path, counts } of stacksOf(profile.root)) {
    const stack = path.map((key) => nameOf(key).replaceAll(";", ":")).join(";");
    lines.push(`${stack} ${profile.isComparison ? `${counts[1]} ` : ""}${counts[0]}\n`);
  }
  return new Blob(lines, { type: "text/plain" });
}

function varint(number) {
  const bytes = [];
  for (number = BigInt(Math.round(number)); number > 127n; number >>= 7n) bytes.push(Number(number & 127n) | 128);
  return [...bytes, Number(number)];
}

// A protobuf field holds a number, or an array of bytes.
const field = (number, value) => (Array.isArray(value) ? [...varint(8 * number + 2), ...varint(value.length), ...value] : [...varint(8 * number), ...varint(value)]);
const numbers = (...values) => values.flatMap((value, i) => (value ? field(i + 1, value) : []));

// Each column is a name, a unit, the side of the profile that it has, and a factor.
function columnsOf({ type, unit, frequency, isComparison }) {
  const own = unit === "microseconds" ? ["nanoseconds", 1000] : [unit === "bytes" ? unit : "count", 1];
  if (isComparison) return [["after", own[0], 0, own[1]], ["before", own[0], 1, own[1]]];
  return type === "cpu" ? [["samples", "count", 0, 1], [type, "nanoseconds", 0, Math.floor(1e9 / frequency)]] : [[type, own[0], 0, own[1]]];
}

// The field numbers are those of core/render/pprof.c. A function and its one location share an id.
function pprofOf(profile, title) {
  const parts = [], strings = new Map(), ids = new Map(), columns = columnsOf(profile);
  const put = (number, value) => parts.push(Uint8Array.from(field(number, value)));
  const text = (string) => {
    if (!strings.has(string)) put(6, [...new TextEncoder().encode(string)]), strings.set(string, strings.size);
    return strings.get(string);
  };
  const idOf = (key) => {
    if (!ids.has(key)) {
      ids.set(key, ids.size + 1);
      put(5, numbers(ids.size, text(key.slice(1))));
      put(4, [...numbers(ids.size, kindOf(key) === "kernel" ? 2 : 1), ...field(4, numbers(ids.size))]);
    }
    return ids.get(key);
  };
  text("");
  for (const [name, unit] of columns) put(1, numbers(text(name), text(unit)));
  put(14, text(columns[0][0]));
  if (profile.type === "cpu") put(11, numbers(text("cpu"), text("nanoseconds"))), put(12, Math.floor(1e9 / profile.frequency));
  [title, "[kernel]"].forEach((file, i) => put(3, numbers(i + 1, 0, 0, 0, text(file), 0, 1)));
  for (const { path, counts } of stacksOf(profile.root)) {
    const thread = path.findLastIndex((key) => kindOf(key) === "group");
    put(2, [
      ...field(1, path.filter((_, i) => i !== thread).reverse().flatMap((key) => varint(idOf(key)))),
      ...field(2, columns.flatMap(([, , side, factor]) => varint(counts[side] * factor))),
      ...(thread < 0 ? [] : field(3, numbers(text("thread"), text(path[thread].slice(1))))),
    ]);
  }
  return new Response(new Blob(parts).stream().pipeThrough(new CompressionStream("gzip"))).blob();
}

async function download(event, ending, blobOf) {
  event.preventDefault();
  const { profile } = flame;
  if (!profile) return;
  const href = URL.createObjectURL(await blobOf(profile, $("title").textContent));
  Object.assign(element("a"), { href, download: `${profile.type}${profile.isComparison ? ".diff" : ""}.${ending}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

