// The ensemble's sessions, and one of them with its locks, ephemerals and watches.
import { attempt, call, refreshView } from "./api.js";
import { byId, delegate, fact, h, pill, render, table } from "./dom.js";
import { byteRate, count, duration, nodeLink, rate, sessionLink } from "./format.js";
import { orderButton } from "./orders.js";
import { missingNotice, whereabouts } from "./whereabouts.js";

const WATCH_KINDS = ["data", "children", "persistent", "recursive"];

let selected = "", listed = [];

const rowOf = id => document.querySelector(`[data-id="${CSS.escape(id)}"]`);

function row({ id, own, client, timeoutMs, ephemerals, locks, partial }) {
  return h("tr", { "data-id": id, "aria-selected": id === selected },
    h("td", sessionLink(id), " ", own && pill("plain", "you")),
    h("td", whereabouts(client)),
    h("td.number", `${count(locks.holds.length)}${partial ? "+" : ""}`, locks.waits.length > 0 && h("div.hint", `waits for ${count(locks.waits.length)}`)),
    h("td.number", client.connection ? rate(client.connection.rates.requests) : "–"),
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

function lockCard({ locks: { holds, waits }, partial }) {
  const items = (paths, tone, text) => paths.toSorted().map(path => h("li", nodeLink(path), pill(tone, text)));
  return h("div.card", h("h2", "Locks"), h("ul.paths", items(holds, "good", "holds"), items(waits, "plain", "waits")),
    partial ? h("p.hint", "There may be more.") : holds.length + waits.length === 0 && h("p.hint", "None that you may see."));
}

/** `listing` is its row of the list, unless it has only just begun or ended. */
function details(session, listing) {
  const { connection, state, expiresInMs, evicted } = session.client, { users, rates } = listing?.client.connection ?? {};
  return [
    h("div.card", h("div.heading",
      h("h2", "Session ", h("span.mono", session.id)),
      !session.own && !evicted && orderButton("evict", session.id, "Evict")), h("dl.facts",
      fact("Client", whereabouts(session.client)),
      fact("Timeout", duration(session.timeoutMs)),
      state === "connected" && expiresInMs !== undefined && fact("Expires if silent for", duration(expiresInMs)),
      connection && [
        fact("Connected for", duration(connection.ageMs)),
        fact("Requests", count(connection.requests)),
        fact("Last request", connection.lastOperation ?? "none"),
      ],
      rates && [
        fact("User", users === null ? h("span.dim", "shown to the super user") : h("span.name", users.join(", ") || "none")),
        fact("Requests a second", rate(rates.requests)),
        fact("In and out a second", `${byteRate(rates.bytesIn)}, ${byteRate(rates.bytesOut)}`),
      ])),
    listing && lockCard(listing),
    pathCard("Ephemeral nodes", session.ephemeralNodes, session.ephemerals, "hidden from you by an ACL"),
    connection
      ? pathCard("Watched paths", session.watchedNodes, session.watchedTotal, "not there yet, hidden from you by an ACL")
      : h("p.card.hint", state === "disconnected" ? "No server holds watches for a client that is disconnected."
        : "Its watches are unknown, like its address."),
  ];
}

export async function refresh() {
  const [{ sessions, total, missing }, session, alone] = await Promise.all([
    call("sessions", { text: byId("session-filter").value.trim(), sort: byId("session-sort").value }),
    selected && attempt("session", { id: selected }, "SessionExpired"),
    /^(0x)?0*[1-9a-f][0-9a-f]{0,15}$/i.test(selected) && call("sessions", { id: selected }),
  ]);
  listed = sessions.map(({ id }) => id);
  render(byId("session-count"),
    total > sessions.length ? `${sessions.length} of ${count(total)}; filter to find others` : count(total));
  render(byId("session-list"), missingNotice(missing),
    table(["Session", "Client", "#Locks", "#Req/s", "#Timeout", "#Ephemerals", "#Watches"], sessions.map(row)));
  render(byId("session"), selected && h("a.back", { href: "#sessions" }, "← All sessions"), session.id ? details(session, alone.sessions?.[0])
    : h("p.card.empty", session.problem?.message ?? "Choose a session to see its locks, ephemeral nodes and watches."));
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
byId("session-sort").addEventListener("input", refreshView);
delegate(byId("session-list"), "click", "[data-id]", chosen => { location.hash = `sessions/${chosen.dataset.id}`; });
