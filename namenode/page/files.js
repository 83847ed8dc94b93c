// The file browser. It asks WebHDFS as the user that the visitor names, or has a ticket of, and sees no more.

/** @import { Child } from "./dom.js" */
/** @import { BlockLocation, FileStatus, Overview } from "./types.js" */
import { badge, byId, el, fill, icon, link, table, withAttributes } from "./dom.js";
import { bytes, count, counted, mode, moment } from "./format.js";

const PAGE_ENTRIES = 100;
const MAX_BLOCKS = 100;
const TIMEOUT_MILLIS = 30_000;
const FOLDER = "M3.5 6.5h6l2 2.5h9v10h-17z";
const SHEET = "M6.5 3.5h7l4.5 4.5v12.5h-11.5zM13 4v4.5h4.5";

/** @typedef {{path: string, user: string, after: string}} Place */

const inputs = {
  path: byId("file-path", HTMLInputElement),
  after: byId("file-after", HTMLInputElement),
  user: byId("file-user", HTMLInputElement),
};

/** @type {Place} */
let place = { path: "/", user: "", after: "" };
/** Where each page that was reached by "Next" came from. @type {Map<string, string>} */
const earlierPages = new Map();
/** @type {Overview?} */
let overview = null;
/** The last request was refused because this NameNode is not the active. */
let wasSentAway = false;

class Refusal extends Error {}

export function startFiles() {
  inputs.path.addEventListener("input", () => {
    inputs.after.value = "";
  });
  byId("file-form", HTMLFormElement).addEventListener("submit", (event) => {
    event.preventDefault();
    const wanted = address({
      path: inputs.path.value,
      after: inputs.after.value,
      user: inputs.user.value.trim(),
    });
    if (wanted === location.hash) load();
    else location.hash = wanted;
  });
}

/** @param {URLSearchParams} query */
export function browse(query) {
  const path = normalized(query.get("path") ?? place.path);
  if (path !== place.path) earlierPages.clear();
  place = { path, user: query.get("user") ?? place.user, after: query.get("after") ?? "" };
  inputs.path.value = place.path;
  inputs.after.value = place.after;
  inputs.user.value = place.user;
  const names = path.split("/").filter(Boolean);
  const crumb = (/** @type {string} */ name, /** @type {number} */ index) =>
    linkTo(`/${names.slice(0, index + 1).join("/")}`, el("bdi", name));
  fill("crumbs", linkTo("/", "root"), ...names.map(crumb));
  load();
}

/** Follows a failover. @param {Overview} latest */
export function noteRoles(latest) {
  const hasChanged = overview === null || activeOf(overview)?.id !== activeOf(latest)?.id;
  overview = latest;
  byId("file-user-field", HTMLElement).hidden = latest.uses_kerberos;
  if (wasSentAway && hasChanged) load();
}

/** @param {Overview} overview */
function activeOf({ namenodes, source }) {
  return namenodes.find(({ id, vitals }) => id === source && vitals?.state === "active");
}

async function load() {
  const asked = place;
  fill("listing", el("p.empty", "Loading…"));
  wasSentAway = false;
  /** @type {Child[]} */
  let content;
  try {
    content = await contentOf(asked);
  } catch (error) {
    if (asked !== place) return;
    wasSentAway = error instanceof Refusal && error.name === "StandbyException";
    content = [el("div.refusal", ...explain(error))];
  }
  if (asked === place) fill("listing", ...content);
}

/** @param {unknown} error @returns {Child[]} */
function explain(error) {
  if (!(error instanceof Refusal)) return [el("strong", "This NameNode does not answer.")];
  if (!wasSentAway) {
    const titles = { AccessControlException: "Permission denied", FileNotFoundException: "Not found" };
    return [
      el("strong", new Map(Object.entries(titles)).get(error.name) ?? error.name),
      el("p", error.message),
    ];
  }
  const active = overview && activeOf(overview);
  const elsewhere =
    active &&
    !active.is_own &&
    link(`${overview?.scheme}://${active.http}/${address(place)}`, `Browse on ${active.id}`);
  return [
    el("strong", "Only the active NameNode serves files."),
    el("p", elsewhere || "None is known to be serving."),
  ];
}

