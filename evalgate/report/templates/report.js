// The search, and an address that holds the view. The filters and the conversations work without this script.
const MOST_MARKED = 200;
const SPOKEN = ".user, .agent, .tool > summary, .tool dd";
const search = document.querySelector("input[type=search]");
const status = document.querySelector("[role=status]");
const grid = document.querySelector(".grid");
const filters = Array.from(document.querySelectorAll("[name=show]"));
const nameOf = (row) => row.querySelector("code").textContent;
const openRows = () => Array.from(grid.querySelectorAll(":scope > .group > [open]"));
const openAtFirst = grid ? openRows().map(nameOf) : [];
const texts = new Map();
let shown = { show: "all", q: "" };
let typing;

// The address

function viewInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const isView = ["show", "q", "case"].some((key) => given.has(key));
  return { show: given.get("show") ?? "all", q: given.get("q") ?? "", cases: isView ? given.getAll("case") : openAtFirst };
}

function addressOf({ show, q, cases }) {
  return new URLSearchParams([["show", show], ...(q ? [["q", q]] : []), ...cases.toSorted().map((id) => ["case", id])]);
}

// A bare "#…" would leave the page where it is the `srcdoc` of a frame.
function goTo(hash, how = "pushState") {
  history[how](null, "", `${location.href.split("#")[0]}#${hash}`);
}

function remember(how) {
  const address = String(addressOf({ ...shown, cases: openRows().map(nameOf) }));
  if (address !== String(addressOf(viewInAddress()))) goTo(address, how);
}

function restore() {
  const { show, q, cases } = viewInAddress();
  search.value = q;
  narrow(show, q);
  const rows = cases.length ? Array.from(grid.querySelectorAll(":scope > .group > *")) : [];
  const wanted = rows.filter((row) => cases.includes(nameOf(row)));
  for (const row of [...openRows(), ...wanted]) if (row.matches("details")) row.open = wanted.includes(row);
  const first = wanted.find((row) => row.offsetParent);
  if (cases !== openAtFirst) (first ?? grid).scrollIntoView();
  return first;
}

// The search

// Words stay together as a phrase; quotes part one phrase from the next. "8 days" is not in "18 days".
function patternsOf(query) {
  const phrases = query.split(/["“”]/).map((phrase) => phrase.trim()).filter(Boolean);
  const literal = (phrase) => phrase.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
  return phrases.map((phrase) => new RegExp((/^\d/.test(phrase) ? "(?<!\\d)" : "") + literal(phrase), "gi"));
}

// A row's id and question, and what was said. Our own words are left out.
function searched(row) {
  const heading = row.querySelector("span");
  const words = Array.from(heading.childNodes).filter((node) => !node.matches?.("em, small"));
  const spoken = Array.from(row.querySelectorAll(`q, ${SPOKEN}`), (part) => [part]);
  return [words.slice(0, 1), words.slice(1), ...spoken];
}

const textOf = (nodes) => nodes.map((node) => node.textContent).join("");

function matches(row, patterns) {
  if (!texts.has(row)) texts.set(row, searched(row).map(textOf).join("\0"));
  return patterns.every((pattern) => texts.get(row).search(pattern) >= 0);
}

function textNodes(node) {
  return node.nodeType === Node.TEXT_NODE ? [node] : Array.from(node.childNodes).flatMap(textNodes);
}

// A match may run across the marks of differences, so each of its text nodes is wrapped by itself.
function mark(nodes, pattern) {
  const hits = Array.from(textOf(nodes).matchAll(pattern)).slice(0, MOST_MARKED).reverse();
  let offset = 0;
  for (const node of nodes.flatMap(textNodes)) {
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

// A match in a closed conversation is quoted on the row's line.
function markRow(row, patterns) {
  const any = new RegExp(patterns.map((pattern) => pattern.source).join("|"), "gi");
  for (const nodes of searched(row)) mark(nodes, any);
  const heading = row.querySelector("span");
  if (heading.querySelector("mark")) return;
  const passage = texts.get(row).split("\0").find((text) => text.search(any) >= 0);
  const start = Math.max(0, passage.search(any) - 40);
  const textContent = (start ? "…" : "") + passage.slice(start, start + 200);
  heading.append(Object.assign(document.createElement("small"), { className: "found", textContent }));
  mark([heading.lastChild], any);
}

function unmark() {
  for (const quote of grid.querySelectorAll(".found")) quote.remove();
  for (const marked of grid.querySelectorAll("mark")) marked.replaceWith(marked.textContent);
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
  if (grid.getBoundingClientRect().top < 0) grid.scrollIntoView();
}

if (grid) {
  search.hidden = false;
  for (const filter of filters) filter.addEventListener("change", () => change(filter.value));
  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => change(shown.show, shown.q && search.value ? "replaceState" : "pushState"), 150);
  });
  grid.addEventListener("toggle", ({ target }) => target.parentElement.matches(".group") && remember(), true);
  addEventListener("hashchange", restore);
  document.addEventListener("click", (event) => {
    const hash = event.target.closest("a[href^='#']")?.getAttribute("href").slice(1);
    if (!hash || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (hash.includes("=")) goTo(hash);
    const place = hash.includes("=") ? restore()?.querySelector("summary") : document.getElementById(hash);
    place?.focus({ preventScroll: true });
    if (!hash.includes("=")) place.scrollIntoView();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      search.focus();
    }
  });
  if (location.hash.includes("=")) restore();
}
