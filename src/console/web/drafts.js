// What was typed and is not saved yet. It lasts as long as the tab, through a reload too, until a logout.

/** By "kind path", where the kind is "edit" or "create". */
const drafts = new Map(JSON.parse(sessionStorage.drafts ?? "[]"));

function store() {
  try {
    sessionStorage.drafts = JSON.stringify([...drafts]);
  } catch {
    delete sessionStorage.drafts; // Over the browser's quota. Leaving the page still asks first.
  }
}

export const get = (kind, path) => drafts.get(`${kind} ${path}`);
export const paths = () => [...new Set([...drafts.keys()].map(key => key.slice(key.indexOf(" ") + 1)))];

/** A draft of null removes it. */
export function put(kind, path, draft) {
  if (draft) {
    drafts.set(`${kind} ${path}`, draft);
  } else {
    drafts.delete(`${kind} ${path}`);
  }
  store();
  dispatchEvent(new Event("drafts"));
}

export function clear() {
  drafts.clear();
  store();
}

addEventListener("beforeunload", event => drafts.size > 0 && event.preventDefault());
