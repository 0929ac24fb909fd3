// The parts of the panel for one object, each a function of the server's answer.

import { counted, h } from "./dom.js";
import { BUSY, ERROR, FINE, MARKS, TONES, WARNING, chip, verdict } from "./marks.js";

const MOST_NAMED = 6;
const WAVES = { Waiting: BUSY, Progressing: BUSY, Soaking: BUSY, Done: FINE, Failed: ERROR };
const DIFF_LINES = { "+": "ins", "-": "del" };

export function statusView({ findings, rollout, copies }) {
  const finding = ([severity, title, detail]) =>
    h(`li.problem.${TONES[severity]}`, verdict(severity, title), " ", withCommands(detail));
  return [
    h("ul", findings.map(finding)),
    rollout && rolloutView(rollout),
    h("h3", "Copies"),
    copies.length ? h("ul", copies.map(copyEntry)) : h("p.quiet", "No cluster has a copy."),
  ];
}

function copyEntry({ clusters, cell: [state, message, ready, share, drift] }) {
  const drifted = drift.length > 0;
  const summary = h("span.state", MARKS[state].label, chip({ state, ready, share, drifted }));
  const drifts = drifted && h("p", "Changed on the cluster: ", h("code", drift.join(", ")));
  return entry(clusters, summary, message && h("p", message), drifts);
}

function rolloutView({ policy, revision, waves = [] }) {
  const progress = ({ clusters, updated, healthy }) => `${updated} of ${clusters} updated, ${healthy} healthy`;
  const wave = ({ state, clusters = [], updated = [], healthy = [], totals }, index) =>
    h(
      `li.wave.${state === "Waiting" ? "waiting" : TONES[WAVES[state]]}`,
      h("div.line", h("strong", `Wave ${index + 1}`), verdict(WAVES[state], state)),
      h("p.quiet", progress(totals ?? { clusters: clusters.length, updated: updated.length, healthy: healthy.length })),
      names(clusters),
    );
  return [
    h("h3", "Rollout"),
    h("p.quiet", `RolloutPolicy ${policy}, revision ${revision}`),
    h("ol.waves", { "aria-label": "Waves" }, waves.map(wave)),
  ];
}

export function explanationView({ summary, warnings, policies, verdicts }) {
  const one = ({ clusters, placed, reasons }) =>
    entry(clusters, h("span.state", placed ? "Placed" : "Not placed"), reasons.map((reason) => h("p", reason)));
  return [
    warnings.map((warning) => h("p.note", verdict(WARNING), sentence(warning))),
    h("p.note", sentence(summary)),
    policies.map(({ policy, verdict }) => h("p.note", h("span.names", policy), " ", h("span.quiet", verdict))),
    h("ul", verdicts.map(one)),
  ];
}

export function copiesView([common, ...others]) {
  if (!common) return h("p.quiet", "No cluster has a copy.");
  const label = others.length ? "The base for comparison" : "The same everywhere";
  const manifest = fold("manifest", "Manifest", h("pre", common.lines.join("\n")));
  const variant = ({ clusters, lines }) => entry(clusters, h("span.state", "Differs"), diffOf(lines));
  return h("ul", entry(common.clusters, h("span.state", label), manifest), others.map(variant));
}

/** One line of context is enough beside the manifest. */
function diffOf(lines) {
  const isChange = (index) => /^[-+…]/.test(lines[index] ?? "");
  const isShown = (index) => [-1, 0, 1].some((step) => isChange(index + step)) && lines[index][0] !== "@";
  const shown = [...lines.keys()].filter(isShown);
  const line = (index, place) => [
    place > 0 && shown[place - 1] < index - 1 && h("hr"),
    h(DIFF_LINES[lines[index][0]] ?? "span", lines[index]),
  ];
  return h("pre.diff", shown.map(line));
}

const withCommands = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", part) : part));

const sentence = (text) => `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;

const entry = (clusters, summary, ...rest) =>
  h("li.entry", { "data-clusters": clusters.join(" ") }, h("div.line", names(clusters), summary), rest);

function names(clusters) {
  if (clusters.length <= MOST_NAMED) return h("span.names", clusters.join(", "));
  const summary = h("span.names", counted(clusters.length, "cluster"));
  return fold(clusters[0], summary, h("p", clusters.join(", ")));
}

const fold = (name, summary, content) => h("details", { "data-name": name }, h("summary", summary), content);
