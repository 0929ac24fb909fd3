// The table of shared Services. It is hidden while there are none.

import { byId, counted, h } from "./dom.js";
import { ERROR, FINE, verdict } from "./marks.js";

const MAX_ROWS = 200;
const MAX_CLUSTERS = 12;

let drawn = "";

export function showServices({ rows, unknown }) {
  const look = JSON.stringify([rows, unknown]);
  if (look === drawn) return;
  drawn = look;
  const troubled = rows.filter((row) => row.problems.length).length;
  byId("services").hidden = !rows.length && !unknown;
  byId("service-tally").replaceChildren(
    troubled ? verdict(ERROR, `${troubled.toLocaleString("en")} with problems`) : "",
    rows.length > troubled ? verdict(FINE, `${(rows.length - troubled).toLocaleString("en")} fine`) : "",
    rows.length > MAX_ROWS ? h("span.quiet", `${MAX_ROWS} shown`) : "",
    unknown ? verdict(ERROR, unknown) : "",
  );
  byId("service-rows").replaceChildren(...rows.slice(0, MAX_ROWS).map(draw));
}

function draw({ namespace, name, via, providers, consumers, problems }) {
  const givers = providers.toSorted((a, b) => !a.ready - !b.ready);
  return h(
    "tr",
    h("th", { scope: "row" }, `${namespace}/${name}`),
    h("td.quiet", via),
    h("td", shares(givers)),
    h("td", shares(consumers)),
    h("td", problems.length ? verdict(ERROR, problems.join("; ")) : verdict(FINE, "None")),
  );
}

/** Each cluster with its ready endpoints: those that it gives, or those that it can call. */
function shares(clusters) {
  const share = ({ cluster, ready, local = 0 }) => `${cluster} (${ready == null ? "?" : ready + local})`;
  const rest = clusters.length - MAX_CLUSTERS;
  const listed = clusters.slice(0, MAX_CLUSTERS).map(share).join(", ") || "None";
  return rest > 0 ? `${listed} and ${counted(rest, "other")}` : listed;
}
