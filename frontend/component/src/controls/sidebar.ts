// The sidebar of controls next to a live run's charts.

import type { Viewport } from "../charts/viewport";
import { getAnchors } from "../commands/editor";
import { createElement, createFieldset } from "../dom";
import type { Forms, HelloMessage } from "../protocol";
import type { LiveRun } from "../stream/run";
import { ActionButtons } from "./actions";
import { CommandLog } from "./command-log";
import type { CommandSender } from "./command-sender";
import { createGroup } from "./group";
import { RegimeEditor } from "./regime-editor";
import { RegimeButtons } from "./regimes";
import { StepControls } from "./step-controls";
import { TraceButtons } from "./traces";

export class Sidebar {
  readonly root: HTMLElement;
  private readonly regimes: RegimeButtons;
  private readonly stepControls: StepControls;
  private readonly traces: TraceButtons;
  private readonly actionButtons: ActionButtons;
  private readonly regimeFieldset: HTMLFieldSetElement;
  private readonly traceFieldset: HTMLFieldSetElement;
  private readonly commandFieldsets: HTMLFieldSetElement[];
  private readonly log: CommandLog;

  constructor(
    private readonly run: LiveRun,
    hello: HelloMessage,
    private readonly forms: Forms,
    viewport: Viewport,
    private readonly sender: CommandSender,
    { top, actions }: { top: HTMLElement[]; actions: HTMLElement[] },
  ) {
    const editor = new RegimeEditor(run, sender, forms.shifts, hello);
    this.regimes = new RegimeButtons(run, sender, () => editor.open());
    this.stepControls = new StepControls([run], sender, "Steps");
    this.log = new CommandLog(viewport, sender, forms);
    this.traces = new TraceButtons(sender);
    this.regimeFieldset = createFieldset(this.regimes.root);
    this.traceFieldset = createFieldset(this.traces.root);
    this.actionButtons = new ActionButtons(sender);
    const steps = createFieldset(this.stepControls.root, sender.timing.root);
    this.commandFieldsets = [this.regimeFieldset, this.traceFieldset, steps, this.actionButtons.root];
    this.root = createElement(
      "aside",
      { class: "sidebar live" },
      ...top,
      steps,
      this.regimeFieldset,
      this.traceFieldset,
      this.actionButtons.root,
      createElement("div", { class: "row dialog-buttons" }, ...actions),
      createGroup("Commands", createElement("div", { class: "history" }, sender.replies, this.log.root)),
      editor.root,
    );
  }

  update(logChanged: boolean): void {
    this.regimes.update();
    this.stepControls.update();
    const { acceptsCommands, profile } = this.run;
    for (const controls of this.commandFieldsets) controls.disabled = !acceptsCommands;
    this.log.setPendingVisible(acceptsCommands);
    if (!logChanged) return;
    if (profile) this.traces.update(profile);
    this.regimeFieldset.hidden = !this.run.hasCommand("switch_regime");
    this.traceFieldset.hidden = !this.run.hasCommand("reset");
    this.actionButtons.update(profile?.attachment?.actions ?? []);
    if (this.run.state?.attached) this.sender.timing.removeFormulaOptions();
    this.log.update(this.run.log);
    this.sender.timing.setOptions(getAnchors(this.run, this.forms), profile?.detectsChanges ?? false);
  }
}
