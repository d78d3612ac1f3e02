// Going to a node by its path, with completion, or by part of its name.
import { call } from "./api.js";
import { byId, delegate, h, render } from "./dom.js";
import { childOf, nameOf, nodeUrl, parentOf } from "./format.js";

const TYPING_PAUSE_MS = 120;

const dialog = byId("finder"), input = byId("finder-text"), list = byId("finder-results");
let paths = [], chosen = 0, timer;

/** Names in the folder that begin so. If there is none, names anywhere below it that hold the text. */
async function find(text) {
  const isPath = text.startsWith("/") || text === "";
  const folder = isPath ? parentOf(text) : "/", part = isPath ? nameOf(text) : text;
  if (isPath) {
    const { pages: [page] } = await call("tree", { branches: [{ path: folder, prefix: part }] });
    if (page.children?.length || page.error || !part) {
      const own = part ? [] : [folder];
      return { paths: [...own, ...(page.children ?? []).map(child => childOf(folder, child.name))], complete: !page.more };
    }
  }
  return call("find", { path: folder, text: part });
}

function draw() {
  render(list, paths.map((path, at) =>
    h("div.row", { role: "option", "aria-selected": at === chosen, "data-path": path }, h("span.name.mono", path))));
  list.children[chosen]?.scrollIntoView({ block: "nearest" });
}

async function search() {
  const text = input.value;
  const found = await find(text).catch(problem => ({ paths: [], problem }));
  if (text === input.value) {
    const note = found.complete === false ? "There may be more. Type more, or begin with a path to search under it."
      : found.paths.length ? "" : "Nothing that you may list matches.";
    render(byId("finder-note"), found.problem?.message ?? note);
    paths = found.paths.sort();
    draw();
  }
}

/** Results for the text before must not be what Enter opens. */
function retype() {
  paths = [];
  chosen = 0;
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
    ArrowDown: () => move(1), ArrowUp: () => move(-1), Tab: complete, Enter: () => go(paths[chosen] ?? input.value),
  }[event.key];
  if (action) {
    event.preventDefault();
    action();
  }
});
delegate(list, "click", ".row", row => go(row.dataset.path));
