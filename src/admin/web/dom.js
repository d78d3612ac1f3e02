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

function patchChildren(parent, children) {
  const olds = [...parent.childNodes];
  children.forEach((fresh, at) => {
    const old = olds[at];
    if (!old) {
      parent.append(fresh);
    } else if (old.nodeName !== fresh.nodeName || old.dataset?.key !== fresh.dataset?.key) {
      old.replaceWith(fresh);
    } else if (old instanceof Element) {
      patchAttributes(old, fresh);
      patchChildren(old, [...fresh.childNodes]);
    } else if (old.data !== fresh.data) {
      old.data = fresh.data;
    }
  });
  olds.slice(children.length).forEach(old => old.remove());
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
