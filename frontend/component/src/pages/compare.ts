// Several runs on shared axes, one colour each.

import { createComparisonCatalog } from "../charts/catalog";
import { createRunCurveSource } from "../charts/curves";
import type { Figure } from "../charts/figure";
import { LaneFigure } from "../charts/lane-figure";
import { LastSwitchButtons } from "../charts/last-switch";
import { HIDDEN_PARAMETER } from "../charts/legend";
import { LineFigure } from "../charts/line-figure";
import { PanelGrid } from "../charts/panel-grid";
import type { Panel } from "../charts/panels";
import { Toolbar } from "../charts/toolbar";
import { AlignmentSelector } from "../compare/alignment";
import { RunEntry } from "../compare/run-entry";
import { CommandSender } from "../controls/command-sender";
import { StepControls } from "../controls/step-controls";
import { createButton, createElement, createFieldset, setPressed, setText } from "../dom";
import type { RunComparison, RunState, SignalInfo } from "../protocol";
import { CommandError } from "../stream/command-queue";
import { requestJson } from "../stream/request";
import { getRunLetter } from "../theme";
import { getComparePageUrl, getComparisonPath, RUNS_PATH } from "../urls";
import type { Page, PageContext } from "./page";

// Context shown before a fork step.
const STEPS_BEFORE_FORK = 5_000;
const REQUEST_INTERVAL_MS = 1_000;

export class ComparePage implements Page {
  readonly children: HTMLElement[];
  readonly grid: PanelGrid;
  private readonly entries: RunEntry[];
  private readonly alignment: AlignmentSelector;
  private readonly lastSwitch: LastSwitchButtons;
  private readonly stepControls: StepControls;
  private readonly commandFieldsets: HTMLFieldSetElement;
  private readonly toolbar: Toolbar;
  private readonly picker = createElement("select", { "aria-label": "Add a run" }, new Option("Add a run", ""));
  private readonly errorText = createElement("p", { class: "error", role: "alert" });
  private readonly sinceForkButton = createButton("Since fork", () => this.showFork(), {
    title: "Show the steps from just before the first fork",
  });
  private readonly aroundZeroButton = createButton("Around 0", () => this.context.viewport.zoomToStep(0), {
    title: "Zoom to single steps around the alignment point",
  });
  private names = new Map<string, string>();
  private differencesAreStale = true;
  private nextRequestTime = 0;
  private isInitialized = false;

  constructor(private readonly context: PageContext) {
    const { mount, runs, viewport, redraw } = context;
    const sender = new CommandSender(runs);
    this.alignment = new AlignmentSelector(runs, () => viewport.showAll());
    this.stepControls = new StepControls(runs, sender, "Steps of all runs");
    const createRemoveHandler = (id: string) => () => this.openComparison(mount.runs.filter((other) => other !== id));
    this.entries = runs.map(
      (run, index) => new RunEntry(run, runs, index, viewport, createRemoveHandler(run.id), redraw),
    );
    this.picker.hidden = runs.length >= mount.max_runs;
    this.picker.addEventListener("change", () => this.openComparison([...mount.runs, this.picker.value]));
    this.lastSwitch = new LastSwitchButtons(runs, viewport);
    this.grid = new PanelGrid(runs, { createFigure: this.createFigure }, viewport, redraw);
    this.commandFieldsets = createFieldset(this.stepControls.root, sender.timing.root);
    this.toolbar = new Toolbar(
      viewport,
      [this.sinceForkButton, this.aroundZeroButton, this.lastSwitch.createRecoveryButton()],
      "Drag to zoom",
      this.grid.picker,
    );
    const list = createElement("ol", { "aria-label": "Compared runs" }, ...this.entries.map(({ root }) => root));
    const sidebar = createElement(
      "aside",
      { class: "sidebar" },
      createElement("div", { class: "controls entries" }, list, this.errorText, this.picker),
      createElement("div", { class: "history" }, sender.replies),
      createElement("div", { class: "controls shared" }, this.alignment.root, this.commandFieldsets),
    );
    this.children = [
      sidebar,
      createElement("main", {}, createElement("div", { class: "bar" }, this.toolbar.root), this.grid.root),
    ];
  }

