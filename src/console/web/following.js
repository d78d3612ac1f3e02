// How this server follows Apache ZooKeeper.
import { fact, h, pill } from "./dom.js";
import { count, duration, plural } from "./format.js";

const TONES = { linked: "good", copying: "warn", unlinked: "bad", "cut over": "plain" };
const MEANINGS = {
  linked: "Apache decides every write until the cut-over.",
  copying: "This server is copying Apache's tree, and serves nobody until it has it.",
  unlinked: "This server has no link to Apache's leader, so it serves nobody. Its log says why.",
  "cut over": "Paddock decides the writes.",
};

/** For the page's header: [tone, text], or null if there is nothing to say. */
export function followingHealth(following) {
  if (!following || following.state === "cut over") {
    return null;
  }
  const { state, differences } = following;
  return differences > 0 ? ["bad", "differs from Apache"]
    : [TONES[state], { linked: "follows Apache", copying: "copying Apache", unlinked: "no link to Apache" }[state]];
}

export function followingCard({ state, leader, lag, lagMs, digests, differences, fenced, armed, holding, armingRefusal }) {
  const isOver = state === "cut over", differs = !isOver && differences > 0;
  return h(`article.card.member.${differs ? "bad" : TONES[state]}`,
    h("div.heading",
      h("h2", "Following Apache ZooKeeper"),
      h("span", armed && pill("info", "armed"), " ", holding && pill("warn", "holding"), " ", pill(TONES[state], state))),
    h("p.hint", MEANINGS[state]),
    !isOver && h("dl",
      fact("Apache's leader", leader === null ? "–" : `Server ${leader}`),
      leader === null ? fact("Without a link for", duration(lagMs))
        : fact("Lag", lag ? `${plural(lag, "write")}, ${duration(lagMs)}` : "none"),
      fact("Digests compared", count(digests)),
      fact("Differences", differs ? pill("bad", count(differences)) : "none"),
      fact("Fenced", plural(fenced, "server"))),
    differs && h("p.notice.bad", "The tree has differed from Apache's. The log names each transaction, and cutover now needs --force."),
    armingRefusal && h("p.notice.warn.name", `Cannot be armed: ${armingRefusal}`));
}
