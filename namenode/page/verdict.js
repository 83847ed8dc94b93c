// The answer to "is my data safe?", and the header and footer round it.

/** @import { Answer, Overview, Tone, Vitals } from "./types.js" */
import { badge, byId, el, fill, icon, link } from "./dom.js";
import { counted, moment } from "./format.js";

const TICK = "M6 12.5l4 4 8-9";
const WARNING = "M12 6v7.5M12 18v.1";
const QUESTION = "M8.5 9.2a3.5 3.5 0 1 1 5.2 3.1c-1.1.6-1.7 1.2-1.7 2.2M12 18.4v.1";
const CROSS = "M7.5 7.5l9 9M16.5 7.5l-9 9";

/** @type {Record<Answer, {tone: Tone, outline: string, headline: string}>} */
const ANSWERS = {
  safe: { tone: "good", outline: TICK, headline: "Yes. Every block has all its replicas." },
  attention: {
    tone: "warn",
    outline: WARNING,
    headline: "Nothing is missing, but the cluster needs attention.",
  },
  read_only: { tone: "warn", outline: WARNING, headline: "Nothing is missing, but nothing can be written." },
  at_risk: { tone: "bad", outline: WARNING, headline: "Some of it is at risk." },
  unknown: { tone: "plain", outline: QUESTION, headline: "That cannot be told right now." },
  outage: { tone: "bad", outline: CROSS, headline: "It is out of reach: the cluster is not serving." },
  missing: { tone: "bad", outline: CROSS, headline: "No. Some of it is missing." },
};

/** @param {Overview} overview */
export function showVerdict(overview) {
  const { answer, findings } = overview.verdict;
  const own = overview.namenodes.find((member) => member.is_own);
  const vitals = overview.namenodes.find((member) => member.id === overview.source)?.vitals;
  const items = findings.map((finding) => {
    const tone = finding.answer === "safe" ? "plain" : ANSWERS[finding.answer].tone;
    return el(`li.${tone}`, el("strong", ...withCode(finding.text)), " ", ...withCode(finding.advice));
  });
  const journal = vitals?.journal;
  const reason =
    answer === "safe" && journal && `Changes are logged on ${counted(journal.sound, "JournalNode")}.`;
  show(answer, reason && el("p.reason", reason), items.length > 0 && el("ul.findings", ...items));
  fill("nameservice", `hdfs://${overview.nameservice}`);
  fill("served-by", `Served by ${own?.id} `, stateBadge(own?.vitals));
  fill("identity", [`Staddle ${own?.vitals?.version}`, vitals?.cluster_id].filter(Boolean).join(" · "));
}

/** @param {Overview?} last @param {number} receivedAt On the browser's clock. */
export function showSilence(last, receivedAt) {
  const own = last?.namenodes.find((member) => member.is_own)?.id ?? "This NameNode";
  const others = last?.namenodes.filter((member) => !member.is_own) ?? [];
  const links = others.flatMap(({ id, http }) => [
    " ",
    link(`${last?.scheme}://${http}/${location.hash}`, `Ask ${id}.`),
  ]);
  const age = last && `The figures here are from ${moment(receivedAt)}, and may be out of date.`;
  show(
    "unknown",
    el("ul.findings", el("li.bad", el("strong", `${own} does not answer.`), " ", age, ...links)),
  );
  fill("served-by", `Served by ${own} `, stateBadge(undefined));
}

/** @param {Vitals | null | undefined} vitals */
export function stateBadge(vitals) {
  if (!vitals) return badge("bad", "no answer");
  if (vitals.state !== "active") return badge(vitals.state === "starting" ? "warn" : "info", vitals.state);
  return vitals.has_lease ? badge("good", "active") : badge("bad", "active, cut off");
}

/** @param {Answer} answer @param {...import("./dom.js").Child} details */
function show(answer, ...details) {
  const { tone, outline, headline } = ANSWERS[answer];
  const section = byId("verdict", HTMLElement);
  section.className = `verdict ${tone}`;
  section.dataset.answer = answer;
  document.title = answer === "safe" ? "Staddle" : `(${answer === "unknown" ? "?" : "!"}) Staddle`;
  const words = el("div", el("p.question", "Is my data safe?"), el("h1", headline), ...details);
  fill("verdict", el("span.seal", icon(outline)), words);
}

/** What is between backquotes is a command. @param {string} text */
function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? el("code", part) : part));
}
