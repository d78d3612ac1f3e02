// A node's data, Stat and ACL, in the present or the past. `prefix` begins the ids of the elements that show them.
import { formatsOf, show } from "./data.js";
import { byId, fact, h, pill, render, table } from "./dom.js";
import { count, date, duration, plural, sessionLink, size } from "./format.js";

export const PERMISSIONS = ["read", "write", "create", "delete", "admin"];

export const isEphemeral = ({ stat }) => stat && stat.ephemeralOwner !== "0x0";

export function drawData(prefix, { bytes, readable, stat }, chosenFormat) {
  const formats = bytes?.length ? formatsOf(bytes) : [];
  const format = formats.includes(chosenFormat) ? chosenFormat : formats[0];
  render(byId(`${prefix}data-size`), size(stat.dataLength));
  render(byId(`${prefix}data-formats`), formats.map(name => h("button", { "aria-pressed": name === format }, name)));
  byId(`${prefix}data-formats`).hidden = !format;
  const absence = !readable ? "The ACL does not let you read the data." : bytes ? "Empty." : "No data (null).";
  render(byId(`${prefix}data`), format ? show(bytes, format) : h("span.dim", absence));
}

/** It gives ages only if the node has a `now`. */
export function drawStat(prefix, node) {
  const { stat, now } = node;
  const when = ms => ms ? [date(ms), now && h("div.hint", `${duration(now - ms)} ago`)] : "–";
  render(byId(`${prefix}stat`),
    ["version", "cversion", "aversion", "numChildren"].map(name => fact(name, count(stat[name]))),
    ["czxid", "mzxid", "pzxid"].map(name => fact(name, h("span.mono", stat[name]))),
    fact("dataLength", plural(stat.dataLength, "byte")),
    fact("ephemeralOwner", isEphemeral(node) ? sessionLink(stat.ephemeralOwner) : "none"),
    fact("ctime", when(stat.ctime)), fact("mtime", when(stat.mtime)));
}

function permissions(perms) {
  const granted = PERMISSIONS.filter((_, bit) => perms & 1 << bit);
  return granted.length ? granted.map(name => [pill("good", name), " "]) : pill("plain", "none");
}

export function drawAcl(prefix, { acl }) {
  render(byId(`${prefix}acl`), acl && table(["Scheme", "Id", "Permissions"], acl.map(({ scheme, id, perms }) =>
    h("tr", h("td", scheme), h("td.name.mono", id), h("td.permissions", permissions(perms))))));
}
