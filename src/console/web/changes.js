// Creating a node, and deleting one.
import { account, call } from "./api.js";
import { bytesOf, editable, toBase64 } from "./data.js";
import { byId } from "./dom.js";
import * as drafts from "./drafts.js";
import { bindData } from "./field.js";
import { childOf, nodeUrl, parentOf } from "./format.js";
import { ask } from "./forms.js";

export function createUnder(parent) {
  // Each change makes a new object, so that an answer can tell whether the person has typed on.
  let draft = drafts.get("create", parent) ?? { name: "", value: editable(new Uint8Array()), sequential: false, own: false };
  const change = changes => {
    draft = { ...draft, ...changes };
    drafts.put("create", parent, draft.name || draft.value.text ? draft : null);
  };
  const fields = ask("create-dialog", { parent, child: draft.name }, async (_, { isOpen }) => {
    const sent = draft, { name, value, sequential, own } = sent;
    const made = await call("create", { path: childOf(parent, name), data: toBase64(bytesOf(value)), sequential, private: own });
    if (drafts.get("create", parent) === sent) {
      drafts.put("create", parent, null);
    }
    if (isOpen() && draft !== sent) {
      throw new Error(`${made.path} was created, without what you have typed since.`);
    }
    if (isOpen()) {
      location.hash = nodeUrl(made.path);
    }
  });
  bindData(fields, draft.value, value => change({ value }));
  fields.sequential.checked = draft.sequential;
  fields.private.checked = draft.own;
  fields.private.disabled = account.user === null && !draft.own;
  fields.child.oninput = () => change({ name: fields.child.value });
  fields.sequential.onchange = () => change({ sequential: fields.sequential.checked });
  fields.private.onchange = () => change({ own: fields.private.checked });
  fields.discard.onclick = () => {
    drafts.put("create", parent, null);
    byId("create-dialog").close();
  };
}

/** `node` is as the tree shows it. */
export function remove({ path, stat: { czxid, version, ephemeralOwner } }) {
  const owned = ephemeralOwner === "0x0" ? "" : `This cannot be undone. Session ${ephemeralOwner} owns it, perhaps as a lock. `;
  const basis = `${owned}It is deleted only if it is still the same node, at version ${version}.`;
  ask("delete-dialog", { path, basis }, async (_, { isOpen }) => {
    await call("delete", { path, czxid, version });
    if (isOpen()) {
      location.replace(nodeUrl(parentOf(path)));
    }
  });
}
