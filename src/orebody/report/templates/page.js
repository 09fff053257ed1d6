"use strict";

const collator = new Intl.Collator(undefined, { numeric: true });

function sortRows(rows, column, numeric, sign) {
  const value = (row) => row.cells[column].dataset.order ?? (numeric ? "" : row.cells[column].textContent);
  const keyed = rows.map((row) => [value(row), row]);
  keyed.sort(([a], [b]) => {
    if (a === "" || b === "") return (a === "") - (b === ""); // Empty cells go last either way.
    return sign * (numeric ? (+a > +b) - (+a < +b) : collator.compare(a, b));
  });
  return keyed.map(([, row]) => row);
}

for (const table of document.querySelectorAll("table")) {
  const section = table.closest("section");
  const search = section.querySelector("input");
  const body = table.tBodies[0];
  const headings = [...table.tHead.rows[0].cells];
  let rows = [...body.rows];
  const texts = new Map(rows.map((row) => [row, [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase()]));

  const show = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = rows.filter((row) => words.every((word) => texts.get(row).includes(word)));
    body.replaceChildren();
    body.append(...found);
    section.querySelector("output").value = `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} rows`;
  };
  search.addEventListener("input", show);

  headings.forEach((heading, column) => {
    const numeric = rows.some((row) => "order" in row.cells[column].dataset);
    heading.classList.toggle("number", numeric);
    const wide = rows.some((row) => row.cells[column].textContent.length > 30);
    heading.classList.toggle("wide", wide);
    if (!wide && !numeric) rows.forEach((row) => row.cells[column].classList.add("short"));
    heading.addEventListener("click", () => {
      const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.ariaSort = descending ? "descending" : "ascending";
      rows = sortRows(rows, column, numeric, descending ? -1 : 1);
      show();
    });
  });
  show();
}

// Vega describes each mark for screen readers; the same words serve as its tooltip.
for (const mark of document.querySelectorAll(".role-mark > path[aria-label]")) {
  const tip = document.createElementNS(mark.namespaceURI, "title");
  tip.textContent = mark.ariaLabel;
  mark.append(tip);
}
