// The ensemble's sessions, and one of them with its ephemerals and watches.
import { attempt, call, refreshView } from "./api.js";
import { byId, delegate, fact, h, pill, render, table } from "./dom.js";
import { count, duration, nodeLink, sessionLink } from "./format.js";
import { missingNotice, whereabouts } from "./whereabouts.js";

const WATCH_KINDS = ["data", "children", "persistent", "recursive"];

let selected = "", listed = [];

const rowOf = id => document.querySelector(`[data-id="${CSS.escape(id)}"]`);

function row({ id, own, client, timeoutMs, ephemerals }) {
  return h("tr", { "data-id": id, "aria-selected": id === selected },
    h("td", sessionLink(id), " ", own && pill("plain", "you")),
    h("td", whereabouts(client)),
    h("td.number", duration(timeoutMs)),
    h("td.number", count(ephemerals)),
    h("td.number", client.connection ? count(client.connection.watches) : "–"));
}

function pathCard(title, items, total, unshown) {
  const sorted = items.toSorted((a, b) => a.path.localeCompare(b.path));
  return h("div.card",
    h("h2", title, h("small", ` ${count(total)}`)),
    h("ul.paths", sorted.map(({ path, kinds }) =>
      h("li", nodeLink(path), h("span.hint", WATCH_KINDS.filter((_, bit) => kinds & 1 << bit).join(", "))))),
    total === 0 && h("p.hint", "None."),
    total > items.length && h("p.hint", `${count(total - items.length)} not shown: ${unshown}, or past the first 500.`));
}

function details(session) {
  const { connection, state, expiresInMs } = session.client;
  return [
    h("div.card", h("h2", "Session ", h("span.mono", session.id)), h("dl.facts",
      fact("Client", whereabouts(session.client)),
      fact("Timeout", duration(session.timeoutMs)),
      state === "connected" && expiresInMs !== undefined && fact("Expires if silent for", duration(expiresInMs)),
      connection && [
        fact("Connected for", duration(connection.ageMs)),
        fact("Requests", count(connection.requests)),
        fact("Last request", connection.lastOperation ?? "none"),
      ])),
    pathCard("Ephemeral nodes", session.ephemeralNodes, session.ephemerals, "hidden from you by an ACL"),
    connection
      ? pathCard("Watched paths", session.watchedNodes, session.watchedTotal, "not there yet, hidden from you by an ACL")
      : h("p.card.hint", state === "disconnected" ? "No server holds watches for a client that is disconnected."
        : "Its watches are unknown, like its address."),
  ];
}

export async function refresh() {
  const [{ sessions, total, missing }, session] = await Promise.all([
    call("sessions", { text: byId("session-filter").value.trim() }),
    selected && attempt("session", { id: selected }, "SessionExpired"),
  ]);
  listed = sessions.map(({ id }) => id);
  render(byId("session-count"),
    total > sessions.length ? `${sessions.length} of ${count(total)}; filter to find others` : count(total));
  render(byId("session-list"), missingNotice(missing),
    table(["Session", "Client", "#Timeout", "#Ephemerals", "#Watches"], sessions.map(row)));
  render(byId("session"), selected && h("a.back", { href: "#sessions" }, "← All sessions"), session.id ? details(session)
    : h("p.card.empty", session.problem?.message ?? "Choose a session to see its ephemeral nodes and watches."));
}

export function enter(rest) {
  const left = selected;
  selected = rest.slice(1);
  // On a narrow screen the details take the list's place.
  byId("sessions").classList.toggle("chosen", selected !== "");
  if (!byId("session-list").checkVisibility()) {
    render(byId("session"));
    scrollTo(0, 0);
  } else if (left && !selected) {
    rowOf(left)?.scrollIntoView({ block: "center" });
  }
}

function move(step) {
  const id = listed[listed.indexOf(selected) + step];
  if (id) {
    location.replace(`#sessions/${id}`);
    rowOf(id).scrollIntoView({ block: "nearest" });
  }
}

export const keys = { ArrowDown: () => move(1), ArrowUp: () => move(-1) };

byId("session-filter").addEventListener("input", refreshView);
delegate(byId("session-list"), "click", "[data-id]", chosen => { location.hash = `sessions/${chosen.dataset.id}`; });
