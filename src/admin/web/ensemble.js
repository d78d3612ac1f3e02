// The members, the load and what has happened to them. It is followed whichever view is in sight.
import { call, poll } from "./api.js";
import { WINDOW_MS, lineChart } from "./charts.js";
import { byId, fact, h, pill, render } from "./dom.js";
import { clock, count, duration, latency, plural, size } from "./format.js";

const POLL_MS = 330, SAMPLE_MS = 950, EVENTS_MAX = 200;
const TONES = { leader: "good", follower: "info", observer: "plain", joining: "warn", looking: "warn", unreachable: "bad" };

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

let status, lastLed, sampled, problem;
let samples = [], marks = [], events = [];

function note(tone, text) {
  events = [{ at: Date.now(), tone, text }, ...events.slice(0, EVENTS_MAX - 1)];
}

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
  const kinds = ms > 0 ? ["reads", "writes", "syncs"] : [];
  const measured = Object.fromEntries(kinds.map(kind => [kind, between(sampled[kind], next[kind], ms)]));
  samples = [...samples.filter(old => old.at > at - WINDOW_MS), { at, ...measured }];
  sampled = next;
}

function noteMembers(before, after) {
  for (const { id, role } of after) {
    const was = before.find(member => member.id === id)?.role;
    if (!was) {
      note("info", `Server ${id} was added.`);
    } else if ((was === "unreachable") !== (role === "unreachable")) {
      note(...role === "unreachable" ? ["bad", `Server ${id} stopped answering.`] : ["info", `Server ${id} is back.`]);
    }
  }
  for (const { id } of before.filter(old => !after.some(member => member.id === old.id))) {
    note("info", `Server ${id} was removed.`);
  }
}

function noteLeader(next) {
  if (next.leader === null) {
    if (status?.leader) {
      note("warn", `This server lost its leader, server ${status.leader}.`);
    }
    return;
  }
  if (!status) {
    note("plain", next.standalone ? "This server runs standalone." : `Server ${next.leader} leads, in term ${next.term}.`);
  } else if (next.term !== lastLed?.term || status.leader === null) {
    const from = lastLed && lastLed.leader !== next.leader ? `took over from server ${lastLed.leader}` : "leads";
    const electionMs = next.leaderlessMs - lastLed?.leaderlessMs;
    const took = electionMs > 0 ? ` The election took ${duration(electionMs)}.` : "";
    note("good", `Server ${next.leader} ${from} in term ${next.term}.${took}`);
    marks = [...marks.slice(-EVENTS_MAX), { at: Date.now(), text: `server ${next.leader} leads` }];
  }
  lastLed = next;
}

/** Members tell their zxids a heartbeat late, so each is held against the newest of the reading before. */
function measureLag(before, after) {
  for (const member of after.members) {
    member.lag = Math.max(0, ...before.members.map(other => Number(BigInt(other.zxid) - BigInt(member.zxid))));
  }
}

function take(next) {
  if (problem) {
    note("info", "This server answers again.");
  }
  if (next.uptimeMs < status?.uptimeMs) {
    note("warn", "This server has restarted.");
    sampled = lastLed = undefined;
  }
  noteMembers(status?.members ?? next.members, next.members);
  noteLeader(next);
  sample(next);
  measureLag(status ?? next, next);
  status = next;
}

function memberCard(member) {
  const alone = status.standalone, silent = member.role === "unreachable", unheard = silent && member.zxid === "0x0";
  return h(`article.card.member.${TONES[member.role]}`,
    h("div.heading",
      h("h2", alone ? "Standalone" : `Server ${member.id}`, member.id === status.id && h("small", " this server")),
      member.diskStalled && pill("bad", "disk stalled"),
      pill(TONES[member.role], alone && status.mode ? "serving" : member.role)),
    h("p.hint.name", member.address ?? `Paddock ${status.version}`),
    h("dl",
      fact(silent ? "Last zxid" : "Zxid", h("span.mono", unheard ? "–" : member.zxid)),
      !alone && fact("Lag", unheard ? "–" : member.lag ? plural(member.lag, "write") : "none"),
      fact("Clients", silent ? "–" : count(member.clients))));
}

function health() {
  if (problem) {
    return ["bad", "No answer"];
  }
  const name = status.standalone ? "" : `Server ${status.id} · `;
  const down = status.members.filter(member => member.role === "unreachable").length;
  if (status.mode === null || status.mode === "read-only") {
    return ["bad", `${name}${status.mode ?? (status.leader === null ? "no leader" : "catching up")}`];
  }
  return down ? ["warn", `${name}${status.mode} · ${down} down`] : ["good", `${name}${status.mode}`];
}

export function draw() {
  if (!status || byId("ensemble").hidden) {
    return;
  }
  render(byId("members"), status.members.map(memberCard));
  render(byId("totals"),
    fact("Nodes", count(status.nodes)), fact("Data", size(status.dataBytes)), fact("Sessions", count(status.sessions)),
    fact("Ephemerals", count(status.ephemerals)), fact("Watches here", count(status.watches)),
    fact("Term", count(status.term)), fact("Uptime", duration(status.uptimeMs)));
  render(byId("events"), events.map(({ at, tone, text }) => h("li", h("time", clock(at)), h(`span.${tone}`, text))));
  drawRates(samples, marks);
  drawLatencies(samples, marks);
}

export const watch = poll(async () => {
  try {
    take(await call("ensemble"));
    problem = null;
  } catch (failure) {
    if (!problem) {
      note("bad", failure.message);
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
