// The tree's right side: one node, and changing it.
import { account, attempt, call } from "./api.js";
import { editable, formatsOf, fromBase64, fromText, show, toBase64 } from "./data.js";
import { byId, delegate, fact, h, pill, render, table } from "./dom.js";
import { childOf, count, date, duration, lineageOf, nameOf, nodeUrl, parentOf, sessionLink, size } from "./format.js";
import { ask } from "./forms.js";
import * as outline from "./outline.js";

const PERMISSIONS = ["read", "write", "create", "delete", "admin"];

let path = "/";
/** What is on show: {path, stat, acl, readable, bytes, now} or {path, problem}. */
let node = {};
let chosenFormat;

const isEphemeral = () => node.stat && node.stat.ephemeralOwner !== "0x0";

function drawData() {
  const { bytes, readable } = node;
  const formats = bytes?.length ? formatsOf(bytes) : [];
  const format = formats.includes(chosenFormat) ? chosenFormat : formats[0];
  render(byId("data-size"), size(node.stat.dataLength));
  render(byId("data-formats"), formats.map(name => h("button", { "aria-pressed": name === format }, name)));
  byId("data-formats").hidden = !format;
  const absence = !readable ? "The ACL does not let you read the data." : bytes ? "Empty." : "No data (null).";
  render(byId("data"), format ? show(bytes, format) : h("span.dim", absence));
}

function drawStat({ stat, now }) {
  const when = ms => ms ? [date(ms), h("div.hint", `${duration(now - ms)} ago`)] : "–";
  render(byId("stat"),
    ["version", "cversion", "aversion", "numChildren"].map(name => fact(name, count(stat[name]))),
    ["czxid", "mzxid", "pzxid"].map(name => fact(name, h("span.mono", stat[name]))),
    fact("ephemeralOwner", isEphemeral() ? sessionLink(stat.ephemeralOwner) : "none"),
    fact("ctime", when(stat.ctime)), fact("mtime", when(stat.mtime)));
}

function drawAcl({ acl }) {
  render(byId("acl"), table(["Scheme", "Id", "Permissions"], acl.map(({ scheme, id, perms }) => h("tr",
    h("td", scheme), h("td.name.mono", id),
    h("td.permissions", PERMISSIONS.map((name, bit) => pill(perms & 1 << bit ? "good" : "plain", name)))))));
}

function draw(dataChanged) {
  const crumbs = lineageOf(node.path).map((step, at) =>
    [at > 1 && h("span.dim", "/"), h("a.name", { href: nodeUrl(step) }, nameOf(step) || "/")]);
  render(byId("crumbs"), crumbs, isEphemeral() && pill("info", "ephemeral"));
  render(byId("node-problem"), node.problem?.message);
  byId("node-problem").hidden = !node.problem;
  byId("node").hidden = !node.stat;
  byId("create").disabled = node.problem?.code === "NoNode" || isEphemeral();
  byId("edit").disabled = !node.readable;
  byId("delete").disabled = !node.stat || node.path === "/";
  if (node.stat) {
    drawStat(node);
    drawAcl(node);
  }
  if (node.stat && dataChanged) {
    drawData();
  }
}

async function refreshNode() {
  const asked = path, before = node.path === asked && node.readable ? node : {};
  const answer = await attempt("node", { path: asked, seen: before.stat?.mzxid }, "NoNode", "NoAuth");
  if (asked === path) {
    const kept = answer.readable && answer.data === undefined;
    const bytes = kept ? before.bytes : typeof answer.data === "string" ? fromBase64(answer.data) : null;
    node = { ...answer, path, bytes };
    draw(!kept);
  }
}

export const refresh = () => Promise.all([outline.refresh(), refreshNode()]);

export function enter(rest) {
  path = rest.replace(/(.)\/+$/, "$1") || path;
  chosenFormat = undefined;
  history.replaceState(null, "", nodeUrl(path));
  outline.select(path);
}

function create() {
  const parent = node.path;
  const fields = ask("create-dialog", { parent }, async ({ child, data, sequential }) => {
    const made = await call("create", {
      path: childOf(parent, child.value), data: toBase64(fromText(data.value)),
      sequential: sequential.checked, private: fields.private.checked,
    });
    location.hash = nodeUrl(made.path);
  });
  fields.private.disabled = account.user === null;
}

function edit() {
  const { path: target, stat: { version } } = node;
  const { format, text, parse } = editable(node.bytes ?? new Uint8Array(), chosenFormat === "Hex");
  const basis = `As ${format}. It is saved only if the node is still at version ${version}.`;
  ask("edit-dialog", { path: target, basis, data: text },
    ({ data }) => call("set", { path: target, version, data: toBase64(parse(data.value)) }));
}

function remove() {
  const { path: target, stat: { version } } = node;
  const owned = isEphemeral() ? " A live session owns it, perhaps as a lock." : "";
  const basis = `This cannot be undone.${owned} It is deleted only if it is still at version ${version}.`;
  ask("delete-dialog", { path: target, basis }, async () => {
    await call("delete", { path: target, version });
    location.replace(nodeUrl(parentOf(target)));
  });
}

/** Until a newly chosen node has arrived, a key would act on the one before. */
const press = id => () => node.path === path && byId(id).click();
export const keys = { n: press("create"), e: press("edit"), Delete: press("delete") };

byId("create").addEventListener("click", create);
byId("edit").addEventListener("click", edit);
byId("delete").addEventListener("click", remove);
delegate(byId("data-formats"), "click", "button", button => {
  chosenFormat = button.textContent;
  drawData();
});
