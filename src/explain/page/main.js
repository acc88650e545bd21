// Puts the page together from the report that it holds.
"use strict";

function explanationView(it) {
  const focus = new Focus();
  const stack = (...cards) => html("div", {class: "stack"}, cards);
  const pair = (...cards) => html("div", {class: "pair"}, cards);
  return stack(
    chips(it), tiles(it), pair(verdictCard(it), adviceCard(it)), timelineCard(it, focus),
    html("div", {class: "pair lopsided"}, rooflineCard(it, focus), limitsCard(it)), stepsCard(it, focus),
    graphsCard(it, focus), pair(fatesCard(it), fusionsCard(it)));
}

function main() {
  const report = JSON.parse(document.getElementById("report").textContent);
  const title = report.title ?? report.cases[0].title;
  const view = html("div");
  const tabs = report.cases.map((it, index) => html("button", {click: () => choose(index)}, it.title));
  function choose(chosen) {
    tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", index === chosen));
    view.replaceChildren(explanationView(report.cases[chosen]));
  }

  document.title = `${title}: eaves explain`;
  document.getElementById("page").append(
    html("p", {class: "brand"}, "eaves explain"), html("h1", {}, title),
    html(
      "div", {class: "stack"},
      report.kind !== "single" && [comparisonCard(report), html("div", {class: "row"}, note("In detail:"), tabs)],
      view));
  choose(0);
}

main();
