// The timeline, and the scatter of predicted against actual run times.
import { clock, duration, legend, quiet, seconds, svg, word } from "./dom.js";

// Okabe and Ito's colours, which people with colour blindness can tell apart, without their red.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#b5a900"];
const colours = new Map();

function colourOf(kernel) {
  if (!kernel) return "gray";
  if (!colours.has(kernel)) colours.set(kernel, COLOURS[colours.size % COLOURS.length]);
  return colours.get(kernel);
}

// The time span for which each attempt held its device. An unreported one is known only by its end.
export function runsOf(histories, pool) {
  const runs = [];
  for (const { job, decisions } of histories) {
    for (const decision of decisions) {
      const took = decision.actual;
      const kind = decision.failure?.kind;
      if (!took || (kind === "RECALLED" && !took.run)) continue;
      const start = seconds(decision.decided_unix_us) + took.wait;
      const length = took.transfer + took.build + took.run || decision.actual_seconds;
      const failed = kind !== undefined && kind !== "RECALLED" && kind !== "CANCELLED";
      runs.push({ job, decision, device: decision.chosen, start, end: start + length, failed });
    }
  }
  const now = seconds(pool.now_unix_us);
  for (const load of pool.devices.filter((each) => each.jobs > 0)) {
    const job = { id: load.job, user: load.user, kernel_name: load.kernel_name };
    runs.push({ job, device: load.device.id, start: now - load.running_seconds, end: now });
  }
  return runs;
}

function mark(tag, run, attributes, { selected, select }) {
  const { job, decision } = run;
  const states = { failed: run.failed, running: !decision, selected: job.id && job.id === selected };
  const title = job.id ? `${job.kernel_name}, job ${job.id}` : "another user's job";
  return svg(
    tag,
    {
      ...attributes,
      class: ["mark", ...Object.keys(states).filter((state) => states[state])].join(" "),
      fill: colourOf(job.kernel_name),
      "data-job": job.id,
      onclick: () => job.id && select(job),
    },
    svg("title", {}, `${title}: ${duration(run.end - run.start)} on ${run.device}`),
  );
}

function kernelLegend(runs) {
  const kernels = [...new Set(runs.map((run) => run.job.kernel_name))].filter(Boolean).sort();
  const entries = kernels.slice(0, 12).map((kernel) => [kernel, colourOf(kernel)]);
  return legend(runs.some((run) => run.failed) ? [...entries, ["failed", "var(--bad)"]] : entries);
}

function noteOn(load) {
  if (!load) return "has left";
  const { state, kind } = load.device;
  return state === "READY" ? `${word(kind)}, ${load.jobs} in its queue` : word(state);
}

export function timeline(all, pool, { width, spanSeconds, ...selection }) {
  const now = seconds(pool.now_unix_us);
  const runs = all.filter((run) => !spanSeconds || run.end > now - spanSeconds);
  const fits = !spanSeconds && runs.length > 0;
  const from = fits ? Math.min(...runs.map((run) => run.start)) : now - (spanSeconds || 10);
  const to = fits ? Math.max(from + 1e-3, ...runs.map((run) => run.end)) : now;
  const loads = new Map(pool.devices.map((load) => [load.device.id, load]));
  const devices = [...new Set([...loads.keys(), ...runs.map((run) => run.device)])].sort();
  if (devices.length === 0) return [quiet("No devices. Start one with `encke worker`.")];

  const [left, row] = [Math.min(170, width / 3), 38];
  const bottom = devices.length * row;
  const x = (time) => left + (Math.max(time - from, 0) / (to - from)) * (width - left - 1);
  const chart = svg("svg", { width, height: bottom + 20, role: "img", "aria-label": "Timeline" });
  const ticks = width < 700 ? 2 : 5;
  for (let tick = 0; tick <= ticks; ++tick) {
    const time = from + ((to - from) * tick) / ticks;
    const anchor = tick === 0 ? "start" : tick === ticks ? "end" : "middle";
    chart.append(
      svg("line", { x1: x(time), x2: x(time), y1: 0, y2: bottom }),
      svg(
        "text",
        { x: x(time), y: bottom + 15, "text-anchor": anchor },
        tick === 0 ? clock(from) : `+${duration(time - from)}`,
      ),
    );
  }
  const tops = new Map(devices.map((device, i) => [device, i * row]));
  for (const [device, top] of tops) {
    chart.append(
      svg("text", { class: "name", x: 0, y: top + 16 }, device),
      svg("text", { x: 0, y: top + 30 }, noteOn(loads.get(device))),
    );
  }
  for (const run of runs) {
    const length = Math.max(x(run.end) - x(run.start), 2);
    const box = { x: x(run.start), y: tops.get(run.device) + 6, width: length, height: row - 12 };
    chart.append(mark("rect", run, box, selection));
  }
  return [chart, kernelLegend(runs)];
}

export function accuracy(runs, { width, ...selection }) {
  const points = runs
    .filter(({ decision }) => decision && !decision.failure)
    .map((run) => [run.decision.candidates[0].predicted.run, run.decision.actual.run, run])
    .filter(([predicted, actual]) => predicted > 0 && actual > 0);
  if (points.length === 0) return [quiet("No job has succeeded yet.")];
  const logs = points.flatMap(([predicted, actual]) => [Math.log10(predicted), Math.log10(actual)]);
  const low = Math.floor(Math.min(...logs));
  const high = Math.floor(Math.max(...logs)) + 1;

  const [left, top, right, bottom] = [56, 22, width - 26, 220];
  const share = (time) => (Math.log10(time) - low) / (high - low);
  const x = (time) => left + share(time) * (right - left);
  const y = (time) => bottom - share(time) * (bottom - top);
  const chart = svg(
    "svg",
    { width, height: bottom + 36, role: "img", "aria-label": "Predicted against actual" },
    svg("text", { x: 0, y: 10 }, "actual"),
    svg("text", { x: (left + right) / 2, y: bottom + 32, "text-anchor": "middle" }, "predicted"),
    svg("line", { class: "ideal", x1: left, y1: bottom, x2: right, y2: top }),
  );
  for (let power = low; power <= high; ++power) {
    const time = 10 ** power;
    const label = duration(time * 1.0001);
    chart.append(
      svg("line", { x1: x(time), x2: x(time), y1: top, y2: bottom }),
      svg("line", { x1: left, x2: right, y1: y(time), y2: y(time) }),
      svg("text", { x: x(time), y: bottom + 16, "text-anchor": "middle" }, label),
      svg("text", { x: left - 6, y: y(time) + 4, "text-anchor": "end" }, label),
    );
  }
  for (const [predicted, actual, run] of points) {
    chart.append(mark("circle", run, { cx: x(predicted), cy: y(actual), r: 4 }, selection));
  }
  const errors = points.map(([predicted, actual]) => Math.abs(predicted / actual - 1));
  const median = errors.sort((a, b) => a - b)[errors.length >> 1];
  return [chart, quiet(`Half of these runs were predicted to within ${(100 * median).toFixed(0)}%.`)];
}
