// The tree's left side. Only open branches are fetched, and of each only one page of names.
import { call, refreshView } from "./api.js";
import { byId, delegate, h, render } from "./dom.js";
import { childOf, count, lineageOf, nameOf, nodeUrl, parentOf } from "./format.js";

const BRANCHES_MAX = 64;

const element = byId("outline");
/** By path: {prefix, anchor, backwards, page}. The page lies after the anchor, or `backwards` before it. */
const open = new Map();
let selected = "/", revealing = false, visible = [];

function expand(path) {
  if (!open.has(path)) {
    open.set(path, { prefix: "" });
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
function turnTo(path, place) {
  open.set(path, { ...place, page: open.get(path).page });
  refreshView();
}

const isPartial = ({ prefix, page }) => prefix || page?.children?.length < page?.total;
const focusedPager = () => document.activeElement.closest(".pager")?.dataset.key;

function pager(path, { page: { offset, matching, children } }, depth) {
  const end = offset + children.length;
  const button = (value, label, sign, usable) =>
    h("button", { value, title: label, "aria-label": label, disabled: usable ? null : "" }, sign);
  return h("div.pager", { depth, "data-key": path },
    h("input", { type: "search", placeholder: "Starts with", "aria-label": "Names that start with" }),
    h("span.turns",
      button("first", "First page", "«", offset > 0), button("previous", "Previous page", "‹", offset > 0),
      button("next", "Next page", "›", end < matching), button("last", "Last page", "»", end < matching)),
    h("span.hint", children.length ? `${count(offset + 1)}–${count(end)} of ${count(matching)}` : "none"));
}

function rowsOf(path, node, depth) {
  const branch = open.get(path), page = branch?.page;
  const row = h("div.row", {
    role: "treeitem", id: `row-${visible.length}`, depth, "data-key": `row ${path}`, "data-path": path,
    "aria-level": depth + 1, "aria-selected": path === selected, "aria-expanded": node.children ? Boolean(branch) : null,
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
    (isPartial(branch) || focusedPager() === path) && pager(path, branch, depth + 1),
    page.children.map(child => rowsOf(childOf(path, child.name), child, depth + 1)),
  ];
}

function draw() {
  const root = open.get("/").page;
  visible = [];
  render(element, rowsOf("/", { name: "/", children: root?.total, denied: root?.error }, 0));
  element.setAttribute("aria-activedescendant", `row-${visible.indexOf(selected)}`);
  for (const bar of element.querySelectorAll(".pager")) {
    if (bar.dataset.key !== focusedPager()) {
      bar.firstChild.value = open.get(bar.dataset.key).prefix;
    }
  }
  if (revealing) {
    element.querySelector("[aria-selected=true] .name")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
}

/** Narrows each wide branch on the way to the selected node to the name that leads there. */
function reveal() {
  for (const path of lineageOf(selected).slice(1)) {
    const name = nameOf(path), branch = open.get(parentOf(path));
    if (branch && isPartial(branch) && !branch.page?.children?.some(child => child.name === name) && branch.prefix !== name) {
      turnTo(parentOf(path), { prefix: name });
      return;
    }
  }
  revealing = false;
}

const question = ([path, { prefix, anchor, backwards }]) => ({ path, prefix, anchor, backwards });

export async function refresh() {
  const asked = [...open], target = selected;
  const { pages } = await call("tree", { branches: asked.map(question) });
  asked.forEach(([path, branch], at) => {
    const page = branch.page = pages[at];
    // All on this page have gone, or it has reached the start.
    const adrift = page.children?.length === 0 || (branch.backwards && page.offset === 0);
    if (branch.anchor && adrift && open.get(path) === branch) {
      turnTo(path, { prefix: branch.prefix, backwards: !branch.backwards });
    }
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
delegate(element, "input", ".pager", (bar, event) => {
  revealing = false;
  turnTo(bar.dataset.key, { prefix: event.target.value });
});
delegate(element, "click", ".pager button", button => {
  const path = button.closest(".pager").dataset.key, { prefix, page: { children } } = open.get(path);
  const anchor = { previous: children[0], next: children.at(-1) }[button.value]?.name;
  revealing = false;
  turnTo(path, { prefix, anchor, backwards: ["previous", "last"].includes(button.value) });
});
