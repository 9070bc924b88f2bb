// Lists the articles that match what is typed in a field, by asking the Articles page.
"use strict";

const MAX_MATCHES = 6;
const TYPING_PAUSE_MS = 200;

for (const input of document.querySelectorAll("[data-picker]")) {
  const picker = input.closest(".picker");
  const matches = picker.querySelector(".matches");
  let timer;

  function choice(row) {
    const [headline, id, state] = ["headline", "article", "state"].map((key) => row.querySelector(`.of-${key}`).textContent);
    const button = Object.assign(document.createElement("button"), { type: "button", title: id });
    button.textContent = state === "recommendable" ? headline : `${headline} (${state})`;
    button.addEventListener("click", () => {
      input.value = id;
      input.focus();
      matches.replaceChildren(headline);
    });
    return button;
  }

  async function search() {
    const text = input.value;
    const page = text.trim() && (await fetchPage(`${input.dataset.picker}&q=${encodeURIComponent(text)}`));
    if (text !== input.value) return;
    const rows = page ? [...page.querySelectorAll("#table-found tbody tr")] : [];
    matches.replaceChildren(...rows.slice(0, MAX_MATCHES).map(choice));
    if (page && !rows.length) matches.append("No article matches.");
    if (rows.length > MAX_MATCHES) matches.append("There are more: type another word.");
  }

  input.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(search, TYPING_PAUSE_MS);
  });
  picker.addEventListener("keydown", (event) => {
    const stops = [input, ...matches.children];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") {
      input.focus();
      matches.replaceChildren();
    } else if (step) {
      event.preventDefault();
      stops[stops.indexOf(event.target) + step]?.focus();
    }
  });
}
