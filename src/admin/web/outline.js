// The tree's left side. Only open branches are fetched, and of each only one page of names.
import { account, call, refreshView } from "./api.js";
import { byId, delegate, h, render } from "./dom.js";
import { childOf, count, lineageOf, nameOf, nodeUrl, parentOf } from "./format.js";

const BRANCHES_MAX = 64;

const element = byId("outline");
/** By path: {prefix, starts, page}. `starts` has the last name of each page before this one. */
const open = new Map();
let selected = "/", revealing = false, visible = [];

function expand(path) {
  if (!open.has(path)) {
    open.set(path, { prefix: "", starts: [] });
  }
  const spare = [...open.keys()].filter(other => other !== "/" && other !== path);
  if (open.size > BRANCHES_MAX) {
    collapse(spare.find(other => !lineageOf(path).includes(other)) ?? path);
  }
}

function collapse(path) {
  [...open.keys()].filter(other => path !== "/" && lineageOf(other).includes(path)).forEach(other => open.delete(other));
}

/** A new object, so that an answer that is on its way is known to be for the page before. */
function turnTo(path, prefix, starts) {
  open.set(path, { prefix, starts, page: open.get(path).page });
  refreshView();
}

function pager(path, { prefix, starts, page }, depth) {
  return h("div.pager", { depth, "data-key": path },
    h("input", { type: "search", value: prefix, placeholder: "Starts with", "aria-label": "Names that start with" }),
    h("button", { value: "previous", "aria-label": "Previous page", disabled: starts.length ? null : "" }, "‹"),
    h("span.hint", count(starts.length + 1)),
    h("button", { value: "next", "aria-label": "Next page", disabled: page.more ? null : "" }, "›"));
}

function rowsOf(path, node, depth) {
  const branch = open.get(path), page = branch?.page;
  const row = h("div.row", {
    role: "treeitem", id: `row-${visible.length}`, depth, "data-path": path, "aria-level": depth + 1,
    "aria-selected": path === selected, "aria-expanded": node.children ? Boolean(branch) : null,
  },
  h("span.twisty"),
  h(`span.name.${node.ephemeral ? "ephemeral" : node.denied ? "dim" : ""}`, { title: node.name }, node.name),
  h("span.hint", node.denied ? "no access" : node.children > 0 && count(node.children)));
  visible.push(path);
  if (!page?.children) {
    return row;
  }
  return [
    row,
    (page.more || branch.prefix || branch.starts.length > 0) && pager(path, branch, depth + 1),
    page.children.map(child => rowsOf(childOf(path, child.name), child, depth + 1)),
  ];
}

function draw() {
  const root = open.get("/").page;
  visible = [];
  render(element, rowsOf("/", { name: "/", children: root?.total, denied: root?.error }, 0));
  element.setAttribute("aria-activedescendant", `row-${visible.indexOf(selected)}`);
  if (revealing) {
    element.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
  }
}

/** Narrows each wide branch on the way to the selected node to the name that leads there. */
function reveal() {
  for (const path of lineageOf(selected).slice(1)) {
    const name = nameOf(path), branch = open.get(parentOf(path));
    const partial = branch?.page?.more || branch?.prefix || branch?.starts.length;
    if (partial && !branch.page.children?.some(child => child.name === name) && branch.prefix !== name) {
      turnTo(parentOf(path), name, []);
      element.querySelectorAll(".pager").forEach(old => old.remove());
      return;
    }
  }
  revealing = false;
}

export async function refresh() {
  const asked = [...open], user = account.user, target = selected;
  const { pages } = await call("tree", {
    branches: asked.map(([path, { prefix, starts, seen }]) => ({
      path, prefix, after: starts.at(-1), seen: seen?.user === user ? seen.pzxid : null,
    })),
  });
  asked.forEach(([, branch], at) => {
    branch.page = pages[at] ?? branch.page;
    branch.seen = { user, pzxid: branch.page.pzxid };
  });
  draw();
  if (revealing && target === selected) {
    reveal();
  }
}

export function select(path) {
  selected = path;
  revealing = true;
  lineageOf(path).slice(0, -1).forEach(expand);
  draw();
  element.focus({ preventScroll: true });
}

function setOpen(path, wanted) {
  (wanted ? expand : collapse)(path);
  draw();
  refreshView();
}

function onKey(event) {
  const at = visible.indexOf(selected);
  const state = element.querySelector("[aria-selected=true]")?.getAttribute("aria-expanded");
  const go = path => path && location.replace(nodeUrl(path));
  const action = {
    ArrowDown: () => go(visible[at + 1]),
    ArrowUp: () => go(visible[at - 1]),
    Home: () => go("/"),
    End: () => go(visible.at(-1)),
    ArrowRight: () => state === "false" ? setOpen(selected, true) : go(state && visible[at + 1]),
    ArrowLeft: () => state === "true" ? setOpen(selected, false) : go(parentOf(selected)),
  }[event.key];
  if (action && event.target === element && !event.altKey) {
    event.preventDefault();
    action();
  }
}

expand("/");
element.addEventListener("keydown", onKey);
delegate(element, "click", ".row", (row, event) => {
  const path = row.dataset.path, state = row.getAttribute("aria-expanded");
  const toggles = event.target.matches(".twisty") || path === selected;
  if (state) {
    setOpen(path, !toggles || state === "false");
  }
  if (!event.target.matches(".twisty") || !visible.includes(selected)) {
    location.hash = nodeUrl(path);
  }
});
delegate(element, "input", ".pager", (bar, event) => turnTo(bar.dataset.key, event.target.value, []));
delegate(element, "click", ".pager button", button => {
  const path = button.parentElement.dataset.key, { prefix, starts, page, seen } = open.get(path);
  if (seen) {
    turnTo(path, prefix, button.value === "next" ? [...starts, page.children.at(-1).name] : starts.slice(0, -1));
  }
});
