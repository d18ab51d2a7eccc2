// Brings the latest switch of any run into view: on request, and when a new one would be a few pixels wide.

import { createButton } from "../dom";
import type { LiveRun } from "../stream/run";
import type { Viewport } from "./viewport";

// A return typically collapses and recovers within this range.
const [STEPS_BEFORE, STEPS_AFTER] = [10_000, 30_000];
const MAX_READABLE_STEPS = 100_000;

export class LastSwitchButtons {
  private readonly buttons: HTMLButtonElement[] = [];
  /** The first run's latest switch at the previous call of `revealNewSwitch`. */
  private seenStep: number | null = null;

  constructor(
    private readonly runs: LiveRun[],
    private readonly viewport: Viewport,
  ) {}

  createButton(): HTMLElement {
    return this.addButton("Last switch", "Zoom to single steps around the last switch", (step) =>
      this.viewport.zoomToStep(step),
    );
  }

  createRecoveryButton(): HTMLElement {
    return this.addButton("Recovery", "Show the steps before and after the last switch", (step) =>
      this.viewport.showAround(step, STEPS_BEFORE, STEPS_AFTER),
    );
  }

  update(): void {
    const hasNoSwitch = this.getSwitchSteps().length === 0;
    for (const button of this.buttons) if (button.disabled !== hasNoSwitch) button.disabled = hasNoSwitch;
  }

  /** Starts a long, growing view shortly before a switch that `run` has made since the page was opened. */
  revealNewSwitch({ log, switches, hello, profile }: LiveRun): void {
    if (profile === null || hello === null) return;
    const [step = -1, seenStep] = [switches.at(-1), this.seenStep];
    this.seenStep = step;
    if (seenStep === null || step <= seenStep || step < hello.run.step) return;
    const { mode, range } = this.viewport;
    if (step - range.start < MAX_READABLE_STEPS) return;
    // A command from a page has an id. Other switches may be part of a cycle, which must not keep moving the view.
    const isInteractive = log.events.some(
      ({ command, step: eventStep }) => eventStep === step && command.command === "switch_regime" && command.id,
    );
    const isIsolated = (switches.at(-2) ?? 0) < step / 2;
    if (mode.kind === "whole" ? isInteractive || isIsolated : mode.kind === "since" && isInteractive)
      this.viewport.showSince(step - STEPS_BEFORE);
  }

  private addButton(label: string, title: string, show: (step: number) => void): HTMLElement {
    const button = createButton(label, () => show(Math.max(...this.getSwitchSteps())), { title });
    this.buttons.push(button);
    this.update();
    return button;
  }

  private getSwitchSteps(): number[] {
    return this.runs.flatMap(({ switches, alignmentStep }) =>
      alignmentStep === null ? [] : switches.slice(-1).map((step) => step - alignmentStep),
    );
  }
}
