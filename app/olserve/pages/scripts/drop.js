"use strict";
// The front page takes a file that is chosen, or dropped anywhere on it.
const dropZone = document.getElementById("drop");
const chooser = dropZone.querySelector("[type=file]");

function take(file) {
  if (!file) return;
  act(dropZone, async (outcome) => {
    location.assign(pageOf(await upload(file, withReadingOptions(dropZone, new URLSearchParams()), outcome)));
  }).finally(() => (chooser.value = ""));
}

chooser.addEventListener("change", () => take(chooser.files[0]));
addEventListener("dragover", (event) => {
  event.preventDefault();
  dropZone.classList.add("over");
});
addEventListener("dragleave", () => dropZone.classList.remove("over"));
addEventListener("drop", (event) => {
  event.preventDefault();
  dropZone.classList.remove("over");
  take(event.dataTransfer.files[0]);
});
