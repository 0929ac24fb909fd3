// The strip of cluster cards: one tab stop, with arrow keys inside.

import { arrange, clamp, counted, h } from "./dom.js";
import { ERROR, FINE, TONES, WARNING, verdict } from "./marks.js";

const METERS = {
  cpu: { label: "CPU", unit: "cores", size: 1 },
  memory: { label: "Memory", unit: "GiB", size: 2 ** 30 },
  pods: { label: "Pods", unit: "pods", size: 1 },
};
const NEARLY_FULL = 0.9;

export class Cards {
  #strip;
  #spreader;
  #drawn = new Map();
  #current = null;

  constructor(strip, spreader, choose) {
    [this.#strip, this.#spreader] = [strip, spreader];
    spreader.addEventListener("click", () => (spreader.ariaPressed = strip.classList.toggle("spread")));
    new ResizeObserver(() => this.#offerSpreading()).observe(strip);
    strip.addEventListener("click", ({ target }) => {
      const button = target.closest("button");
      if (button) choose(button.value);
    });
    strip.addEventListener("focusin", ({ target }) => this.#makeTabStop(target));
    strip.addEventListener("keydown", (event) => this.#move(event));
  }

  show(clusters, isChosen) {
    const hadFocus = this.#strip.contains(document.activeElement);
    this.#drawn = new Map(clusters.map((cluster) => [cluster.name, this.#draw(cluster)]));
    const buttons = [...this.#drawn.values()].map(({ button }) => button);
    for (const button of buttons) button.ariaPressed = isChosen(button.value);
    arrange(this.#strip, buttons);
    this.#makeTabStop(this.#current?.isConnected ? this.#current : buttons[0]);
    if (hadFocus) this.#current?.focus({ preventScroll: true });
    this.#offerSpreading();
  }

  #offerSpreading() {
    const needed = this.#strip.scrollWidth > this.#strip.clientWidth || this.#strip.matches(".spread");
    this.#spreader.style.visibility = needed ? "" : "hidden";
  }

  #draw(cluster) {
    const { button, look } = this.#drawn.get(cluster.name) ?? {
      button: h("button.card", { type: "button", value: cluster.name, tabindex: -1 }),
    };
    const newLook = JSON.stringify(cluster);
    if (newLook !== look) {
      button.dataset.tone = TONES[cluster.card?.ready === false ? ERROR : FINE];
      button.replaceChildren(...contents(cluster).filter(Boolean));
    }
    return { button, look: newLook };
  }

  #makeTabStop(button) {
    if (this.#current) this.#current.tabIndex = -1;
    this.#current = button;
    if (button) button.tabIndex = 0;
  }

  #move(event) {
    const buttons = [...this.#strip.children];
    const across = buttons.filter((other) => other.offsetTop === buttons[0].offsetTop).length;
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across };
    const step = { ...steps, Home: -Infinity, End: Infinity }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    buttons[clamp(buttons.indexOf(this.#current) + step, 0, buttons.length - 1)].focus();
  }
}

function contents({ name, card, copies, problems }) {
  const health = card && (card.ready ? verdict(FINE, "Ready") : verdict(ERROR, "Not ready"));
  const facts = card ? card.facts.join(" · ") : "No Cluster to show";
  return [
    h("span.line", h("strong.clipped", { title: name }, name), health),
    h("span.quiet.clipped", { title: facts }, facts),
    card?.message
      ? h("span.complaint", { title: card.message }, card.message)
      : h("span.meters", card?.meters.map(meter)),
    h(
      "span.line",
      h("span.quiet.clipped", [card?.mode, nodesOf(card)].filter(Boolean).join(" · ")),
      problems ? verdict(WARNING, counted(problems, "problem")) : h("span.quiet", counted(copies, "object")),
    ),
    card?.taints.length > 0 &&
      h("span.taints.clipped", { title: card.taints.join("\n") }, taintsOf(card)),
  ];
}

const taintsOf = ({ taints }) => `Tainted ${taints.map((taint) => taint.split("/").at(-1)).join(", ")}`;

function nodesOf(card) {
  if (card?.nodes == null) return "";
  const ready = card.readyNodes ?? 0;
  return (ready === card.nodes ? "" : `${ready} of `) + counted(card.nodes, "node");
}

function meter({ resource, requested, allocatable }) {
  const { label, unit, size } = METERS[resource];
  const amount = (value) => (value / size).toLocaleString("en", { maximumFractionDigits: 1 });
  const fraction = requested / allocatable;
  const fill = h("span", { style: { width: `${Math.min(fraction, 1) * 100}%` } });
  return h(
    fraction >= NEARLY_FULL ? "span.meter.full" : "span.meter",
    { title: `${amount(requested)} of ${amount(allocatable)} ${unit} requested` },
    h("span.quiet", label),
    h("span.track", fill),
    h("span", `${Math.round(fraction * 100)}%`),
  );
}
