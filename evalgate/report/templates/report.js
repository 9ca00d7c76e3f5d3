// The search, and an address that holds the view. The filters and the conversations work without this script.
const MOST_MARKED = 200;
// The parts of a conversation that are searched, each as one passage.
const PASSAGES = ".replay :is(h3, .user, .agent, .tool > summary, dd, .check > code, .steps, .notice, .across > div > small)";
const search = document.querySelector("input[type=search]");
const status = document.querySelector("[role=status]");
const tools = document.querySelector(".tools");
const grid = document.querySelector(".grid");
const filters = Array.from(document.querySelectorAll("[name=show]"));
const nameOf = (row) => row.querySelector("code").textContent;
const openRows = () => Array.from(grid.querySelectorAll(":scope > .group > [open]"));
const openAtFirst = grid ? openRows().map(nameOf) : [];
const texts = new Map();
let shown = { show: "all", q: "" };
let current; // the row that the address names
let typing;

// The address

function viewInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const isView = ["show", "q", "case"].some((key) => given.has(key));
  return { show: given.get("show") ?? "all", q: given.get("q") ?? "", cases: isView ? given.getAll("case") : openAtFirst };
}

function addressOf({ show, q, cases }) {
  return new URLSearchParams([["show", show], ...(q ? [["q", q]] : []), ...cases.map((id) => ["case", id])]);
}

// A bare "#…" would leave the page where it is the `srcdoc` of a frame.
function goTo(hash, how = "pushState") {
  history[how](null, "", `${location.href.split("#")[0]}#${hash}`);
}

function remember(how) {
  const cases = current && !current.closest("[hidden]") ? [nameOf(current)] : [];
  const address = String(addressOf({ ...shown, cases }));
  if (address !== String(addressOf(viewInAddress()))) goTo(address, how);
}

// The filters take one line or several, so the room that they cover is measured.
function reveal(place) {
  const covered = parseFloat(getComputedStyle(tools).top) + tools.offsetHeight;
  place.style.scrollMarginTop = `${covered - parseFloat(getComputedStyle(document.documentElement).scrollPaddingTop)}px`;
  place.scrollIntoView();
  requestAnimationFrame(() => place.scrollIntoView()); // by then, the groups around it have their true height
}

function restore() {
  const { show, q, cases } = viewInAddress();
  search.value = q;
  narrow(show, q);
  const rows = cases.length ? Array.from(grid.querySelectorAll(":scope > .group > *")) : [];
  const wanted = rows.filter((row) => cases.includes(nameOf(row)));
  for (const row of [...openRows(), ...wanted]) if (row.matches("details")) row.open = wanted.includes(row);
  grid.querySelector(".linked")?.classList.remove("linked");
  current = undefined;
  if (cases === openAtFirst) return;

  current = wanted[0];
  current?.classList.add("linked");
  if (current?.closest("[hidden]")) {
    search.value = "";
    narrow("all", "");
  }
  if (cases.length && !current) status.textContent = `This report lists no case “${cases[0]}”.`;
  reveal(current ?? grid);
}

// A row with no conversation has no link of its own in the file, where that would cost room.
function linkBareRows() {
  for (const name of grid.querySelectorAll("div.line > span > code")) {
    const link = Object.assign(document.createElement("a"), { href: `#${new URLSearchParams({ case: name.textContent })}` });
    link.append(...name.childNodes);
    name.append(link);
  }
}

// The search

