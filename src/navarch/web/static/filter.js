// The filter box: every term must match, except that several `cluster:` terms add up.

import { WARNING, severityOf } from "./marks.js";

export const PROBLEMS = "is:problem";

export const termsOf = (query) => query.toLowerCase().split(/\s+/).filter(Boolean);

export function toggled(query, term) {
  const terms = termsOf(query);
  return (terms.includes(term) ? terms.filter((other) => other !== term) : [...terms, term]).join(" ");
}

export function applyFilter(query, fleet) {
  const terms = termsOf(query).map((term) => parse(term, fleet));
  const places = terms.filter(({ field }) => field === "cluster");
  const chosen = new Set(places.flatMap(({ value }) => clustersCalled(value, fleet.clusters)));
  const clusters = places.length ? fleet.clusters.filter((cluster) => chosen.has(cluster)) : fleet.clusters;
  const numbers = new Set(clusters.map((cluster) => cluster.number));
  const shown = (row) =>
    places.length ? row.cells.filter((cell) => cell.clusters.some((number) => numbers.has(number))) : row.cells;

  const tests = {
    cluster: (row) => shown(row).length > 0,
    ns: (row, value) => row.namespace.startsWith(value),
    kind: (row, value) => row.kind.toLowerCase().startsWith(value),
    text: (row, value) => row.text.includes(value),
    is(row, value) {
      if (value === "drifted") return shown(row).some((cell) => cell.drifted);
      if (value !== "problem") return shown(row).some((cell) => cell.state === value);
      return places.length ? shown(row).some((cell) => severityOf(cell) >= WARNING) : row.severity >= WARNING;
    },
  };
  const rows = fleet.sortedRows.filter((row) => terms.every(({ field, value }) => tests[field](row, value)));
  return { rows, clusters };
}

function parse(term, fleet) {
  const [, field, value] = term.match(/^(cluster|ns|kind|is):(.*)$/) ?? [];
  if (field) return { field, value };
  return { field: fleet.clusters.some(({ name }) => name === term) ? "cluster" : "text", value: term };
}

/** An exact name means that cluster alone, so that `edge-1` does not bring `edge-10` along. */
function clustersCalled(value, clusters) {
  const exact = clusters.filter(({ name }) => name === value);
  const words = ({ name, card }) => [name, card?.mode, ...(card?.facts ?? [])].join(" ").toLowerCase();
  return exact.length ? exact : clusters.filter((cluster) => words(cluster).includes(value));
}
