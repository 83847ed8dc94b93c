// DataNodes by rack, and as a table. However many there are, only a bounded number is drawn.

/** @import { DataNode, Space, Tone } from "./types.js" */
import { badge, byId, el, fill, link, spaceBar, table, withAttributes } from "./dom.js";
import { bytes, count, counted, span } from "./format.js";

const PAGE_ROWS = 50;
const OVERVIEW_RACKS = 6;
const MAX_RACKS = 500;
const MAX_CELLS_PER_RACK = 60;

const byName = new Intl.Collator("en", { numeric: true }).compare;
const search = byId("node-search", HTMLInputElement);
const state = byId("node-state", HTMLSelectElement);
const order = byId("node-order", HTMLSelectElement);
const previous = byId("node-previous", HTMLButtonElement);
const next = byId("node-next", HTMLButtonElement);

/** @type {Record<string, (node: DataNode) => boolean>} */
const FILTERS = {
  trouble: (node) => node.contact !== "heard",
  leaving: (node) => node.duty !== "in_service",
};

/** The greatest comes first. @type {Record<string, (node: DataNode) => number>} */
const ORDERS = {
  fullest: (node) => (node.capacity ? 1 - node.remaining / node.capacity : 0),
  replicas: (node) => node.replicas,
  busiest: (node) => node.transfers,
};

/** Worst first, and then by name. @type {DataNode[]} */
let nodes = [];
/** Until the NameNode has sent a list, an empty one says nothing. */
let hasList = false;
/** @type {string?} */
let chosenRack = null;
let page = 0;

export function startDataNodes() {
  const turnTo = (/** @type {number} */ number) => {
    page = number;
    showTable();
  };
  for (const control of [search, state, order]) control.addEventListener("input", () => turnTo(0));
  previous.addEventListener("click", () => turnTo(page - 1));
  next.addEventListener("click", () => turnTo(page + 1));
}

/** @param {string?} rack */
export function chooseRack(rack) {
  chosenRack = rack;
  page = 0;
  if (hasList) showDataNodes(nodes);
}

/** @param {DataNode[]} latest */
export function showDataNodes(latest) {
  hasList = true;
  nodes = latest.sort(
    (a, b) => trouble(b) - trouble(a) || byName(a.host, b.host) || a.transfer_port - b.transfer_port,
  );
  const worstOf = (/** @type {DataNode[]} */ members) => (members[0] ? trouble(members[0]) : 0);
  const racks = [...Map.groupBy(nodes, (node) => node.rack)].sort(
    ([a, inA], [b, inB]) => worstOf(inB) - worstOf(inA) || byName(a, b),
  );
  const drawn = (/** @type {number} */ most) => [
    ...racks.slice(0, most).map(([name, members]) => rack(name, members)),
    racks.length > most && el("p.empty", `and ${counted(racks.length - most, "more rack")}`),
    racks.length === 0 && el("p.empty", "No DataNode has registered with this NameNode."),
  ];
  fill("worst-racks", ...drawn(OVERVIEW_RACKS));
  if (byId("datanodes", HTMLElement).hidden) return;
  fill("racks", ...drawn(MAX_RACKS));
  fill("rack-count", `${counted(nodes.length, "DataNode")} on ${counted(racks.length, "rack")}`);
  showTable();
}

/** One that may be turned off is no trouble when it is. @param {DataNode} node */
function trouble({ contact, duty }) {
  if (contact === "heard" || duty === "decommissioned" || duty === "in_maintenance")
    return Number(duty !== "in_service");
  return contact === "silent" ? 2 : 3;
}

/** @param {DataNode} node @returns {Tone} */
function tone(node) {
  return /** @type {const} */ (["good", "info", "warn", "bad"])[trouble(node)] ?? "bad";
}

/** @param {DataNode} node */
function condition({ contact, duty }) {
  const words = duty.replace("_", " ");
  if (contact === "heard") return words;
  return duty === "in_service" ? contact : `${contact}, ${words}`;
}

/** @param {string} name @param {DataNode[]} members */
function rack(name, members) {
  const total = (/** @type {keyof Space} */ field) => members.reduce((sum, node) => sum + node[field], 0);
  const space = { capacity: total("capacity"), used: total("used"), remaining: total("remaining") };
  const cell = (/** @type {DataNode} */ node) =>
    withAttributes(el(`i.${tone(node)}`), {
      title: `${node.host}:${node.transfer_port}, ${condition(node)}`,
    });
  const down = members.filter((node) => trouble(node) > 1).length;
  const hidden = members.length - MAX_CELLS_PER_RACK;
  const isChosen = name === chosenRack;
  const card = link(
    isChosen ? "#datanodes" : `#datanodes?${new URLSearchParams({ rack: name })}`,
    el("p", el("b", name), down > 0 && badge("bad", `${count(down)} down`)),
    el("div.cells", ...members.slice(0, MAX_CELLS_PER_RACK).map(cell), hidden > 0 && `+${count(hidden)}`),
    spaceBar(space),
    el("p.note", `${counted(members.length, "node")} · ${bytes(space.remaining)} free`),
  );
  return withAttributes(card, { class: "rack", "aria-current": String(isChosen) });
}

function showTable() {
  const text = search.value.trim().toLowerCase();
  const isFound = (/** @type {DataNode} */ { host, ip, transfer_port, uuid }) =>
    `${host}:${transfer_port} ${ip}:${transfer_port} ${uuid}`.toLowerCase().includes(text);
  const shown = nodes.filter(
    (node) =>
      isFound(node) && (FILTERS[state.value]?.(node) ?? true) && (chosenRack ?? node.rack) === node.rack,
  );
  const rank = ORDERS[order.value];
  if (rank) shown.sort((a, b) => rank(b) - rank(a));
  page = Math.max(Math.min(page, Math.ceil(shown.length / PAGE_ROWS) - 1), 0);
  const first = page * PAGE_ROWS;
  const rows = shown
    .slice(first, first + PAGE_ROWS)
    .map((node) => [
      el("div", el("b", node.host), el("p.note", `${node.ip}:${node.transfer_port}`)),
      el(
        "div",
        badge(tone(node), condition(node)),
        node.holdouts > 0 && el("p.note", `${counted(node.holdouts, "block")} to go`),
      ),
      node.rack,
      el(
        "div.space",
        spaceBar(node),
        el("p.note", `${bytes(node.remaining)} free of ${bytes(node.capacity)}`),
      ),
      bytes(node.used),
      count(node.replicas),
      count(node.disks),
      count(node.transfers),
      `${span(node.silence_seconds * 1000)} ago`,
    ]);
  const headings = [
    "DataNode",
    "State",
    "Rack",
    "Space",
    "#Stored",
    "#Replicas",
    "#Disks",
    "#Transfers",
    "#Heard",
  ];
  fill("node-table", rows.length > 0 ? table(headings, rows) : el("p.empty", "No DataNode matches."));
  const range =
    rows.length > 0 && `${count(first + 1)}–${count(first + rows.length)} of ${count(shown.length)}`;
  fill(
    "node-range",
    range,
    chosenRack !== null && el("span", ` on ${chosenRack} · `, link("#datanodes", "all racks")),
  );
  previous.disabled = page === 0;
  next.disabled = first + PAGE_ROWS >= shown.length;
}
