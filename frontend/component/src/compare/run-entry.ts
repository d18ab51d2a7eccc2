// A compared run in the sidebar: its state, its lineage, and its differences from the other runs.

import type { Viewport } from "../charts/viewport";
import { describeEvent } from "../commands/formatting";
import { AgentSummary } from "../controls/agent-summary";
import { createLogEntry } from "../controls/command-log";
import { describeOrigin } from "../controls/origin";
import { StatusView } from "../controls/status";
import { createElement, createSymbolButton, setText } from "../dom";
import { formatCount } from "../numbers";
import type { RunComparison } from "../protocol";
import type { LiveRun } from "../stream/run";
import { markTemporarySettings } from "../stream/temporary-settings";
import { getRunLetter, getSeriesCssColor } from "../theme";
import { getLivePageUrl } from "../urls";
import { RepeatButton } from "./repeat";
import { ReplicaView } from "./replicas";

export class RunEntry {
  readonly root: HTMLElement;
  private readonly status: StatusView;
  private readonly agentSummary: AgentSummary;
  private readonly alignment = createElement("p", { class: "hint" });
  private readonly differences = createElement("div", { class: "differences" });
  readonly replicas: ReplicaView;
  private readonly repeat: RepeatButton;
  private renderedKey = "";

  constructor(
    private readonly run: LiveRun,
    all: LiveRun[],
    index: number,
    private readonly viewport: Viewport,
    remove: () => void,
    redraw: () => void,
  ) {
    const letter = getRunLetter(index);
    const open = createElement("a", { href: getLivePageUrl(run.id), "aria-label": `Open ${letter}` }, "Open");
    this.status = new StatusView(run, open, createSymbolButton("×", `Remove ${letter}`, remove));
    this.status.root.firstElementChild?.prepend(createElement("b", { class: "letter" }, letter));
    this.agentSummary = new AgentSummary(run, false);
    this.replicas = new ReplicaView(run, all, redraw);
    this.repeat = new RepeatButton(run, all);
    const children = [this.status.root, this.agentSummary.root, this.status.notice, this.alignment, this.differences];
    children.push(this.replicas.root);
    this.root = createElement("li", { class: "entry", "aria-label": `Run ${letter}` }, ...children, this.repeat.root);
    this.root.style.setProperty("--run", getSeriesCssColor(index));
  }

  update(relative: boolean): void {
    const { alignmentStep } = this.run;
    this.status.update();
    this.agentSummary.update();
    this.replicas.update();
    this.repeat.update();
    const note =
      alignmentStep === null
        ? "Not drawn: it has no step to align on."
        : `0 on the charts is step ${formatCount(alignmentStep)}.`;
    setText(this.alignment, relative ? note : "");
  }

  /** Shows this run's part of a comparison. `getName` returns the display name of an ancestor. */
  showDifferences({ runs, ancestors, fields, events }: RunComparison, getName: (id: string) => string): void {
    const i = runs.findIndex(({ id }) => id === this.run.id);
    const [lineage, commands] = [ancestors[i] ?? [], events[i] ?? []];
    const values = Object.entries(fields).map(([name, runValues]) => `${name} = ${runValues[i]}`);
    const key = JSON.stringify([lineage, values, commands]);
    if (i < 0 || key === this.renderedKey) return;
    this.renderedKey = key;
    const createZoomHandler = (step: number) => () => this.viewport.zoomToStep(step - (this.run.alignmentStep ?? 0));
    const log = markTemporarySettings(commands).map((event) =>
      createLogEntry(event.step, describeEvent(event), createZoomHandler(event.step)),
    );
    this.differences.replaceChildren(
      ...lineage.map((origin) => createElement("p", {}, describeOrigin(origin, getName(origin.parent)))),
      ...values.map((text) => createElement("p", { class: "setting", title: text }, text)),
      createElement("ol", { class: "log", "aria-label": "Commands that not all runs had" }, ...log),
    );
  }
}
