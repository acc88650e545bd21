// The graph before and after optimising, side by side, with a search and the facts of what is chosen.
"use strict";

function nodeFacts(node) {
  return facts([
    ["Node", node.name],
    ["Operator", node.op],
    ["Work", node.flops && amount(node.flops, "FLOP")],
    ["Fate", html("span", {}, tag(node.fate), `: ${node.reason}`)],
  ]);
}

/** "Conv + Relu" as it is, but "Conv + 2" for more, which keeps parallel branches in view. */
function briefly(operators) {
  const [first, ...rest] = operators.split(" + ");
  return operators.length <= 18 || rest.length === 0 ?
    operators :
    `${first} + ${rest.at(-1) === "more" ? "more" : `${rest.length} more`}`;
}

function nodeSearch(nodes, choose) {
  const MOST = 50;
  const results = html("div", {class: "results", hidden: ""});
  const words = nodes.map((node) => `${node.name} ${node.op} ${node.fate}`.toLowerCase());
  let found = [];
  function search({target}) {
    const wanted = target.value.toLowerCase().split(" ").filter(Boolean);
    found = [...nodes.keys()].filter((index) => wanted.every((word) => words[index].includes(word)));
    const result = (index) =>
      html("button", {click: () => choose(index)}, tag(nodes[index].fate, nodes[index].op), ` ${nodes[index].name}`);
    results.replaceChildren(
      note(`${counted(found.length, "node")}${found.length > MOST ? `; the first ${MOST}` : ""}`),
      ...found.slice(0, MOST).map(result));
    results.hidden = wanted.length === 0;
  }
  const field = html("input", {
    type: "search",
    placeholder: "Find a name, operator or fate",
    "aria-label": "Find a node",
    input: search,
    keydown: ({key}) => key === "Enter" && found.length > 0 && choose(found[0]),
  });
  return {field, results};
}

function graphsCard(it, focus) {
  const {nodes, steps} = it;
  const leadsStep = (node) => node.step !== null && steps[node.step].name === node.name;
  const isIdle = (node) => node.step === null && (node.fate === "folded" || node.reason.startsWith("no output"));
  const chooseNode = (index) => focus.choose(nodes[index].step, index);

  const before = new GraphPane(
    `Before: ${counted(nodes.length, "node")}`, "node",
    nodes.map(
      (node) => ({...node, title: node.op, tone: node.fate, time: leadsStep(node) ? timeOf(steps[node.step]) : 0})),
    (index) => ({click: () => chooseNode(index), ...tooltip(() => nodeFacts(nodes[index]))}));
  const after = new GraphPane(
    `After: ${counted(steps.length, "step")}`, "step",
    steps.map(
      (step) =>
        ({name: step.name, inputs: step.after, title: briefly(step.operators), tone: step.bound, time: timeOf(step)})),
    (index) => stepTarget(index, it, focus));

  const showsIdle = html("input", {type: "checkbox", change: showBefore});
  function showBefore() {
    before.show((node) => showsIdle.checked || !isIdle(node));
  }
  showBefore();
  after.show(() => true);
  before.element.append(html(
    "div", {class: "key"}, FATES.filter((fate) => nodes.some((node) => node.fate === fate)).map((fate) => tag(fate))));
  after.element.append(boundKey([it]));

  const details = html("div", {class: "pair", id: "details", hidden: ""});
  focus.listen((step, node) => {
    if (node !== null && isIdle(nodes[node]) && !showsIdle.checked) showsIdle.click();
    const inStep = [...nodes.keys()].filter((index) => step !== null && nodes[index].step === step);
    const first = node ?? inStep.find((index) => leadsStep(nodes[index]));
    before.select(first === undefined ? inStep : [first, ...inStep]);
    after.select(step === null ? [] : [step]);
    details.replaceChildren(
      first === undefined ? html("div") : nodeFacts(nodes[first]),
      step === null ? html("div") : stepFacts(steps[step], it));
    details.hidden = false;
  });

  const {field, results} = nodeSearch(nodes, chooseNode);
  return card(
    "The graph", "Click a scope to open it, or a box to find it on the other side.",
    [html("label", {class: "note"}, showsIdle, " Constants and unused nodes"), field], results,
    html("div", {class: "pair"}, before.element, after.element), details);
}
