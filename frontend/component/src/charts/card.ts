// One panel on the page: its heading, legend, plot and explanation.

import { createButton, createElement, createSymbolButton, setText } from "../dom";
import { PROBED_GROUP } from "../stream/history";
import type { ChartSignal } from "./catalog";
import { createDownloadButtons } from "./download";
import type { Cursor, Figure } from "./figure";
import { capitalize, type Panel } from "./panels";
import { Plot, type PlotHandlers, renderFigure } from "./plot";
import type { Scene } from "./scene";

const EXPORT_SIZE = { width: 960, height: 300 };

export interface CardOptions {
  panel: Panel;
  signals: ChartSignal[];
  /** Whether the signals are sampled per dimension or layer. */
  isSampled: boolean;
  figure: Figure;
  /** Extra controls for the heading. */
  tools: HTMLElement[];
  /** Defined if the user can remove the panel. */
  remove?(): void;
  /** Defined if the panel's signals have a histogram. */
  showHistogram?(): void;
  handlers: PlotHandlers;
  redraw(): void;
}

export class Card {
  readonly root: HTMLElement;
  private readonly title: string;
  private readonly container = createElement("div", { class: "canvas" });
  private readonly note = createElement("p", { class: "note" });
  private readonly observers: (ResizeObserver | IntersectionObserver)[];
  private plot: Plot | null = null;
  private size = { width: 0, height: 0 };
  private onScreen = false;
  private scene: Scene | null = null;

  constructor(private readonly options: CardOptions) {
    const { panel, signals, figure, tools, remove, showHistogram, redraw } = options;
    const [first] = signals;
    this.title = panel.title ?? capitalize(first?.label ?? "");
    const definitions = createDefinitions(signals);
    const toggle = createSymbolButton("?", `Definitions for ${this.title}`, () => {
      definitions.hidden = !definitions.hidden;
      toggle.setAttribute("aria-expanded", String(!definitions.hidden));
    });
    const scale = first?.axis === "log" ? "log" : panel.linearThreshold ? `log beyond ±${panel.linearThreshold}` : "";
    // Lanes have no values, so a taller plot would show nothing more.
    const getExportSize = () => (panel.lanes ? { ...EXPORT_SIZE, height: this.size.height } : EXPORT_SIZE);
    const exportTitle = scale ? `${this.title} (${scale})` : this.title;
    const downloads = createDownloadButtons(this.title, {
      getSvg: () => renderFigure(figure, this.scene as Scene, exportTitle, getExportSize()),
      getRows: () => figure.getRows(this.scene as Scene),
    });
    const heading = createElement(
      "header",
      {},
      createElement("h3", {}, this.title),
      createElement("span", { class: "formula", title: first?.formula }, first?.formula ?? ""),
      createElement("span", { class: "scale" }, scale),
      ...tools,
      createElement(
        "span",
        { class: "actions" },
        showHistogram ? createButton("Histogram", showHistogram, { "aria-label": `Histogram of ${this.title}` }) : null,
        downloads,
      ),
      remove ? createSymbolButton("×", `Remove ${this.title}`, remove) : null,
      first ? toggle : null,
    );
    const caption = createElement("p", { class: "caption" }, panel.caption ?? first?.description ?? "");
    if (panel.remark) caption.append(` ${panel.remark}`);
    if (panel.healthy) caption.append(" ", createElement("b", {}, "Healthy:"), ` ${panel.healthy}`);
    this.root = createElement(
      "section",
      { class: panel.wide ? "card wide" : "card", "aria-label": this.title },
      heading,
      figure.legend,
      createElement("div", { class: "plot" }, this.container, this.note),
      caption,
      definitions,
    );
    if (panel.lanes) {
      this.root.classList.add("lanes");
      this.root.style.setProperty("--lanes", String(panel.lanes));
    }
    const resizeObserver = new ResizeObserver(() => {
      this.size = { width: this.container.clientWidth, height: this.container.clientHeight };
      redraw();
    });
    const intersectionObserver = new IntersectionObserver((entries) => {
      this.onScreen = entries.at(-1)?.isIntersecting ?? false;
      redraw();
    });
    this.observers = [resizeObserver, intersectionObserver];
    for (const observer of this.observers) observer.observe(this.container);
  }

  draw(scene: Scene): void {
    this.scene = scene;
    if (!this.onScreen || this.size.width === 0) return;
    this.plot ??= new Plot(this.container, this.options.figure, scene, this.options.handlers);
    this.plot.draw(scene, this.size);
  }

  /** Updates the legend and the note. An empty plot is explained only if `loaded` is true. */
  updateText(scene: Scene, cursor: Cursor | null, loaded: boolean): void {
    const { figure, signals } = this.options;
    const emptySignals = figure.updateText(scene, cursor).filter(({ nan_condition }) => loaded && nan_condition);
    const [first] = emptySignals;
    const isPartial = emptySignals.length > 0 && emptySignals.length < signals.length;
    let note = "";
    if (scene.stepCount <= scene.range.start)
      note = scene.stepCount === 0 ? "No steps yet." : "The run has not reached these steps.";
    else if (first?.group === PROBED_GROUP && this.options.isSampled) note = "No probe was taken in these steps.";
    else if (first)
      note = `${isPartial ? "" : "No data in these steps: "}${first.label} is missing ${first.nan_condition}.`;
    setText(this.note, note);
    this.note.classList.toggle("aside", isPartial);
  }

  destroy(): void {
    for (const observer of this.observers) observer.disconnect();
    this.plot?.destroy();
    this.root.remove();
  }
}

function createDefinitions(signals: ChartSignal[]): HTMLElement {
  const entries = signals.flatMap(({ name, label, formula, description, nan_condition, variants = [] }) => [
    createElement(
      "dt",
      {},
      createElement("b", {}, label),
      createElement("span", { class: "formula" }, formula),
      createElement("code", {}, name),
    ),
    createElement("dd", {}, nan_condition ? `${description} Missing ${nan_condition}.` : description),
    ...variants.map((variant) => createElement("dd", {}, variant)),
  ]);
  return createElement("dl", { class: "definitions", hidden: "" }, ...entries);
}
