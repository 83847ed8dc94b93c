// The overview's tiles and lists.

/** @import { Child } from "./dom.js" */
/** @import { JournalNode, Member, Overview, Term, Tone, Vitals } from "./types.js" */
import { showCharts } from "./chart.js";
import { badge, el, fill, link, spaceBar } from "./dom.js";
import { bytes, count, counted, moment, span } from "./format.js";
import { stateBadge } from "./verdict.js";

const CHOOSERS = {
  itself: "It is the only NameNode",
  election: "Its ZKFC won the election",
  operator: "An operator made it active",
};

/** @param {Overview} overview */
export function showOverview(overview) {
  const vitals = overview.namenodes.find((member) => member.id === overview.source)?.vitals;
  const journal = vitals?.journal;
  const loaded = vitals && vitals.state !== "starting" ? vitals : null;
  fill("tiles", blocks(loaded), capacity(loaded), namespace(loaded), checkpoint(loaded, overview.now_millis));
  showCharts(overview.points);
  fill("namenodes", ...overview.namenodes.map((member) => nameNode(member, overview)));
  fill("journalnodes", ...(journal?.nodes.map(journalNode) ?? []));
  fill(
    "quorum",
    journal && `${journal.sound} of ${journal.members} healthy, ${(journal.members >> 1) + 1} needed`,
  );
  const terms = overview.terms.map((term) =>
    row(
      [el("b", term.namenode), " became active"],
      why(term, overview.terms),
      `${span(overview.now_millis - term.at_millis)} ago`,
      moment(term.at_millis),
    ),
  );
  fill(
    "terms",
    ...terms.reverse(),
    terms.length === 0 && el("li.empty", "None that a running NameNode knows of."),
  );
}

/** @param {string} title @param {string | null | undefined} figure @param {...Child} details */
function tile(title, figure, ...details) {
  return el("section.card.tile", el("h2", title), el("p.figure", figure ?? "–"), ...details);
}

/** @param {...[string, string, (Tone | false)?]} pairs */
function facts(...pairs) {
  return el(
    "dl",
    ...pairs.flatMap(([name, value, tone]) => [el("dt", name), el(`dd.${tone || "plain"}`, value)]),
  );
}

/** @param {Vitals?} vitals */
function blocks(vitals) {
  // Only an active that has had its reports knows the state of the blocks.
  const known = vitals?.has_lease && vitals.start_obstacle === null ? vitals : null;
  /** @returns {[string, string, Tone | false]} */
  const fact = (
    /** @type {string} */ name,
    /** @type {number | undefined} */ value,
    /** @type {Tone} */ tone,
  ) => [name, value === undefined ? "?" : count(value), Boolean(value) && tone];
  return tile(
    "Blocks",
    vitals && count(vitals.blocks),
    facts(
      fact("Missing", known?.stats.missing_blocks, "bad"),
      fact("On their last replica", known?.stats.endangered_blocks, "bad"),
      fact("Short of replicas", known?.short_blocks, "warn"),
      fact("With a damaged replica", known?.stats.corrupt_blocks, "warn"),
    ),
  );
}

/** @param {Vitals?} vitals */
function capacity(vitals) {
  if (!vitals) return tile("Free space", null);
  const { capacity, used, remaining } = vitals.stats;
  const other = Math.max(capacity - used - remaining, 0);
  return tile(
    "Free space",
    bytes(remaining),
    spaceBar(vitals.stats),
    facts(["Replicas", bytes(used)], ["Other files", bytes(other)], ["Capacity", bytes(capacity)]),
  );
}

/** @param {Vitals?} vitals */
function namespace(vitals) {
  if (!vitals) return tile("Files and directories", null);
  const safeMode = vitals.safe_mode !== null;
  return tile(
    "Files and directories",
    count(vitals.inodes),
    facts(
      ["Open for writing", count(vitals.open_files)],
      ["Snapshots", count(vitals.snapshots)],
      ["Last txid", count(vitals.txid)],
      ["Safe mode", safeMode ? "on" : "off", safeMode && "warn"],
    ),
  );
}

/** @param {Vitals?} vitals @param {number} now */
function checkpoint(vitals, now) {
  if (!vitals?.checkpoint) return tile("Last checkpoint", null);
  const { txid, at_millis, bytes: size } = vitals.checkpoint;
  return tile(
    "Last checkpoint",
    `${span(now - at_millis)} ago`,
    facts(
      ["Edits since", count(Math.max(vitals.txid - txid, 0))],
      ["At txid", count(txid)],
      ["Image", bytes(size)],
    ),
  );
}

/** @param {Child[]} title @param {Child} note @param {Child} figure @param {Child} figureNote */
function row(title, note, figure, figureNote) {
  return el(
    "li",
    el("div", el("p", ...title), el("p.note", note)),
    el("div.end", el("p", figure), el("p.note", figureNote)),
  );
}

/** @param {Member} member @param {Overview} overview */
function nameNode({ id, rpc, http, is_own, vitals, silence, heard_millis }, { terms, now_millis, scheme }) {
  const name = el("b", is_own ? id : link(`${scheme}://${http}/`, id));
  const title = [name, " ", stateBadge(vitals), " ", el("span.address", rpc)];
  if (!vitals)
    return row(title, silence, heard_millis !== null && `heard ${span(now_millis - heard_millis)} ago`, null);
  const uptime = `up ${span(now_millis - vitals.started_millis)}`;
  if (vitals.state === "starting") return row(title, vitals.detail, null, uptime);
  const term = terms.find(({ epoch }) => epoch === vitals.epoch);
  if (term) return row(title, vitals.detail ?? why(term, terms), `epoch ${term.epoch}`, uptime);
  const progress = vitals.behind ? `${counted(vitals.behind, "edit")} behind` : "up to date";
  return row(
    title,
    vitals.detail ?? "It follows the journal.",
    vitals.journal?.has_majority && progress,
    uptime,
  );
}

/** @param {JournalNode} node */
function journalNode({ address, trouble, txid, lag }) {
  const state = trouble
    ? txid === null
      ? badge("bad", "unavailable")
      : badge("warn", "catching up")
    : badge("good", "healthy");
  const progress = lag !== null && (lag ? `${counted(lag, "edit")} behind` : "up to date");
  const figure = [progress, txid !== null && `txid ${count(txid)}`].filter(Boolean).join(" · ");
  return row([el("b", address), " ", state], trouble, figure, null);
}

/** @param {Term} term @param {Term[]} terms */
function why({ chooser, succession, epoch }, terms) {
  const before = terms.find((other) => other.epoch === epoch - 1)?.namenode ?? "the last active";
  const causes = {
    first: "when the cluster was created",
    handover: `after ${before} handed over`,
    takeover: `after ${before} ended without a handover`,
  };
  return `${CHOOSERS[chooser]}, ${causes[succession]}.`;
}