// Words stay together as a phrase; quotes part one phrase from the next. "8 days" is not in "18 days".
function patternsOf(query) {
  const phrases = query.split(/["“”]/).map((phrase) => phrase.trim()).filter(Boolean);
  const literal = (phrase) => phrase.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
  return phrases.map((phrase) => new RegExp((/^\d/.test(phrase) ? "(?<!\\d)" : "") + literal(phrase), "gi"));
}

// All that a row shows: its id, question, tags and reason, and then its conversations.
function searched(row) {
  const heading = Array.from(row.querySelector("span").childNodes).filter((node) => !node.matches?.(".found"));
  return [...heading, ...row.querySelectorAll(PASSAGES)];
}

function matches(row, patterns) {
  if (!texts.has(row)) texts.set(row, searched(row).map((node) => node.textContent).join("\0"));
  return patterns.every((pattern) => texts.get(row).search(pattern) >= 0);
}

function textNodes(node) {
  return node.nodeType === Node.TEXT_NODE ? [node] : Array.from(node.childNodes).flatMap(textNodes);
}

// A match may run across the marks of differences, so each of its text nodes is wrapped by itself.
function mark(passage, pattern) {
  const hits = Array.from(passage.textContent.matchAll(pattern)).slice(0, MOST_MARKED).reverse();
  let offset = 0;
  for (const node of textNodes(passage)) {
    const start = offset;
    offset += node.length;
    for (const { index, 0: hit } of hits) {
      const [from, to] = [Math.max(index, start) - start, Math.min(index + hit.length, offset) - start];
      if (from >= to) continue;
      const piece = node.splitText(from);
      piece.splitText(to - from);
      piece.replaceWith(Object.assign(document.createElement("mark"), { textContent: piece.data }));
    }
  }
}

// A match in a closed conversation is quoted on the row's line. One that only the baseline has says so.
function markRow(row, patterns) {
  const any = new RegExp(patterns.map((pattern) => pattern.source).join("|"), "gi");
  const heading = row.querySelector("span");
  const passages = searched(row);
  const baselineOf = (passage) => passage.closest?.("[data-baseline]")?.dataset.baseline;
  const quotes = new Map();
  for (const pattern of patterns) {
    const found = passages.filter((passage) => passage.textContent.search(pattern) >= 0);
    if (!heading.contains(found[0])) quotes.set(found.find((passage) => !baselineOf(passage)) ?? found[0], pattern);
  }
  for (const [passage, pattern] of quotes) {
    const start = Math.max(0, passage.textContent.search(pattern) - 40);
    const quote = document.createTextNode((start ? "…" : "") + passage.textContent.slice(start, start + 200));
    const found = Object.assign(document.createElement("small"), { className: "found" });
    found.append(baselineOf(passage) ? `${baselineOf(passage)}: ` : "", quote);
    heading.append(found);
    passages.push(quote);
  }
  for (const passage of passages) mark(passage, any);
}

function unmark() {
  for (const quote of grid.querySelectorAll(".found")) quote.remove();
  for (const marked of grid.querySelectorAll("mark")) {
    const parent = marked.parentNode;
    marked.replaceWith(marked.textContent);
    parent.normalize(); // a row's question is one passage only while it is one node
  }
}

function narrow(show, q) {
  const patterns = patternsOf(q);
  for (const filter of filters) filter.checked = filter.value === show;
  if (shown.q) unmark();
  let visible = 0;
  for (const group of grid.children) {
    const before = visible;
    const picked = show === "all" || group.classList.contains(show);
    // Single rows are hidden only by a search, so a filter alone need not visit them.
    if (q || shown.q) {
      for (const row of group.children) {
        const match = !patterns.length || matches(row, patterns);
        row.toggleAttribute("hidden", !match);
        if (!match || !picked) continue;
        visible += 1;
        if (patterns.length && visible <= MOST_MARKED) markRow(row, patterns);
      }
    } else if (picked) {
      visible += group.childElementCount;
    }
    group.toggleAttribute("hidden", visible === before);
  }
  status.textContent = statusOf(show, visible, patterns.length > 0);
  shown = { show, q };
}

// A filter shows its own number, so the status is only for a search or a cause.
function statusOf(show, visible, isSearch) {
  const isFilter = filters.some((filter) => filter.value === show);
  if (isFilter && !isSearch) return "";
  const noun = visible === 1 ? "case" : "cases";
  let text = `${visible.toLocaleString("en")} ${noun}`;
  if (!isFilter) text += " of one cause";
  if (isSearch) text += visible === 1 ? " matches" : " match";
  return text;
}

// The filters stay in view, so the rows that they picked must come into view too.
function change(show, how) {
  narrow(show, search.value);
  remember(how);
  if (grid.getBoundingClientRect().top < 0) reveal(grid);
}

if (grid) {
  search.hidden = false;
  for (const filter of filters) filter.addEventListener("change", () => change(filter.value));
  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => change(shown.show, shown.q && search.value ? "replaceState" : "pushState"), 150);
  });
  grid.addEventListener("click", ({ target }) => {
    const row = target.closest("summary.line")?.parentElement;
    if (!row) return;
    // The click has yet to open or close it.
    if (!row.open) current = row;
    else if (row === current) current = undefined;
    remember();
  });
  addEventListener("hashchange", restore);
  document.addEventListener("click", (event) => {
    const hash = event.target.closest("a[href^='#']")?.getAttribute("href").slice(1);
    if (!hash || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (hash.includes("=")) {
      goTo(hash);
      restore();
      current?.querySelector("summary")?.focus({ preventScroll: true });
      return;
    }
    history.pushState(null, "", location.href); // so that Back returns to the place that was left
    document.getElementById(hash).focus({ preventScroll: true });
    document.getElementById(hash).scrollIntoView();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      search.focus();
    }
  });
  linkBareRows();
  // Those ids serve links without scripts. The browser would scroll to one, and put its row under the filters.
  for (const replay of grid.querySelectorAll(".replay")) replay.removeAttribute("id");
  if (location.hash.includes("=")) restore();
}
