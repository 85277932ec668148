"use strict";
// The form that builds a model, from a target or from a formula.
const building = document.getElementById("build-form");
const choices = building.elements;

function showWay() {
  for (const part of all("[data-way]", building)) {
    part.hidden = part.dataset.way !== choices.way.value;
    for (const field of all("input, select, textarea", part)) field.disabled = part.hidden;
  }
}

function requestOf() {
  const request = JSON.parse(building.dataset.body);
  const filled = all("[data-field]", building).filter((field) => !field.disabled && field.value.trim());
  for (const field of filled) {
    request[field.name] = field.tagName === "SELECT" ? JSON.parse(field.value) : field.value.trim();
  }
  const uses = all("[data-column]", building)
    .map((field) => [JSON.parse(field.dataset.column), field.value])
    .filter(([column, use]) => use && column !== request.target);
  const directions = uses.filter(([, use]) => use !== "exclude");
  if (directions.length) request.monotone = Object.fromEntries(directions);
  const exclude = uses.filter(([, use]) => use === "exclude").map(([column]) => column);
  if (!request.formula) return { ...request, exclude };
  return { ...request, interactions: undefined, calibrate: choices.calibrate.checked };
}

building.addEventListener("change", showWay);
addEventListener("pageshow", showWay);
showWay();
onSubmit(building, () => startWork(new URL("v1/models", root), requestOf()));
