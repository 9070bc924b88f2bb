// The readnext widget. Its attributes are described in docs/reference/widget.md.
(() => {
  const script = document.currentScript, options = script.dataset;
  const api = new URL(`v1/${options.publisher}/`, script.src), STORED = "readnext-reader";
  const article = options.article ??
    (document.querySelector("link[rel=canonical]")?.href || location.href).slice(0, 2000);
  const context = {
    widget: options.widget || "widget",
    device: matchMedia("(pointer: coarse)").matches ? "touch" : "desktop",
    referrer: !document.referrer ? "direct" :
      document.referrer.startsWith(location.origin + "/") ? "internal" : "external",
  };

  // All the widgets of a page share one reader and report one view.
  const page = window.readnext ||= {};
  const isFirst = !page.hasBegun;
  const consent = (given) => {
    page.reader = undefined;
    try {
      if (given === true) {
        const random = [...crypto.getRandomValues(new Uint8Array(16))];
        page.reader = localStorage[STORED] ||= random.map((n) => n.toString(16).padStart(2, 0)).join("");
      } else if (given === false) localStorage.removeItem(STORED);
    } catch {} // storage is forbidden, so the reader stays unknown
  };
  if (isFirst) { // `readnext.consent = true` works alike before and after this script has run
    let given = page.consent ?? (options.consent === "true" || undefined);
    page.hasBegun = true;
    Object.defineProperty(page, "consent", { get: () => given, set: (value) => consent(given = value) });
    consent(given);
  }

  const call = (path, more) => fetch(new URL(path, api), {
    headers: { Authorization: `Bearer ${options.key}` },
    credentials: "omit",
    referrerPolicy: "strict-origin",
    ...more,
  });
  const report = (event) => call("events", {
    method: "POST",
    keepalive: true, // a click outlives its page
    body: JSON.stringify([{ ...context, ...event, reader: page.reader }]),
  }).then((response) => response.text()).catch(() => {});

  const add = (parent, tag, properties) =>
    parent.appendChild(Object.assign(document.createElement(tag), properties));

  const show = ({ id, items }) => {
    items = items.filter((item) => /^(https?:\/)?\//i.test(item.url));
    if (!items.length) return;
    const about = { reply: id, source: article || undefined };
    const box = Object.assign(document.createElement("nav"), { className: "readnext" });
    const heading = options.heading ?? "Read next";
    box.setAttribute("aria-label", heading || "Recommended articles");
    if (heading) add(box, "h2", { textContent: heading });
    const list = add(box, "ul");
    for (const item of items) {
      const link = add(add(list, "li"), "a", { href: item.url });
      if ("images" in options && item.image) add(link, "img", { loading: "lazy", alt: "", src: item.image });
      link.append(item.title);
      const clicked = (event) => event.button < 2 && report({ type: "click", article: item.id, ...about });
      link.addEventListener("click", clicked);
      link.addEventListener("auxclick", clicked);
    }
    if (options.target) document.querySelector(options.target).append(box);
    else if (document.body.contains(script)) script.before(box);
    else document.body.append(box);

    // The list is shown once half of any of its entries is on the screen.
    const watcher = new IntersectionObserver((entries) => {
      if (!entries.some((entry) => entry.intersectionRatio >= 0.5)) return;
      watcher.disconnect();
      report({ type: "shown", articles: items.map((item) => item.id), ...about });
    }, { threshold: 0.5 });
    for (const entry of list.children) watcher.observe(entry);
  };

  const start = async () => {
    if (isFirst && article) report({ type: "view", article });
    const { limit = "", category = "", exclude = "" } = options, { reader = "" } = page;
    const query = new URLSearchParams({ ...context, reader, article, limit, category, exclude });
    try {
      const response = await call(`recommendations?${query}&reports_shown=true`);
      const answer = await response.json();
      if (response.ok) show(answer);
      else console.warn("readnext:", answer.error);
    } catch (error) {
      console.warn("readnext:", error); // and the page stays as it was
    }
  };
  // A page that is loaded ahead of time has no reader yet.
  const whenOpened = () =>
    document.prerendering ? document.addEventListener("prerenderingchange", start) : start();
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", whenOpened);
  else whenOpened();
})();
