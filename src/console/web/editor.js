// Editing a node's data. A draft is {base, value}, and is saved only over its base: the node and version that it began
// from. If another has saved meanwhile, the dialog shows theirs too, and the person merges or overwrites.
import { attempt, call } from "./api.js";
import { bytesOf, editable, fromBase64, toBase64 } from "./data.js";
import { byId } from "./dom.js";
import * as drafts from "./drafts.js";
import { bindData } from "./field.js";
import { date } from "./format.js";
import { ask } from "./forms.js";
import { MARKS, merge } from "./merge.js";

const dialog = byId("edit-dialog"), fields = dialog.querySelector("form").elements;

/** What the dialog last showed: {path, draft, theirs, show}. */
let shown;

/** The data is in Base64. */
const versionOf = ({ czxid, version, mtime, ephemeralOwner }, data) => ({ czxid, version, mtime, ephemeralOwner, data });
const isSame = (a, b) => a.czxid === b.czxid && a.version === b.version;
const isShown = path => dialog.open && shown.path === path;

function holds({ value }, data) {
  try {
    const bytes = bytesOf(value), other = atob(data);
    return bytes.length === other.length && bytes.every((byte, at) => byte === other.charCodeAt(at));
  } catch {
    return false; // Hex that is half typed.
  }
}

function keep(path, draft) {
  drafts.put("edit", path, holds(draft, draft.base.data) ? null : draft);
}

function describeConflict({ draft: { base }, theirs }) {
  if (theirs.czxid === base.czxid) {
    return "Someone else has changed this node since you opened it. Merge their change into yours, or overwrite it.";
  }
  const owner = theirs.ephemeralOwner === "0x0" ? "" : ` Session ${theirs.ephemeralOwner} owns the new one.`;
  return `This node was deleted and made again since you opened it, so it is not the one that you edited.${owner}`;
}

function draw() {
  const { draft, theirs } = shown;
  fields.basis.value = `It is saved only if this node is still at version ${draft.base.version}. Closing keeps your draft.`;
  fields.conflict.value = theirs ? describeConflict(shown) : "";
  byId("theirs").hidden = fields.merge.hidden = fields.overwrite.hidden = !theirs;
  fields.save.hidden = fields.basis.hidden = dialog.querySelector("footer .hint").hidden = Boolean(theirs);
  if (theirs) {
    fields.theirTitle.value = `Theirs: version ${theirs.version}, ${date(theirs.mtime)}`;
    fields.theirs.value = editable(fromBase64(theirs.data), draft.value.format).text;
  }
}

/** Returns the version that now holds `data`, or {theirs} if another is in the way. */
async function write(path, over, data) {
  const { czxid, version } = over;
  const answer = await attempt("set", { path, czxid, version, data }, "BadVersion", "Replaced");
  if (!answer.problem) {
    return { ...over, version: answer.version, data };
  }
  const node = await call("node", { path });
  if (!node.readable) {
    throw answer.problem;
  }
  const theirs = versionOf(node.stat, node.data ?? "");
  // An earlier try may have got through, with its answer lost.
  return theirs.czxid === czxid && theirs.data === data ? theirs : { theirs };
}

async function save(_, { button, isOpen }) {
  const { path, draft: { base, value }, theirs } = shown;
  if (shown.draft.merged && value.text.split("\n").includes(MARKS[0])) {
    throw new Error(`You both changed the same lines. Keep what you want between ${MARKS[0]} and ${MARKS[2]}, and remove the marks.`);
  }
  const saved = await write(path, button === fields.overwrite ? theirs : base, toBase64(bytesOf(value)));
  // The person may have typed on meanwhile, also after closing the dialog and opening it again.
  const draft = isShown(path) ? shown.draft : drafts.get("edit", path);
  if (saved.theirs && !isShown(path)) {
    throw new Error("Someone else has changed this node, so your draft was not saved.");
  }
  if (draft && isSame(draft.base, base) && !saved.theirs) {
    draft.base = saved;
    keep(path, draft);
  }
  if (isShown(path)) {
    shown.theirs = saved.theirs;
    draw();
  }
  return isOpen() && !saved.theirs && holds(draft, saved.data);
}

function mergeTheirs() {
  const { path, draft, theirs } = shown;
  const sides = [fromBase64(draft.base.data), bytesOf(draft.value), fromBase64(theirs.data)];
  const format = sides.some(bytes => editable(bytes, draft.value.format).format === "Hex") ? "Hex" : "Text";
  const values = sides.map(bytes => editable(bytes, format));
  Object.assign(draft, { base: theirs, value: { ...values[2], text: merge(...values.map(({ text }) => text)) }, merged: true });
  keep(path, draft);
  shown.show(draft.value);
  shown.theirs = null;
  draw();
  fields.conflict.value = draft.value.text.includes(MARKS[0])
    ? "You both changed the same lines. Choose between the marks, then save." : "Merged. Look it over, then save.";
  fields.data.focus();
}

/** `node` is as the tree shows it. With a draft, it need not exist. */
export function edit({ path, stat, readable, bytes }, format) {
  const now = readable ? versionOf(stat, toBase64(bytes ?? [])) : null;
  const draft = drafts.get("edit", path) ?? { base: now, value: editable(fromBase64(now.data), format) };
  ask("edit-dialog", { path }, save);
  const show = bindData(fields, draft.value, value => keep(path, Object.assign(draft, { value })));
  // The tree may not have caught up with the draft's base yet.
  const overtaken = now && (BigInt(now.czxid) > BigInt(draft.base.czxid) ||
                            (now.czxid === draft.base.czxid && now.version > draft.base.version));
  shown = { path, draft, theirs: overtaken ? now : null, show };
  draw();
}

fields.merge.addEventListener("click", () => {
  try {
    mergeTheirs();
  } catch (problem) {
    fields.problem.value = problem.message;
  }
});
fields.discard.addEventListener("click", () => {
  drafts.put("edit", shown.path, null);
  dialog.close();
});
