// Where a session's client is connected, as the members say.
import { h, pill } from "./dom.js";
import { duration } from "./format.js";

export function whereabouts({ state, connection, expiresInMs, evicted }) {
  const expiry = expiresInMs !== undefined && h("span.hint.whole", `expires in ${duration(expiresInMs)}`);
  if (evicted) {
    return [pill("bad", "evicted"), " ", expiry];
  }
  if (state === "unknown") {
    return h("span.dim", "unknown");
  }
  if (state === "disconnected") {
    return [pill("bad", "disconnected"), " ", expiry];
  }
  return [
    h("span.address", connection.address), " ",
    connection.server && h("span.hint.whole", `on server ${connection.server}`), " ",
    state === "silent" && [pill("warn", connection.silentMs ? `silent for ${duration(connection.silentMs)}` : "silent"), " ", expiry],
    connection.users?.length > 0 && h("span.hint.name.users", connection.users.join(", ")),
  ];
}

/** `servers` are those whose answers were missing or cut short. */
export function missingNotice(servers) {
  const names = new Intl.ListFormat("en").format(servers.toSorted((a, b) => a - b));
  return servers.length > 0 && h("p.notice.warn.missing",
    `${servers.length > 1 ? "Servers" : "Server"} ${names} gave no full answer, so some clients may show as unknown.`);
}
