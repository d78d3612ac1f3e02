// Going to a node by its path, with completion, or by part of its name.
import { call } from "./api.js";
import { byId, delegate, h, render } from "./dom.js";
import { childOf, nameOf, nodeUrl } from "./format.js";

const TYPING_PAUSE_MS = 120, FOLDER_CHARACTERS_MAX = 100;

const dialog = byId("finder"), input = byId("finder-text"), list = byId("finder-results");
let paths = [], chosen = 0, timer;
/** The search for the text as it is now, once that has begun. It tells whether its results are still the newest. */
let searching = null;

function row(path, at) {
  const name = nameOf(path) || "/", folder = path.slice(0, -name.length);
  const shown = folder.length > FOLDER_CHARACTERS_MAX ? `…${folder.slice(-FOLDER_CHARACTERS_MAX)}` : folder;
  return h("div.row", { role: "option", "aria-selected": at === chosen, "data-path": path, title: path },
    h("span.name.mono", h("span.dim", shown), name));
}

function draw() {
  render(list, paths.map(row));
  list.children[chosen]?.scrollIntoView({ block: "nearest" });
}

function show(found) {
  const note = found.complete === false ? "There may be more. Type more, or begin with a path to search under it."
    : found.paths.length ? "" : "Nothing that you may list matches.";
  render(byId("finder-note"), found.problem?.message ?? note);
  paths = found.paths;
  draw();
}

function search() {
  clearTimeout(timer);
  const own = searching ??= call("find", { text: input.value }).catch(problem => ({ paths: [], problem })).then(found => {
    if (own === searching) {
      show(found);
    }
    return own === searching;
  });
  return own;
}

/** Results for the text before must not be what a key acts on. */
function retype() {
  paths = [];
  chosen = 0;
  searching = null;
  clearTimeout(timer);
  timer = setTimeout(search, TYPING_PAUSE_MS);
}

function go(path) {
  if (path.startsWith("/")) {
    dialog.close();
    location.hash = nodeUrl(path);
  }
}

function move(step) {
  chosen = Math.max(0, Math.min(paths.length - 1, chosen + step));
  draw();
}

function complete() {
  input.value = paths.length ? childOf(paths[chosen], "") : input.value;
  retype();
}

export function openFinder() {
  input.value = "";
  retype();
  draw();
  dialog.showModal();
}

input.addEventListener("input", retype);
input.addEventListener("keydown", event => {
  const action = {
    ArrowDown: () => move(1), ArrowUp: () => move(-1), Tab: complete, Enter: () => go(paths[chosen] ?? input.value.trim()),
  }[event.key];
  if (action && !event.isComposing) {
    event.preventDefault();
    search().then(isNewest => isNewest && dialog.open && action());
  }
});
delegate(list, "click", ".row", row => go(row.dataset.path));
