const rows = [...document.querySelectorAll("#front tbody tr")];
const panels = document.querySelectorAll("#points > section");
const marks = rows.map((_, at) => document.getElementById(`mark-${at}`));

function pick(chosen) {
  rows.forEach((row, at) => {
    panels[at].hidden = at !== chosen;
    for (const element of [row, marks[at]]) element.classList.toggle("chosen", at === chosen);
  });
}

rows.forEach((row, at) => {
  row.tabIndex = 0;
  row.onclick = row.onfocus = () => pick(at);
});
// Marks are small and may overlap, so a click anywhere on the plot takes the nearest.
document.querySelector("#plot svg").onclick = (event) => {
  const distances = marks.map((mark) => {
    const box = mark.getBoundingClientRect();
    return Math.hypot(box.x + box.width / 2 - event.clientX, box.y + box.height / 2 - event.clientY);
  });
  pick(distances.indexOf(Math.min(...distances)));
};
pick(Number(document.querySelector("main").dataset.default));
