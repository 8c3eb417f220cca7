// Keeps the parts marked data-live up to date, and sends forms so that a refusal loses nothing typed.
"use strict";

const EVERY_MS = 2000, PATIENCE_MS = 8000;
let pressing = false;
addEventListener("pointerdown", () => { pressing = true; });
for (const end of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(end, () => { pressing = false; });

// Only what differs is replaced, so focus, selection and scrolling stay.
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  const olds = [...old.childNodes], freshes = [...fresh.childNodes];
  if (olds.length !== freshes.length || !old.cloneNode().isEqualNode(fresh.cloneNode())) old.replaceWith(fresh);
  else olds.forEach((child, index) => update(child, freshes[index]));
}

// A name and password in the address would make fetch refuse.
const address = (path) => new URL(path, location.origin);

async function refresh() {
  let lost = false;
  try {
    const response = await fetch(address(location.pathname + location.search), { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (![200, 400, 404].includes(response.status)) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const part of pressing ? [] : document.querySelectorAll("[data-live]")) update(part, page.getElementById(part.id));
  } catch {
    lost = true;
  }
  document.body.classList.toggle("lost", lost);
  document.getElementById("lost").hidden = !lost;
}

(async () => {
  for (;;) {
    await new Promise((wake) => setTimeout(wake, EVERY_MS));
    if (!document.hidden) await refresh();
  }
})();
document.addEventListener("visibilitychange", () => document.hidden || refresh());

addEventListener("submit", async (event) => {
  const form = event.target, button = event.submitter;
  if (form.method !== "post") return;
  event.preventDefault();
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) return;
  const body = new URLSearchParams(new FormData(form, button));
  const problem = document.getElementById("refused");
  button.disabled = true;
  try {
    const action = button.getAttribute("formaction") ?? form.getAttribute("action");
    const response = await fetch(address(action), { method: "POST", body });
    if (response.ok) return location.assign(response.url);
    problem.textContent = `Not saved: ${await response.text()}`;
  } catch {
    problem.textContent = "The gateway does not answer, so this may not have been saved.";
  }
  button.disabled = false;
});
