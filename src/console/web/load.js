// Who asks how much and for what, and what takes the room: the shell's `top` and `du`.
import { attempt, call, refreshView } from "./api.js";
import { byId, h, pill, render, table } from "./dom.js";
import { byteRate, childOf, count, crumbs, loadUrl, nodeLink, nodeUrl, rate, sessionLink, size } from "./format.js";
import { missingNotice, whereabouts } from "./whereabouts.js";

const CLIENTS_SHOWN = 10, CHILDREN_SHOWN = 50, SIZES_MS = 10000;
const RATE_TITLES = ["#Req/s", "#In/s", "#Out/s"];

let path = "/", sizedAt = -Infinity;

const rateCells = ({ requests, bytesIn, bytesOut }) =>
  [rate(requests), byteRate(bytesIn), byteRate(bytesOut)].map(text => h("td.number", text));

async function refreshClients() {
  const { sessions, missing } = await call("sessions", { sort: byId("load-sort").value });
  const rows = sessions.filter(({ client }) => client.connection).slice(0, CLIENTS_SHOWN).map(({ id, own, client }) =>
    h("tr", h("td", sessionLink(id), " ", own && pill("plain", "you"), h("div", whereabouts(client))), rateCells(client.connection.rates)));
  render(byId("top-clients"), missingNotice(missing), table(["Session", ...RATE_TITLES], rows));
}

async function refreshPaths(asked) {
  const { paths, total, problem } = await attempt("paths", { path: asked }, "BadArguments");
  if (asked === path) {
    render(byId("top-paths"), !paths?.length ? h("p.empty", problem?.message ?? "No requests just now.") : table(["Path", ...RATE_TITLES], [
      paths.map(row => h("tr", h("td", nodeLink(row.path, row.below ? childOf(row.path, "*") : row.path)), rateCells(row.rates))),
      h("tr.total", h("td", "Total"), rateCells(total)),
    ]));
  }
}

function sizeRow({ name, readable, bytes, nodes }, total) {
  const child = childOf(path, name);
  return h("tr",
    h("td", h("a.name.mono", { href: nodes > 1 ? loadUrl(child) : nodeUrl(child) }, name)),
    h("td.share", readable && h("meter", { value: bytes, max: total.bytes || 1, "aria-label": "Share of the data" })),
    h("td.number", readable ? size(bytes) : h("span.dim", "no access")), h("td.number", readable && count(nodes)));
}

async function refreshSizes(asked) {
  if (performance.now() - sizedAt < SIZES_MS) {
    return;
  }
  const { total, children, complete, problem } = await attempt("sizes", { path: asked }, "NoNode", "NoAuth", "BadArguments");
  if (asked === path) {
    sizedAt = problem ? -Infinity : performance.now();
    render(byId("sizes"), problem ? h("p.empty", problem.message) : [
      table(["Subtree", "", "#Data", "#Nodes"], [
        children.map(child => sizeRow(child, total)),
        h("tr.total", h("td", "Total"), h("td.share"), h("td.number", size(total.bytes)), h("td.number", count(total.nodes))),
      ]),
      children.length === CHILDREN_SHOWN &&
        h("p.hint", `The ${CHILDREN_SHOWN} largest${complete ? "" : " among its first children by name: it has too many to compare"}.`),
      children.length < CHILDREN_SHOWN && !complete &&
        h("p.notice.warn", "It is too large to add up here, so these figures fall short. Use du in paddock shell."),
    ]);
  }
}

export const refresh = () => Promise.all([refreshClients(), refreshPaths(path), refreshSizes(path)]);

export function enter(rest) {
  path = rest.replace(/(.)\/+$/, "$1") || "/";
  sizedAt = -Infinity;
  render(byId("load-crumbs"), crumbs(path, loadUrl));
  render(byId("sizes"));
  render(byId("top-paths"));
}

byId("load-sort").addEventListener("input", refreshView);
addEventListener("account", () => { sizedAt = -Infinity; });
