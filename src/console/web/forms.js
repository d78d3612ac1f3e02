// The dialogs that ask before a change.
import { refreshView } from "./api.js";
import { byId } from "./dom.js";

/** By dialog: what stands for the time that it is open now. */
const openings = new Map();

/**
 * Shows the dialog with these values, and returns its fields. It stays, with the reason, if `submit` throws, and also
 * if that returns false. `submit` gets the fields, and {button, isOpen}: an answer may come after the dialog was
 * closed, or opened again for something else, and must then leave it alone.
 */
export function ask(id, values, submit) {
  const dialog = byId(id), form = dialog.querySelector("form"), fields = form.elements;
  const opening = Symbol(), isOpen = () => dialog.open && openings.get(id) === opening;
  const setBusy = busy => form.querySelectorAll("footer button:not([name=cancel])").forEach(button => { button.disabled = busy; });
  openings.set(id, opening);
  form.reset();
  for (const [name, value] of Object.entries(values)) {
    fields[name].value = value;
  }
  setBusy(false);
  fields.cancel.onclick = () => dialog.close();
  form.onkeydown = event => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      form.querySelector(".primary:not([hidden])")?.click();
    }
  };
  form.onsubmit = async event => {
    event.preventDefault();
    setBusy(true);
    if (fields.problem) {
      fields.problem.value = "";
    }
    try {
      if (await submit(fields, { button: event.submitter, isOpen }) !== false && isOpen()) {
        dialog.close();
        form.reset();
      }
    } catch (problem) {
      if (isOpen()) {
        fields.problem.value = problem.message;
      } else {
        tellLate(`${values.title ?? `${dialog.ariaLabel} ${values.path ?? values.parent}:`} ${problem.message}`);
      }
    }
    if (isOpen()) {
      setBusy(false);
    }
    refreshView();
  };
  dialog.showModal();
  return fields;
}

/** A change has failed after its dialog was closed. */
function tellLate(text) {
  byId("late-text").textContent = text;
  byId("late").hidden = false;
}

byId("late-dismiss").addEventListener("click", () => { byId("late").hidden = true; });
// The second half of a double click may land on a button that the first has only just put there.
addEventListener("click", event => {
  if (event.detail > 1 && event.target.matches("dialog footer button")) {
    event.preventDefault();
    event.stopPropagation();
  }
}, { capture: true });
