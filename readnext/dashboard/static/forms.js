// Submits each form once, keeps the filters true to the figures, and carries the focus to the next page.
"use strict";

const STALE = { range: ["from", "until"], publisher: ["phase", "placement", "article", "why", "edit"] };
let isSending = false;

const nameOf = (control) => `${control.form?.elements.action?.value} ${control.name || control.ariaLabel || control.textContent}`;
const rememberFocus = (control) => sessionStorage.setItem("focus", nameOf(control));

addEventListener("pageshow", () => {
  isSending = false;
  document.querySelector(".filters")?.reset(); // Back restores the choice that led away
  const name = sessionStorage.getItem("focus");
  sessionStorage.removeItem("focus");
  const same = name && [...document.querySelectorAll("select, button")].find((control) => nameOf(control) === name);
  (document.querySelector(".problem") ?? (name && (same ?? document.getElementById("content"))))?.focus();
});

document.addEventListener("input", ({ target }) => {
  if (target.form && !target.matches(".filters select")) target.dataset.isEdited = "";
});

// From the address and not from the form, whose dates may be half typed.
document.addEventListener("change", ({ target }) => {
  if (!target.matches(".filters select")) return;
  const query = new URLSearchParams(location.search);
  for (const name of [target.name, ...(STALE[target.name] ?? [])]) query.delete(name);
  if (target.value) query.set(target.name, target.value);
  rememberFocus(target);
  location.assign(`${location.pathname}?${query}`);
});

// The second half of a double click may fall on the next page, and on another row's button.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.matches("button")) event.preventDefault();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (isSending || (form.dataset.confirm && !confirm(form.dataset.confirm))) return event.preventDefault();
  if (event.submitter) rememberFocus(event.submitter);
  if (form.method === "post") {
    isSending = true;
    setTimeout(() => (isSending = false), 30000); // the reader may have stopped the load
  } else {
    event.preventDefault();
    location.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  }
});
