// The super user's orders. Each first says what will happen. A button gives one with data-order and data-target.
import { attempt, call } from "./api.js";
import { byId, delegate, h, render } from "./dom.js";
import { count, duration, plural } from "./format.js";
import { ask } from "./forms.js";
import { whereabouts } from "./whereabouts.js";

const LOCKS_SHOWN = 20;

export const orderButton = (order, target, label) =>
  h(`button.small.${order === "evict" ? "danger" : ""}`, { "data-order": order, "data-target": target }, label);

async function evict(id) {
  const { sessions: [session] } = await call("sessions", { id });
  if (!session) {
    throw new Error("This session has ended.");
  }
  const { holds } = session.locks;
  return [
    h("p", whereabouts(session.client)),
    holds.length > 0 && h("div", `It holds ${plural(holds.length, "lock")}:`,
      h("ul.paths", holds.slice(0, LOCKS_SHOWN).map(path => h("li.name.mono", path)),
        holds.length > LOCKS_SHOWN && h("li.hint", `and ${count(holds.length - LOCKS_SHOWN)} more`))),
    h("ol",
      h("li", "Its client is cut off now, and no server takes its writes again."),
      h("li", `The session expires after its timeout of ${duration(session.timeoutMs)}. Only then do its ephemeral nodes ` +
        "go and its locks pass on, since the client may count on them until then."),
      h("li", "The client is told that it has expired. It may open a new session.")),
    h("p", "This cannot be undone."),
  ];
}

async function drain(id) {
  const { members, leader } = await call("ensemble");
  const voters = members.filter(member => member.votes), clients = members.find(member => member.id === id)?.clients ?? 0;
  const others = voters.filter(member => member.id !== id && member.role !== "unreachable");
  return [
    h("p", `It ${leader === id ? "hands on the leadership, " : ""}turns new clients away and closes its ` +
      `${plural(clients, "connection")}, 500 a second. The clients resume on other servers, with their sessions and locks. ` +
      "It still votes, and still serves this console."),
    h("p.notice.warn", "A client that knows only this server's address cannot resume, and its session expires."),
    2 * others.length <= voters.length && h("p.notice.bad", "Do not stop it now: without its vote, the ensemble has no quorum."),
  ];
}

const lead = () => h("p", "Writes wait for the moment that this takes, and no client loses its connection. " +
  "The next election may go to any server.");
const undrain = () => h("p", "It takes clients again. Those that have moved do not come back by themselves.");

const ORDERS = {
  evict: { verb: "Evict", title: id => `Evict session ${id}?`, explain: evict, argument: "id", grave: true },
  lead: { verb: "Make leader", title: id => `Make server ${id} the leader?`, explain: lead, argument: "member" },
  drain: { verb: "Drain", title: id => `Drain server ${id}?`, explain: drain, argument: "member", grave: true },
  undrain: { verb: "Undrain", title: id => `Undrain server ${id}?`, explain: undrain, argument: "member" },
};

let latest;

async function confirmOrder(name, target) {
  const { verb, title, explain, argument, grave = false } = ORDERS[name], opening = latest = Symbol();
  const fields = ask("order-dialog", { title: title(target) }, async () => {
    const { problem } = await attempt(name, { [argument]: target }, "KeyRequired", "WrongKey");
    if (problem) {
      throw new Error(`${problem.message} The Tree view asks for it.`);
    }
  });
  render(fields.confirm, verb);
  fields.confirm.classList.toggle("danger", grave);
  fields.confirm.hidden = true;
  render(byId("order-effects"));
  try {
    const effects = await explain(target);
    if (opening === latest) {
      render(byId("order-effects"), effects);
      fields.confirm.hidden = false;
    }
  } catch (problem) {
    if (opening === latest) {
      fields.problem.value = problem.message;
    }
  }
}

delegate(document, "click", "[data-order]", ({ dataset }) => confirmOrder(dataset.order, dataset.target));
