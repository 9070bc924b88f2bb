// Keeps a page up to date by fetching it again, without disturbing what is typed, selected or focused.
"use strict";

const PAUSE_MS = 1000;
const FOCUSABLE = "a[href], button, input:not([type=hidden]), select, textarea, summary, [tabindex]";

// A half-typed date fires no event and has no value, so it is found by its validity.
const isBeingEdited = (part) =>
  part.querySelector("[data-is-edited], input:focus, textarea:focus, select:focus") ||
  part.closest("form")?.querySelector("[data-is-edited]") ||
  [...part.querySelectorAll("input")].some((input) => input.validity.badInput);

function replace(part, next) {
  const focused = [...part.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  const scrolled = part.querySelector(".scroll")?.scrollLeft;
  part.replaceWith(next);
  next.querySelectorAll(FOCUSABLE)[focused]?.focus({ preventScroll: true });
  if (scrolled) next.querySelector(".scroll")?.scrollTo(scrolled, 0);
}

function updateFrom(fresh) {
  const [content, freshContent] = [document, fresh].map((each) => each.getElementById("content"));
  // A page made during an outage has no filters.
  if (fresh.querySelector(".filters") && !document.querySelector(".filters")) location.replace(location.pathname + location.search);
  const isOutdated = content.dataset.shape !== freshContent.dataset.shape;
  const isHeld = isOutdated && isBeingEdited(content);
  if (isOutdated && !isHeld) replace(content, freshContent.cloneNode(true));
  document.getElementById("outdated").hidden = !isHeld;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    const isSelected = !getSelection().isCollapsed && getSelection().containsNode(part, true);
    if (next && !isSelected && !isBeingEdited(part) && !part.querySelector(":active") && !next.isEqualNode(part)) replace(part, next);
  }
  for (const chart of document.querySelectorAll("[data-chart]")) {
    chart.dataset.chart = fresh.getElementById(chart.id)?.dataset.chart ?? chart.dataset.chart;
  }
  drawCharts();
}

// Null if there is no answer. The address is not taken from location.href, which may hold the login.
async function fetchPage(address) {
  try {
    const response = await fetch(location.origin + address, { signal: AbortSignal.timeout(20000) });
    return response.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
  } catch {
    return null;
  }
}

async function refresh() {
  const began = performance.now();
  if (!document.hidden) {
    const fresh = await fetchPage(location.pathname + location.search);
    document.getElementById("offline").hidden = fresh !== null;
    if (fresh) updateFrom(fresh);
  }
  // A page that is costly to make is asked for less often.
  setTimeout(refresh, Math.max(PAUSE_MS, 2 * (performance.now() - began)));
}

if ("refresh" in document.body.dataset) setTimeout(refresh, PAUSE_MS);
