"use strict";
// The key is sent once, and exchanged for a cookie that scripts cannot read.
const REFUSALS = {
  401: "That key is not known to this server. Check it, and try again.",
  403: "That key can only ask for prices from a program. These pages need an admin key.",
};

onSubmit(document.getElementById("sign-in"), async () => {
  const field = document.getElementById("key");
  const bytes = new TextEncoder().encode(field.value.trim());
  try {
    await api("POST", new URL("session", root), {
      headers: { Authorization: `Bearer ${String.fromCharCode(...bytes)}` },
    });
  } catch (problem) {
    field.select();
    throw problem.status in REFUSALS ? new Problem({ detail: REFUSALS[problem.status] }) : problem;
  }
  location.reload();
});
