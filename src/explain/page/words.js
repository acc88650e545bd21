// Figures and terms, worded as the terminal's report has them.
"use strict";

const BOUNDS = {
  arithmetic: "arithmetic",
  memory: "memory",
  launches: "launches",
  parallelism: "too little parallel work",
  host: "the host",
  transfer: "transfers",
};
const MEANINGS = {
  arithmetic: "It multiplies about as fast as it can.",
  memory: "It waits for its data.",
  launches: "It is so short that starting it is most of the work.",
  parallelism: "It is too small to keep the device busy.",
  host: "The host computes or decides.",
  transfer: "It copies to or from the host.",
};
const PHASES = {
  before: "before the network",
  network: "the network",
  after: "after the network"
};
const TYPES = ["fp32", "tf32", "fp16", "bf16", "int8", "fp8"];
const FATES = ["kernel", "fused", "folded", "free", "dropped", "host", "input"];

function scaled(value, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
  return `${Number(value < 1 ? value.toFixed(2) : value.toPrecision(3))} ${units[unit]}`;
}

const duration = (us) => scaled(us, ["µs", "ms", "s"]);
const amount = (value, unit) => scaled(value, ["", "k", "M", "G", "T", "P"]) + unit;
const percent = (part, whole) =>
  `${(whole > 0 ? (100 * part) / whole : 0).toFixed(part > 0 && part < 0.0095 * whole ? 1 : 0)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const timeOf = (thing) => thing.measured_us ?? thing.estimated_us;

/** The end of a name says most. */
const shortened = (name, length) => (name.length > length ? `…${name.slice(1 - length)}` : name);

function stepFacts(step, explanation) {
  const time = timeOf(step);
  return facts([
    ["Step", step.name],
    ["Does", step.result ? `${step.operators} → ${step.result}` : step.operators],
    ["Time", `${duration(time)}, ${percent(time, timeOf(explanation))} of the request`],
    ["Runs", step.runs.length !== 1 && `${step.runs.length} times`],
    ["Bound by", tag(step.bound, BOUNDS[step.bound])],
    [
      "Floor",
      step.floor_us &&
        `${duration(step.arithmetic_us)} for ${amount(step.own_flops || step.flops, "FLOP")}; ${
          duration(step.memory_us)} for ${amount(step.bytes, "B")} (${step.memory})`
    ],
    ["Precision", step.precision + (step.error === null ? "" : `, with the error ${step.error.toPrecision(2)}`)],
    ["Tactic", [step.tactic, step.candidate].filter(Boolean).join(": ")],
    ["Not fused", step.unfused && `with ${shortened(explanation.steps[step.after.at(-1)].name, 48)}: ${step.unfused}`],
  ]);
}

/** The attributes of anything that stands for a step. */
function stepTarget(index, explanation, focus) {
  return {
    "data-step": index,
    click: () => focus.choose(index),
    ...tooltip(() => stepFacts(explanation.steps[index], explanation))
  };
}
