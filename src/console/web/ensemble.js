// The members, the load and what has happened to them. It is followed whichever view is in sight.
import { call, poll } from "./api.js";
import { WINDOW_MS, lineChart } from "./charts.js";
import { byId, fact, h, pill, render } from "./dom.js";
import { followingCard, followingHealth } from "./following.js";
import { clock, count, date, duration, latency, plural, size } from "./format.js";
import { orderButton } from "./orders.js";

const POLL_MS = 330, SAMPLE_MS = 950, SAMPLE_MS_MAX = 5000;
const TONES = {
  leader: "good", follower: "info", observer: "plain", joining: "warn", unknown: "plain",
  "not serving": "warn", "no quorum": "bad", unreachable: "bad",
};

const DRAINS = { "under way": "draining", done: "drained", suspended: "drain suspended" };

const pause = ms => ms < 60000 ? latency(ms * 1000) : duration(ms);
const leads = ({ server, term }) => `server ${server} leads, in term ${term}`;
const paused = ({ pauseMs }) => pauseMs === undefined ? "" : ` Writes here paused for up to ${pause(pauseMs)}.`;
const EVENTS = {
  started: ["plain", () => "This server started."],
  serving: ["good", event => status.standalone ? "It serves, standalone." : `This server found that ${leads(event)}.${paused(event)}`],
  elected: ["good", event => `Server ${event.server} ${event.former === event.server ? "was elected again"
    : `took over from server ${event.former}`} in term ${event.term}.${paused(event)}`],
  quorumLost: ["bad", () => "This server lost its quorum."],
  quorumBack: ["good", event => `This server has a quorum again: ${leads(event)}.${paused(event)}`],
  stalled: ["warn", ({ pauseMs }) => `This server stood still for ${pause(pauseMs)}.`],
  memberHeard: ["info", ({ server }) => `Server ${server} answers.`],
  memberUnreachable: ["bad", ({ server }) => `Server ${server} stopped answering.`],
  memberBack: ["info", ({ server }) => `Server ${server} is back.`],
  memberQuorumLost: ["bad", ({ server }) => `Server ${server} lost its quorum.`],
  memberQuorumBack: ["good", ({ server }) => `Server ${server} has a quorum again.`],
  memberAdded: ["info", ({ server }) => `Server ${server} was added.`],
  memberRemoved: ["info", ({ server }) => `Server ${server} was removed.`],
};

const READS = { label: "Reads", tone: "info", colour: "--blue" };
const WRITES = { label: "Writes", tone: "good", colour: "--green" };
const drawRates = lineChart("rate", [
  { ...READS, of: sample => sample.reads?.rate ?? null },
  { ...WRITES, of: sample => sample.writes?.rate ?? null },
], count, 10);
const drawLatencies = lineChart("latency", [
  { ...READS, of: sample => sample.reads?.p99 ?? null },
  { ...WRITES, of: sample => sample.writes?.p99 ?? null },
  { label: "Disk syncs", tone: "warn", colour: "--amber", of: sample => sample.syncs?.p99 ?? null },
], latency, 100);

let status, sampled, problem;
let samples = [], marks = [];

/** What happened between two readings of a histogram. The percentile is the limit of its bucket. */
function between(before, after, ms) {
  const total = after.count - before.count;
  const bucket = after.below.find(([, below], at) => below - before.below[at][1] >= 0.99 * total) ?? after.below.at(-1);
  return { rate: total * 1000 / ms, p99: total ? bucket[0] : null };
}

function sample(next) {
  const at = Date.now(), ms = next.uptimeMs - sampled?.uptimeMs;
  if (ms >= 0 && ms < SAMPLE_MS) {
    return;
  }
  // After a restart, or a while out of sight, the lines get a gap rather than an average.
  const kinds = ms > 0 && ms < SAMPLE_MS_MAX ? ["reads", "writes", "syncs"] : [];
  const measured = Object.fromEntries(kinds.map(kind => [kind, between(sampled[kind], next[kind], ms)]));
  samples = [...samples.filter(old => old.at > at - WINDOW_MS), { at, ...measured }];
  sampled = next;
}

/** Members tell their zxids a heartbeat late, so each is held against the newest of the reading before. */
function measureLag(before, after) {
  for (const member of after.members) {
    member.lag = Math.max(0, ...before.members.map(other => Number(BigInt(other.zxid) - BigInt(member.zxid))));
  }
}

