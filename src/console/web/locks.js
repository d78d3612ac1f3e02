// Who holds each lock and who waits. The server decides that, with the same code as the shell's `locks`.
import { call, refreshView } from "./api.js";
import { byId, h, pill, render, table } from "./dom.js";
import { count, date, duration, nameOf, nodeLink, plural, sessionLink } from "./format.js";
import { orderButton } from "./orders.js";
import { missingNotice, whereabouts } from "./whereabouts.js";

const HOLDING = { reader: "reads", writer: "writes", candidate: "leads" };
const WAITING = { reader: "to read", writer: "to write" };

function place({ holds, role }, kind, position) {
  if (holds) {
    return pill("good", HOLDING[role] ?? (kind === "queue" ? "first" : "holds"));
  }
  return pill("plain", kind === "simple lock" ? "waits" : `#${position} ${WAITING[role] ?? "in line"}`);
}

const unknown = () => h("span.dim", "unknown");
const timeSpan = (from, to) => h("time", { title: `Since ${date(from)}` }, duration(to - from));

function waited({ holds, asked, granted }, now) {
  const until = holds ? granted : now;
  return asked && until ? timeSpan(asked, until) : unknown();
}

function owner({ path, session }) {
  if (session) {
    return sessionLink(session);
  }
  return session === null ? h("span", { title: `It stays until ${path} is deleted.` }, pill("warn", "persistent"))
    : h("span.dim", "no access");
}

function row(contender, kind, position, now) {
  const { path, label, session, token, holds, granted, client } = contender;
  const cell = (title, ...content) => h("td", { "data-title": title }, content);
  return h("tr",
    h("td", place(contender, kind, position)),
    h("td", path && nodeLink(path, label || nameOf(path))),
    cell("Session", owner(contender)),
    cell("Client", session && whereabouts(client)),
    h("td.mono.number", { "data-title": "Fencing token" }, holds && token),
    h("td.number", { "data-title": "Held for" }, holds && (granted ? timeSpan(granted, now) : unknown())),
    h("td.number", { "data-title": "Waited" }, waited(contender, now)),
    h("td.number", holds && session && !client.evicted && orderButton("evict", session, "Evict")));
}

function summary({ holders, waiters, allWaitersKnown }) {
  const waiting = allWaitersKnown ? (waiters ? `${count(waiters)} waiting` : "nobody waiting")
    : (waiters ? `at least ${count(waiters)} waiting` : "waiters unknown");
  return holders > 1 ? `${count(holders)} holding, ${waiting}` : waiting;
}

function card([path, lock], now) {
  const { kind, contenders } = lock;
  const shownHolders = contenders.filter(contender => contender.holds).length;
  const unshown = [[lock.holders - shownHolders, "holding"], [lock.waiters + shownHolders - contenders.length, "waiting"]]
    .filter(([number]) => number > 0).map(([number, state]) => `${count(number)} more ${state}`);
  return h("article.card.lock",
    h("div.heading", h("h2", nodeLink(path)), pill("info", kind), h("span.hint", summary(lock))),
    lock.mixed && h("p.notice.warn", "Its contenders use recipes that do not see each other, so a waiter may hold it too."),
    table(["Place", "Contender", "Session", "Client", "#Fencing token", "#Held for", "#Waited", ""],
      contenders.map((contender, at) => row(contender, kind, at - shownHolders + 1, now))),
    unshown.length > 0 && h("p.hint", `And ${unshown.join(", and ")}.`));
}

export async function refresh() {
  const text = byId("lock-filter").value.trim();
  const { locks, complete, wholeTree, missing, now } = await call("locks", { text });
  const sorted = Object.entries(locks).sort(([a], [b]) => a.localeCompare(b));
  const none = text ? "No lock that you may see matches." : "Nobody holds or waits for a lock that you may see.";
  render(byId("lock-count"), plural(sorted.length, "lock"), complete ? " in use" : " shown; filter by path to find others");
  render(byId("lock-list"), sorted.length > 0 && missingNotice(missing), sorted.map(lock => card(lock, now)),
    sorted.length === 0 && complete && h("p.card.empty", none),
    !wholeTree && h("p.hint", "In a tree this large, a persistent lock from before this server's start shows only if the filter is its path or one above it."));
}

byId("lock-filter").addEventListener("input", refreshView);
