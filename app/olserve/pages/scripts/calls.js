"use strict";
// The calls to copy. Behind a proxy, only the browser knows the server's true address.
if (!isSavedCopy) {
  for (const address of all(".server")) address.textContent = root.href.slice(0, -1).replaceAll("'", "%27");
}

for (const button of all("button.copy")) {
  button.addEventListener("click", async () => {
    const code = button.closest("details").querySelector("pre");
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      // Over plain HTTP, a page has no clipboard.
      button.textContent = "Selected: press Ctrl+C or ⌘C";
    }
  });
}
