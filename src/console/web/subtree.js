// Deleting a node with all below it, in one write, once the person has seen what goes.
import { call } from "./api.js";
import { byId, h, render } from "./dom.js";
import { count, nodeUrl, parentOf, plural, size } from "./format.js";
import { ask } from "./forms.js";

function named(title, items, total) {
  return total > 0 && h("div", title, h("ul.paths",
    items.toSorted((a, b) => a.path.localeCompare(b.path)).map(({ path, session }) =>
      h("li", h("span.name.mono", path), h("span.hint.mono.whole", session))),
    total > items.length && h("li.hint", `and ${count(total - items.length)} more`)));
}

function draw(fields, { nodes, bytes, nodesMax, ephemerals, ephemeralCount, holders, holderCount, partial, hides }) {
  const extent = h("p", "It has ", h("b", plural(nodes, "node")), bytes === undefined ? "." : `, with ${size(bytes)} of data.`);
  fields.confirm.hidden = nodes > nodesMax;
  render(fields.confirm, `Delete ${plural(nodes, "node")}`);
  render(byId("subtree-contents"), extent, nodes > nodesMax
    ? h("p.notice.bad", `One write deletes at most ${count(nodesMax)} nodes. Delete the subtrees below it first, ` +
      "or use deleteall in paddock shell, which goes in parts.")
    : [
      named(h("p.notice.warn", `${plural(holderCount, "lock is", "locks are")} held in it. A holder is not told, so another ` +
        "may take its lock while it still works. Evict the holder first."), holders, holderCount),
      hides && h("p.notice.warn", "An ACL hides some of its nodes from you. They may be locks or ephemeral nodes, and go too."),
      partial && h("p.notice.warn", "It is too large to search for every lock."),
      named(h("p", `Live sessions own ${plural(ephemeralCount, "ephemeral node")} in it:`), ephemerals, ephemeralCount),
      h("p.hint", "All of it goes in one write, or none of it."),
    ]);
}

/** A busy subtree never stands still, so only what would change a person's mind counts. */
function differs(seen, now) {
  const known = new Set(seen.holders.map(({ path }) => path));
  return now.nodes > Math.min(now.nodesMax, 1.1 * seen.nodes) || now.holders.some(({ path }) => !known.has(path)) ||
    (now.ephemeralCount > 0 && seen.ephemeralCount === 0) || (now.hides && !seen.hides);
}

let latest;

/** `node` is as the tree shows it. */
export async function removeSubtree({ path, stat: { czxid, version } }) {
  let seen;
  const fields = ask("subtree-dialog", { path }, async (_, { isOpen }) => {
    const now = await call("subtree", { path });
    if (!isOpen()) {
      return;
    }
    if (differs(seen, now)) {
      draw(fields, seen = now);
      throw new Error("Nothing was deleted, since the subtree has changed. Look again.");
    }
    await call("deleteSubtree", { path, czxid, version });
    if (isOpen()) {
      location.replace(nodeUrl(parentOf(path)));
    }
  });
  fields.confirm.hidden = true;
  render(byId("subtree-contents"), h("p.hint", "Counting…"));
  const asked = latest = call("subtree", { path }).catch(problem => ({ problem }));
  const answer = await asked;
  if (asked === latest && answer.problem) {
    render(byId("subtree-contents"));
    fields.problem.value = answer.problem.message;
  } else if (asked === latest) {
    draw(fields, seen = answer);
  }
}
