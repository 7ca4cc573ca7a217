// A cell sorts by its first number, a size by its pixels, a time by its seconds. Cells without a number stay last either way.
function numberIn(cell) {
  const text = cell.textContent.replaceAll(",", "").replace("∞", "Infinity");
  const factors = text.replace(/ min$/, "×60").replace(/ h$/, "×3600").split("×");
  return factors.map(parseFloat).reduce((product, factor) => product * factor);
}

function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  const table = heading.closest("table");
  for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = (a, b) => {
    if (!heading.matches(".number")) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    const [x, y] = [numberIn(a), numberIn(b)];
    return isNaN(x) - isNaN(y) || sign * (x - y) || 0;
  };
  const rows = [...table.tBodies[0].rows];
  table.tBodies[0].append(...rows.sort((a, b) => compare(a.cells[heading.cellIndex], b.cells[heading.cellIndex])));
}

for (const heading of document.querySelectorAll("th")) heading.addEventListener("click", () => sortBy(heading));
for (const slider of document.querySelectorAll(".compare input")) {
  slider.addEventListener("input", () => slider.parentElement.style.setProperty("--split", `${slider.value}%`));
}
