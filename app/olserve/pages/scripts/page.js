"use strict";
// What every page has. Users' text reaches a page only as text nodes.
const isSavedCopy = location.protocol === "file:";
document.documentElement.classList.toggle("saved", isSavedCopy);

// Unlike the document's own base, `location` holds no password, which fetch would refuse.
const urlOf = (path) => new URL(path, isSavedCopy ? location.href : location.origin + location.pathname);
const root = urlOf(`${document.body.dataset.root}/`);
const pageOf = ({ id }) => new URL(`v1/${id.split("_")[0]}s/${id}/report`, root);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// A refusal from the server, or its silence.
class Problem extends Error {
  constructor({ code, detail, status } = {}) {
    super(detail ?? "The server did not answer. Check that it is running, and try again.");
    this.code = code;
    this.status = status;
  }
}

function replyOf(status, text) {
  let reply;
  try {
    reply = text ? JSON.parse(text) : {};
  } catch {
    throw new Problem({ status, detail: `The server's reply (${status}) was not understood. Try again.` });
  }
  if (status >= 400) throw new Problem({ ...reply, detail: reply.predictions?.[0].error.message ?? reply.detail });
  return reply;
}

async function api(method, path, { body, ...options } = {}) {
  let status, text;
  try {
    const response = await fetch(urlOf(path), { method, body: body && JSON.stringify(body), ...options });
    status = response.status;
    text = await response.text();
  } catch {
    throw new Problem();
  }
  return replyOf(status, text);
}

function alertOf(problem) {
  const alert = element("p", "finding high", problem.message);
  alert.setAttribute("role", "alert");
  if (problem.status === 401) {
    const link = Object.assign(element("a", "", "Sign in again"), { href: root, target: "_blank" });
    alert.replaceChildren("You are signed out. ", link, ", and then retry here.");
  }
  return alert;
}

// Runs what a control does, once at a time, and shows any failure in the nearest `.outcome`.
async function act(control, action) {
  if (control.ariaBusy === "true") return;
  const outcome = control.closest(":has(.outcome)").querySelector(".outcome");
  outcome.replaceChildren();
  control.ariaBusy = "true";
  try {
    await action(outcome);
  } catch (problem) {
    if (!(problem instanceof Problem)) throw problem;
    outcome.replaceChildren(alertOf(problem));
    outcome.scrollIntoView({ block: "nearest" });
  } finally {
    control.ariaBusy = null;
  }
}

function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    act(form, action);
  });
}

// Quick work ends, or is refused, within the wait. Anything longer is watched on its own page.
async function startWork(path, body) {
  location.assign(pageOf(await api("POST", path, { body, headers: { Prefer: "wait=1" } })));
}

// A table that is cut off says so, and the keyboard can scroll it.
const overflow = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    const isCutOff = target.scrollWidth > target.clientWidth + 1;
    target.parentElement.classList.toggle("cut-off", isCutOff);
    isCutOff ? target.setAttribute("tabindex", "0") : target.removeAttribute("tabindex");
  }
});
for (const table of all(".scroll")) overflow.observe(table);

// A link to something that is folded away unfolds it.
function unfoldTarget() {
  const folded = document.getElementById(location.hash.slice(1))?.closest("details");
  if (folded) folded.open = true;
}
addEventListener("hashchange", unfoldTarget);
unfoldTarget();

// A button's `data-calls` are made in turn. It then goes to `data-then`, or loads the page again.
for (const button of all("button[data-calls]")) {
  const { calls, question, then } = button.dataset;
  button.addEventListener("click", () =>
    act(button, async () => {
      if (question && !confirm(question)) return;
      for (const [method, path] of JSON.parse(calls)) await api(method, path);
      then ? location.replace(urlOf(then)) : location.reload();
    }),
  );
}

document.getElementById("sign-out")?.addEventListener("click", ({ target }) =>
  act(target, async () => {
    indexedDB.deleteDatabase("olserve");
    await api("DELETE", new URL("session", root)).catch((problem) => {
      if (problem.status !== 401) throw problem;
    });
    location.replace(root);
  }),
);
