"use strict";
const body = document.querySelector("#cells tbody");
const rows = [...body.rows];
const headings = [...document.querySelectorAll("#cells th")];
const filter = document.querySelector("#filter");
const collator = new Intl.Collator("en", { numeric: true });

// Figures are left out, or "512" would match times as well as sizes.
const searchable = rows.map((row) =>
  [...row.cells]
    .filter((cell) => !cell.dataset.value)
    .map((cell) => cell.textContent.toLowerCase())
    .join(" "),
);

function applyFilter() {
  const words = filter.value.toLowerCase().split(/\s+/);
  rows.forEach((row, index) => {
    row.hidden = !words.every((word) => searchable[index].includes(word));
  });
  const shown = rows.filter((row) => !row.hidden).length;
  document.querySelector("#shown").textContent = `${shown} of ${rows.length} cells`;
}

function sortBy(heading, column) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const order = (a, b) => {
    // Empty cells stay last in both directions.
    if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
    if (a.dataset.value) return sign * (a.dataset.value - b.dataset.value);
    return sign * collator.compare(a.textContent, b.textContent);
  };
  body.append(...[...body.rows].sort((a, b) => order(a.cells[column], b.cells[column])));
}

filter.addEventListener("input", applyFilter);
headings.forEach((heading, column) => {
  heading.addEventListener("click", () => sortBy(heading, column));
});
applyFilter();

function openTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}
addEventListener("hashchange", openTarget);
openTarget();