/** @param {Place} asked @returns {Promise<Child[]>} */
async function contentOf(asked) {
  /** @type {{partialListing: {FileStatuses: {FileStatus: FileStatus[]}}, remainingEntries: number}} */
  const listing = (await ask(asked, { op: "LISTSTATUS_BATCH", startafter: asked.after })).DirectoryListing;
  const entries = listing.partialListing.FileStatuses.FileStatus;
  const [first] = entries;
  if (first?.pathSuffix === "") return file(asked, first);

  const shown = entries.slice(0, PAGE_ENTRIES);
  const more = entries.length - shown.length + listing.remainingEntries;
  const last = shown.at(-1)?.pathSuffix ?? "";
  if (more > 0) earlierPages.set(last, asked.after);
  const earlier = earlierPages.get(asked.after);
  const turn = (/** @type {string} */ text, /** @type {string} */ after) =>
    withAttributes(link(address({ ...asked, after }), text), { class: "button" });
  const rows = shown.map((entry) => {
    const isFile = entry.type === "FILE";
    const path = normalized(`${asked.path}/${entry.pathSuffix}`);
    return [
      el("span.name", icon(isFile ? SHEET : FOLDER), linkTo(path, el("bdi", entry.pathSuffix))),
      isFile ? bytes(entry.length) : counted(entry.childrenNum, "item"),
      isFile && count(entry.replication),
      el("code", permissions(entry)),
      el("bdi", entry.owner),
      el("bdi", entry.group),
      moment(entry.modificationTime),
    ];
  });
  const headings = ["Name", "#Size", "#Replicas", "Permissions", "Owner", "Group", "#Modified"];
  const nothing = el("p.empty", asked.after ? "No name comes after that one." : "This directory is empty.");
  const tally = counted(shown.length, "entry", "entries") + (more > 0 ? `, and ${count(more)} more` : "");
  return [
    el("div.scroll", rows.length > 0 ? table(headings, rows) : nothing),
    el(
      "div.pager",
      el("span", tally),
      asked.after && turn("First", ""),
      earlier !== undefined && turn("Previous", earlier),
      more > 0 && turn("Next", last),
    ),
  ];
}

/** Where its blocks are takes the right to read it. @param {Place} asked @param {FileStatus} status */
async function file(asked, status) {
  const facts = Object.entries({
    Size: `${bytes(status.length)} (${counted(status.length, "byte")})`,
    Replicas: count(status.replication),
    "Block size": bytes(status.blockSize),
    Permissions: `${permissions(status)} ${status.owner} ${status.group}`,
    Modified: moment(status.modificationTime),
  });
  const summary = el("dl.file", ...facts.flatMap(([name, value]) => [el("dt", name), el("dd", value)]));
  /** @type {BlockLocation[]} */
  let blocks;
  try {
    const length = BigInt(Math.min(MAX_BLOCKS * status.blockSize, Number.MAX_SAFE_INTEGER)).toString();
    blocks = (await ask(asked, { op: "GETFILEBLOCKLOCATIONS", length })).BlockLocations.BlockLocation;
  } catch (error) {
    return [summary, el("div.refusal", ...explain(error))];
  }
  const shown = blocks.slice(0, MAX_BLOCKS);
  const rows = shown.map(({ offset, length, corrupt, topologyPaths }) => [
    count(offset),
    bytes(length),
    corrupt || topologyPaths.length === 0 ? badge("bad", "no good replica") : topologyPaths.join(", "),
  ]);
  const isWhole = shown.reduce((sum, block) => sum + block.length, 0) >= status.length;
  const download = withAttributes(link(url(asked, { op: "OPEN" }), "Download"), { class: "button primary" });
  return [
    summary,
    rows.length > 0 && el("div.scroll", table(["#Offset", "#Length", "DataNodes"], rows)),
    el("div.pager", el("span", `${isWhole ? "" : "The first "}${counted(rows.length, "block")}`), download),
  ];
}

/** @param {FileStatus} status */
function permissions({ type, permission, aclBit }) {
  return `${type === "FILE" ? "-" : "d"}${mode(permission)}${aclBit ? "+" : ""}`;
}

/** @param {Place} asked @param {Record<string, string>} parameters */
async function ask(asked, parameters) {
  const response = await fetch(url(asked, parameters), { signal: AbortSignal.timeout(TIMEOUT_MILLIS) });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  const { exception = `HTTP ${response.status}`, message = "" } = answer.RemoteException ?? {};
  throw Object.assign(new Refusal(message), { name: exception });
}

/** @param {Place} asked @param {Record<string, string>} parameters */
function url({ path, user }, parameters) {
  const query = new URLSearchParams({ ...parameters, "user.name": user });
  return `webhdfs/v1${path.split("/").map(encodeURIComponent).join("/")}?${query}`;
}

/** @param {Place} wanted */
function address({ path, user, after }) {
  return `#files?${new URLSearchParams({ path, user, ...(after ? { after } : {}) })}`;
}

/** @param {string} path @param {Child} text */
function linkTo(path, text) {
  return link(address({ path, user: place.user, after: "" }), text);
}

/** A browser would resolve `..` itself, and could leave WebHDFS. @param {string} path */
function normalized(path) {
  const names = [];
  for (const name of path.split("/")) {
    if (name === "..") names.pop();
    else if (name && name !== ".") names.push(name);
  }
  return `/${names.join("/")}`;
}
