// Builds elements. Text is only ever added as text, since names and messages come from users.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") node.onclick = value;
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat());
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const quiet = (text) => html("p", { class: "quiet" }, text);

export const table = (headings, rows) =>
  html(
    "table",
    {},
    html("tr", {}, headings.map((heading) => html("th", {}, heading))),
    rows.map((row) => html("tr", {}, row.map((cell) => html("td", {}, cell)))),
  );

export const legend = (entries) =>
  html(
    "div",
    { class: "legend" },
    entries.map(([name, background]) => html("span", {}, html("i", { style: { background } }), name)),
  );

function scaled(value, units) {
  const [unit, size] = units.find(([, size]) => value >= size) ?? units.at(-1);
  return value > 0 ? `${Number((value / size).toPrecision(3))} ${unit}` : "0";
}

export const duration = (seconds) => scaled(seconds, [["s", 1], ["ms", 1e-3], ["µs", 1e-6]]);

export const bytes = (count) =>
  scaled(count, ["TiB", "GiB", "MiB", "KiB", "B"].map((unit, i) => [unit, 1024 ** (4 - i)]));

export const clock = (unixSeconds) =>
  new Date(unixSeconds * 1000).toLocaleTimeString([], { hour12: false });

// Protobuf's JSON has 64-bit integers as text, and enumerations in capitals.
export const seconds = (microseconds) => Number(microseconds) / 1e6;
export const word = (name) => name.toLowerCase().replace("api_", "").replaceAll("_", " ");
