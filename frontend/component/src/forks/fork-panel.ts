// Forks the run at a selected step. It replaces the sidebar, so the charts can still be zoomed and clicked.

import type { CommandEditor } from "../commands/editor";
import { Field, readFields } from "../commands/fields";
import { describeEvent, describeTrigger, truncateSummary } from "../commands/formatting";
import { attachPreview } from "../commands/preview";
import { createGroup } from "../controls/group";
import { readPace, renderPaces } from "../controls/pace";
import { createButton, createElement, createSwatch, createSymbolButton, createTextInput, setText } from "../dom";
import { formatCount, InputError, parseCount } from "../numbers";
import type { ForkRequest, Form, RunDetail, WhatIf } from "../protocol";
import { type Command, CommandError } from "../stream/command-queue";
import { getActiveTraces, type Part, type RunProfile } from "../stream/profile";
import { requestJson } from "../stream/request";
import type { LiveRun } from "../stream/run";
import { getRegimeColor } from "../theme";
import { getComparePageUrl, getLivePageUrl, getRunPath } from "../urls";

const MAX_COMMANDS_SHOWN = 3;
const PARENT_PACE = "parent";

export class ForkPanel {
  readonly root = createElement("aside", { class: "sidebar fork", "aria-label": "What if", hidden: "" });
  /** The page can add buttons for other uses of the selected step. */
  readonly stepActions = createElement("span", { class: "row" });
  /** Null while the panel is closed. */
  step: number | null = null;
  private previous: number | null = null;
  private readonly input = createTextInput("Fork at step", { class: "count grow" });
  private readonly stepDescription = createElement("p", { class: "step-description" });
  private readonly earlier = createButton("← Switch", () => this.selectStep(this.findPreviousSwitch() ?? 0));
  private readonly later = createButton("Switch →", () => this.selectStep(this.findNextSwitch() ?? 0));
  private readonly resets = createElement("div", { class: "chips" });
  private renderedResetsKey = "";
  private readonly regimes = createElement("div", { class: "chips" });
  private readonly list = createElement("ol", { class: "draft", "aria-label": "Intervention" });
  private readonly draft = new Set<Command>();
  private readonly runDraft = this.createWhatIfButton("Run both", [], { class: "primary grow" });
  private readonly draftHint = createElement("p", { class: "hint" }, "The buttons below include these commands.");
  private readonly pace = createElement("select", { class: "grow", "aria-label": "Pace of the forks" });
  private opener: HTMLElement | null = null;
  private readonly options: Field[];
  private readonly actions = createElement("fieldset", { class: "controls" });
  private readonly errorText = createElement("p", { class: "error", role: "alert" });
  private readonly progress = createElement("p", { class: "hint", role: "status" });

