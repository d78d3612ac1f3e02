// Building the page. Text only ever becomes a text node, and the page's policy forbids parsing it as HTML.

export const byId = id => document.getElementById(id);

const present = children => children.flat(Infinity).filter(child => child || child === 0);

/** h("a.name.mono", {href}, ...children). Attributes that are null, and children that are false, are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "depth") {
      element.style.setProperty("--depth", value);
    } else if (value != null) {
      element.setAttribute(name, value);
    }
  }
  element.append(...present(children));
  return element;
}

function patchAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (!fresh.hasAttribute(name)) {
      old.removeAttribute(name);
    } else if (name === "style") {
      old.style.cssText = fresh.style.cssText;
    } else if (old.getAttribute(name) !== fresh.getAttribute(name)) {
      old.setAttribute(name, fresh.getAttribute(name));
    }
  }
}

/** An element with a data-key stays in the page while others come and go around it, and so keeps the focus. */
function patchChildren(parent, children) {
  const keyOf = child => child.dataset?.key, wanted = new Set(children.map(keyOf));
  const keyed = new Map(), unkeyed = [];
  for (const old of [...parent.childNodes]) {
    if (!wanted.has(keyOf(old))) {
      old.remove();
    } else if (keyOf(old) === undefined) {
      unkeyed.push(old);
    } else {
      keyed.set(keyOf(old), old);
    }
  }
  let next = parent.firstChild, taken = 0;
  for (const fresh of children) {
    const old = keyOf(fresh) === undefined ? unkeyed[taken++] : keyed.get(keyOf(fresh));
    const kept = old?.nodeName === fresh.nodeName ? old : fresh;
    keyed.delete(keyOf(fresh));
    if (old === next) {
      next = old.nextSibling;
      if (kept !== old) {
        old.replaceWith(kept);
      }
    } else {
      old?.remove();
      parent.insertBefore(kept, next);
    }
    if (kept === old && old instanceof Element) {
      patchAttributes(old, fresh);
      patchChildren(old, [...fresh.childNodes]);
    } else if (kept === old && old.data !== fresh.data) {
      old.data = fresh.data;
    }
  }
  while (next) {
    const spare = next;
    next = next.nextSibling;
    spare.remove();
  }
}

/** Changes only what differs, so that focus, selected text and scrolling survive a refresh. */
export function render(parent, ...children) {
  patchChildren(parent, [...h("div", children).childNodes]);
}

/** Calls `handle` with the closest element that matches. */
export function delegate(parent, type, selector, handle) {
  parent.addEventListener(type, event => {
    const target = event.target.closest(selector);
    if (target) {
      handle(target, event);
    }
  });
}

export const fact = (term, ...value) => h("div", h("dt", term), h("dd", value));
export const pill = (tone, text) => h(`span.pill.${tone}`, text);

/** A column whose title starts with # holds numbers. */
export function table(titles, rows) {
  const head = titles.map(title => title.startsWith("#") ? h("th.number", title.slice(1)) : h("th", title));
  return h("table", h("thead", h("tr", head)), h("tbody", rows));
}
