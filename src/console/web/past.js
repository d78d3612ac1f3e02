// The tree as it was at a zxid or a time, one node at a time. Each question costs the server a replay, so none is repeated.
import { BARS, call, refreshView } from "./api.js";
import { drawAcl, drawData, drawStat, isEphemeral } from "./contents.js";
import { fromBase64 } from "./data.js";
import { byId, delegate, h, pill, render } from "./dom.js";
import { childOf, count, crumbs, date, nodeUrl, pastUrl, reachOf } from "./format.js";

const ZXID = /^0x[0-9a-f]{1,16}$/i, TIME = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/;
const REASONS = {
  NoNode: "There was no such node then.",
  NoAuth: "The ACL hides it from you. An old value needs the read permission then, at each later deletion, and now.",
};

const { time, zxid } = byId("past-moment").elements, { from } = byId("past-pager").elements;
let moment = "", path = "/";
/** {node, page}. Each is undefined until it is asked for, and then {}, {problem} or the server's answer. */
let shown = {};
/** A refusal that the page as a whole deals with. */
let barred = null;

const urlOf = other => pastUrl(moment, other);
const explain = ({ code, message, reach }) => REASONS[code] ?? (reach ? `That is too long ago. ${reachOf(reach)}` : message);

function childRow({ name, children, ephemeral, denied }) {
  return h("a.row", { href: urlOf(childOf(path, name)) },
    h(`span.name.${ephemeral ? "ephemeral" : denied ? "dim" : ""}`, { title: name }, name),
    h("span.hint", denied ? "no access" : children > 0 && count(children)));
}

function drawChildren({ children, next, problem } = {}) {
  render(byId("past-children"), children?.length ? children.map(childRow)
    : h("p.hint", children ? "None." : problem ? explain(problem) : "Replaying the log…"));
  byId("past-pager").hidden = !next && !from.value;
  byId("past-next").hidden = !next;
}

function draw() {
  const { node = {}, page } = shown, isTime = TIME.test(moment);
  render(byId("past-notice"), !moment ? "Choose a time or a zxid, to see the tree as it was then." : [
    h("b", "This is the past"), `: the tree as of ${isTime ? date(Date.parse(moment)) : `zxid ${moment}`}`,
    isTime && node.zxid && `, at zxid ${node.zxid}`, ". Nothing here can be changed. ", h("a", { href: nodeUrl(path) }, "Go to the present"),
  ]);
  render(byId("past-crumbs"), crumbs(path, urlOf), isEphemeral(node) && pill("info", "ephemeral"));
  render(byId("past-problem"), node.problem ? explain(node.problem) : "Replaying the log…");
  byId("past-problem").hidden = Boolean(node.stat) || !moment;
  byId("past-node").hidden = !node.stat;
  if (node.stat) {
    [drawData, drawStat, drawAcl].forEach(part => part("past-", node));
    drawChildren(page);
  }
}

async function ask(question) {
  const answer = await call("past", { path, ...question }).catch(problem => ({ problem }));
  barred = BARS.includes(answer.problem?.code) ? answer.problem : null;
  return answer;
}

async function loadPage() {
  const own = shown, asked = own.page = {};
  drawChildren(asked);
  const answer = own.node.stat.numChildren > 0 ? await ask({ zxid: own.node.zxid, children: true, from: from.value }) : { children: [] };
  if (own === shown && asked === own.page) {
    drawChildren(own.page = answer);
  }
}

async function load() {
  const own = shown = { node: {} };
  const answer = await ask(ZXID.test(moment) ? { zxid: moment } : { time: Date.parse(moment) });
  if (own === shown) {
    own.node = { ...answer, readable: true, bytes: typeof answer.data === "string" ? fromBase64(answer.data) : null };
    draw();
    if (answer.stat) {
      loadPage();
    }
    refreshView();
  }
}

function forget() {
  shown = {};
  barred = null;
  from.value = "";
  draw();
}

/** It does not wait for the replay, which would keep the other views waiting too. */
export function refresh() {
  if (barred) {
    throw barred;
  }
  if (moment && !shown.node) {
    load();
  }
}

/** As a datetime-local field has it. */
const localTime = ms => new Date(ms).toLocaleString("sv-SE").replace(" ", "T");

export function enter(rest) {
  const [, given = moment, typed = path] = rest.match(/^\/([^/]*)(.*)$/s) ?? [], before = urlOf(path);
  moment = ZXID.test(given) || (TIME.test(given) && Date.parse(given) >= 0) ? given : "";
  path = typed.replace(/(.)\/+$/, "$1") || "/";
  history.replaceState(null, "", urlOf(path));
  zxid.value = ZXID.test(moment) ? moment : "";
  time.value = TIME.test(moment) ? localTime(moment) : "";
  if (urlOf(path) !== before || !shown.node?.stat) {
    forget();
  }
}

time.addEventListener("input", () => { zxid.value = ""; });
zxid.addEventListener("input", () => { time.value = ""; });
byId("past-moment").addEventListener("submit", event => {
  event.preventDefault();
  const url = pastUrl(time.value ? new Date(time.value).toISOString() : zxid.value.trim(), path);
  if (url === urlOf(path)) {
    forget();
    refreshView();
  }
  location.hash = url;
});
byId("past-pager").addEventListener("submit", event => {
  event.preventDefault();
  loadPage();
});
byId("past-next").addEventListener("click", () => {
  from.value = shown.page.next;
  loadPage();
});
delegate(byId("past-data-formats"), "click", "button", button => drawData("past-", shown.node, button.textContent));
addEventListener("account", forget);
