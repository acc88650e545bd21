// The parts of the page that are words and bars.
"use strict";

function chips(it) {
  const chip = (label) => html("span", {class: "chip"}, label);
  return html(
    "div", {class: "row"}, chip(it.device_name),
    it.measured_us === null && html("span", {class: "chip warning"}, "Not here: all times are estimates"),
    chip(`precision ${it.precision}`),
    it.inputs.slice(0, 4).map(
      (input) => chip(`${shortened(input.name, 32)} ${input.shape.join("×")}${input.generated ? ", generated" : ""}`)));
}

function tiles(it) {
  const tile = (label, figure, remark, tone = "") =>
    html("div", {class: `card tile ${tone}`}, note(label), html("b", {}, figure), note(remark));
  const time = timeOf(it);
  return html(
    "div", {class: "tiles"},
    tile(
      it.measured_us === null ? "Estimated time" : "Time", duration(time),
      `${Number((1e6 / time).toPrecision(3)).toLocaleString("en")} requests a second`),
    tile("Floor", duration(it.floor_us), "the least it could take"),
    tile("Bound by", it.bound, `for ${percent(it.us_by_bound[it.bound], time)} of the time`, `toned ${it.bound}`),
    tile(
      "Work", amount(it.flops, "FLOP"),
      `with ${scaled(it.parameters, ["", "thousand", "million", "billion"])} parameters`),
    tile("Kernels", it.launches.toLocaleString("en"), `from ${counted(it.nodes.length, "node")}`));
}

const sentences = (lines, lead, tone = "") => html(
  "ul", {class: `verdict ${tone}`}, lines.map((line, i) => html("li", {class: i === lead ? "lead" : undefined}, line)));

/** From pairs of a tone and a size. */
const bar = (parts, width = 100) => html(
  "div", {class: "bar", style: `width: ${width}%`},
  parts.filter(([, size]) => size > 0)
    .map(([tone, size]) => html("i", {class: tone, style: `flex: ${(1000 * size) / sum(parts, (part) => part[1])}`})));

function boundKey(cases, remark = () => "") {
  const met = Object.keys(BOUNDS).filter((bound) => cases.some((it) => it.us_by_bound[bound] > 0));
  return html("div", {class: "key"}, met.map((bound) => tag(bound, BOUNDS[bound] + remark(bound))));
}

function verdictCard(it) {
  return card(
    "Why it takes that long", null, [], bar(Object.entries(it.us_by_bound)),
    boundKey([it], (bound) => ` ${percent(it.us_by_bound[bound], timeOf(it))}`), sentences(it.verdict, 1, it.bound));
}

function adviceCard(it) {
  const entry = ({saves_us: saves, text, command}) => html(
    "li", {}, html("span", {class: saves ? "saving" : "saving unknown"}, saves ? `−${duration(saves)}` : "may help"),
    html("p", {}, text),
    command &&
      html(
        "code", {class: "command"},
        command.split(/( )(?=-)/).map((part) => (part === " " ? part : html("span", {}, part)))));
  return card(
    "What to try", "Ranked by the time that it would save.", [],
    it.advice.length > 0 ?
      html("ol", {class: "advice"}, it.advice.map(entry)) :
      html("p", {}, "No setting would make it much faster. Only a smaller model or input, or a faster device, would."));
}

/** In a sweep the cases differ greatly in size, so each has its own scale. */
function comparisonCard({kind, verdict, cases}) {
  const longestOf = (it) => Math.max(timeOf(it), it.baseline ? timeOf(it.baseline) : 0);
  const lane = (it) => {
    const width = (thing) => (100 * timeOf(thing)) / (kind === "sweep" ? longestOf(it) : most(cases, longestOf));
    return [
      html("b", {}, it.title),
      html(
        "div", {}, bar(Object.entries(it.us_by_bound), width(it)),
        it.baseline && html("div", {class: "baseline", style: `width: ${width(it.baseline)}%`})),
      html(
        "div", {class: "number"}, duration(timeOf(it)),
        it.baseline &&
          note(`${(timeOf(it.baseline) / timeOf(it)).toFixed(2)}× faster than ${duration(timeOf(it.baseline))}`)),
    ];
  };
  const key = boundKey(cases);
  if (cases.some((it) => it.baseline)) key.append(tag("baseline", "with one kernel a node"));
  return card(
    kind === "sweep" ? "Where the bound changes" : "Why one is slower", null, [],
    html("div", {class: "race"}, cases.map(lane)), key, sentences(verdict, 0));
}

const plainTable = (rows) => html(
  "table", {},
  rows.map(
    ([count, ...cells]) => html(
      "tr", {}, html("td", {class: "number"}, count.toLocaleString("en")), cells.map((cell) => html("td", {}, cell)))));

const bySize = (groups) => [...groups].sort((a, b) => b[1].length - a[1].length);

function fatesCard(it) {
  const commonest = (nodes) => {
    const ranked = bySize(groupBy(nodes, (node) => node.op));
    return ranked.slice(0, 4).map(([op, same]) => `${same.length} ${op}`).join(", ") + (ranked.length > 4 ? ", …" : "");
  };
  const byFate = groupBy(it.nodes, (node) => node.fate);
  const rows = FATES.flatMap(
    (fate) => bySize(groupBy(byFate.get(fate) ?? [], (node) => node.reason))
                .map(([reason, nodes]) => [nodes.length, tag(fate), [reason, note(commonest(nodes))]]));
  return card(
    `What became of ${counted(it.nodes.length, "node")}`, null, [],
    bar(FATES.map((fate) => [fate, byFate.get(fate)?.length ?? 0])), plainTable(rows));
}

function fusionsCard(it) {
  const reasons = bySize(groupBy(it.steps.filter((step) => step.unfused), (step) => step.unfused));
  return card(
    "Why not fewer steps", "Why each step is not fused with the one before it.", [],
    plainTable(reasons.map(
      ([
        reason, steps
      ]) => [steps.length, [reason, note(`${duration(sum(steps, timeOf))}, as in ${shortened(steps[0].name, 48)}`)]])));
}

function limitsCard({limits}) {
  const rate = (value, unit) => value && amount(value, unit);
  return card(
    "The device's limits", limits.is_measured ? "As measured on it." : "Estimated from published figures.", [], facts([
      ...TYPES.map((type) => [type.toUpperCase(), rate(limits[`${type}_flops_per_s`], "FLOP/s")]),
      ...limits.memories.map(
        ({name,
          bytes,
          bytes_per_s: speed}) => [name, amount(speed, "B/s") + (bytes ? `, for ${amount(bytes, "B")}` : "")]),
      ["transfers", rate(limits.transfer_bytes_per_s, "B/s")],
      ["a launch", duration(limits.launch_us)],
      ["processors", `${limits.processors}`],
    ]),
    html(
      "div", {class: "glossary"}, Object.entries(MEANINGS).map(([bound, meaning]) => note(tag(bound), ` ${meaning}`))));
}
