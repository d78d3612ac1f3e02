// Putting a subtree back as it was before a write, once the person has seen what that changes.
import { EXPLANATIONS, attempt, call } from "./api.js";
import { diffAcl, diffData } from "./diff.js";
import { byId, h, pill, render } from "./dom.js";
import { count, plural, size } from "./format.js";
import { ask } from "./forms.js";

const RACES = ["BadVersion", "NodeExists", "NoNode", "NotEmpty"];
const NEEDS_CHECKS = "This undo replaces data or raises a sequence counter.";
const OBSTACLES = {
  TooMany: ({ nodesMax, bytesMax }) => `The console undoes subtrees of up to ${count(nodesMax)} nodes and ${size(bytesMax)}, then and now.`,
  Following: () => `${NEEDS_CHECKS} Until the cut-over, Apache ZooKeeper cannot check that a node is still the one that you saw, ` +
    "nor raise a counter in one write. The shell goes by versions alone.",
  Upgrading: () => `${NEEDS_CHECKS} The first time, that needs every server to be up and upgraded. The shell goes by versions alone.`,
  NoParent: () => "Its parent is gone too. Undo the parent's deletion, or let the shell make empty parents.",
};

const quote = word => /^[\w/.:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

function command({ path, before }, { server }, ...flags) {
  const words = ["paddock", "shell", ...server ? ["-server", server] : [], "undo", path, "-before", before, ...flags];
  return [h("p.hint", "On this server's machine, with any options that your login needs:"), h("pre.data.command", words.map(quote).join(" "))];
}

function item({ path, before, after, data, acl, kind }) {
  const [tone, action] = !before ? ["good", "create"] : kind ? ["warn", "replace"] : ["info", "update"];
  return h("li", h("div.summary", pill(tone, action), h("span.name.mono", path)),
    (data || (!before && after.bytes > 0)) && diffData(before, after), acl && diffAcl(before, after),
    before && !data && !acl && !kind && h("p.hint", "Its sequence counter is raised."));
}

function leftAlone({ extra, remade, ephemerals }) {
  return [
    extra > 0 && h("p.hint", `Left alone: ${plural(extra, "node")} made since. The shell's --prune deletes such nodes.`),
    remade > 0 && h("p.hint", `Left alone: ${plural(remade, "node")} deleted and made again since. The shell's --overwrite replaces such nodes.`),
    ephemerals > 0 && h("p.hint", `Not put back: ${plural(ephemerals, "ephemeral node")}.`),
  ];
}

function draw(fields, asked, preview) {
  const { changes = [], created = 0, updated = 0, obstacle, why } = preview, total = created + updated;
  fields.confirm.hidden = Boolean(obstacle) || total === 0;
  render(fields.confirm, `Put back ${plural(total, "node")}`);
  render(byId("undo-contents"),
    obstacle && h("p.notice.warn.name", why ?? OBSTACLES[obstacle](preview)),
    OBSTACLES[obstacle] && command(asked, preview, ...obstacle === "NoParent" ? ["-p"] : []),
    total > 0 ? h("p", "It would create ", h("b", plural(created, "node")), " and update ", h("b", count(updated)), ".")
      : !obstacle && h("p", "There is nothing to put back."),
    total > 0 && h("ol.changes", changes.map(item), total > changes.length && h("li.hint", `and ${count(total - changes.length)} more`)),
    leftAlone(preview),
    !fields.confirm.hidden && h("p.hint", "Nothing is written if anyone has changed these nodes by then. The writes are not atomic."));
}

function explainStop({ stopped: { path, code }, written, writes, leavesAcls }) {
  const cause = RACES.includes(code) ? "Someone else has written there meanwhile, and that was not overwritten."
    : EXPLANATIONS[code] ?? `The server refused: ${code}.`;
  const extent = written > 0 ? `Only a part was put back: ${count(written)} of ${plural(writes, "write")}.`
    : code === "OutcomeUnknown" ? "A part may have been put back." : "Nothing was written.";
  const rest = leavesAcls ? "Some ACLs may still have an entry that let the undo in. The shell's undo with --overwrite takes it out, and does the rest."
    : "Undo again to do the rest.";
  return `${extent} It stopped at ${path}. ${cause} ${written > 0 || code === "OutcomeUnknown" ? rest : ""}`;
}

let latest;

/** `before` is a write's zxid. `changed` runs once anything may have been written. */
export async function undo(path, before, changed) {
  const asked = latest = { path, before };
  let seen;
  async function look() {
    fields.confirm.hidden = true;
    render(byId("undo-contents"), h("p.hint", "Replaying the log…"));
    const answer = await call("undoPreview", asked).catch(problem => ({ problem }));
    if (asked === latest && answer.problem) {
      render(byId("undo-contents"));
      fields.problem.value = answer.problem.code === "NoNode" ? "It did not exist then, so there is nothing to put back." : answer.problem.message;
    } else if (asked === latest) {
      draw(fields, asked, seen = answer);
    }
  }
  const fields = ask("undo-dialog", { path, before }, async (_, { isOpen }) => {
    const outcome = await attempt("undo", { ...asked, confirm: seen.confirm }, "NotAsPreviewed");
    if (outcome.problem || outcome.obstacle) {
      if (isOpen()) {
        await look();
      }
      throw new Error("Nothing was written, since things have changed after the preview. Look again.");
    }
    changed();
    if (outcome.stopped && isOpen()) {
      fields.confirm.hidden = true;
      render(byId("undo-contents"), outcome.leavesAcls && command(asked, seen, "--overwrite"));
    }
    if (outcome.stopped) {
      throw new Error(explainStop(outcome));
    }
  });
  await look();
}
