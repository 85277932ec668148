"use strict";
// Follows running work. It outlasts a restart of the server, which the work does too.
const POLL_MS = 500;
const RETRY_MS = 2000;
const STATUSES = { queued: "Waiting for a worker", succeeded: "Done", failed: "Failed", cancelled: "Cancelled" };

async function watch(panel) {
  const bar = panel.querySelector("progress");
  const status = panel.querySelector(".status");
  for (let pause = POLL_MS; ; ) {
    await new Promise((resume) => setTimeout(resume, pause));
    try {
      const work = await api("GET", panel.dataset.watch);
      bar.value = work.progress;
      status.textContent = STATUSES[work.status] ?? `${Math.floor(100 * work.progress)}% done`;
      if (work.status !== "queued" && work.status !== "running") break;
      pause = POLL_MS;
    } catch (problem) {
      if (problem.status < 500 && problem.status !== 429) break;
      status.textContent = "The server is not answering. Trying again.";
      pause = RETRY_MS;
    }
  }
  // A reload would throw away an upload that is under way, or waiting for an answer.
  if (!document.querySelector("[aria-busy=true]")) location.reload();
}

if (!isSavedCopy) all("[data-watch]").forEach(watch);
