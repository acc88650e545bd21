// One request from left to right. Steps that run side by side have lanes of their own.
"use strict";

/** Each run of each step, in the first lane that is free. */
function runsInLanes(steps) {
  const runs =
    steps.flatMap((step, index) => step.runs.map((run) => ({index, step, start: run.start_us, end: run.end_us})));
  runs.sort((a, b) => a.start - b.start || b.end - a.end);
  const ends = [];
  for (const run of runs) {
    run.lane = ends.findIndex((end) => end <= run.start);
    if (run.lane < 0) run.lane = ends.length;
    ends[run.lane] = run.end;
  }
  return runs;
}

/** Round values from 0 to `end`, about `count` of them. */
function ticksUpTo(end, count) {
  const power = 10 ** Math.floor(Math.log10(end / count));
  const gap = [1, 2, 5, 10].map((factor) => factor * power).find((candidate) => candidate * count >= end);
  return Array.from({length: Math.floor(end / gap) + 1}, (_, i) => i * gap);
}

function drawTimeline(runs, width, it, focus) {
  const TOP = 46;
  const LETTER = 6.5;
  const lanes = most(runs, (run) => run.lane) + 1;
  const pitch = lanes > 6 ? 22 : 32;
  const height = TOP + lanes * pitch + 4;
  const end = most(runs, (run) => run.end);
  const x = (us) => (us / end) * (width - 2) + 1;
  const labelled = (label, from, to, y, style) =>
    x(to) - x(from) > LETTER * label.length + 8 && svg("text", {class: style, x: x(from) + 5, y}, label);

  const ticks = ticksUpTo(end, width / 110)
                  .map(
                    (us) =>
                      [svg("line", {class: "grid", x1: x(us), x2: x(us), y1: 0, y2: height}),
                       labelled(duration(us), us, end, 11),
  ]);
  const phases = [...groupBy(runs, (run) => run.step.phase)];
  const network = runs.filter((run) => run.step.phase === "network");
  const borders = [0, least(network, (run) => run.start), most(network, (run) => run.end), end];
  const bands = phases.length > 1 && network.length > 0 &&
    Object.keys(PHASES).map(
      (phase, i) =>
        [svg("rect", {
           class: `band ${phase}`,
           x: x(borders[i]),
           y: 20,
           width: Math.max(x(borders[i + 1]) - x(borders[i]) - 1, 0),
           height: 18,
           rx: 3
         }),
         labelled(PHASES[phase], borders[i], borders[i + 1], 33, "strong"),
  ]);
  const top = bands ? TOP : TOP - 24;
  const marks = runs.map(({index, step, start, end: stop, lane}) => {
    const y = top + lane * pitch;
    return [
      svg("rect", {
        class: `mark ${step.bound}`,
        x: x(start),
        y,
        width: Math.max(x(stop) - x(start), 1),
        height: pitch - 4,
        rx: 3,
        ...stepTarget(index, it, focus)
      }),
      labelled(step.operators, start, stop, y + pitch / 2 + 2, "on-mark") ||
        labelled(step.operators.split(" ")[0], start, stop, y + pitch / 2 + 2, "on-mark"),
    ];
  });
  return svg(
    "svg", {width, height: height - (TOP - top), role: "img", "aria-label": "Timeline of the steps"}, ticks, bands,
    marks);
}

function timelineCard(it, focus) {
  const runs = runsInLanes(it.steps);
  const frame = html("div", {class: "scroll tall", id: "timeline"});
  const zoom = html("input", {type: "range", min: 0, max: 6, step: 0.25, value: 0, "aria-label": "Zoom", input: draw});
  function draw() {
    if (runs.length === 0 || frame.clientWidth === 0) return;
    const middle = (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth;
    frame.replaceChildren(drawTimeline(runs, frame.clientWidth * 2 ** zoom.value, it, focus));
    frame.scrollLeft = middle * frame.scrollWidth - frame.clientWidth / 2;
  }
  let drawnWidth = 0;
  new ResizeObserver(() => drawnWidth !== (drawnWidth = frame.offsetWidth) && requestAnimationFrame(draw))
    .observe(frame);
  focus.mark(frame);
  const source = it.measured_us === null ? "Estimates, one step after another." :
                                           "The steps inside a real run. Those that overlap share their time.";
  return card("Timeline", source, [note("Zoom"), zoom], frame, boundKey([it]));
}