function take(next) {
  sample(next);
  measureLag(status ?? next, next);
  marks = next.events.filter(({ kind }) => kind === "elected" || kind === "quorumBack")
    .map(({ at, server }) => ({ at: at - next.now + Date.now(), text: `server ${server} leads` }));
  status = next;
}

function eventItem(event) {
  const [tone, describe] = EVENTS[event.kind];
  const today = new Date(event.at).toDateString() === new Date().toDateString();
  return h("li", h("time", today ? clock(event.at) : date(event.at)), " ", h(`span.${tone}`, describe(event)));
}

function orders({ id, role, drain }) {
  return h("div.actions",
    role === "follower" && !drain && orderButton("lead", id, "Make leader"),
    drain ? orderButton("undrain", id, "Undrain") : orderButton("drain", id, "Drain"));
}

function memberCard(member) {
  const alone = status.standalone, silent = member.role === "unreachable", unheard = silent && member.zxid === "0x0";
  return h(`article.card.member.${TONES[member.role]}`,
    h("div.heading",
      h("h2", alone ? "Standalone" : `Server ${member.id}`, member.id === status.id && h("small", " this server")),
      member.diskStalled && pill("bad", "disk stalled"),
      !silent && member.drain && pill("warn", DRAINS[member.drain]),
      pill(TONES[member.role], alone && status.mode ? "serving" : member.role)),
    h("p.hint.name", member.address ?? `Paddock ${status.version}`),
    h("dl",
      fact(silent ? "Last zxid" : "Zxid", h("span.mono", unheard ? "–" : member.zxid)),
      !alone && fact("Lag", unheard ? "–" : member.lag ? plural(member.lag, "write") : "none"),
      silent ? fact("Last heard", member.silentMs === null ? "never" : `${duration(member.silentMs)} ago`)
        : fact("Clients", count(member.clients))),
    !alone && !silent && orders(member));
}

function health() {
  if (problem) {
    return ["bad", "No answer"];
  }
  const name = status.standalone ? "" : `Server ${status.id} · `;
  const roles = status.members.map(member => member.role);
  const [followingTone = "good", followingText] = followingHealth(status.following) ?? [];
  const following = followingText ? ` · ${followingText}` : "";
  if (status.mode === null || status.mode === "read-only") {
    const own = status.members.find(member => member.id === status.id)?.role ?? "not serving";
    return ["bad", `${name}${own}${status.mode ? " · read-only" : ""}${following}`];
  }
  const troubles = [["unreachable"], ["no quorum", "without quorum"], ["not serving"], ["joining"], ["unknown"]]
    .map(([role, words = role]) => [roles.filter(other => other === role).length, words])
    .filter(([number]) => number > 0).map(([number, words]) => ` · ${number} ${words}`);
  const drained = status.members.filter(({ drain, role }) => drain && role !== "unreachable").length;
  troubles.push(...drained ? [` · ${drained} drained`] : []);
  return [troubles.length && followingTone === "good" ? "warn" : followingTone, `${name}${status.mode}${troubles.join("")}${following}`];
}

export function draw() {
  if (!status || byId("ensemble").hidden) {
    return;
  }
  render(byId("following"), status.following && followingCard(status.following));
  render(byId("members"), status.members.map(memberCard));
  render(byId("totals"),
    fact("Nodes", count(status.nodes)), fact("Data", size(status.dataBytes)), fact("Sessions", count(status.sessions)),
    fact("Ephemerals", count(status.ephemerals)), fact("Watches here", count(status.watches)),
    fact("Term", count(status.term)), fact("Uptime", duration(status.uptimeMs)));
  render(byId("events"), status.events.toSorted((a, b) => a.at - b.at).reverse().map(eventItem));
  drawRates(samples, marks);
  drawLatencies(samples, marks);
}

export const watch = poll(async () => {
  try {
    take(await call("ensemble"));
    problem = null;
  } catch (failure) {
    if (!problem) {
      samples.push({ at: Date.now() });
    }
    problem = failure;
  }
  const [tone, text] = health();
  byId("health").className = `pill ${tone}`;
  render(byId("health"), text);
  document.title = `${text} · Paddock`;
  draw();
}, POLL_MS);

export const enter = draw;

export function refresh() {
  if (problem) {
    throw problem;
  }
}
