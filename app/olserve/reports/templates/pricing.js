"use strict";
// Text reaches the page only as text nodes. A field's name can shadow a form's own properties, so none is read.
const quote = document.getElementById("quote");
const [interval, level] = ["interval", "level"].map((id) => document.getElementById(id));
const FIRST_CONTRIBUTIONS = 10;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// The numbers of one quote all have the decimals that suit its `size`.
function formatter(size) {
  const digits = size >= 1000 ? 0 : Math.min(Math.max(3 - Math.floor(Math.log10(size || 1)), 2), 20);
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return (value, signDisplay = "auto") => value?.toLocaleString("en-US", { ...options, signDisplay }) ?? "–";
}

function explanation({ base, combine, contributions }, number) {
  const multiplies = combine === "multiply";
  const parts = contributions.map((part) => [part.column, multiplies ? part.multiplier : part.amount]);
  if (parts.length > FIRST_CONTRIBUTIONS + 1) {
    const rest = parts.splice(FIRST_CONTRIBUTIONS).map(([, part]) => part);
    parts.push([`${rest.length} others`, rest.reduce((a, b) => (multiplies ? a * b : a + b))]);
  }
  const sizes = parts.map(([, part]) => (multiplies ? Math.log(part) : part));
  const largest = Math.max(...sizes.map(Math.abs)) || 1;
  const row = (name, bar, text) =>
    element("tr", "", element("th", "", element("span", "brief", name.replaceAll("_", "_\u200b"))), element("td", "plot", bar), element("td", "n", text));
  const rows = parts.map(([name, part], index) => {
    const bar = element("div", sizes[index] < 0 ? "bar down" : "bar up");
    bar.style.width = `${(50 * Math.abs(sizes[index])) / largest}%`;
    return row(name, bar, multiplies ? `× ${part.toFixed(3)}` : number(part, "exceptZero"));
  });
  return element("table", "levels", row("Average listing", "", number(base)), ...rows);
}

function fail(message) {
  quote.replaceChildren(element("p", "finding high", message));
}

function show(prediction, label) {
  if (prediction.error) return fail(prediction.error.message);
  const number = formatter(Math.max(Math.abs(prediction.value), Math.abs(prediction.explanation.base)));
  quote.replaceChildren(
    element("p", "note", quote.dataset.response),
    element("p", "value", number(prediction.value)),
    element("p", "bounds", `${number(prediction.lower)} to ${number(prediction.upper)} `, element("span", "note", label)),
    element("ul", "notices", ...(prediction.warnings ?? []).map(({ message }) => element("li", "", message))),
    explanation(prediction.explanation, number),
  );
}

function cell(field) {
  if (field.tagName === "SELECT") return JSON.parse(field.value);
  return field.type === "number" ? field.valueAsNumber : field.value;
}

const intervalLabel = () => `${level.selectedOptions[0].text} ${interval.value} interval`;

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (location.protocol === "file:") return fail("A saved copy cannot price. Open this report from its server.");
  const filled = [...document.querySelectorAll("[data-column]")].filter((field) => field.value !== "");
  const row = Object.fromEntries(filled.map((field) => [JSON.parse(field.dataset.column), cell(field)]));
  const options = { interval: interval.value, level: Number(level.value), unknown: "reduce", explain: true };
  const label = intervalLabel();
  try {
    // Unlike the document's own base, `location` holds no password, which fetch would refuse.
    const url = new URL(quote.dataset.url, location.origin + location.pathname);
    const reply = await (await fetch(url, { method: "POST", body: JSON.stringify({ rows: [row], ...options }) })).json();
    reply.predictions ? show(reply.predictions[0], label) : fail(reply.detail);
  } catch {
    fail("The server did not answer. Check that it is running, and try again.");
  }
  quote.scrollIntoView({ block: "nearest" });
});

show(JSON.parse(quote.dataset.typical), intervalLabel());
