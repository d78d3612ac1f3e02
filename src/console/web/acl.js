// A node's ACL: its panel, and the dialog that changes it.
import { account, attempt } from "./api.js";
import { PERMISSIONS, drawAcl } from "./contents.js";
import { byId, delegate, h } from "./dom.js";
import { ask } from "./forms.js";

const ALL = 31;
const IDS = { world: "anyone", auth: "whoever you are logged in as", digest: "user:hash", ip: "10.0.0.0/8", sasl: "principal", x509: "CN=name" };
/** What the server says before it lets the person take a permission from themselves. */
const LOSSES = ["LosesAdmin", "LosesRead"];

const list = byId("acl-entries"), fields = list.closest("form").elements;
let node;

export function draw(shown) {
  node = shown;
  drawAcl("", node);
}

function entryRow({ scheme, id, perms }) {
  const schemes = [...new Set([...Object.keys(IDS), scheme])];
  return h("div.entry",
    h("select", { "aria-label": "Scheme" }, schemes.map(name => h("option", { value: name, selected: name === scheme ? "" : null }, name))),
    h("input.id.mono", { "aria-label": "Id", value: id, placeholder: IDS[scheme], autocomplete: "off", spellcheck: "false" }),
    h("span.rights", PERMISSIONS.map((name, bit) =>
      h("label.check", h("input", { type: "checkbox", value: 1 << bit, checked: perms & 1 << bit ? "" : null }), name))),
    h("button.quiet", { type: "button" }, "Remove"));
}

function entryOf(row, at) {
  const scheme = row.querySelector("select").value, field = row.querySelector(".id");
  const id = field.value === field.defaultValue ? field.value : field.value.trim();
  const fault = scheme === "auth" ? account.user === null && "auth stands for your login, so log in first"
    : scheme === "world" ? id !== "anyone" && "the only id of world is anyone"
    : scheme === "digest" ? !/^[^:]*:[A-Za-z0-9+/]{27,}=*$/.test(id) && (id === "" || id !== field.defaultValue)
        && "a digest's id is user:hash, never the password. For your own login, choose auth"
    : id === "" && "the id is missing";
  if (fault || (scheme === "digest" && id.endsWith(":x"))) {
    throw new Error(`Entry ${at + 1}: ${fault || "its hash is hidden from you, since you lack the admin permission"}.`);
  }
  return { scheme, id, perms: [...row.querySelectorAll("input:checked")].reduce((sum, box) => sum + Number(box.value), 0) };
}

/** A warning is for the entries as they were, so any change withdraws it. */
function warn(text) {
  fields.warning.value = text;
  fields.anyway.hidden = !text;
  fields.save.hidden = Boolean(text);
}

function edit({ path, acl, stat: { czxid, aversion } }) {
  const entries = () => [...list.children].map(entryOf);
  const basis = `It is saved only if the ACL is still at version ${aversion}. The node's children keep their own.`;
  list.replaceChildren(...acl.map(entryRow));
  ask("acl-dialog", { path, basis }, async (_, { button, isOpen }) => {
    const sent = entries(), confirmed = button === fields.anyway;
    if (sent.length === 0) {
      throw new Error("An ACL needs at least one entry.");
    }
    const { problem } = await attempt("setAcl", { path, czxid, version: aversion, acl: sent, confirmed }, ...LOSSES);
    if (problem && !isOpen()) {
      throw new Error("It was not saved, since you would have lost access.");
    }
    if (problem && JSON.stringify(entries()) === JSON.stringify(sent)) {
      warn(problem.message);
    }
    return !problem;
  });
  warn("");
}

byId("edit-acl").addEventListener("click", () => edit(node));
fields.add.addEventListener("click", () => {
  list.append(entryRow({ scheme: account.user === null ? "digest" : "auth", id: "", perms: ALL }));
  list.lastChild.firstChild.focus();
  warn("");
});
list.addEventListener("input", () => warn(""));
delegate(list, "change", "select", ({ value, nextSibling: id }) => {
  id.placeholder = IDS[value] ?? "";
  id.value = value === "world" ? "anyone" : value === "auth" || id.value === "anyone" ? "" : id.value;
});
delegate(list, "click", "button", button => {
  button.parentElement.remove();
  fields.add.focus();
  warn("");
});
