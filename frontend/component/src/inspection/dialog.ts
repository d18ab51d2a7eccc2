// The Inspect dialog: chooses steps and dimensions, requests their replay, and keeps the choice in the URL.

import { createButton, createElement, createSymbolButton, createTextInput, setText } from "../dom";
import { formatCount, formatValue, InputError, parseCount } from "../numbers";
import type { EnvInfo, Inspection, InspectionQuery } from "../protocol";
import { CommandError } from "../stream/command-queue";
import { requestJson } from "../stream/request";
import type { LiveRun } from "../stream/run";
import { getRunPath, getUrlParameter, setUrlParameter } from "../urls";
import { createMapFigure } from "./map-figure";
import { createLayerTable, createTransitionTable } from "./tables";

const URL_PARAMETER = "inspect";
const MAX_FIXED_VALUES_SHOWN = 6;
const INEXACT_WARNING =
  "This is a replay from a checkpoint that differs from what was recorded, as happens on another processor or if the environment ignores its seed.";

export class InspectionDialog {
  readonly root = createElement("dialog", { class: "inspection", "aria-label": "Inspect" });
  private readonly step = createTextInput("Inspected step", { class: "count", autofocus: "" });
  private readonly slider = createElement("input", { type: "range", class: "grow", "aria-label": "Step slider" });
  private readonly baseline = createTextInput("Compare with step", { class: "count", placeholder: "none" });
  private readonly x = createElement("select", { "aria-label": "Horizontal axis" });
  private readonly y = createElement("select", { "aria-label": "Vertical axis" });
  private readonly action = createElement("select", { "aria-label": "Mapped action" });
  private readonly actionLabel = createElement("label", { class: "row" }, "Action", this.action);
  private readonly progress = createElement("span", { class: "hint progress", role: "status" });
  private readonly errorText = createElement("p", { class: "error", role: "alert" });
  private readonly content = createElement("div", { class: "content" });
  private query: InspectionQuery = {};
  private isLoading = false;

  constructor(
    private readonly run: LiveRun,
    private readonly environment: EnvInfo,
  ) {
    const createLabel = (text: string, control: HTMLElement) => createElement("label", { class: "row" }, text, control);
    const yLabel = createLabel("y", this.y);
    yLabel.hidden = environment.observation_labels.length < 2;
    const header = createElement(
      "header",
      { class: "row" },
      createElement("h2", {}, "Inspect"),
      createLabel("Step", this.step),
      this.slider,
      createLabel("Compare with", this.baseline),
      createLabel("x", this.x),
      yLabel,
      this.actionLabel,
      this.progress,
      createSymbolButton("×", "Close the inspection", () => this.root.close()),
    );
    this.root.append(header, this.errorText, this.content);
    for (const input of [this.step, this.baseline]) input.addEventListener("change", () => this.readSteps());
    this.slider.addEventListener("input", () => this.setQuery({ step: this.slider.valueAsNumber }));
    this.x.addEventListener("change", () => this.selectAxis("x", "y"));
    this.y.addEventListener("change", () => this.selectAxis("y", "x"));
    this.action.addEventListener("change", () => this.setQuery({ action: this.action.selectedIndex }));
    this.root.addEventListener("close", () => setUrlParameter(URL_PARAMETER, null));
    // A dialog can open only once it is on the page.
    queueMicrotask(() => this.openFromUrl());
  }

  /** Returns a button that opens the dialog at `getStep()`, by default the run's last step. */
  createButton(label = "Inspect…", getStep = (): number | null => null): HTMLButtonElement {
    return createButton(label, () => this.open(getStep() ?? this.getLastStep()), {
      class: "grow",
      title: "Show the agent's values, policy, transitions and layer norms at any step",
    });
  }

  /** Opens the dialog at `step`, compared with the last switch before it, or else with the untrained agent. */
  private open(step: number): void {
    const baseline = this.run.switches.findLast((switchStep) => switchStep < step) ?? (step > 0 ? 0 : null);
    this.show({ step, baseline });
  }

  private openFromUrl(): void {
    const entries = [...(getUrlParameter(URL_PARAMETER) ?? "").matchAll(/\b(step|baseline|x|y|action):(\d+)/g)];
    if (entries.length > 0 && this.root.isConnected)
      this.show(Object.fromEntries(entries.map(([, name, value]) => [name, Number(value)])));
  }

  private show(query: InspectionQuery): void {
    // Not in the constructor, since an image has tens of thousands of dimensions.
    if (this.x.length === 0) {
      const { observation_labels, action_size } = this.environment;
      for (const select of [this.x, this.y]) for (const label of observation_labels) select.add(new Option(label));
      for (let index = 0; index < action_size; index++) this.action.add(new Option(String(index)));
    }
    this.content.replaceChildren();
    this.root.showModal();
    this.setQuery(query);
  }

  private readSteps(): void {
    try {
      const baseline = this.baseline.value.trim() === "" ? null : parseCount("Compare with", this.baseline.value);
      this.setQuery({ step: parseCount("Step", this.step.value), baseline });
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      setText(this.errorText, error.message);
    }
  }

