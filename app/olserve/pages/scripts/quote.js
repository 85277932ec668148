"use strict";
// Draws a price, its explanation, and the listings that are most like it.
const FIRST_CONTRIBUTIONS = 8;

// The amounts of one quote all have the decimals that suit its `size`.
function formatter(size, unit) {
  const scale = unit === "%" ? 100 : 1;
  const digits = size * scale >= 1000 ? 0 : Math.min(Math.max(2 - Math.floor(Math.log10(size * scale || 1)), 2), 20);
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return (value, plus = "") => {
    if (value == null) return "–";
    const text = Math.abs(value * scale).toLocaleString("en-US", options);
    return (value < 0 ? "−" : plus) + (/[$£¥€]$/.test(unit) ? unit + text : `${text} ${unit}`.trim());
  };
}

function changeOf(multiplier) {
  const percent = 100 * Math.abs(multiplier - 1);
  return `${multiplier < 1 ? "−" : "+"}${percent.toFixed(percent < 10 ? 1 : 0)}%`;
}

function explanationOf({ base, combine, contributions }, amount) {
  const multiplies = combine === "multiply";
  const parts = contributions.map((part) => [part.column, multiplies ? part.multiplier : part.amount]);
  if (parts.length > FIRST_CONTRIBUTIONS + 1) {
    const rest = parts.splice(FIRST_CONTRIBUTIONS).map(([, part]) => part);
    parts.push([`${rest.length} others`, rest.reduce((a, b) => (multiplies ? a * b : a + b))]);
  }
  const sizes = parts.map(([, part]) => (multiplies ? Math.log(part) : part));
  const largest = Math.max(...sizes.map(Math.abs)) || 1;
  const row = (name, bar, text) => {
    const label = element("span", "brief", name.replaceAll("_", "_\u200b"));
    return element("tr", "", element("th", "", label), element("td", "plot", bar), element("td", "n", text));
  };
  const rows = parts.map(([name, part], index) => {
    const bar = element("div", sizes[index] < 0 ? "bar down" : "bar up");
    bar.style.width = `${(50 * Math.abs(sizes[index])) / largest}%`;
    return row(name, bar, multiplies ? changeOf(part) : amount(part, "+"));
  });
  return element("table", "levels", row("Average listing", "", amount(base)), ...rows);
}

function noticeOf({ code, message, absent, unseen }) {
  if (code !== "reduced" || !absent?.length || unseen?.length) return element("li", "", message);
  const fields = absent.length > 3 ? `${absent.length} empty fields` : absent.join(", ");
  return element("li", "", `Priced without ${fields}. Filling more in narrows the range.`);
}

function quoteOf({ value, lower, upper, warnings = [], explanation }, level, amount) {
  return [
    element("p", "value", amount(value)),
    element("p", "bounds", `${amount(lower)} to ${amount(upper)} `, element("span", "note", `for ${level} such listings`)),
    element("ul", "notices", ...warnings.map(noticeOf)),
    explanationOf(explanation, amount),
  ];
}

function comparablesOf(items, rowPage, amount) {
  const columns = Object.keys(items[0].values);
  const cell = (value) => element("td", "", element("span", "clip", `${value ?? "–"}`));
  const headings = [element("th", "", "Row"), element("th", "n", "Its price"), element("th", "n", "Adjusted")];
  const rows = items.map(({ row, actual, adjusted, values }) => {
    const link = Object.assign(element("a", "", `${row}`), { href: urlOf(`${rowPage}?number=${row}`) });
    const prices = [actual, adjusted].map((price) => element("td", "n", amount(price)));
    return element("tr", "", element("td", "", link), ...prices, ...columns.map((name) => cell(values[name])));
  });
  const head = element("thead", "", element("tr", "", ...headings, ...columns.map((name) => element("th", "", name))));
  const table = element("div", "scroll", element("table", "", head, element("tbody", "", ...rows)));
  overflow.observe(table);
  return [
    element("h3", "", "Listings like it"),
    element("p", "note", "Adjusted is what that listing would cost if it were like yours."),
    element("div", "table", table),
  ];
}
