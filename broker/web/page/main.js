// Asks the broker every second, and draws its answers.
import { accuracy, runsOf, timeline } from "./charts.js";
import { quiet } from "./dom.js";
import * as panels from "./panels.js";

const PERIOD_MS = 1000;
const TIMEOUT_MS = 15000;
const $ = (id) => document.getElementById(id);

let latest = null;
let selected = null;

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function ask(path, parameters = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(parameters)}`, {
    headers: { Authorization: `Bearer ${sessionStorage.token ?? ""}` },
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response.json();
}

async function explain(job) {
  // Only an admin sees another user's job, and then asks as that user.
  const parameters = { id: job.id };
  const asSelf = (error) => {
    if (error.status !== 403) throw error;
    return ask("explain", parameters);
  };
  try {
    const explanation = await ask("explain", { ...parameters, as: job.user ?? "" }).catch(asSelf);
    if (job !== selected) return;
    job.ended = Number(explanation.context?.closed_unix_us ?? explanation.job.finished_unix_us) > 0;
    $("decision").replaceChildren(...panels.decisions(explanation));
  } catch (error) {
    job.ended = true;
    if (job === selected) $("decision").replaceChildren(quiet(error.message));
  }
}

function select({ id, user }) {
  explain((selected = { id, user }));
  draw();
}

function draw() {
  if (!latest) return;
  const { pool, histories } = latest;
  const runs = runsOf(histories, pool);
  const settings = (id) => ({ width: $(id).clientWidth, selected: selected?.id, select });
  const spanSeconds = Number($("span").value);
  $("totals").replaceChildren(...panels.totals(pool));
  $("timeline").replaceChildren(...timeline(runs, pool, { ...settings("timeline"), spanSeconds }));
  $("accuracy").replaceChildren(...accuracy(runs, settings("accuracy")));
  $("contexts").replaceChildren(...panels.contexts(pool, select));
  $("users").replaceChildren(...panels.users(pool));
  $("rails").replaceChildren(...panels.rails(pool));
  $("failovers").replaceChildren(...panels.failovers(pool));
}

async function refresh() {
  let trouble = null;
  try {
    const [pool, { histories }] = await Promise.all([ask("overview"), ask("jobs")]);
    latest = { pool, histories };
  } catch (error) {
    trouble = error;
  }
  const denied = trouble?.status === 401 || trouble?.status === 403;
  if (denied) latest = null;
  $("trouble").hidden = !trouble;
  $("trouble").textContent = trouble instanceof Refusal ? trouble.message : "The broker does not answer.";
  $("sign-in").hidden = !denied;
  $("totals").hidden = document.querySelector("main").hidden = !latest;
  if (latest && selected && !selected.ended) explain(selected);
  draw();
}

async function poll() {
  try {
    if (!$("paused").checked && !document.hidden && $("sign-in").hidden) await refresh();
  } finally {
    setTimeout(poll, PERIOD_MS);
  }
}

// The key comes after the #, which a browser never sends, and does not stay in the address.
function takeKey() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return;
  sessionStorage.token = key;
  history.replaceState(null, "", location.pathname);
  $("sign-in").hidden = true;
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = $("token").value.replace(/[^\x21-\x7e]/g, "");
  $("token").value = "";
  refresh();
};
$("find").onsubmit = (event) => {
  event.preventDefault();
  const typed = $("job-id").value.trim();
  const jobs = latest.histories.map(({ job }) => job);
  select(jobs.find(({ id }) => id === typed) ?? jobs.find(({ id }) => id.startsWith(typed)) ?? { id: typed });
};
$("span").onchange = window.onresize = draw;
window.onhashchange = takeKey;
takeKey();
poll();
