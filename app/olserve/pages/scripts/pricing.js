"use strict";
// The form that prices a listing. Any change takes the price away at once, and drops replies still to come.
const PAUSE_MS = 350;
const COMPARED_COLUMNS = 5;
const listing = document.getElementById("listing");
const quote = document.getElementById("quote");
const comparables = document.getElementById("comparables");
const coverage = document.getElementById("coverage");
const fields = all("[data-column]", listing);
const inputs = all("input, select", listing);
let asking = new AbortController();
let timer;

// `1,5` and `1.5` are both one and a half. Text such as `1,500` or `$70` is read as the dataset's file was.
function numberOf(text, unit) {
  if (unit === "%") text = text.replace(/\s*%$/, "");
  const isPlain = /^[-+]?(\d+[.,]?\d*|[.,]\d+)$/.test(text) && !/^[-+]?[1-9]\d{0,2}[.,]\d{3}$/.test(text);
  if (!isPlain) return unit === "%" ? `${text}%` : text;
  return Number(`${text.replace(",", ".")}${unit === "%" ? "e-2" : ""}`);
}

function itemsOf(field) {
  const ticked = all(":checked", field).map((box) => JSON.parse(box.value));
  const typed = field.querySelector("[type=text]").value.split(",");
  return [...ticked, ...typed.map((item) => item.trim()).filter(Boolean)];
}

// Undefined for an empty field, which is left out of the row.
function cellOf(field) {
  if (field.tagName === "FIELDSET") return itemsOf(field).length ? itemsOf(field) : undefined;
  const text = field.value.trim();
  if (!text) return undefined;
  if (field.tagName === "SELECT") return JSON.parse(text);
  return field.dataset.type === "number" ? numberOf(text, field.dataset.unit) : text;
}

function rowOnScreen() {
  const cells = fields.map((field) => [JSON.parse(field.dataset.column), cellOf(field)]);
  return Object.fromEntries(cells.filter(([, cell]) => cell !== undefined));
}

function withdraw(note) {
  clearTimeout(timer);
  asking.abort();
  asking = new AbortController();
  quote.replaceChildren(element("p", "note", note));
  comparables.replaceChildren();
}

async function price() {
  const row = rowOnScreen();
  if (isSavedCopy) return withdraw("A saved copy cannot price. Open this report from its server.");
  if (fields.length && !Object.keys(row).length) return withdraw("Fill in what you know, and the price appears here.");
  withdraw("Pricing…");
  const { signal } = asking;
  const { model, interval, unit, rowPage } = listing.dataset;
  const body = { rows: [row], interval, level: Number(coverage.value), unknown: "reduce", explain: true };
  let panel = quote;
  try {
    const [prediction] = (await api("POST", `${model}/predict`, { body, signal })).predictions;
    if (signal.aborted) return;
    const amount = formatter(Math.max(Math.abs(prediction.value), Math.abs(prediction.explanation.base)), unit);
    quote.replaceChildren(...quoteOf(prediction, coverage.selectedOptions[0].text, amount));
    if (!rowPage || !fields.length) return;
    panel = comparables;
    const columns = Object.keys(row).filter((name) => !Array.isArray(row[name])).slice(0, COMPARED_COLUMNS);
    const { items } = await api("POST", `${model}/comparables`, { body: { row, columns }, signal });
    if (!signal.aborted && items.length) comparables.replaceChildren(...comparablesOf(items, rowPage, amount));
  } catch (problem) {
    if (signal.aborted) return;
    if (!(problem instanceof Problem)) throw problem;
    if (problem.code === "missing_field") withdraw("That is too little to go on. Fill in more, starting with the first fields.");
    else if (panel === quote) quote.replaceChildren(alertOf(problem));
    else panel.replaceChildren(element("p", "note", `No similar listings can be shown. ${problem.message}`));
  }
}

// The input lives in the history entry, so Back finds it again, and a new visit starts empty.
function remember() {
  history.replaceState({ listing: inputs.map((input) => (input.type === "checkbox" ? input.checked : input.value)) }, "");
}

function restore() {
  history.state?.listing?.forEach((value, index) => {
    inputs[index][typeof value === "boolean" ? "checked" : "value"] = value;
    if (value) inputs[index].closest("details")?.setAttribute("open", "");
  });
  price();
}

listing.addEventListener("input", () => {
  withdraw("Pricing…");
  timer = setTimeout(price, PAUSE_MS);
  remember();
});
listing.addEventListener("reset", () =>
  setTimeout(() => {
    price();
    remember();
  }),
);
listing.addEventListener("submit", (event) => {
  event.preventDefault();
  price().then(() => quote.scrollIntoView({ block: "nearest" }));
});
addEventListener("hashchange", remember);
addEventListener("pageshow", restore);