  update(logChanged: boolean): void {
    const { runs, viewport } = this.context;
    const { relative } = this.alignment;
    if (this.alignment.apply()) viewport.refresh();
    for (const entry of this.entries) entry.update(relative);
    this.stepControls.update();
    this.commandFieldsets.disabled = !runs.some(({ acceptsCommands }) => acceptsCommands);
    if (logChanged) this.grid.setCatalog(createComparisonCatalog(runs.map(({ profile }) => profile)));
    this.toolbar.update();
    this.lastSwitch.update();
    setPressed(this.sinceForkButton, viewport.mode.kind === "since");
    this.aroundZeroButton.hidden = !relative;
    this.sinceForkButton.hidden = this.getForkSteps().length === 0;
    if (!this.isInitialized && runs.every(({ hello, displayStatus }) => hello !== null || displayStatus === "gone")) {
      this.isInitialized = true;
      // The history shared with the parent can be far longer than the part that differs.
      if (!relative && !this.sinceForkButton.hidden && viewport.startsWithDefault && viewport.mode.kind === "whole")
        this.showFork();
    }
    this.differencesAreStale ||= logChanged;
    if (this.isInitialized && this.differencesAreStale && performance.now() >= this.nextRequestTime)
      this.loadDifferences();
  }

  destroy(): void {
    for (const { replicas } of this.entries) replicas.destroy();
  }

  private getForkSteps(): number[] {
    return this.context.runs.flatMap(({ state, alignmentStep }) =>
      state?.origin && alignmentStep !== null ? state.origin.step - alignmentStep : [],
    );
  }

  private showFork(): void {
    this.context.viewport.showSince(Math.min(...this.getForkSteps()) - STEPS_BEFORE_FORK);
  }

  private openComparison(ids: string[]): void {
    const parameters = new URLSearchParams(location.search);
    parameters.delete("run");
    // Hidden curves are identified by their runs' letters, which a removal changes.
    if (ids.length < this.context.runs.length) parameters.delete(HIDDEN_PARAMETER);
    location.assign(`${getComparePageUrl(ids)}${parameters.size ? `&${parameters}` : ""}`);
  }

  private async loadDifferences(): Promise<void> {
    [this.differencesAreStale, this.nextRequestTime] = [false, Number.POSITIVE_INFINITY];
    const ids = this.context.runs.filter(({ displayStatus }) => displayStatus !== "gone").map(({ id }) => id);
    try {
      if (this.names.size === 0) this.populateRunPicker(await requestJson<RunState[]>(RUNS_PATH));
      const comparison = await requestJson<RunComparison>(getComparisonPath(ids));
      for (const entry of this.entries)
        entry.showDifferences(comparison, (id) => this.names.get(id) ?? "a deleted run");
      setText(this.errorText, "");
    } catch (error) {
      if (!(error instanceof CommandError)) throw error;
      // A reconnection resends the log, which triggers a retry.
      setText(this.errorText, `Could not load the runs' differences: ${error.message}`);
    } finally {
      this.nextRequestTime = performance.now() + REQUEST_INTERVAL_MS;
    }
  }

  private populateRunPicker(all: RunState[]): void {
    const compared = this.context.mount.runs;
    const getName = ({ id, title }: RunState) => (compared.includes(id) ? getRunLetter(compared.indexOf(id)) : title);
    this.names = new Map(all.map((run) => [run.id, getName(run)]));
    const others = all.filter(({ id }) => !compared.includes(id));
    this.picker.append(
      ...others.map(
        ({ id, title, parent_title }) => new Option(parent_title ? `${title} · fork of ${parent_title}` : title, id),
      ),
    );
  }

  private createFigure = (panel: Panel, signals: SignalInfo[]): { figure: Figure; tools: HTMLElement[] } => {
    const { runs, redraw } = this.context;
    const [signal] = signals;
    if (signal === undefined) return { figure: new LaneFigure(), tools: [] };
    const sampled = runs.some(({ hello }) => hello?.samples.some(({ name }) => name === signal.name));
    const getRunCurves = createRunCurveSource(panel, signal, sampled, runs);
    const curves = () => {
      // Several what-ifs can share one control.
      const bands = this.entries.flatMap(({ replicas }) => replicas.getCurves(signal.name));
      return [...getRunCurves(), ...new Map(bands.map((band) => [band.id, band])).values()];
    };
    return {
      figure: new LineFigure(panel, signals, curves, redraw),
      tools: panel.transient ? [this.lastSwitch.createButton()] : [],
    };
  };
}
