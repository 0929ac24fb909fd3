// Wires the parts together. The filter and the open object live in the address, so that they survive a reload.

import { followBoard, remembered, takeTokenFromAddress } from "./api.js";
import { Cards } from "./cards.js";
import { Detail } from "./detail.js";
import { byId, counted, h, say } from "./dom.js";
import { PROBLEMS, applyFilter, termsOf, toggled } from "./filter.js";
import { Fleet } from "./fleet.js";
import { BUSY, ERROR, FINE, MARKS, WARNING, mark, verdict } from "./marks.js";
import { Matrix } from "./matrix.js";

const THEMES = ["auto", "light", "dark"];

takeTokenFromAddress();

const filter = byId("filter");
const cards = new Cards(byId("cards"), byId("spread"), (name) => toggle(`cluster:${name}`));
const matrix = new Matrix(byId("matrix"), open);
const detail = new Detail();
let fleet = new Fleet();
let openId = null;
let heardAt = null;

function draw() {
  const terms = termsOf(filter.value);
  const { rows, clusters } = applyFilter(filter.value, fleet);
  detail.show(openId, fleet.rows.get(openId), fleet.source?.loading ?? true);
  cards.show(fleet.clusters, (name) => terms.includes(`cluster:${name}`));
  matrix.show(rows, clusters, openId);
  byId("problems").ariaPressed = terms.includes(PROBLEMS);
  say(byId("vacancy"), rows.length ? "" : vacancy());
  drawTallies(rows.length);
}

function vacancy() {
  if (!fleet.source) return "";
  if (fleet.source.loading) return "Reading the hub…";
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
  const problems = among(ERROR) + among(WARNING) + having(false);
  document.title = problems ? `Navarch: ${counted(problems, "problem")}` : "Navarch";
}

function drawConnection(word, trouble = "") {
  const since = trouble && heardAt ? ` This is the fleet as of ${heardAt.toLocaleString()}.` : "";
  say(byId("connection"), word);
  say(byId("outage"), trouble + since);
  document.body.dataset.connection = word.toLowerCase();
  document.body.classList.toggle("outdated", Boolean(trouble));
}

function received(message, whole) {
  if (whole) fleet = new Fleet();
  const before = fleet.source;
  const changed = fleet.absorb(message);
  const { server, namespace, loading, lost, refusals } = fleet.source;
  if (lost) drawConnection("Stale", `The connection to the hub is lost: ${lost}. Trying again.`);
  else drawConnection(loading ? "Loading" : "Live");
  if (!lost) heardAt = new Date();
  say(byId("source"), namespace ? `${server} · namespace ${namespace}` : server);
  say(byId("refusals"), refusals.length ? ["You may not see the whole fleet.", ...refusals].join("\n") : "");
  if (!lost && (whole || before.lost)) detail.refresh();
  if (changed || loading !== before?.loading) draw();
}

function lost({ refused }) {
  if (refused) drawConnection("Locked", "This page has no valid token. Open the link that navarch ui printed.");
  else drawConnection("Offline", "The connection to navarch ui is lost. Trying again.");
}

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  [filter.value, openId] = [address.get("filter") ?? "", address.get("object")];
  draw();
}

function navigated() {
  const parts = Object.entries({ filter: filter.value, object: openId }).filter(([, value]) => value);
  history.replaceState(null, "", parts.length ? `#${new URLSearchParams(parts)}` : location.pathname);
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
  openId = id;
  navigated();
  detail.focus(cluster);
}

function close() {
  openId = null;
  navigated();
  byId("matrix").focus();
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
  if (event.target === filter || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape" && openId !== null) close();
  if (event.key === "/") {
    event.preventDefault();
    filter.focus();
    filter.select();
  }
});

byId("legend").append(...Object.entries(MARKS).map(([name, { label }]) => h("li", mark(name), label)));
setTheme(remembered("navarch.theme") ?? THEMES[0]);
readAddress();
followBoard({ received, lost });
