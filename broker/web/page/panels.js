// The parts of the page that are tables: totals, decisions, contexts, users, rails and failovers.
import { bytes, clock, duration, html, legend, quiet, seconds, table, word } from "./dom.js";

const PARTS = [["wait", "#b8bec7"], ["transfer", "#56b4e9"], ["build", "#e69f00"], ["run", "#009e73"]];
// A rail counts as troubled for this long after a failover.
const TROUBLED_SECONDS = 300;

export function totals(pool) {
  const counts = {
    [pool.workers.length === 1 ? "worker" : "workers"]: pool.workers.length,
    [pool.devices.length === 1 ? "device" : "devices"]: pool.devices.length,
    waiting: pool.waiting_jobs,
    "on devices": pool.assigned_jobs,
    succeeded: pool.succeeded_jobs,
    failed: pool.failed_jobs,
    cancelled: pool.cancelled_jobs,
  };
  const lost = ({ name, lost_unix_us }) =>
    html("li", { class: "bad" }, html("b", {}, name), ` lost at ${clock(seconds(lost_unix_us))}`);
  return [
    ...Object.entries(counts).map(([name, count]) =>
      html("li", {}, html("b", {}, Number(count).toLocaleString()), ` ${name}`),
    ),
    ...pool.lost_workers.map(lost),
  ];
}

const total = (times) => PARTS.reduce((sum, [part]) => sum + times[part], 0);

function bar(times, longest) {
  const piece = ([part, background]) =>
    html("div", {
      title: `${part} ${duration(times[part])}`,
      style: { background, width: `${(100 * times[part]) / longest}%` },
    });
  return html("div", { class: "bar" }, PARTS.map(piece));
}

function nameOf({ device, implementation }) {
  const ported = implementation && implementation.ported_to !== "API_UNSPECIFIED";
  const tuned = implementation?.tuned;
  const gain =
    tuned && `${tuned.configuration.name}, ${tuned.gain.toFixed(1)} times as fast in its trial`;
  const notes = [implementation?.name, gain, ported && `ported to ${word(implementation.ported_to)}`];
  return notes.some(Boolean) ? `${device} (${notes.filter(Boolean).join(", ")})` : device;
}

function candidates(decision) {
  const actual = decision.actual && total(decision.actual) > 0 ? decision.actual : null;
  const times = [actual, ...decision.candidates.map((each) => each.predicted)].filter(Boolean);
  const longest = Math.max(1e-9, ...times.map(total));
  const rows = decision.candidates.map((each, i) => {
    const name = html("span", i === 0 && decision.chosen ? { class: "chosen" } : {}, nameOf(each));
    if (!each.rejected) {
      return [name, bar(each.predicted, longest), duration(each.predicted_seconds), each.basis];
    }
    return [name, "", "", html("span", { class: "quiet" }, `rejected: ${each.rejected}`)];
  });
  if (actual) rows.splice(1, 0, ["↳ actual", bar(actual, longest), duration(total(actual)), ""]);
  for (const { devices, rejected } of decision.omitted) {
    rows.push([`${devices} more`, "", "", rejected ? `rejected: ${rejected}` : "eligible"]);
  }
  return table(["Device", "Predicted", "Finish", "Basis"], rows);
}

const kernelsOf = (context) => (context.for_jobs ? "short jobs" : context.kernel_names.join(", "));

export function decisions({ job, context, decisions }) {
  const line = (label, text, attributes = {}) =>
    text ? [html("p", attributes, `${label}: ${text}`)] : [];
  return [
    context
      ? html("p", {}, html("b", {}, kernelsOf(context)), `, context ${context.id}: ${word(context.state)}`)
      : html("p", {}, html("b", {}, job.kernel_name), `, job ${job.id}: ${word(job.state)}`),
    ...decisions.flatMap((decision) => [
      html(
        "h3",
        {},
        decision.chosen
          ? `${context ? "Reservation" : "Attempt"} ${decision.attempt.number}: placed on ${decision.chosen}`
          : `Waiting: ${word(decision.verdict)}`,
      ),
      ...line("Why", decision.reason),
      ...line("Fell back", decision.fallback),
      ...line("Ended", decision.failure?.message, { class: "bad" }),
      candidates(decision),
    ]),
    legend(PARTS),
  ];
}

export function contexts(pool, select) {
  const rows = pool.contexts.map((each) => {
    const name = html("button", {}, each.id);
    name.onclick = () => select(each);
    const counts = [each.launches, each.checkpoints, each.moves, each.recoveries];
    return [
      name,
      word(each.state),
      each.device,
      bytes(Number(each.bytes)),
      ...counts.map((count) => Number(count).toLocaleString()),
      kernelsOf(each),
    ];
  });
  const header = ["Context", "State", "Device", "Memory", "Launches", "Checkpoints", "Moves", "Recoveries", "Kernels"];
  return [rows.length ? table(header, rows) : quiet("None.")];
}

export function users(pool) {
  const rows = pool.users.map((each) => [
    each.user,
    duration(each.device_seconds),
    ...[each.unfinished_jobs, each.jobs, each.failed_jobs].map((count) => Number(count).toLocaleString()),
    bytes([each.buffer_bytes, each.context_bytes, each.output_bytes, each.space_bytes].reduce((sum, part) => sum + Number(part), 0)),
  ]);
  return [rows.length ? table(["User", "Device time", "Unfinished", "Ended", "Failed", "Holds"], rows) : quiet("None.")];
}

export function rails(pool) {
  const now = seconds(pool.now_unix_us);
  const rows = pool.rails.map((use) => {
    const lately = now - seconds(use.last_failover_unix_us) < TROUBLED_SECONDS;
    const failovers = Number(use.failovers);
    const health = failovers ? `failed over ${failovers}×` : "no failover";
    return [
      `${use.from || "a put or copy"} → ${use.to}`,
      `${word(use.rail.transport)} ${use.rail.address}`,
      bytes(Number(use.rail.bytes)),
      html("span", lately ? { class: "bad" } : {}, health),
    ];
  });
  for (const each of pool.workers.filter(({ worker }) => !pool.rails.some((use) => use.to === worker))) {
    const offered = `${each.rdma_addresses.length} rdma, ${each.tcp_addresses.length} tcp`;
    rows.push([`→ ${each.worker}`, offered, "0", html("span", { class: "quiet" }, "not used yet")]);
  }
  return [rows.length ? table(["Way", "Rail", "Moved", "Health"], rows) : quiet("No workers.")];
}

export function failovers(pool) {
  const rows = pool.failovers.map((each) => [
    clock(seconds(each.unix_us)),
    each.place,
    each.job,
    each.message || word(each.kind),
  ]);
  return [rows.length ? table(["When", "At", "Job", "Why"], rows) : quiet("None.")];
}
