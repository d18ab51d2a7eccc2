// The dialog that builds a command for the live run or for a fork.
// Its forms come from the Python models and from the run's catalog.

import { createButton, createElement, setPressed, setText } from "../dom";
import { formatCount, formatValue, InputError } from "../numbers";
import type { Form, Forms } from "../protocol";
import type { Command } from "../stream/command-queue";
import type { LiveRun } from "../stream/run";
import { createCommandForms } from "./catalog-forms";
import { CommandPage } from "./command-page";
import { readFields } from "./fields";
import { describeById, describeCommand, describeEvaluation, describeTrigger, formatCommandName } from "./formatting";
import { formatPreview } from "./preview";
import { TimingSelector } from "./timing";

const MAX_EVALUATIONS = 50;

/** The destination of the editor's command, and the labels that go with it. */
export interface CommandTarget {
  title: string;
  submitLabel: string;
  /** Unless `live`, the label of the timing option for a command that applies immediately. */
  immediateLabel: string;
  /** Whether the command goes to the page's run, so that its current values and step controls are shown. */
  live: boolean;
  /** Resolves to an error message, or to null on success. */
  submit(label: string, command: Command): Promise<string | null>;
}

export class CommandEditor {
  readonly root = createElement("dialog", { class: "editor commands", "aria-label": "Command editor" });
  private readonly title = createElement("h2");
  private readonly submitButton = createElement("button", { class: "primary" });
  private readonly errorText = createElement("p", { class: "error", role: "alert" });
  private readonly results = createElement("ol", { class: "results", "aria-label": "Evaluations" });
  private readonly preview = createElement("code", { class: "preview", role: "note", "aria-label": "Command to send" });
  private readonly tabs = createElement("nav", { "aria-label": "Commands" });
  private readonly pageContainer = createElement("div", { class: "pages" });
  private readonly timingSlot = createElement("div", { class: "timing-slot" });
  private readonly pages = new Map<string, { tab: HTMLElement; page: CommandPage }>();
  private timing: TimingSelector;
  /** Reverts the timing to its value outside the dialog. */
  private revertTiming = () => {};
  private selectedCommand = "reset";
  private target: CommandTarget | null = null;
  private isSending = false;

