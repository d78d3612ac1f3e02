// Calls to the server, made with the rights of whoever is logged in.

const TIMEOUT_MS = 10000, REPLAY_TIMEOUT_MS = 180000;
const REPLAYS = ["history", "past", "undoPreview", "undo"];
const CHANGES = ["create", "set", "setAcl", "delete", "deleteSubtree", "undo", "evict", "lead", "drain", "undrain"];

/** The refusals that only a login or a key can end. */
export const BARS = ["LoginRequired", "KeyRequired", "WrongKey"];

export const EXPLANATIONS = {
  BadArguments: "The server does not allow this path.",
  BadVersion: "Someone else has changed this node since you opened it.",
  CertificateRequired: "This server takes only clients with a TLS certificate, so the console cannot show its nodes.",
  ConnectionLoss: "This server has no quorum, so it serves no client.",
  Following: "Until the cut-over, data cannot be edited or deleted here: Apache ZooKeeper cannot check that a node is " +
    "still the one that you saw. Use paddock shell.",
  InvalidACL: "The server refuses this ACL.",
  KeyRequired: "From another machine, the console needs this server's admin.consoleKey to reach the nodes.",
  LocalOnly: "The nodes are out of reach from another machine. Use an SSH tunnel, or set admin.consoleKey in zoo.cfg.",
  LoginRequired: "This server requires authentication. Log in to go on.",
  LosesAdmin: "This locks you out: you could not change this ACL again. Only the super user, or someone whom it gives " +
    "admin, could undo it.",
  LosesRead: "You could no longer read this node or list its children. You could still change its ACL back.",
  NoAuth: "The ACL does not allow this. Log in as someone who has the permission.",
  NoChildrenForEphemerals: "An ephemeral node cannot have children.",
  NoNode: "There is no such node.",
  NodeExists: "A node with this name already exists.",
  NotEmpty: "This node has got children since you opened it.",
  NotReadOnly: "This server has no quorum, and only serves reads.",
  OutcomeUnknown: "The connection was lost, so the change may or may not have been made. Look before you try again.",
  QuotaExceeded: "This would exceed a quota.",
  Replaced: "This node was deleted and made again since you opened it.",
  SessionExpired: "This session has ended.",
  SubtreeTooLarge: "Nothing was deleted. One write deletes at most 250,000 nodes, with 64 MiB of paths. Use deleteall in " +
    "paddock shell, which goes in parts.",
  SuperRequired: "Only the super user may do this. Log in as that, or use paddock shell --config on a server's machine.",
  Throttled: "This server has too many connections to take the console's.",
  TooLarge: "This is more than the server takes in one request (jute.maxbuffer).",
  Unreachable: "The server does not answer.",
  Upgrading: "Nothing was changed. The first edit or delete in the console needs every server to be up and upgraded. " +
    "Until then, use paddock shell.",
  WrongKey: "That is not this server's admin.consoleKey.",
};

export class Refusal extends Error {
  constructor(code, message = EXPLANATIONS[code] ?? `The server refused: ${code}.`) {
    super(message);
    this.code = code;
  }
}

/** Kept in memory only. */
export const account = { user: null, password: "", key: "" };

async function post(name, body) {
  try {
    const response = await fetch(`console/api/${name}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(REPLAYS.includes(name) ? REPLAY_TIMEOUT_MS : TIMEOUT_MS),
    });
    const isJson = response.headers.get("Content-Type") === "application/json";
    return isJson ? await response.json() : { error: "Http", message: await response.text() };
  } catch {
    return { error: CHANGES.includes(name) ? "OutcomeUnknown" : "Unreachable" };
  }
}

/** Throws a Refusal. */
export async function call(name, args = {}) {
  const login = account.user === null ? undefined : `${account.user}:${account.password}`;
  const answer = await post(name, name === "ensemble" ? args : { ...args, login, key: account.key });
  if (answer.error) {
    throw Object.assign(new Refusal(answer.error, answer.message), { reach: answer.reach });
  }
  return answer;
}

/** The same, but a refusal with one of these codes is returned, as {problem}. */
export function attempt(name, args, ...codes) {
  return call(name, args).catch(problem => {
    if (!codes.includes(problem.code)) {
      throw problem;
    }
    return { problem };
  });
}

/** Runs `refresh` over and over while the page is in sight, never twice at once. The result runs it soon. */
export function poll(refresh, intervalMs, intervalMsMax = intervalMs) {
  let timer, running = false, again = false;
  async function run() {
    clearTimeout(timer);
    again = running;
    if (running || document.hidden) {
      return;
    }
    running = true;
    const began = performance.now();
    try {
      await refresh();
    } finally {
      running = false;
      // A view that is slow to make takes the server's time from its clients, so it is asked for less often.
      const pauseMs = Math.min(intervalMsMax, Math.max(intervalMs, 10 * (performance.now() - began)));
      timer = setTimeout(run, again ? 0 : pauseMs);
    }
  }
  document.addEventListener("visibilitychange", run);
  return run;
}

/** Has the view in sight refreshed now. */
export const refreshView = () => dispatchEvent(new Event("refresh"));
