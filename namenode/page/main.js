// Polls the NameNode, marks what it could not refresh, and switches the views.

/** @import { DataNode, Overview } from "./types.js" */
import { startCharts } from "./chart.js";
import { chooseRack, showDataNodes, startDataNodes } from "./datanodes.js";
import { byId } from "./dom.js";
import { browse, noteRoles, startFiles } from "./files.js";
import { showOverview } from "./overview.js";
import { showSilence, showVerdict } from "./verdict.js";

const VIEWS = ["overview", "datanodes", "files"];
const PERIOD_MILLIS = 1_000;
const TIMEOUT_MILLIS = 4_000;
/** The list is asked for less often, the longer it is. */
const MILLIS_PER_DATANODE = 4;

/** @type {Overview?} */
let overview = null;
let receivedAt = 0;

function route() {
  const [, name = "", search] = location.hash.match(/^#([^?]*)\??(.*)/s) ?? [];
  const view = VIEWS.includes(name) ? name : "overview";
  const query = new URLSearchParams(search);
  document.body.dataset.view = view;
  for (const each of VIEWS) {
    byId(each, HTMLElement).hidden = each !== view;
    document.querySelector(`nav a[href="#${each}"]`)?.setAttribute("aria-current", String(each === view));
  }
  if (view === "files") browse(query);
  else chooseRack(query.get("rack"));
}

/**
 * @template T
 * @param {string} path
 * @param {number} patience
 * @param {boolean} runsHidden Otherwise it waits for a frame, which a hidden tab does not draw.
 * @param {(answer: T?) => number} show Gets `null` if there was no answer, and gives the pause before the next.
 */
async function poll(path, patience, runsHidden, show) {
  for (;;) {
    const answer = await fetch(path, { signal: AbortSignal.timeout(patience) })
      .then((response) => (response.ok ? response.json() : null))
      .catch(() => null);
    let pause;
    try {
      pause = show(answer);
    } catch (error) {
      // As after an upgrade under an open tab. The last verdict must not stay as if it were fresh.
      reportError(error);
      pause = show(null);
    }
    await new Promise((resume) => setTimeout(resume, pause));
    if (!runsHidden) await new Promise(requestAnimationFrame);
  }
}

/** @param {Overview?} latest */
function showCluster(latest) {
  document.body.classList.toggle("stale", latest === null);
  if (latest === null) {
    showSilence(overview, receivedAt);
    return PERIOD_MILLIS;
  }
  overview = latest;
  receivedAt = Date.now();
  showVerdict(latest);
  showOverview(latest);
  noteRoles(latest);
  return PERIOD_MILLIS;
}

/** @param {DataNode[]?} nodes */
function showList(nodes) {
  document.body.classList.toggle("stale-list", nodes === null);
  if (nodes) showDataNodes(nodes);
  return 2 * PERIOD_MILLIS + MILLIS_PER_DATANODE * (nodes?.length ?? 0);
}

startCharts();
startDataNodes();
startFiles();
addEventListener("hashchange", route);
// A hidden tab's timers are slowed, so what it shows may be old until the next answer.
document.addEventListener("visibilitychange", () => {
  const isOld = Date.now() - receivedAt > TIMEOUT_MILLIS;
  if (isOld) document.body.classList.add("stale");
});
route();
poll("api/cluster", TIMEOUT_MILLIS, true, showCluster);
poll("api/datanodes", 5 * TIMEOUT_MILLIS, false, showList);
