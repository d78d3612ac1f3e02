// Who changed a node, when, and to what. Each question costs the server a replay, so only a click asks one.
import { call } from "./api.js";
import { diffAcl, diffData } from "./diff.js";
import { byId, delegate, h, pill, render } from "./dom.js";
import { date, nodeLink, pastUrl, plural, reachOf, sessionLink } from "./format.js";
import { undo } from "./undo.js";

const TONES = { create: "good", delete: "bad", setData: "info", setAcl: "warn" };
const ALL_HIDDEN = "ACLs hide the 100 changes that would be listed here. For earlier ones, ask about a smaller subtree. ";
const MID_MULTI = "This write changed the node more than once, and a value in between cannot be fetched.";
const REASONS = {
  NoAuth: "The ACL hides the value before this change from you.",
  NoNode: MID_MULTI,
};

const list = byId("history-changes"), below = byId("history-below");
let path;
/** Null until asked for, and then {}, {problem} or the server's answer. */
let shown = null;

const justBefore = zxid => `0x${(BigInt(zxid) - 1n).toString(16)}`;

const counterOf = change => change.change === "setAcl" ? "aversion" : "version";

/** Gives each change the values `before` and `after` it: null for no node, and undefined if the list does not tell. */
function pair(changes) {
  const latest = new Map();
  for (const change of changes) {
    const { value } = change, last = latest.get(change.path), counter = counterOf(change);
    // Changes that an ACL hides leave no gap in the list, but they do in the versions.
    const follows = last?.czxid === value.czxid && last[counter] === value[counter] - 1;
    change.before = change.change === "create" ? null : change.change === "delete" ? value : follows ? last : undefined;
    change.after = change.change === "delete" ? null : value;
    latest.set(change.path, value);
  }
}

const lacks = (change, side) => change[side] !== null && change[side]?.[change.change === "setAcl" ? "acl" : "data"] === undefined;

function author({ session, address, users, apache, cause }) {
  if (users === null) {
    return h("span.dim", "Who did it is hidden: seeing that takes the admin permission.");
  }
  return [
    session ? h("span", "Session ", sessionLink(session)) : h("span.dim", "By the server"),
    address && h("span.address", address),
    apache && h("span.dim", "through Apache"),
    users.length > 0 ? h("span.name", users.join(", ")) : address && cause !== "expiry" && h("span.dim", "no login"),
  ];
}

function difference(change, at) {
  const { before, after, note } = change;
  return [
    (change.change === "setAcl" ? diffAcl : diffData)(before ?? null, after),
    (lacks(change, "before") || lacks(change, "after")) && h("p.hint",
      note ?? (before === undefined && "The value before it is not in this list."), " ",
      !change.isAsking && h("button.small", { "data-compare": at }, before === undefined ? "Compare with it" : "Show it")),
  ];
}

function item(change, at) {
  const { time, zxid, cause, top, nodes } = change, isOwn = change.path === path;
  return h("li",
    h("div.summary",
      pill(TONES[change.change], cause === "request" ? change.change : `${change.change} (${cause})`),
      h("time", date(time)), h("span.mono.dim", zxid),
      h("span.actions",
        change.change !== "create" && h("a.hint", { href: pastUrl(justBefore(zxid), change.path) }, "Browse before"),
        !(isOwn && change.change === "create") &&
          h("button.small", { "data-undo": zxid, title: "Put back as it was before this change" }, "Undo…"))),
    (!isOwn || top) && h("p", !isOwn && [nodeLink(change.path), " "],
      top && h("span.hint", plural(nodes, "node"), top !== change.path && [", with ", nodeLink(top)])),
    h("div.summary.hint", author(change)),
    difference(change, at));
}

function redraw() {
  const { changes, problem, more } = shown ?? {};
  render(byId("history-ask"), changes ? "Reload" : "Show history");
  byId("history-ask").disabled = below.disabled = Boolean(shown && !changes && !problem);
  byId("history-earlier").hidden = !more || changes.length === 0;
  render(byId("history-problem"), problem?.message);
  render(list, changes?.map(item).reverse());
  render(byId("history-note"), !shown ? "Who changed or deleted it, and a way to put it back."
    : changes ? [changes.length === 0 && (more ? ALL_HIDDEN : "No change that you may see. "), reachOf(shown.reach)] : !problem && "Replaying the log…");
}

async function load(until) {
  const asked = shown = {};
  redraw();
  const answer = await call("history", { path, below: below.checked, until }).catch(problem => ({ problem }));
  if (asked === shown) {
    pair(answer.changes ?? []);
    shown = answer;
    redraw();
  }
}

/** The parts of a multi share a zxid, so the next list begins with the oldest write of this one, unless that fills it. */
function loadEarlier() {
  const oldest = shown.changes[0].zxid;
  load(shown.changes.at(-1).zxid === oldest ? justBefore(oldest) : oldest);
}

/** The past is read between writes, so for a part of a multi it may give another value than the one that is sought. */
async function fetchSide(change, side) {
  const { path, zxid, value } = change, counter = counterOf(change), isOlder = side === "before" && change.change !== "delete";
  const found = await call("past", { path, zxid: side === "before" ? justBefore(zxid) : zxid });
  if (found.czxid !== value.czxid || found[counter] !== value[counter] - isOlder) {
    throw new Error(MID_MULTI);
  }
  return found;
}

async function compare(change) {
  Object.assign(change, { isAsking: true, note: "Replaying the log…" });
  redraw();
  try {
    for (const side of ["before", "after"]) {
      change[side] = lacks(change, side) ? await fetchSide(change, side) : change[side];
    }
  } catch (problem) {
    change.note = REASONS[problem.code] ?? problem.message;
  }
  change.isAsking = false;
  redraw();
}

function forget() {
  shown = null;
  redraw();
}

export function draw(node) {
  if (node.path !== path) {
    path = node.path;
    byId("history-browse").href = pastUrl("", path);
    forget();
  }
}

byId("history-ask").addEventListener("click", () => load());
byId("history-earlier").addEventListener("click", loadEarlier);
below.addEventListener("change", () => load());
delegate(list, "click", "[data-compare]", button => compare(shown.changes[button.dataset.compare]));
delegate(list, "click", "[data-undo]", button => {
  const undone = path;
  undo(undone, button.dataset.undo, () => undone === path && load());
});
addEventListener("account", forget);
