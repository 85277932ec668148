"use strict";
// Sends a file with its progress, and asks the reader where it can be read in two ways.
const MOST_KEPT_BYTES = 256 << 20;
const READINGS = {
  ambiguous_number: [
    ["One and a half is 1.5", "decimal", "."],
    ["One and a half is 1,5", "decimal", ","],
  ],
  ambiguous_date: [
    ["The day comes first", "day_first", "true"],
    ["The month comes first", "day_first", "false"],
    ["The year comes first", "year_first", "true"],
  ],
};

// As near to the file's name as a dataset's name can be.
function nameOf(file) {
  const stem = file.name.replace(/(\.[a-z][a-z0-9]{1,6}){1,2}$/i, "");
  const name = stem.replace(/[^\p{L}\p{N}_ .-]+/gu, "_").replace(/^[ .-]+/, "");
  return [...name].slice(0, 100).join("").trim() || "table";
}

function send(file, options, outcome) {
  const bar = Object.assign(element("progress", ""), { value: 0, ariaLabel: "Upload" });
  const status = element("span", "", `Sending ${file.name}`);
  const stop = Object.assign(element("button", "quiet", "Stop"), { type: "button" });
  outcome.replaceChildren(element("p", "actions", bar, status, stop));
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.upload.onprogress = ({ loaded, total }) => (bar.value = loaded / (total || 1));
    request.upload.onload = () => {
      bar.removeAttribute("value");
      stop.remove();
      status.textContent = `Reading ${file.name}`;
    };
    request.onload = () => resolve(request);
    request.onerror = () => reject(new Problem({ detail: "The upload broke off. Check the server, and choose the file again." }));
    request.onabort = () => reject(new Problem({ detail: "The upload was stopped, and nothing was stored." }));
    stop.onclick = () => request.abort();
    request.open("POST", new URL(`v1/datasets?${options}`, root));
    request.send(file);
  }).then((request) => replyOf(request.status, request.responseText));
}

function ask(problem, outcome) {
  const [question, remedies] = problem.message.split(/, and the other columns do not settle it\.(?!.*settle it\.)/s);
  const readings = READINGS[problem.code].filter(([, option]) => remedies?.includes(`?${option}=`) ?? true);
  return new Promise((resolve, reject) => {
    const button = (label, className, onclick) =>
      Object.assign(element("button", className, label), { type: "button", onclick });
    const buttons = readings.map(([label, ...option]) => button(label, "", () => resolve(option)));
    const stop = button("Stop", "quiet", () => reject(new Problem({ detail: "Nothing was stored." })));
    const choices = element("p", "actions", ...buttons, stop);
    outcome.replaceChildren(element("div", "finding moderate", element("p", "", `${question}. Which is it?`), choices));
    buttons[0].focus();
  });
}

async function upload(file, options, outcome) {
  if (!options.has("name")) options.set("name", nameOf(file));
  for (;;) {
    try {
      const dataset = await send(file, options, outcome);
      const kept = { id: dataset.id, options: `${options}`, file: file.size <= MOST_KEPT_BYTES ? file : null };
      await lastUpload("readwrite", (store) => store.put(kept, "last"));
      outcome.replaceChildren();
      return dataset;
    } catch (problem) {
      if (!(problem.code in READINGS)) throw problem;
      options.set(...(await ask(problem, outcome)));
    }
  }
}

// The server keeps a table and not its file, so the browser keeps the last one, to read it another way.
// Where it has no room or no leave to, the reader is asked for the file again.
function lastUpload(mode, use) {
  return new Promise((resolve) => {
    const opening = indexedDB.open("olserve");
    opening.onupgradeneeded = () => opening.result.createObjectStore("uploads");
    opening.onerror = () => resolve();
    opening.onsuccess = () => {
      const transaction = opening.result.transaction("uploads", mode);
      const request = use(transaction.objectStore("uploads"));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => resolve();
      opening.result.close();
    };
  }).catch(() => {});
}

// Adds the options of reading that a form has filled in.
function withReadingOptions(form, options) {
  for (const { dataset, value } of all("[data-option]", form).filter((field) => field.value !== "")) {
    dataset.option === "na" ? options.append("na", value) : options.set(dataset.option, value);
  }
  return options;
}
