// The table of steps, to sort and to filter.
"use strict";

function stepColumns(it) {
  const longest = most(it.steps, timeOf);
  const meter = (step) => html(
    "div", {class: `meter ${step.bound}`},
    html(
      "i", {style: `width: ${percent(timeOf(step), longest)}`},
      html("i", {style: `width: ${percent(step.floor_us, timeOf(step))}`})));
  const number = (title, key, format) =>
    ({title, key, cell: (step, index) => format(key(step, index)), style: "number"});
  return [
    number("#", (_, index) => index, String),
    {title: "Node", key: (step) => step.name, cell: (step) => shortened(step.name, 26)},
    {title: "Operators", key: (step) => step.operators, cell: (step) => step.operators},
    number("Time", timeOf, duration),
    {title: "Floor in time", key: (step) => step.floor_us / timeOf(step) || 0, cell: meter},
    number("Floor", (step) => step.floor_us, duration),
    {title: "Bound", key: (step) => step.bound, cell: (step) => tag(step.bound)},
    number("Operations", (step) => step.flops, (flops) => amount(flops, "FLOP")),
    number("Bytes", (step) => step.bytes, (bytes) => amount(bytes, "B")),
    {title: "Precision", key: (step) => step.precision, cell: (step) => step.precision},
    {title: "Tactic", key: (step) => step.tactic, cell: (step) => step.tactic},
  ];
}

function stepsCard(it, focus) {
  const columns = stepColumns(it);
  const rows =
    it.steps.map((step, index) => ({
                   keys: columns.map((column) => column.key(step, index)),
                   words: [step.operators, step.tactic, step.bound, ...step.source_nodes].join(" ").toLowerCase(),
                   element: html(
                     "tr", stepTarget(index, it, focus),
                     columns.map((column) => html("td", {class: column.style}, column.cell(step, index)))),
                 }));
  const body = html("tbody");
  const heads = columns.map(
    (column, i) => html("th", {class: column.style}, html("button", {click: () => sortBy(i)}, column.title)));

  function sortBy(column) {
    const before = heads[column].getAttribute("aria-sort");
    const descends = before ? before === "ascending" : column > 0 && typeof rows[0]?.keys[column] === "number";
    for (const head of heads) head.removeAttribute("aria-sort");
    heads[column].setAttribute("aria-sort", descends ? "descending" : "ascending");
    rows.sort((a, b) => ((a.keys[column] > b.keys[column]) - (a.keys[column] < b.keys[column])) * (descends ? -1 : 1));
    for (const row of rows) body.append(row.element);
  }
  function filter({target}) {
    for (const row of rows) row.element.hidden = !row.words.includes(target.value.toLowerCase());
  }

  sortBy(columns.findIndex((column) => column.key === timeOf));
  focus.mark(body);
  return card(
    "Steps", "Click a heading to sort, or a step to find it in the graph.",
    [html("input", {type: "search", placeholder: "Filter steps", "aria-label": "Filter steps", input: filter})],
    html(
      "div", {class: "scroll tall"}, html("table", {class: "steps"}, html("thead", {}, html("tr", {}, heads)), body)));
}