  /** Choosing the other axis's dimension swaps the two. */
  private selectAxis(axis: "x" | "y", other: "x" | "y"): void {
    const dimension = this[axis].selectedIndex;
    this.setQuery({ [axis]: dimension, ...(dimension === this.query[other] ? { [other]: this.query[axis] } : {}) });
  }

  private setQuery(changes: InspectionQuery): void {
    this.query = { ...this.query, ...changes };
    const { step, baseline } = this.query;
    this.step.value = step == null ? "" : formatCount(step);
    this.baseline.value = baseline == null ? "" : formatCount(baseline);
    this.slider.max = String(this.getLastStep());
    this.slider.value = String(step ?? this.slider.max);
    this.loadLatestQuery();
  }

  /** A failed run cannot be replayed through its last step. */
  private getLastStep(): number {
    return Math.max(this.run.step - (this.run.state?.status === "failed" ? 1 : 0), 0);
  }

  private getQueryEntries(): [string, string][] {
    return Object.entries(this.query).flatMap(([name, value]) => (value == null ? [] : [[name, String(value)]]));
  }

  /** Keeps one request in flight, so that dragging the slider does not queue a replay for each position. */
  private async loadLatestQuery(): Promise<void> {
    if (this.isLoading) return;
    const { query } = this;
    this.setLoading(true);
    try {
      const path = `${getRunPath(this.run.id)}/inspection?${new URLSearchParams(this.getQueryEntries())}`;
      this.render(await requestJson<Inspection>(path));
    } catch (error) {
      if (!(error instanceof CommandError)) throw error;
      this.content.replaceChildren();
      setText(this.errorText, error.message);
    } finally {
      this.setLoading(false);
    }
    if (!this.root.open) return;
    if (this.query !== query) this.loadLatestQuery();
    else this.saveQuery();
  }

  /** Keeps the dimensions that the server chose, so that they do not change with the step, and updates the URL. */
  private saveQuery(): void {
    if (this.content.hasChildNodes()) {
      const y = this.y.length > 1 ? this.y.selectedIndex : null;
      this.query = { ...this.query, x: this.x.selectedIndex, y };
    }
    const entries = this.getQueryEntries().map((entry) => entry.join(":"));
    setUrlParameter(URL_PARAMETER, entries.join());
  }

  private setLoading(isLoading: boolean): void {
    this.isLoading = isLoading;
    this.content.setAttribute("aria-busy", String(isLoading));
    setText(this.progress, isLoading ? "Replaying…" : "");
  }

  private render(inspection: Inspection): void {
    const { current, baseline, listed_dimensions, mismatch } = inspection;
    const labels = this.environment.observation_labels;
    this.x.selectedIndex = this.query.x ?? inspection.x.dimension;
    this.y.selectedIndex = this.query.y ?? inspection.y?.dimension ?? 0;
    this.action.selectedIndex = this.query.action ?? 0;
    this.actionLabel.hidden = current.maps.length < 2 || this.action.length < 2;
    const listedLabels = listed_dimensions.map((dimension) => labels[dimension] ?? "");
    const figures = current.maps.map((_, index) => createMapFigure(inspection, index, labels));
    const caption = createElement("p", { class: "hint" }, describeMaps(inspection, labels));
    const steps = baseline ? [current, baseline] : [current];
    const tables = [createLayerTable(inspection), ...steps.map((step) => createTransitionTable(step, listedLabels))];
    setText(this.errorText, mismatch === null ? "" : `${INEXACT_WARNING} Cause: ${mismatch}.`);
    const scrollTop = this.content.firstElementChild?.scrollTop ?? 0;
    const maps = createElement("div", { class: "maps" }, ...figures, caption);
    this.content.replaceChildren(maps, createElement("div", { class: "tables" }, ...tables));
    maps.scrollTop = scrollTop;
    for (const row of this.content.querySelectorAll<HTMLElement>("[aria-current]")) {
      const scroller = row.closest(".scroller") as HTMLElement;
      scroller.scrollTop = row.offsetTop - scroller.clientHeight / 2;
    }
  }
}

function describeMaps(inspection: Inspection, labels: string[]): string {
  const { x, y, listed_dimensions, fixed_observation, fixed_episode_step, current, notes } = inspection;
  const fixed = listed_dimensions.flatMap((dimension, index) =>
    dimension === x.dimension || dimension === y?.dimension
      ? []
      : `${labels[dimension]} ${formatValue(fixed_observation[index] as number)}`,
  );
  if (fixed.length > MAX_FIXED_VALUES_SHOWN) fixed.splice(MAX_FIXED_VALUES_SHOWN, fixed.length, "and so on");
  if (fixed_episode_step !== null) fixed.push(`episode step ${formatCount(fixed_episode_step)}`);
  const sentences = [
    "Dots are the states visited up to each step. Values are in scaled rewards.",
    fixed.length > 0
      ? `Other inputs are at their median up to step ${formatCount(current.step)}: ${fixed.join(", ")}.`
      : "",
    ...notes,
  ];
  return sentences.join(" ");
}
