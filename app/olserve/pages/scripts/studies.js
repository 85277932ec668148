"use strict";
// Forms that start work on a model. A field's value is JSON, and a chosen file is uploaded as the `dataset`.
for (const form of all("form[data-post]")) {
  const chooser = form.querySelector("[type=file]");
  const stored = form.querySelector("[name=dataset]"); // which shadows the form's own `dataset`
  chooser?.addEventListener("change", () => (stored.value = ""));
  stored?.addEventListener("change", () => (chooser.value = ""));

  onSubmit(form, async (outcome) => {
    const body = JSON.parse(form.getAttribute("data-body"));
    if (chooser?.files.length) {
      const dataset = await upload(chooser.files[0], new URLSearchParams(), outcome);
      stored.add(new Option(`${dataset.name}@${dataset.version}`, JSON.stringify(dataset.id), false, true));
      chooser.value = "";
    }
    for (const field of all("[name]", form).filter(({ value }) => value)) {
      body[field.name] = field.tagName === "SELECT" ? JSON.parse(field.value) : field.value;
    }
    if (stored?.dataset.needed && !body.dataset) throw new Problem({ detail: "Choose a file, or a stored dataset." });
    if (body.by && body.dataset) {
      const { columns } = await api("GET", new URL(`v1/datasets/${body.dataset}`, root));
      body.by = body.by.filter((name) => columns.some((column) => column.name === name));
    }
    await startWork(form.getAttribute("data-post"), body);
  });
}