  constructor(
    private readonly run: LiveRun,
    form: Form,
    editor: CommandEditor,
    private readonly redraw: () => void,
  ) {
    this.options = form.fields.map((field) => new Field(field));
    renderPaces(this.pace, null, run.hello?.run.environment.real_time_pace ?? null);
    this.pace.prepend(new Option("the same as this run", PARENT_PACE));
    this.pace.value = PARENT_PACE;
    this.earlier.title = "Go to the switch before this step";
    this.later.title = "Go to the switch after this step";
    const submit = async (label: string, command: Command) => {
      this.addToDraft(label, command);
      return null;
    };
    const openEditor = () =>
      editor.open({
        title: "What if",
        submitLabel: "Add to the what-if",
        immediateLabel: "at the fork",
        live: false,
        submit,
      });
    const forkOnly = createButton("Fork only", () => this.startFork(), {
      title: "Create one fork to control manually",
    });
    this.actions.append(
      createElement("p", { class: "hint" }, "Forks this step twice: with a change and without it."),
      createGroup(
        "Commands",
        this.list,
        createButton("+ Add a command", openEditor, { class: "dashed" }),
        createElement(
          "div",
          { class: "row" },
          this.runDraft,
          attachPreview(forkOnly, () => [...this.draft]),
        ),
        this.draftHint,
      ),
      createGroup("Reset", this.resets),
      createGroup("Switch to", this.regimes),
      createElement("details", {}, createElement("summary", {}, "Options"), ...this.options.map(({ root }) => root)),
    );
    const close = createSymbolButton("×", "Close the what-if", () => this.close());
    this.root.append(
      createElement(
        "div",
        { class: "row" },
        createElement("h2", { class: "grow" }, "What if…"),
        this.stepActions,
        close,
      ),
      createElement(
        "div",
        { class: "group" },
        createElement("label", { class: "row" }, "At step", this.input),
        createElement("div", { class: "row even" }, this.earlier, this.later),
        this.stepDescription,
        createElement("label", { class: "row" }, "Pace", this.pace),
      ),
      this.errorText,
      this.progress,
      this.actions,
    );
    this.input.addEventListener("input", () => this.handleInput());
    this.input.addEventListener("keydown", ({ key }) => {
      if (key === "Enter") this.submitStep();
    });
    // The back button can restore the page from the browser's cache in its busy state.
    addEventListener("pageshow", () => this.setBusy(false));
  }

  selectStep(step: number): void {
    if (this.run.displayStatus === "gone") return;
    this.previous = this.step;
    const isOpening = this.step === null;
    if (isOpening) this.opener = (this.root.getRootNode() as ShadowRoot).activeElement as HTMLElement | null;
    // A failed run cannot be forked at its last step, only before it.
    const last = this.run.state?.status === "failed" ? Math.max(this.run.step - 1, 0) : this.run.step;
    this.setStep(Math.min(step, last));
    if (isOpening) this.input.focus({ preventScroll: true });
  }

  undoSelection(): void {
    this.setStep(this.previous);
  }

  close(): void {
    const hadFocus = this.root.matches(":focus-within");
    this.setStep(null);
    if (hadFocus) this.opener?.focus({ preventScroll: true });
  }

  update(): void {
    const { step, run } = this;
    if (step === null) return;
    this.earlier.disabled = this.findPreviousSwitch() === undefined;
    this.later.disabled = this.findNextSwitch() === undefined;
    this.runDraft.disabled = this.draftHint.hidden = this.draft.size === 0;
    const eventsAtStep = run.log.events.filter((event) => event.step === step).slice(0, MAX_COMMANDS_SHOWN);
    const last = run.log.events.findLast((event) => event.step <= step && event.command.command === "switch_regime");
    let stepDescription = "Before any switch.";
    if (step > run.step) stepDescription = "The run has not reached this step.";
    else if (eventsAtStep.length > 0) stepDescription = `Just after: ${eventsAtStep.map(describeEvent).join("; ")}.`;
    else if (last) stepDescription = `${formatCount(step - last.step)} steps after: ${last.summary}.`;
    setText(this.stepDescription, stepDescription);
    if (run.profile) this.renderResets(getEffectiveResets(run.profile));
    for (const { name: regime, summary } of run.log.regimes.slice(this.regimes.childElementCount)) {
      const label = [createSwatch(getRegimeColor(run.getRegimeIndex(regime))), createElement("span", {}, regime)];
      const attributes = { title: truncateSummary(summary), "aria-label": `What if: switch to ${regime}` };
      this.regimes.append(this.createWhatIfButton(label, [{ command: "switch_regime", regime }], attributes));
    }
  }

  /** Creates a button that runs a what-if with the added commands and then `commands`. */
  private createWhatIfButton(
    label: string | HTMLElement[],
    commands: Command[],
    attributes: Record<string, string>,
  ): HTMLButtonElement {
    const getCommands = () => [...this.draft, ...commands];
    return attachPreview(
      createButton(label, () => this.startWhatIf(getCommands()), attributes),
      getCommands,
    );
  }

