// Wires the parts together. The filter and the open object live in the address, so that they survive a reload.

import { followBoard, remembered, takeTokenFromAddress } from "./api.js";
import { Cards } from "./cards.js";
import { Detail } from "./detail.js";
import { byId, counted, h, say } from "./dom.js";
import { PROBLEMS, applyFilter, termsOf, toggled } from "./filter.js";
import { Fleet } from "./fleet.js";
import { BUSY, ERROR, FINE, MARKS, WARNING, mark, verdict } from "./marks.js";
import { Matrix } from "./matrix.js";
import { Outage } from "./outage.js";
import { showServices } from "./services.js";

const THEMES = ["auto", "light", "dark"];

takeTokenFromAddress();

const filter = byId("filter");
const cards = new Cards(byId("cards"), byId("spread"), (name) => toggle(`cluster:${name}`));
const matrix = new Matrix(byId("matrix"), open);
const detail = new Detail();
const outage = new Outage();
let fleet = new Fleet();
let openId = null;
let problems = 0;

function draw() {
  const terms = termsOf(filter.value);
  const { rows, clusters } = applyFilter(filter.value, fleet);
  detail.show(openId, fleet.rows.get(openId), fleet.source?.freshness.loading ?? true);
  cards.show(fleet.clusters, (name) => terms.includes(`cluster:${name}`));
  matrix.show(rows, clusters, openId);
  byId("problems").ariaPressed = terms.includes(PROBLEMS);
  say(byId("vacancy"), rows.length ? "" : vacancy());
  drawTallies(rows.length);
}

function vacancy() {
  if (!fleet.source) return "";
  if (fleet.source.freshness.loading) return "Reading the hub…";
  return fleet.rows.size ? "Nothing matches the filter." : "No policy has placed an object yet.";
}

function drawTallies(shown) {
  const among = (severity) => fleet.sortedRows.filter((row) => row.severity === severity).length;
  const tally = (severity, number, words) =>
    number ? [verdict(severity, `${number.toLocaleString("en")} ${words}`)] : [];
  const having = (ready) => fleet.clusters.filter(({ card }) => card?.ready === ready).length;
  byId("cluster-tally").replaceChildren(
    ...tally(ERROR, having(false), "not ready"),
    ...tally(FINE, having(true), "ready"),
  );
  byId("object-tally").replaceChildren(
    ...tally(ERROR, among(ERROR), "failing"),
    ...tally(WARNING, among(WARNING), "to check"),
    ...tally(BUSY, among(BUSY), "in progress"),
    ...tally(FINE, among(FINE), "fine"),
    shown < fleet.rows.size ? h("span.quiet", `${shown.toLocaleString("en")} shown`) : "",
  );
  problems = among(ERROR) + among(WARNING) + having(false);
}

function drawTitle() {
  const summary = outage.word.toLowerCase() || (problems ? counted(problems, "problem") : "");
  document.title = summary ? `Navarch: ${summary}` : "Navarch";
}

function received(message, whole) {
  if (whole) fleet = new Fleet();
  const before = fleet.source?.freshness;
  const changed = fleet.absorb(message);
  const { server, namespace, freshness } = fleet.source;
  const { loading, lost, withheld } = freshness;
  outage.heard(freshness);
  if (whole || message.sharing) showServices(message.sharing ?? { rows: [], unknown: "" });
  say(byId("source"), namespace ? `${server} · namespace ${namespace}` : server);
  say(byId("refusals"), withheld.length ? `Not shown, since you may not list them: ${withheld.join(", ")}.` : "");
  if (!lost && (whole || before.lost)) detail.refresh();
  if (changed || loading !== before?.loading) draw();
  drawTitle();
}

function lost(how) {
  outage.lost(how);
  drawTitle();
}

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const wasOpen = openId !== null;
  [filter.value, openId] = [address.get("filter") ?? "", address.get("object")];
  draw();
  if (wasOpen && openId === null) byId("matrix").focus();
}

/** Opening or closing the panel is a step in the history: on a phone it looks like a page of its own. */
function navigated({ step = false } = {}) {
  const parts = Object.entries({ filter: filter.value, object: openId }).filter(([, value]) => value);
  const address = parts.length ? `#${new URLSearchParams(parts)}` : location.pathname;
  history[step ? "pushState" : "replaceState"](null, "", address);
  draw();
}

function setFilter(query) {
  if (filter.value !== query) filter.value = query;
  navigated();
  matrix.rewind();
}

function toggle(term) {
  setFilter(toggled(filter.value, term));
}

function open(id, cluster) {
  const step = openId === null;
  openId = id;
  navigated({ step });
  detail.focus(cluster);
}

function close() {
  openId = null;
  navigated({ step: true });
  if (document.activeElement !== filter) byId("matrix").focus();
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = `Theme: ${theme}`;
  remembered("navarch.theme", theme);
}

filter.addEventListener("input", () => setFilter(filter.value));
filter.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== "ArrowDown") return;
  event.preventDefault();
  byId("matrix").focus();
});
byId("problems").addEventListener("click", () => toggle(PROBLEMS));
byId("close").addEventListener("click", close);
byId("theme").addEventListener("click", () => {
  setTheme(THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % THEMES.length]);
});
addEventListener("hashchange", readAddress);
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape" && openId !== null) {
    event.preventDefault(); // Or it would also clear the filter.
    close();
  }
  if (event.key === "/" && event.target !== filter) {
    event.preventDefault();
    filter.focus();
    filter.select();
  }
});

byId("legend").append(...Object.entries(MARKS).map(([name, { label }]) => h("li", mark(name), label)));
setTheme(remembered("navarch.theme") ?? THEMES[0]);
readAddress();
followBoard({ received, lost });
