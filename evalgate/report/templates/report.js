// Only the search needs this script. The filters and the conversations work without it.
const search = document.querySelector("input[type=search]");
const status = document.querySelector("[role=status]");
let groups, waiting;

function indexed(group) {
  return { group, rows: Array.from(group.children, (row) => ({ row, text: row.textContent.toLowerCase() })) };
}

function narrow() {
  groups ??= Array.from(document.querySelectorAll(".group"), indexed);
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const mark = document.querySelector("[name=show]:checked").value;
  let found = 0;
  for (const { group, rows } of groups) {
    let matches = 0;
    for (const { row, text } of rows) {
      const match = words.every((word) => text.includes(word));
      row.toggleAttribute("hidden", !match);
      matches += match;
    }
    group.toggleAttribute("hidden", !matches);
    if (mark === "all" || group.classList.contains(mark)) found += matches;
  }
  const count = found === 1 ? "1 case matches" : `${found.toLocaleString("en")} cases match`;
  status.textContent = words.length ? count : "";
}

if (search) {
  search.hidden = false;
  document.querySelector(".tools").addEventListener("input", () => {
    clearTimeout(waiting);
    if (groups || search.value) waiting = setTimeout(narrow, 100);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      search.focus();
    }
  });
}
