// Controls for pause, resume, pace, advance and extend.

import { attachPreview } from "../commands/preview";
import { createButton, createElement, createFieldset, createTextInput, setText } from "../dom";
import { parseCount } from "../numbers";
import type { Command } from "../stream/command-queue";
import type { LiveRun } from "../stream/run";
import type { CommandSender } from "./command-sender";
import { createGroup } from "./group";
import { formatPace, readPace, renderPaces } from "./pace";

/** Resume, Advance and Extend ignore the selected timing, since a run that is not stepping never reaches it. */
export class StepControls {
  readonly root: HTMLElement;
  private readonly toggle: HTMLButtonElement;
  private readonly pace = createElement("select", { "aria-label": "Pace" });
  private readonly advance = createFieldset(
    ...this.createCountControl("advance", "Advance", "1", "Run this many steps, then pause"),
  );
  private readonly extend = this.createCountControl("extend", "Extend", "1M", "Add this many steps to the budget");
  private shownPace: number | null | undefined;

  constructor(
    private readonly runs: LiveRun[],
    private readonly sender: CommandSender,
    title: string,
  ) {
    const [createPause, createResume] = [(): Command => ({ command: "pause" }), (): Command => ({ command: "resume" })];
    this.toggle = attachPreview(
      createButton("Pause", () =>
        this.paused ? sender.sendNow("Resume", createResume) : sender.send("Pause", createPause),
      ),
      () => [this.paused ? createResume() : sender.addTiming(createPause())],
    );
    this.pace.addEventListener("change", async () => {
      const pace = readPace(this.pace);
      await sender.send(`Pace: ${formatPace(pace, this.realTimePace)}`, () => ({ command: "set_pace", pace }));
      // If the command was rejected or scheduled, the run still has its previous pace.
      this.shownPace = undefined;
    });
    this.root = createGroup(
      title,
      createElement("div", { class: "step-controls" }, this.toggle, this.pace, this.advance, ...this.extend),
    );
  }

  update(): void {
    const connected = this.runs.filter(({ state }) => state !== null);
    const state = (connected.find(({ acceptsCommands }) => acceptsCommands) ?? connected[0])?.state;
    if (!state) return;
    for (const control of this.extend) control.hidden = !connected.some((run) => run.hasCommand("extend"));
    setText(this.toggle, this.paused ? "Resume" : "Pause");
    this.toggle.classList.toggle("primary", this.paused);
    // A finished run would not show that it is paused, and would then not continue when extended.
    this.toggle.disabled = this.advance.disabled = !connected.some(
      (run) => run.acceptsCommands && (run.state?.status === "running" || run.state?.status === "paused"),
    );
    if (state.pace === this.shownPace) return;
    this.shownPace = state.pace;
    renderPaces(this.pace, state.pace, this.realTimePace);
  }

  private get paused(): boolean {
    const statuses = this.runs.map(({ state, acceptsCommands }) => acceptsCommands && state?.status);
    return statuses.includes("paused") && !statuses.includes("running");
  }

  private get realTimePace(): number | null {
    return this.runs[0]?.hello?.run.environment.real_time_pace ?? null;
  }

  private createCountControl(
    command: "advance" | "extend",
    label: string,
    value: string,
    title: string,
  ): HTMLElement[] {
    const input = createTextInput(`Steps to ${command}`, { value, title: `Steps to ${command}` });
    const createCommand = (): Command => ({ command, steps: parseCount("steps", input.value) });
    const sendCommand = () => this.sender.sendNow(label, createCommand);
    input.addEventListener("keydown", ({ key }) => {
      if (key === "Enter") sendCommand();
    });
    return [attachPreview(createButton(label, sendCommand, { title }), () => [createCommand()]), input];
  }
}
