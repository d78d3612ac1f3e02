// A dialog's field for a node's data: typed as text or hex, or loaded from a file.
import { bytesOf, editable } from "./data.js";

/** More than any call of the console takes. */
const FILE_BYTES_MAX = 16 * 1024 * 1024;

/** Shows `value`, as editable makes it, and calls `changed` with each new one. Returns a way to show another. */
export function bindData(fields, value, changed) {
  function show(next) {
    value = next;
    fields.data.value = value.text;
    fields.format.value = value.format;
  }

  const replaceWith = make => async () => {
    fields.problem.value = "";
    try {
      show(await make());
      changed(value);
    } catch (problem) {
      fields.format.value = value.format;
      fields.problem.value = problem.message;
    }
    fields.file.value = "";
  };

  fields.data.oninput = () => changed(value = { ...value, text: fields.data.value });
  fields.format.onchange = replaceWith(() => {
    const next = editable(bytesOf(value), fields.format.value);
    if (next.format !== fields.format.value) {
      throw new Error("A text field would alter these bytes, so they stay in hex.");
    }
    return next;
  });
  fields.file.onchange = replaceWith(async () => {
    const [file] = fields.file.files;
    if (file.size > FILE_BYTES_MAX) {
      throw new Error(`${file.name} is far more than a node can hold.`);
    }
    return editable(new Uint8Array(await file.arrayBuffer()));
  });
  show(value);
  return show;
}
