// The grid of panels, which share one cursor. Added signals are stored in the URL, as `panels=reward,value`.

import { createElement } from "../dom";
import { clamp } from "../numbers";
import type { SignalInfo } from "../protocol";
import type { LiveRun } from "../stream/run";
import type { Theme } from "../theme";
import { getUrlList, getUrlParameter, setUrlList, setUrlParameter } from "../urls";
import { Card } from "./card";
import type { Catalog } from "./catalog";
import type { Figure, Pointer } from "./figure";
import { HISTOGRAM_PARAMETER, HistogramCard, SPLIT_PARAMETER } from "./histogram-card";
import type { Panel } from "./panels";
import type { PlotHandlers } from "./plot";
import { findMarkersNear, type Scene } from "./scene";
import { buildTimeline, mergeTimelines } from "./timeline";
import { Tooltip } from "./tooltip";
import type { Viewport } from "./viewport";

const PANELS_PARAMETER = "panels";

/** The page-specific parts of a panel grid. */
export interface GridOptions {
  /** The run whose signals have histograms, if any. */
  histogramRun?: LiveRun;
  createFigure(panel: Panel, signals: SignalInfo[]): { figure: Figure; tools: HTMLElement[] };
  /** The fork step: set by a click on a chart, and drawn as a marker. */
  pin?: { step: number | null; selectStep(step: number): void; undoSelection(): void };
}

export class PanelGrid {
  readonly root = createElement("div", { class: "panel-grid" });
  /** Adds a panel for any signal that has none. */
  readonly picker = createElement("select", { class: "picker", "aria-label": "Add a signal" });
  /** Keyed by their serialized content, so that a card is recreated only when that changes. */
  private cards = new Map<string, Card>();
  private readonly added = new Set(getUrlList(PANELS_PARAMETER));
  private histogram: { name: string; card: HistogramCard } | null = null;
  private readonly tooltip = new Tooltip();
  private readonly unavailableList = createElement("ul", {
    class: "unavailable",
    "aria-label": "Signals that do not apply",
  });
  private readonly handlers: PlotHandlers;
  private catalog: Catalog | null = null;
  private pointer: Pointer | null = null;
  private scene: Scene | null = null;

  constructor(
    private readonly runs: LiveRun[],
    private readonly options: GridOptions,
    private readonly viewport: Viewport,
    private readonly redraw: () => void,
  ) {
    this.handlers = {
      viewport,
      onPointerMove: (pointer) => {
        this.pointer = pointer;
        redraw();
      },
      onClick: (pointer) => options.pin?.selectStep(this.getSnappedStep(pointer)),
      onUndoClick: () => options.pin?.undoSelection(),
    };
    this.root.append(this.tooltip.root, this.unavailableList);
    this.picker.append(new Option("Add a signal", ""));
    this.picker.addEventListener("change", () => {
      this.added.add(this.picker.value);
      setUrlList(PANELS_PARAMETER, this.added);
      this.rebuildCards();
      [...this.cards.values()].at(-1)?.root.scrollIntoView({ block: "center" });
    });
  }

  /** Rebuilds the panels if `catalog` differs from the current one. */
  setCatalog(catalog: Catalog): void {
    const unchanged = JSON.stringify(catalog) === JSON.stringify(this.catalog);
    this.catalog = catalog;
    if (!unchanged) this.rebuildCards();
  }

  get hasPointer(): boolean {
    return this.pointer !== null;
  }

  /** `loaded` is whether the steps in view have arrived. */
  draw(theme: Theme, stepCount: number, withText: boolean, loaded: boolean): void {
    const { runs, pointer } = this;
    const { range } = this.viewport;
    const lanes = runs.map((run) => buildTimeline(run, range));
    const scene: Scene = { range, stepCount, lanes, timeline: mergeTimelines(lanes), theme };
    const pinned = this.options.pin?.step ?? null;
    if (pinned !== null && range.start <= pinned && pinned <= range.stop)
      scene.timeline.markers.push({ step: pinned, kind: "pin", summary: "fork here", run: null });
    this.scene = scene;
    for (const card of this.cards.values()) card.draw(scene);
    this.histogram?.card.draw(scene);
    if (!withText) return;
    const cursor = pointer && { step: this.getStepUnder(pointer), pointer };
    for (const card of this.cards.values())
      card.updateText(scene, cursor && cursor.step < stepCount ? cursor : null, loaded);
    // Buckets share boundaries only if no run is offset by alignment.
    const width = runs.every(({ alignmentStep }) => alignmentStep === 0)
      ? Math.max(...runs.map(({ history }) => history.width))
      : 1;
    if (cursor) this.tooltip.show(cursor.pointer, cursor.step, width, scene);
    else this.tooltip.hide();
  }

  destroy(): void {
    for (const card of this.cards.values()) card.destroy();
    this.histogram?.card.destroy();
  }

  private getStepUnder({ xFraction }: Pointer): number {
    const { start, stop } = this.viewport.range;
    return clamp(Math.floor(this.viewport.getStepAt(xFraction)), start, stop - 1);
  }