  /** `liveTiming` is the sidebar's control. The dialog borrows it for a command to the live run. */
  constructor(
    private readonly run: LiveRun,
    private readonly forms: Forms,
    private readonly liveTiming: TimingSelector,
  ) {
    this.timing = liveTiming;
    const close = createButton("Close", () => this.close());
    const form = createElement(
      "form",
      {},
      this.tabs,
      this.title,
      this.pageContainer,
      this.preview,
      this.errorText,
      createElement("footer", { class: "row" }, this.timingSlot, close, this.submitButton),
    );
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.send();
    });
    for (const type of ["input", "change", "click"]) form.addEventListener(type, () => this.updatePreview());
    // The "close" event is asynchronous, so the dialog may have been reopened since.
    this.root.addEventListener("close", () => this.root.open || this.close());
    this.root.append(form);
  }

  /** Opens the form of `command`. Every field has its default, so that no earlier choice is sent, or is in `values`. */
  open(target: CommandTarget, command = this.selectedCommand, values: Record<string, string> = {}): void {
    this.close();
    this.target = target;
    this.timing = target.live ? this.liveTiming : new TimingSelector();
    this.revertTiming = this.timing.saveSelection();
    this.timing.moveTo(this.timingSlot);
    setText(this.submitButton, target.submitLabel);
    this.createPages(target.live);
    this.root.showModal();
    this.selectCommand([command, "reset", "set", ...this.pages.keys()].find((name) => this.pages.has(name)) ?? command);
    this.pages.get(this.selectedCommand)?.tab.focus();
    for (const [name, value] of Object.entries(values)) this.page?.findField(name)?.fill(value);
    this.updatePreview();
  }

  /** Must be called when the run's log changes. */
  update(): void {
    if (!this.root.open || this.target === null) return;
    const { live, immediateLabel } = this.target;
    this.page?.update();
    if (!live) this.timing.setOptions([], this.run.profile?.detectsChanges ?? false, immediateLabel);
    this.updatePreview();
    this.results.hidden = !live || this.selectedCommand !== "evaluate";
    if (this.results.hidden) return;
    const rows = this.run.log.events.flatMap(({ step, evaluation }) => (evaluation ? [{ step, evaluation }] : []));
    this.results.replaceChildren(
      ...rows
        .slice(-MAX_EVALUATIONS)
        .reverse()
        .map(({ step, evaluation }) =>
          createElement(
            "li",
            {},
            createElement("b", {}, `Step ${formatCount(step)}, in ${evaluation.regime}: `),
            describeEvaluation(evaluation),
            createElement("small", {}, evaluation.returns.map(formatValue).join("  ")),
          ),
        ),
    );
  }

  private createPages(live: boolean): void {
    const { forms, run } = this;
    const addPage = (form: Form) => {
      const tab = createButton(formatCommandName(form.name), () => this.selectCommand(form.name));
      this.pages.set(form.name, { tab, page: new CommandPage(form, run, forms, live) });
      return tab;
    };
    const groups = {
      // A series has no episodes to evaluate.
      Intervene: forms.interventions.filter(({ name }) => name !== "evaluate" || !run.profile?.onSeries),
      "Edit state": run.profile ? createCommandForms(run.profile.catalog) : [],
      Steps: live ? forms.controls : [],
    };
    this.pages.clear();
    this.tabs.replaceChildren(
      ...Object.entries(groups)
        .map(([title, group]) => [title, group.filter(({ name }) => run.hasCommand(name))] as const)
        .filter(([, group]) => group.length > 0)
        .map(([title, group]) => createElement("div", {}, createElement("h3", {}, title), ...group.map(addPage))),
    );
  }

  private selectCommand(command: string): void {
    this.selectedCommand = command;
    setText(this.title, `${this.target?.title}: ${formatCommandName(command)}`);
    for (const [name, { tab }] of this.pages) setPressed(tab, name === command);
    this.pageContainer.replaceChildren(this.page?.root ?? "", this.results);
    this.timing.setPeriodic(this.page?.form.is_periodic ?? false);
    setText(this.errorText, "");
    this.update();
  }

  private get page(): CommandPage | undefined {
    return this.pages.get(this.selectedCommand)?.page;
  }

  /** May throw an `InputError`. */
  private readCommand(): Command {
    return { command: this.selectedCommand, ...readFields(this.page?.fields ?? []), ...this.timing.read() } as Command;
  }

  private updatePreview(): void {
    if (this.root.open)
      setText(
        this.preview,
        formatPreview(() => [this.readCommand()]),
      );
  }

  private close(): void {
    if (this.target === null) return;
    this.target = null;
    this.root.close();
    this.revertTiming();
    this.timing.setPeriodic(false);
    this.timing.moveTo();
  }

  private async send(): Promise<void> {
    const { target, timing, selectedCommand } = this;
    if (target === null || this.isSending) return;
    setText(this.errorText, "");
    this.isSending = true;
    try {
      const command = this.readCommand();
      const errorMessage = await target.submit(describeCommand(command, this.forms), command);
      if (errorMessage !== null) return setText(this.errorText, errorMessage);
      timing.clear();
      this.revertTiming = timing.saveSelection();
      if (selectedCommand !== "evaluate" || !target.live) this.close();
      this.updatePreview();
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      setText(this.errorText, error.message);
    } finally {
      this.isSending = false;
    }
  }
}

/** Returns the id and description of each pending command that another can follow, since its step is known. */
export function getAnchors({ log }: LiveRun, forms: Forms): [string, string][] {
  return describeById(
    log.pending.filter((command) => !describeTrigger(command)),
    forms,
  );
}
