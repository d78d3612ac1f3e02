// The tree's right side: one node, and the buttons that change it.
import * as acl from "./acl.js";
import { EXPLANATIONS, attempt } from "./api.js";
import { createUnder, remove } from "./changes.js";
import { drawData, drawStat, isEphemeral } from "./contents.js";
import { fromBase64 } from "./data.js";
import { byId, delegate, pill, render } from "./dom.js";
import * as drafts from "./drafts.js";
import { edit } from "./editor.js";
import { crumbs, loadUrl, nodeLink, nodeUrl } from "./format.js";
import * as changes from "./history.js";
import * as outline from "./outline.js";
import { removeSubtree } from "./subtree.js";

/** Each has draw(node), which gets every state of `node`, and may have refresh(path), which runs with the view's own. */
const PANELS = [acl, changes];

let path = "/";
/** What is on show: {path, stat, acl, readable, following, bytes, now}, {path, problem}, or just {path} until it has arrived. */
let node = {};
let chosenFormat;

function drawDrafts() {
  const links = drafts.paths().map(other => [" ", nodeLink(other)]);
  render(byId("drafts"), links.length > 0 && ["Not saved yet:", links]);
  render(byId("create"), drafts.get("create", path) ? "New child (draft)" : "New child");
  render(byId("edit"), drafts.get("edit", path) ? "Edit (draft)" : "Edit");
  // A draft can be opened even if its node has gone.
  byId("create").disabled = !drafts.get("create", path) && (node.problem?.code === "NoNode" || isEphemeral(node));
  byId("edit").disabled = !drafts.get("edit", path) && (!node.readable || node.following);
}

function draw(dataChanged) {
  render(byId("crumbs"), crumbs(node.path, nodeUrl), isEphemeral(node) && pill("info", "ephemeral"));
  render(byId("node-problem"), node.problem?.message ?? "Loading…");
  byId("node-problem").hidden = Boolean(node.stat);
  byId("node").hidden = !node.stat;
  drawDrafts();
  byId("delete").disabled = !node.stat || node.path === "/" || node.following;
  render(byId("delete"), node.stat?.numChildren ? "Delete subtree" : "Delete");
  render(byId("read-only"), node.following && EXPLANATIONS.Following);
  byId("node-load").href = loadUrl(node.path);
  if (node.stat) {
    drawStat("", node);
  }
  PANELS.forEach(panel => panel.draw(node));
  if (node.stat && dataChanged) {
    drawData("", node, chosenFormat);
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

export const refresh = () => Promise.all([outline.refresh(), refreshNode(), ...PANELS.map(panel => panel.refresh?.(path))]);

export function enter(rest) {
  path = rest.replace(/(.)\/+$/, "$1") || path;
  chosenFormat = undefined;
  history.replaceState(null, "", nodeUrl(path));
  outline.select(path);
  if (node.path !== path) {
    node = { path }; // No button may act on the node before.
    draw();
  }
}

const press = id => () => !byId(id).disabled && byId(id).click();
export const keys = { n: press("create"), e: press("edit"), Delete: press("delete") };

byId("create").addEventListener("click", () => createUnder(path));
byId("edit").addEventListener("click", () => edit(node, chosenFormat));
byId("delete").addEventListener("click", () => (node.stat.numChildren ? removeSubtree : remove)(node));
addEventListener("drafts", drawDrafts);
delegate(byId("data-formats"), "click", "button", button => {
  chosenFormat = button.textContent;
  drawData("", node, chosenFormat);
});
