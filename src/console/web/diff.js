// What changed between two values, line by line.
import { asText, fromBase64 } from "./data.js";
import { h } from "./dom.js";
import { plural, size } from "./format.js";
import { keptLines } from "./merge.js";

const CONTEXT_LINES = 2, LINES_MAX = 200;
const TONES = { "+": "good", "-": "bad", " ": "same" };

/** Each is [sign, line]. */
function edits(before, after) {
  const kept = keptLines(before, after).set(before.length, after.length), all = [];
  let next = 0;
  for (let at = 0; at <= before.length; at++) {
    for (; next < kept.get(at); next++) {
      all.push(["+", after[next]]);
    }
    all.push([kept.has(at) ? " " : "-", before[at]]);
    next += kept.has(at);
  }
  return all.slice(0, -1);
}

function diffLines(before, after) {
  const all = edits(before, after), isEdit = ([sign]) => sign !== " ";
  const isNear = at => all.slice(Math.max(0, at - CONTEXT_LINES), at + CONTEXT_LINES + 1).some(isEdit);
  const shown = all.flatMap((edit, at) => isNear(at) ? [edit] : at === 0 || isNear(at - 1) ? [[" ", "…"]] : []);
  return !all.some(isEdit) ? h("p.hint", "It is the same as before.") : h("div.diff.mono",
    shown.slice(0, LINES_MAX).map(([sign, line]) => h(`div.${TONES[sign]}`, h("span", sign), h("span.name", line.replaceAll("\r", "␍")))),
    shown.length > LINES_MAX && h("div.same", h("span"), `and ${plural(shown.length - LINES_MAX, "more line")}`));
}

/** Each is {data, bytes} as the server describes a value, or null where there is no node or it is not known. */
export function diffData(...values) {
  const texts = values.map(value => value?.data ? asText(fromBase64(value.data)) : "");
  const sizes = values.filter(Boolean).map(({ bytes }) => size(bytes)).join(" → ");
  if (values.some(value => value && value.data === undefined)) {
    return h("p.hint", `Too much to list: ${sizes}.`);
  }
  if (texts.includes(null)) {
    return h("p.hint", `Binary data: ${sizes}.`);
  }
  return texts.every(text => text === "") ? h("p.hint", "No data.") : diffLines(...texts.map(text => text ? text.split("\n") : []));
}

/** The same for {acl}. */
export function diffAcl(...values) {
  const line = ({ scheme, id, perms }) => `${scheme}:${id}:${[..."rwcda"].filter((_, bit) => perms & 1 << bit).join("")}`;
  return values.some(value => value && !value.acl) ? h("p.hint", "Too much to list: the ACL.") : diffLines(...values.map(value => value?.acl.map(line) ?? []));
}