  private renderResets(resets: [string, Part[]][]): void {
    if (String(resets) === this.renderedResetsKey) return;
    this.renderedResetsKey = String(resets);
    const buttons = resets.map(([name, parts]) =>
      this.createWhatIfButton(name, [{ command: "reset", parts } as Command], {
        "aria-label": `What if: reset ${name}`,
      }),
    );
    this.resets.replaceChildren(...buttons);
  }

  private findPreviousSwitch = () => this.run.switches.findLast((step) => step < (this.step ?? 0));

  private findNextSwitch = () => this.run.switches.find((step) => step > (this.step ?? 0));

  private setStep(step: number | null): void {
    this.step = step;
    this.root.hidden = step === null;
    this.input.value = formatCount(step ?? 0);
    setText(this.errorText, "");
    this.update();
    this.redraw();
  }

  private handleInput(): void {
    try {
      this.step = parseCount("step", this.input.value);
    } catch (error) {
      // Incomplete input is not an error yet. It is parsed again before forking.
      if (!(error instanceof InputError)) throw error;
    }
    this.update();
    this.redraw();
  }

  private submitStep(): void {
    try {
      this.setStep(parseCount("step", this.input.value));
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      setText(this.errorText, error.message);
    }
  }

  private addToDraft(label: string, command: Command): void {
    const when = command.at == null ? describeTrigger(command) : `at step ${formatCount(command.at)}`;
    const remove = createSymbolButton("×", `Remove ${label}`, () => {
      this.draft.delete(command);
      item.remove();
      this.update();
    });
    const item = createElement(
      "li",
      { class: "row" },
      createElement("span", { class: "grow" }, `${label} ${when}`),
      remove,
    );
    this.draft.add(command);
    this.list.append(item);
    this.update();
  }

  private startWhatIf(commands: Command[]): void {
    this.postFork<WhatIf>("what-if", commands, ({ control, treated }) => getComparePageUrl([control.id, treated.id]));
  }

  private startFork(): void {
    this.postFork<RunDetail>("forks", [...this.draft], ({ id }) => getLivePageUrl(id));
  }

  private async postFork<Result>(
    endpoint: string,
    commands: Command[],
    getPageUrl: (result: Result) => string,
  ): Promise<void> {
    setText(this.errorText, "");
    try {
      const fork: ForkRequest = {
        ...readFields(this.options),
        step: parseCount("step", this.input.value),
        pace: this.pace.value === PARENT_PACE ? PARENT_PACE : readPace(this.pace),
        commands,
      };
      this.setBusy(true);
      location.assign(getPageUrl(await requestJson<Result>(`${getRunPath(this.run.id)}/${endpoint}`, fork)));
    } catch (error) {
      if (!(error instanceof InputError || error instanceof CommandError)) throw error;
      this.setBusy(false);
      setText(this.errorText, error.message);
    }
  }

  private setBusy(busy: boolean): void {
    this.actions.disabled = busy;
    setText(this.progress, busy ? "Restoring the state at this step…" : "");
  }
}

/** Returns the resets that affect this run's learning. Any other would give two identical forks. */
function getEffectiveResets(profile: RunProfile): [string, Part[]][] {
  const { features, config, parts, optimizers } = profile;
  const candidates: [Part, boolean][] = [
    ["obs_stats", config.normalize_observations],
    // The error scale is stored in this part too.
    ["reward_stats", config.scale_rewards || features.includes("error_scale")],
    ["optimizer", optimizers.some(({ has_statistics }) => has_statistics)],
    ["actor", parts.includes("actor")],
    ["critic", true],
  ];
  const single = candidates.map(([part, isEffective]): [string, Part[]] => [part, isEffective ? [part] : []]);
  return [["traces", getActiveTraces(profile)] as [string, Part[]], ...single].filter(
    ([, resetParts]) => resetParts.length > 0,
  );
}
