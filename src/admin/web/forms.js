// The dialogs that ask before a change.
import { refreshView } from "./api.js";
import { byId } from "./dom.js";

/** Shows the dialog with these values. It stays, with the reason, for as long as `submit` throws. */
export function ask(id, values, submit) {
  const dialog = byId(id), form = dialog.querySelector("form"), button = form.querySelector(".primary");
  const fields = form.elements;
  form.reset();
  for (const [name, value] of Object.entries(values)) {
    fields[name].value = value;
  }
  button.disabled = false;
  fields.cancel.onclick = () => dialog.close();
  form.onkeydown = event => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      button.click();
    }
  };
  form.onsubmit = async event => {
    event.preventDefault();
    button.disabled = true;
    try {
      await submit(fields);
      dialog.close();
      form.reset();
    } catch (problem) {
      fields.problem.value = problem.message;
      button.disabled = false;
    }
    refreshView();
  };
  dialog.showModal();
  return fields;
}
