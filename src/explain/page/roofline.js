// Each step's rate against its operations for each byte, under the device's limits. Both axes are logarithmic.
"use strict";

function drawRoofline(it, focus) {
  const [WIDTH, HEIGHT, LEFT, RIGHT, BOTTOM] = [800, 400, 84, 772, 42];
  const points = it.steps
                   .map((step, index) => {
                     const flops = step.own_flops || step.flops;
                     return {index, step, intensity: flops / step.bytes, rate: (1e6 * flops) / timeOf(step)};
                   })
                   .filter(({intensity, rate}) => intensity > 0 && rate > 0 && Number.isFinite(intensity * rate))
                   .sort((a, b) => timeOf(b.step) - timeOf(a.step));
  if (points.length === 0) return note("No step does any arithmetic.");

  const {memories} = it.limits;
  const isUsed = (type) => points.some(({step}) => step.precision === type);
  const peaks = TYPES.filter((type) => isUsed(type) || ["fp32", "tf32", "fp16"].includes(type))
                  .map((type) => ({type, rate: it.limits[`${type}_flops_per_s`]}))
                  .filter((peak) => peak.rate)
                  .sort((a, b) => b.rate - a.rate);
  const used = peaks.find(({type}) => isUsed(type)) ?? peaks.at(-1);
  const slowest = memories.at(-1).bytes_per_s;
  const [floor, ceil] = [Math.floor, Math.ceil].map((round) => (value) => round(Math.log10(value)));
  const xs = [
    Math.max(
      floor(Math.min(least(points, (point) => point.intensity), peaks.at(-1).rate / memories[0].bytes_per_s)), -2),
    ceil(Math.max(most(points, (point) => point.intensity), (4 * peaks[0].rate) / slowest))
  ];
  const top = Math.log10(peaks[0].rate) + 0.35;
  const ys =
    [Math.max(floor(Math.min(least(points, (point) => point.rate), peaks[0].rate / 100)), Math.floor(top) - 6), top];
  const along = ([low, high], value) => Math.max((Math.log10(value) - low) / (high - low), 0);
  const x = (intensity) => LEFT + along(xs, intensity) * (RIGHT - LEFT);
  const y = (rate) => (HEIGHT - BOTTOM) * (1 - along(ys, rate));
  const powers = ([low, high]) => Array.from({length: Math.floor(high - low) + 1}, (_, i) => 10 ** (low + i));
  const line = (style, x1, y1, x2, y2) => svg("line", {class: style, x1, y1, x2, y2});

  const grid = [
    ...powers(xs).map(
      (value) =>
        [line("grid", x(value), 0, x(value), HEIGHT - BOTTOM),
         svg(
           "text", {x: x(value), y: HEIGHT - BOTTOM + 16, "text-anchor": "middle"},
           Number(value.toPrecision(1)).toLocaleString("en"))]),
    ...powers(ys).map(
      (value) =>
        [line("grid", LEFT, y(value), RIGHT, y(value)),
         svg("text", {x: LEFT - 8, y: y(value) + 4, "text-anchor": "end"}, amount(value, "FLOP/s"))]),
  ];
  const ceilings = peaks.map(
    (peak) =>
      [line(
         peak === used ? "roof main" : "roof", x(peak.rate / memories[0].bytes_per_s), y(peak.rate), RIGHT,
         y(peak.rate)),
       svg(
         "text", {class: peak === used ? "strong" : undefined, x: RIGHT - 4, y: y(peak.rate) - 5, "text-anchor": "end"},
         `${peak.type.toUpperCase()} ${amount(peak.rate, "FLOP/s")}`),
  ]);
  const slopes = memories.map(({name, bytes_per_s: speed}, level) => {
    const start = Math.max(10 ** xs[0], 10 ** ys[0] / speed);
    const [x1, y1, x2, y2] = [x(start), y(start * speed), x(used.rate / speed), y(used.rate)];
    const turn = `translate(${x1} ${y1}) rotate(${(Math.atan2(y2 - y1, x2 - x1) * 180) / Math.PI})`;
    const isLast = level === memories.length - 1;
    return [
      line(level === 0 ? "roof main" : "roof", x1, y1, x2, y2),
      (level === 0 || isLast) &&
        svg("text", {transform: turn, x: 14, y: isLast ? 14 : -6}, `${name} ${amount(speed, "B/s")}`)
    ];
  });
  const marks = points.map(({index, step, intensity, rate}) => svg("circle", {
                             class: `mark ${step.bound}`,
                             cx: x(intensity),
                             cy: y(rate),
                             r: 3 + 22 * Math.sqrt(timeOf(step) / timeOf(it)),
                             ...stepTarget(index, it, focus)
                           }));
  const axis =
    svg("text", {x: (WIDTH + LEFT) / 2, y: HEIGHT - 4, "text-anchor": "middle"}, "operations for each byte moved");
  return svg(
    "svg", {id: "roofline", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Roofline plot"}, grid,
    ceilings, slopes, marks, axis);
}

function rooflineCard(it, focus) {
  const plot = drawRoofline(it, focus);
  focus.mark(plot);
  return card(
    "Roofline",
    "A dot is a step, as large as its time. Under the slope it waits for memory, and under the ceiling for arithmetic. Far below both, it is too small for this device.",
    [], plot);
}
