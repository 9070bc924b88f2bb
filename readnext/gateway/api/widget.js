// The readnext widget, as docs/reference/widget.md describes it. static.py minifies it and fills in STYLES.
(() => {
  const script = document.currentScript;
  const warn = cause => console.warn("readnext:", cause);
  if (!script) return warn("the tag must not be a module");
  // The first tag to run serves them all.
  const page = window.readnext ||= {};
  if (page.addTag) return page.addTag(script);

  const STORED = "readnext-reader", TOKEN = "X-Reader-Token";
  const tags = new WeakSet(), lists = new Set(), clicked = new Set(), tracked = new WeakMap();
  let { consent, token } = page, ownConsent = consent;
  let site, address, article, viewedAs, viewed, hasStarted, hasWaited, isOverdue, restores = 0;
  let previous = document.referrer.startsWith(location.origin + "/") ? document.referrer.slice(0, 2000) : "";
  let loading = Promise.resolve();

  // The reader

  // Storage is read at each use, since another tab or page may withdraw consent. It holds an anonymous id,
  // or "" for a reader who has consented and logged in. Where it is forbidden, the reader stays unknown.
  const storage = task => {
    try {
      return task(localStorage);
    } catch {}
  };
  const stored = () => storage(store => store[STORED]);
  const forget = () => storage(store => delete store[STORED]);
  const wasKnown = stored() != null;
  const randomId = () => [...crypto.getRandomValues(new Uint8Array(32))].map(n => (n % 16).toString(16)).join("");
  const identity = () =>
    consent && stored() != null && (token || storage(store => store[STORED] ||= randomId())) || "";

  const setConsent = given => {
    consent = given === !!given ? given : undefined;
    if (given != null && consent == null) warn("consent must be true or false");
    if (consent) storage(store => store[STORED] ||= "");
    if (consent === false) forget();
    update();
  };
  const setToken = given => {
    token = given;
    update();
  };

  // The API

  const call = async ({ api, key }, path, body) => {
    const sent = identity() && token;
    const answer = await fetch(api + path, {
      method: "POST", // the address is then always the same, so the browser can cache its preflight
      body: JSON.stringify(body),
      headers: { Authorization: `Bearer ${key}`, ...sent && { [TOKEN]: sent } },
      credentials: "omit",
      referrerPolicy: "strict-origin",
      signal: AbortSignal.timeout?.(10000), // or one list would hold up the next for ever
      keepalive: path == "events", // a click outlives its page
    }).then(response => response.json()).catch(() => {
      throw `no answer from ${api}: check the key and its --origin`;
    });
    if (!answer.error) return answer;
    if (answer.field == TOKEN && sent == token) { // the view was refused too
      viewedAs = null;
      setToken();
    }
    throw answer.error;
  };
  const contextOf = options => ({
    reader: token ? "" : identity(),
    widget: options.widget || options.placement || "widget",
    device: matchMedia("(pointer: coarse)").matches ? "touch" : "desktop",
    referrer: previous ? "internal" : document.referrer ? "external" : "direct",
  });
  const report = (options, event) => call(options, "events", [{ ...contextOf(options), ...event }]).catch(warn);

  // A view that went without a reader is sent again with one. Models count an address's view once.
  const reportView = () => {
    if (!hasStarted || !site || !article || viewedAs || viewedAs === identity()) return;
    viewedAs = identity();
    viewed = report(site, { type: "view", article, previous });
  };

  // Time counts while the page is visible, for up to 30 s after each sign of life.
  let readMs = 0, activeAt = performance.now(), wasVisible = !document.hidden;
  const countReading = () => {
    const now = performance.now();
    if (wasVisible) readMs += Math.min(now - activeAt, 30000);
    activeAt = now;
    wasVisible = !document.hidden;
  };
  const reportPage = () => {
    reportView(); // it may still be waiting for consent
    countReading();
    const seconds = Math.min(Math.round(readMs / 1000), 3600);
    readMs = 0;
    if (seconds && site && article && identity()) report(site, { type: "read", article, seconds });
  };

  const logIn = async () => {
    if (token && stored()) await viewed; // or it could stay behind in the anonymous history
    const anonymous = token && identity() && stored();
    if (!anonymous) return;
    await call(site, "logins", { anonymous });
    if (stored() == anonymous) localStorage[STORED] = "";
  };

  // Lists

  // A list is shown once half of any of its entries is on the screen.
  const watcher = new IntersectionObserver(entries => {
    for (const entry of entries) if (entry.intersectionRatio >= 0.5) tracked.get(entry.target).show();
  }, { threshold: 0.5 });
  const onClick = event => event.button < 2 && tracked.get(event.currentTarget).click();

  const withTracking = (options, { id, items }, source) => {
    const about = { reply: id, source: source || undefined };
    let isShown;
    const show = () => isShown ||= report(options, { type: "shown", articles: items.map(item => item.id), ...about });
    return items.map(item => ({
      ...item,
      // A framework may give an element again, for this item or another, or give null.
      track(element) {
        if (!element) return;
        const click = () => {
          clicked.add(item.id);
          report(options, { type: "click", article: item.id, ...about });
        };
        tracked.set(element, { show, click });
        watcher.unobserve(element);
        watcher.observe(element);
        for (const type of ["click", "auxclick"]) element.addEventListener(type, onClick);
      },
    }));
  };

  const sourceOf = list => "" + (list.options.article ?? article ?? "");
  const stateOf = list => [identity(), sourceOf(list), restores].join();
  const isCurrent = list => list.state == stateOf(list);

  const fetchPage = async (list, cursor) => {
    const options = { ...site, ...list.options }, source = sourceOf(list);
    const { placement, limit, category, maxAge, filter, candidates, exclude } = options;
    const onPage = [...lists].filter(isCurrent).flatMap(list => list.items.map(item => item.id));
    const reply = await call(options, "recommendations", {
      ...contextOf(options), article: source, previous, placement, category, cursor,
      limit: limit ? +limit : undefined,
      max_age: maxAge,
      filter: filter?.split?.(/\s*;\s*/) ?? filter,
      candidates: candidates == null ? undefined : [candidates].flat(),
      exclude: [exclude || [], onPage, [...clicked]].flat().slice(0, 1000), // the most that the API takes
      reports_shown: true,
    });
    reply.items = reply.items.filter(item => item.url);
    if (!reply.items.length && !cursor && !reply.variant && !reply.external) {
      warn("the list is empty: check the filter, and each article's title and url");
    }
    const own = options.external && document.querySelector(options.external);
    if (own) own.style.display = reply.external ? "" : "none";
    if (reply.external) {
      if (!own) warn("data-external matches no element");
      const links = own ? [...own.querySelectorAll("a[href]")].slice(0, 100) : [];
      const items = links.map(link => ({ id: link.href }));
      withTracking(options, { id: reply.id, items }, source).forEach((item, at) => item.track(links[at]));
    }
    return { next: reply.next, items: withTracking(options, reply, source) };
  };

  const load = async (list, cursor) => {
    const { target, render } = list.options, state = stateOf(list);
    const parent = target ? target.nodeType ? target : document.querySelector(target) : list.parent;
    if (!parent && !render) throw `no element matches the target ${target}`;
    // If the next page fails the list stays as it is, but one that is out of date goes.
    const { items = [], next } = await fetchPage(list, cursor).catch(cause => {
      warn(cause);
      return { next: cursor };
    });
    if (!lists.has(list) || state != stateOf(list)) return;
    Object.assign(list, { state, next, items: cursor ? [...list.items, ...items] : items });
    if (render) render(list.items, !!next);
    else draw(list, parent);
  };

  // Lists load one at a time, so that each can leave out what the others hold.
  const enqueue = task => loading = loading.then(task).catch(warn);
  const more = list => enqueue(() => isCurrent(list) && list.next && load(list, list.next));

  const update = () => {
    if (!hasStarted || !site) return;
    // A consent manager answers a little after the page has loaded. Lists wait only if they would differ.
    if (consent != null || hasWaited) reportView();
    else if (wasKnown) return;
    enqueue(logIn);
    for (const list of lists) {
      if ((list.parent || list.options.target)?.isConnected === false) lists.delete(list); // the app has moved on
      enqueue(() => lists.has(list) && !isCurrent(list) && load(list));
    }
  };

  // Drawing

  const add = (parent, tag, options) => parent.appendChild(Object.assign(document.createElement(tag), options));

  let sheet; // unlike a style element, this needs nothing of a content security policy

  const isOn = flag => !/^(false|no|off|0)$/i.test(flag ?? false);

  const draw = (list, parent) => {
    const { box, items, tag } = list;
    const { heading = "Read next", layout = "list", images = layout == "cards", more: label } = list.options;
    if (!items.length) return box.remove();
    if (!/^(list|cards|none)$/.test(layout)) warn("layout must be list, cards or none");
    box.className = `readnext readnext-${layout}`;
    box.dataset.readnextSeen = 1;
    box.role = "navigation"; // not a nav element, which sites style as their menu
    box.ariaLabel = heading || "Read next";
    box.replaceChildren();
    if (heading) add(box, "h2", { textContent: heading });
    const entries = add(box, "ul");
    for (const item of items) {
      const link = add(add(entries, "li"), "a", { href: item.url });
      if (isOn(images) && item.image) {
        add(link, "img", { loading: "lazy", alt: "", src: item.image, onerror: event => event.target.remove() });
      }
      add(link, "span", { textContent: item.title });
      item.track(link);
    }
    if (label != null && list.next) {
      const onclick = () => more(list).then(() => box.querySelectorAll("a")[items.length]?.focus());
      add(box, "button", { type: "button", textContent: label || "More", onclick });
    }
    if (box.parentNode != parent) parent.insertBefore(box, tag?.parentNode == parent ? tag : null);
    if (!sheet) (sheet = new CSSStyleSheet()).replaceSync(STYLES);
    const sheets = box.getRootNode().adoptedStyleSheets;
    if (!sheets.includes(sheet)) sheets.push(sheet);
  };

  // The page

  const ownAddress = () => (document.querySelector("link[rel=canonical]")?.href || location.href).slice(0, 2000);

  const setArticle = id => {
    address = location.href;
    if (id === article) return;
    reportPage();
    previous = article || previous;
    article = id;
    viewedAs = null;
  };

  const addList = (options, tag) => {
    const parent = tag && (document.body.contains(tag) ? tag.parentNode : document.body);
    const list = { options, tag, parent, items: [], box: document.createElement("div") };
    lists.add(list);
    return list;
  };

  // Options may also be in the script's address, since tag managers strip attributes.
  const optionsOf = tag => {
    const options = {};
    for (const [name, value] of new URL(tag.src).searchParams) {
      options[name.replace(/[-_](.)/g, (_, next) => next.toUpperCase())] = value;
    }
    Object.assign(options, tag.dataset);
    options.api = new URL(`v1/${options.publisher}/`, tag.src);
    return options;
  };

  // A site that swaps its body brings new tags, which replace what the last ones said. What its own code
  // has set stays, except against a new refusal.
  let last = {};
  const follow = all => {
    const signals = all.map(options => options.consent).filter(given => given != null);
    const next = {
      consent: signals.includes("false") ? false : signals.includes("true") || signals[0],
      token: all.map(options => options.token).find(Boolean),
    };
    if (next.token != last.token && (!token || token == last.token)) token = next.token;
    if (next.consent != last.consent && (ownConsent == null || hasStarted && next.consent === false)) {
      setConsent(next.consent);
    }
    last = next;
  };

  // Async tags run in any order. So each takes those that have yet to run too, in the page's order, unless
  // a consent manager has blocked them by their type.
  const addTags = own => {
    const isLive = tag => tag.src.split("?")[0] == own.src.split("?")[0] && /^(text\/javascript)?$/.test(tag.type);
    const added = [];
    const present = [...[...document.scripts].filter(isLive), own];
    for (const tag of present) {
      if (tags.has(tag)) continue;
      tags.add(tag);
      const options = optionsOf(tag), { api, publisher, key } = options;
      if (!publisher || !key) {
        warn("the tag must have data-publisher and data-key, or ?publisher=ID&key=KEY");
        continue;
      }
      site ||= { api, key };
      tag.dataset.readnextSeen = 1;
      added.push(options);
      if (!isOn(options.manual)) addList(options, tag);
    }
    const articles = added.filter(options => !isOn(options.manual)).map(options => options.article);
    if (articles.length && address != location.href) {
      setArticle(articles.find(Boolean) ?? (articles.includes(undefined) ? ownAddress() : ""));
    }
    // On Back, Turbo restores a copy of the page, whose tags and lists bear our mark and are out of date.
    if (!hasStarted || added.some(options => !options.readnextSeen)) follow(present.map(optionsOf));
    for (const box of document.querySelectorAll("div[data-readnext-seen]")) {
      if (![...lists].some(list => list.box == box)) box.remove();
    }
    hasStarted = true;
    update();
  };

  // A page that is loaded ahead of time has no reader yet.
  const when = (isEarly, type) => isEarly && new Promise(resolve => document.addEventListener(type, resolve));
  const ready = Promise.all([
    when(document.readyState == "loading", "DOMContentLoaded"),
    when(document.prerendering, "prerenderingchange"),
  ]);
  ready.then(() => {
    setTimeout(() => update(hasWaited = true), wasKnown ? 3000 : 1000);
    setTimeout(() => isOverdue = true, 10000);
  });

  for (const type of ["scroll", "pointermove", "pointerdown", "keydown"]) addEventListener(type, countReading, true);
  document.addEventListener("visibilitychange", reportPage);
  addEventListener("pagehide", () => {
    reportPage();
    if (wasKnown && isOverdue && consent == null) forget(); // it was withdrawn where no widget could hear
  });
  addEventListener("pageshow", event => {
    if (!event.persisted) return;
    restores++;
    viewedAs = null;
    update();
  });

  const { queue = [] } = page;
  Object.defineProperties(page, {
    consent: { get: () => consent, set: given => setConsent(ownConsent = given) },
    token: { get: () => token, set: setToken },
  });
  Object.assign(page, {
    addTag: tag => ready.then(() => addTags(tag)),
    view(id = ownAddress()) {
      for (const { options, tag } of lists) if (tag && options.article == article) delete options.article;
      setArticle("" + (id ?? ""));
      update();
    },
    convert(name) {
      if (site && identity()) report(site, { type: "conversion", name });
    },
    show(options) {
      const list = addList({ ...options });
      update();
      return {
        more: () => more(list),
        remove() {
          lists.delete(list);
          list.box.remove();
        },
      };
    },
    queue: { push: task => ready.then(() => task(page)).catch(warn) },
  });
  setConsent(consent);
  page.addTag(script);
  for (const task of queue) page.queue.push(task);
})();
