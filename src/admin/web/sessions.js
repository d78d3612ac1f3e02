// The ensemble's sessions, and one of them with its ephemerals and watches.
import { attempt, call, refreshView } from "./api.js";
import { byId, delegate, fact, h, pill, render, table } from "./dom.js";
import { count, duration, nodeLink, sessionLink } from "./format.js";

const WATCH_KINDS = ["data", "children", "persistent", "recursive"];

let selected = "", listed = [];

function row({ id, own, connection, timeoutMs, ephemerals }) {
  return h("tr", { "data-id": id, "aria-selected": id === selected },
    h("td", sessionLink(id), " ", own && pill("plain", "you")),
    h("td", connection?.address ?? h("span.dim", "not on this server")),
    h("td.number", duration(timeoutMs)),
    h("td.number", count(ephemerals)),
    h("td.number", connection ? count(connection.watches) : "–"));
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
  const { connection } = session;
  return [
    h("div.card", h("h2", "Session ", h("span.mono", session.id)), h("dl.facts",
      fact("Timeout", duration(session.timeoutMs)),
      "expiresInMs" in session && fact("Expires if silent for", duration(session.expiresInMs)),
      connection && [
        fact("Client", connection.address),
        fact("Connected for", duration(session.now - connection.since)),
        fact("Requests", count(connection.requests)),
        fact("Last request", connection.lastOperation ?? "none"),
      ])),
    pathCard("Ephemeral nodes", session.ephemeralNodes, session.ephemerals, "hidden from you by an ACL"),
    connection
      ? pathCard("Watched paths", session.watchedNodes, session.watchedTotal, "not there yet, hidden from you by an ACL")
      : h("p.card.hint", "Only the server that a client is connected to knows its address and its watches."),
  ];
}

export async function refresh() {
  const [{ sessions, total }, session] = await Promise.all([
    call("sessions", { text: byId("session-filter").value }),
    selected && attempt("session", { id: selected }, "SessionExpired"),
  ]);
  listed = sessions.map(({ id }) => id);
  render(byId("session-count"),
    total > sessions.length ? `${sessions.length} of ${count(total)}; filter to find others` : count(total));
  render(byId("session-list"), table(["Session", "Client", "#Timeout", "#Ephemerals", "#Watches"], sessions.map(row)));
  render(byId("session"), session.id ? details(session)
    : h("p.card.empty", session.problem?.message ?? "Choose a session to see its ephemeral nodes and watches."));
}

export function enter(rest) {
  selected = rest.slice(1);
}

function move(step) {
  const id = listed[listed.indexOf(selected) + step];
  if (id) {
    location.replace(`#sessions/${id}`);
    document.querySelector(`[data-id="${id}"]`).scrollIntoView({ block: "nearest" });
  }
}

export const keys = { ArrowDown: () => move(1), ArrowUp: () => move(-1) };

byId("session-filter").addEventListener("input", refreshView);
delegate(byId("session-list"), "click", "[data-id]", chosen => { location.hash = `sessions/${chosen.dataset.id}`; });