  /** Returns the step under `pointer`, snapped to a nearby marker, since a pixel can span thousands of steps. */
  private getSnappedStep(pointer: Pointer): number {
    const step = this.getStepUnder(pointer);
    const near = this.scene ? findMarkersNear(this.scene, step, pointer.width) : [];
    const nearest = near.sort((a, b) => Math.abs(a.step - step) - Math.abs(b.step - step));
    return (
      (nearest.find(({ kind }) => kind === "switch") ?? nearest.find(({ kind }) => kind !== "minor"))?.step ?? step
    );
  }

  /** Creates and orders the cards, omitting panels that have no available signal. */
  private rebuildCards(): void {
    const { catalog, handlers, redraw, cards: previousCards } = this;
    if (catalog === null) return;
    const addable = catalog.signals.filter(
      ({ name, unavailable_reason }) =>
        !unavailable_reason && !catalog.panels.some((panel) => panel.signals.join() === name),
    );
    const added = [...this.added].filter((name) => addable.some((signal) => signal.name === name));
    this.cards = new Map();
    const samples = new Set(this.runs.flatMap(({ hello }) => hello?.samples ?? []).map(({ name }) => name));
    const roots: HTMLElement[] = [];
    let histogramSignals: SignalInfo[] = [];
    let histogramIndex = 0;
    for (const panel of [...catalog.panels, ...added.map(catalog.getPanel)]) {
      const declared = panel.signals.flatMap((name) => catalog.signals.filter((signal) => signal.name === name));
      const signals = declared.filter(({ unavailable_reason }) => !unavailable_reason);
      if (signals.length === 0 && panel.signals.length > 0) continue;
      const name = panel.signals.join();
      const remove = added.includes(name) ? () => this.removeSignal(name) : undefined;
      const key = JSON.stringify([panel, signals]);
      const isSampled = signals.some((signal) => samples.has(signal.name));
      const [first] = isSampled || !this.options.histogramRun ? [] : signals;
      const showHistogram = first && (() => this.selectHistogram(first.name));
      const options = { panel, signals, isSampled, remove, showHistogram, handlers, redraw };
      const card = previousCards.get(key) ?? new Card({ ...options, ...this.options.createFigure(panel, signals) });
      this.cards.set(key, card);
      roots.push(card.root);
      if (first && signals.some((signal) => signal.name === getUrlParameter(HISTOGRAM_PARAMETER)))
        [histogramSignals, histogramIndex] = [signals, roots.length];
    }
    this.updateHistogram(histogramSignals);
    if (this.histogram) roots.splice(histogramIndex, 0, this.histogram.card.root);
    for (const [key, card] of previousCards) if (!this.cards.has(key)) card.destroy();
    // Moving an existing card would reset its hover state and focus.
    let next: Element = this.unavailableList;
    for (const root of roots.reverse()) {
      if (root.nextElementSibling !== next) next.before(root);
      next = root;
    }
    this.listSignals(addable.filter(({ name }) => !added.includes(name)));
    this.listUnavailableSignals(catalog.signals.filter(({ unavailable_reason }) => unavailable_reason));
    redraw();
  }

  private removeSignal(name: string): void {
    this.added.delete(name);
    setUrlList(PANELS_PARAMETER, this.added);
    this.rebuildCards();
    if (this.histogram === null) this.selectHistogram(null);
  }

  private selectHistogram(name: string | null): void {
    setUrlParameter(HISTOGRAM_PARAMETER, name);
    if (name === null) setUrlParameter(SPLIT_PARAMETER, null);
    this.rebuildCards();
    this.histogram?.card.root.scrollIntoView({ block: "nearest" });
  }

  /** Keeps a histogram of the signal that the URL names, if it is one of `choices`. */
  private updateHistogram(choices: SignalInfo[]): void {
    const { histogramRun: run } = this.options;
    const signal = choices.find(({ name }) => name === getUrlParameter(HISTOGRAM_PARAMETER));
    if (signal?.name === this.histogram?.name) return;
    this.histogram?.card.destroy();
    this.histogram = null;
    if (!signal || !run) return;
    const select = (name: string | null) => this.selectHistogram(name);
    this.histogram = {
      name: signal.name,
      card: new HistogramCard({ run, signal, choices, select, redraw: this.redraw }),
    };
  }

  private listSignals(signals: SignalInfo[]): void {
    const groups = [...Map.groupBy(signals, ({ group }) => group)].map(([group, members]) =>
      createElement("optgroup", { label: group }, ...members.map(({ label, name }) => new Option(label, name))),
    );
    this.picker.replaceChildren(new Option("Add a signal", ""), ...groups);
  }

  private listUnavailableSignals(signals: SignalInfo[]): void {
    const lines = [...Map.groupBy(signals, ({ unavailable_reason }) => unavailable_reason)].map(([reason, members]) =>
      createElement(
        "li",
        {},
        createElement("b", {}, `${reason}.`),
        ` Not shown: ${members.map(({ label }) => label).join(", ")}.`,
      ),
    );
    this.unavailableList.replaceChildren(...lines);
  }
}
