// Keeps a page up to date by fetching it again, and submits its filters as they change.
"use strict";

const PAUSE_MS = 1000;

function updateFrom(fresh) {
  const [main, freshMain] = [document, fresh].map((each) => each.querySelector("main"));
  if (main.dataset.shape !== freshMain.dataset.shape && !main.dataset.isEdited) {
    main.replaceWith(freshMain.cloneNode(true));
  }
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    const isInUse = !getSelection().isCollapsed && getSelection().containsNode(part, true);
    if (next && !isInUse && !part.querySelector(":focus-visible, :active") && !next.isEqualNode(part)) {
      const scrolled = part.querySelector(".scroll")?.scrollLeft;
      part.replaceWith(next);
      if (scrolled) next.querySelector(".scroll")?.scrollTo(scrolled, 0);
    }
  }
  for (const chart of document.querySelectorAll("[data-chart]")) {
    chart.dataset.chart = fresh.getElementById(chart.id)?.dataset.chart ?? chart.dataset.chart;
  }
  drawCharts();
}

async function refresh() {
  const began = performance.now();
  if (!document.hidden) {
    let text = null;
    try {
      // Not location.href, which may hold the login, and is then refused.
      const response = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(20000) });
      if (response.ok) text = await response.text();
    } catch {} // the notice says so
    document.getElementById("offline").hidden = text !== null;
    if (text) updateFrom(new DOMParser().parseFromString(text, "text/html"));
  }
  // A page that is costly to make is asked for less often.
  setTimeout(refresh, Math.max(PAUSE_MS, 2 * (performance.now() - began)));
}

if ("refresh" in document.body.dataset) setTimeout(refresh, PAUSE_MS);

document.addEventListener("input", ({ target }) => {
  if (target.form?.method === "post") target.closest("main").dataset.isEdited = "yes";
});

document.addEventListener("change", ({ target }) => {
  if (!target.matches(".filters select")) return;
  const stale = { range: ["from", "until"], publisher: ["phase"] }[target.name] ?? [];
  for (const name of stale) if (target.form[name]) target.form[name].value = "";
  target.form.requestSubmit();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) event.preventDefault();
  if (form.method === "get") {
    event.preventDefault();
    location.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  }
});
