// Switching between the views, keeping the one in sight current, and what belongs to the whole page.
import { BARS, Refusal, account, poll } from "./api.js";
import { byId } from "./dom.js";
import * as drafts from "./drafts.js";
import * as ensemble from "./ensemble.js";
import { openFinder } from "./finder.js";
import { ask } from "./forms.js";
import * as load from "./load.js";
import * as locks from "./locks.js";
import * as past from "./past.js";
import * as sessions from "./sessions.js";
import * as tree from "./tree.js";

const REFRESH_MS = 1000, REFRESH_MS_MAX = 3000, TYPING_PAUSE_MS = 1000;
const views = { ensemble, tree, locks, sessions, load, past };

let current = "ensemble";
/** A refusal that only a login or a key can end. */
let barred = null;
let typedAt = -Infinity;

function showProblem(problem) {
  byId("alert-text").textContent = problem?.message ?? "";
  byId("enter-key").hidden = !["KeyRequired", "WrongKey"].includes(problem?.code);
  byId("alert").hidden = !problem;
  document.body.classList.toggle("stale", Boolean(problem));
}

const refresh = poll(async () => {
  try {
    // Each try without a login would open a session and put a refusal in the server's log.
    if (barred && current !== "ensemble") {
      throw barred;
    }
    await views[current].refresh();
    showProblem(null);
  } catch (problem) {
    if (!(problem instanceof Refusal)) {
      throw problem;
    }
    barred = BARS.includes(problem.code) ? problem : barred;
    showProblem(problem);
  }
}, REFRESH_MS, REFRESH_MS_MAX);

function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // Typed by hand, with a bare percent sign.
  }
}

function route() {
  const [, name, rest] = location.hash.match(/^#?([^/]*)(.*)/);
  current = Object.hasOwn(views, name) ? name : "ensemble";
  for (const id of Object.keys(views)) {
    byId(id).hidden = id !== current;
    document.querySelector(`nav [href="#${id}"]`).setAttribute("aria-current", id === current);
  }
  views[current].enter?.(decode(rest));
  refresh();
}

function updateAccount(changes) {
  Object.assign(account, changes);
  byId("account").textContent = account.user === null ? "Log in" : `Log out ${account.user}`;
  barred = null;
  dispatchEvent(new Event("account"));
  refresh();
}

function toggleAccount() {
  if (account.user === null) {
    ask("login-dialog", {}, ({ user, password }) => updateAccount({ user: user.value, password: password.value }));
  } else if (drafts.paths().length === 0 || confirm("Logging out discards your unsaved drafts.")) {
    drafts.clear();
    location.reload(); // Nothing that the login gave access to stays on the page.
  }
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.theme ?? "";
  ensemble.draw();
}

function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ((localStorage.theme ?? system) === system) {
    localStorage.theme = system === "dark" ? "light" : "dark";
  } else {
    delete localStorage.theme;
  }
  applyTheme();
}

/** A key in the middle of typing is no shortcut, even if the field that it was meant for has gone. */
function onKey(event) {
  const edits = event.key.length === 1 || event.key === "Backspace" || event.key === "Delete";
  const inField = event.target.matches("input, textarea") || document.querySelector("dialog[open]");
  const typing = inField || (edits && event.timeStamp - typedAt < TYPING_PAUSE_MS);
  const view = Object.keys(views)[Number(event.key) - 1];
  const action = view ? () => { location.hash = view; } : { "/": openFinder, ...views[current].keys }[event.key];
  if (["Enter", "Escape"].includes(event.key)) {
    typedAt = -Infinity;
  } else if (event.ctrlKey || event.metaKey || event.altKey) {
    return;
  } else if (action && !typing && action() !== false) {
    event.preventDefault();
  } else if (edits) {
    typedAt = event.timeStamp;
  }
}

byId("account").addEventListener("click", toggleAccount);
byId("enter-key").addEventListener("click", () => ask("key-dialog", {}, ({ key }) => updateAccount({ key: key.value.trim() })));
byId("theme").addEventListener("click", toggleTheme);
byId("open-finder").addEventListener("click", openFinder);
addEventListener("keydown", onKey);
addEventListener("pointerdown", () => { typedAt = -Infinity; });
addEventListener("hashchange", route);
addEventListener("refresh", refresh);
applyTheme();
ensemble.watch();
route();
