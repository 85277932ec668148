"use strict";
// Reads a dataset's file again in another way, as the next version of its name.
const rereading = document.getElementById("reread");
const original = rereading.querySelector("[type=file]");
const keptUpload = lastUpload("readonly", (store) => store.get("last")).then((kept) =>
  kept?.id === rereading.dataset.id ? kept : undefined,
);
const settled = [];

keptUpload.then((kept) => {
  original.required = !kept?.file;
  original.closest("label").hidden = Boolean(kept?.file);
});

onSubmit(rereading, async (outcome) => {
  const kept = await keptUpload;
  const options = withReadingOptions(rereading, new URLSearchParams(kept?.options));
  if (rereading.dataset.name) options.set("name", rereading.dataset.name);
  const { column, type } = rereading.elements;
  if (column.value && type.value) options.append("type", `${JSON.parse(column.value)}:${type.value}`);
  for (const option of settled) options.append(...option);
  location.assign(pageOf(await upload(original.files[0] ?? kept.file, options, outcome)));
});

for (const button of all("[data-remedy]")) {
  button.addEventListener("click", async () => {
    await keptUpload;
    settled.splice(0, 1, JSON.parse(button.dataset.remedy));
    rereading.closest("details").open = true;
    rereading.scrollIntoView({ block: "nearest" });
    rereading.requestSubmit();
  });
}
