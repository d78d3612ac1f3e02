// Who holds each lock and who waits, told from node names as Paddock, Curator and kazoo write them.
import { call, refreshView } from "./api.js";
import { byId, h, pill, render, table } from "./dom.js";
import { childOf, count, duration, nameOf, nodeLink, parentOf, plural, sessionLink } from "./format.js";

const ROLES = {
  "lock-": "mutex", "__lock__": "mutex", "__READ__": "reader", "__rlock__": "reader", "__WRIT__": "writer",
  "lease-": "lease", "latch-": "candidate",
};
const KINDS = {
  mutex: "mutex", reader: "read-write lock", writer: "read-write lock", lease: "semaphore", candidate: "election",
};
const SEQUENCE_DIGITS = 10;
const OWNER_MARK = /^_c_[0-9a-f-]{37}/;

const sequenceOf = ({ path }) => path.slice(-SEQUENCE_DIGITS);
const roleOf = ({ path }) =>
  ROLES[Object.keys(ROLES).find(marker => path.slice(0, -SEQUENCE_DIGITS).endsWith(marker))];

/** A writer that also reads has two nodes with one number. */
function describe(path, { queue, total, simple }) {
  let onlyReaders = true;
  const contenders = queue.map(contender => {
    const role = roleOf(contender);
    onlyReaders &&= role === "reader";
    const holds = onlyReaders || role === "lease" || sequenceOf(contender) === sequenceOf(queue[0]);
    return { ...contender, role, holds };
  });
  const role = (contenders.find(contender => contender.role === "reader") ?? contenders[0]).role;
  return { path, total, contenders, kind: simple ? "simple lock" : KINDS[role] ?? "queue" };
}

/** A semaphore's waiters queue in a second folder. The first of them has a lease node before it is granted. */
function joinSemaphore(locks, leases) {
  const path = parentOf(leases.path), gate = locks.get(childOf(path, "locks"));
  const waiters = gate?.contenders.map(contender => ({ ...contender, holds: false })) ?? [];
  const last = leases.contenders.at(-1);
  const pending = waiters.length > 0 && last.session && last.session === waiters[0].session &&
    BigInt(last.czxid) > BigInt(waiters[0].czxid);
  locks.delete(gate?.path);
  Object.assign(leases, {
    path,
    total: leases.total + (gate?.total ?? 0) - (pending ? 1 : 0),
    contenders: [...leases.contenders.slice(0, pending ? -1 : undefined), ...waiters],
  });
}

function place({ holds, role }, kind, position) {
  if (!holds) {
    return pill("plain", `#${position} ${{ reader: "to read", writer: "to write" }[role] ?? "in line"}`);
  }
  return pill("good", { reader: "reads", writer: "writes", candidate: "leads" }[role] ?? (kind === "queue" ? "first" : "holds"));
}

function card({ path, kind, total, contenders }, now) {
  const holders = contenders.filter(contender => contender.holds).length;
  const longestMs = Math.max(1, ...contenders.map(({ ctime }) => now - (ctime ?? now)));
  const rows = contenders.map((contender, at) => {
    const { label, session, czxid, ctime, holds } = contender;
    return h("tr",
      h("td", place(contender, kind, at - holders + 1)),
      h("td", nodeLink(contender.path, label?.replace(OWNER_MARK, "") || nameOf(contender.path))),
      h("td", session ? sessionLink(session) : h("span.dim", "no access")),
      h("td.mono.number", holds && czxid && BigInt(czxid).toString()),
      h("td.number", ctime && [
        h(`meter.${holds ? "good" : "warn"}`, { value: (now - ctime) / longestMs, "aria-hidden": true }),
        h("span.age", duration(now - ctime)),
      ]));
  });
  return h("article.card.lock",
    h("div.heading", h("h2", nodeLink(path)), pill("info", kind),
      h("span.hint", total > holders ? `${count(total - holders)} waiting` : "nobody waiting")),
    table(["Place", "Contender", "Session", "#Fencing token", "#Since it asked"], rows),
    total > contenders.length && h("p.hint", `And ${count(total - contenders.length)} more.`));
}

export async function refresh() {
  const text = byId("lock-filter").value;
  const answer = await call("locks", { text });
  const locks = new Map(Object.entries(answer.locks).map(([path, lock]) => [path, describe(path, lock)]));
  for (const lock of locks.values()) {
    if (lock.kind === "semaphore" && nameOf(lock.path) === "leases") {
      joinSemaphore(locks, lock);
    }
  }
  const sorted = [...locks.values()].sort((a, b) => a.path.localeCompare(b.path));
  const none = text ? "No lock that you may see matches." : "Nobody holds or waits for a lock that you may see.";
  render(byId("lock-count"), plural(locks.size, "lock"), answer.complete ? " in use" : " shown; filter to find others");
  render(byId("lock-list"), sorted.map(lock => card(lock, answer.now)),
    locks.size === 0 && answer.complete && h("p.card.empty", none));
}

byId("lock-filter").addEventListener("input", refreshView);
