// A button for each regime, and one that opens the editor.

import { describeTrigger, truncateSummary } from "../commands/formatting";
import { attachPreview } from "../commands/preview";
import { createButton, createElement, createSwatch, setPressed, setText } from "../dom";
import type { Command } from "../stream/command-queue";
import type { LiveRun } from "../stream/run";
import { getRegimeColor } from "../theme";
import type { CommandSender } from "./command-sender";
import { createGroup } from "./group";

export class RegimeButtons {
  readonly root: HTMLElement;
  private readonly buttons = new Map<string, HTMLElement>();
  private readonly custom: HTMLElement;
  private readonly summary = createElement("p", { class: "summary" });
  private reportedRegime: string | undefined;
  /** The target of a switch that the run's state does not show yet. */
  private requestedRegime: string | null = null;

  constructor(
    private readonly run: LiveRun,
    private readonly sender: CommandSender,
    openEditor: () => void,
  ) {
    this.custom = createButton("+ Custom", openEditor, { class: "dashed", title: "Define a custom regime" });
    this.root = createGroup("Regime", this.summary, createElement("div", { class: "chips" }, this.custom));
    this.root.classList.add("regimes");
  }

  update(): void {
    const regime = this.run.state?.regime;
    if (regime !== this.reportedRegime || regime === this.requestedRegime) this.requestedRegime = null;
    this.reportedRegime = regime;
    this.run.log.regimes.forEach(({ name, summary }, index) => {
      setPressed(this.buttons.get(name) ?? this.addButton(name, summary, index), name === regime);
      if (name === regime) setText(this.summary, truncateSummary(summary));
    });
  }

  private addButton(regime: string, summary: string, index: number): HTMLElement {
    const label = [createSwatch(getRegimeColor(index)), createElement("span", {}, regime)];
    const chip = createButton(label, () => this.selectRegime(regime), { title: truncateSummary(summary) });
    attachPreview(chip, () =>
      [this.createCommand(regime) ?? []].flat().map((command) => this.sender.addTiming(command)),
    );
    chip.style.setProperty("--accent", getRegimeColor(index));
    this.custom.before(chip);
    this.buttons.set(regime, chip);
    return chip;
  }

  private async selectRegime(regime: string): Promise<void> {
    const command = this.createCommand(regime);
    if (command === null) return this.sender.showNote(regime, "is already the active regime");
    if (this.sender.timing.isImmediate) this.requestedRegime = regime;
    const label = command.command === "cancel" ? `Stay in ${regime}` : `Switch to ${regime}`;
    if ((await this.sender.send(label, () => command)) !== null) this.requestedRegime = null;
  }

  /**
   * Returns the command that puts the run in `regime`, or null if none is needed. A switch to the active regime is
   * avoided, because it would trigger the commands that wait for the next switch.
   */
  private createCommand(regime: string): Command | null {
    const { log, state, step } = this.run;
    const switchCommand: Command = { command: "switch_regime", regime };
    if (regime !== (this.requestedRegime ?? state?.regime) || !this.sender.timing.isImmediate) return switchCommand;
    const cycle = log.pending.find(
      (pending) => pending.command === "cycle_regimes" && !describeTrigger(pending) && (pending.at ?? 0) <= step,
    );
    if (cycle) {
      const hasWaitingCommand = log.pending.some(({ after }) => after === "switch_regime");
      return hasWaitingCommand && cycle.id ? { command: "cancel", target: cycle.id } : switchCommand;
    }
    const last = log.events.findLast(({ command }) => command.command === "switch_regime");
    const isDrifting = last?.command.command === "switch_regime" && step < last.step + last.command.over;
    return isDrifting ? switchCommand : null;
  }
}
