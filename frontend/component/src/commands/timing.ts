// Selects when a command takes effect: immediately, at a step, or after a trigger or another command.

import { createElement, createTextInput } from "../dom";
import { InputError, parseCount } from "../numbers";
import type { Command } from "../stream/command-queue";
import { TRIGGERS } from "./formatting";

type Timing = Pick<Command, "at" | "after" | "when" | "delay" | "repeat"> & { every?: number };

const [AFTER, EVERY] = ["after:", "every:"];
const [WHEN, WHENEVER] = ["when", "whenever"];

export class TimingSelector {
  private readonly selection = createElement("select", { class: "grow", "aria-label": "When" });
  private readonly steps = createTextInput("When, in steps", { class: "count" });
  private readonly formula = createTextInput("When, formula", {
    class: "formula-input",
    placeholder: "such as abs(td_error) > 5",
    spellcheck: "false",
  });
  private readonly period = createTextInput("Every, in steps", { class: "count", placeholder: "once" });
  private readonly periodLabel = createElement(
    "label",
    { class: "row", hidden: "", title: "Take effect again every this many steps, until cancelled" },
    "Every",
    this.period,
  );
  private readonly immediateOption = new Option("", "");
  private readonly pendingGroup = createElement("optgroup", { label: "After a pending command" });
  private readonly control = createElement(
    "div",
    { class: "row timing" },
    createElement("span", {}, "When"),
    this.selection,
    this.steps,
    this.periodLabel,
    this.formula,
  );
  readonly root = createElement("div", { class: "timing-slot" }, this.control);
  private renderedKey = "";

  constructor() {
    this.selection.append(
      this.immediateOption,
      new Option("at step", "at"),
      ...[...TRIGGERS].flatMap(([trigger, name]) => [
        new Option(`after next ${name}`, AFTER + trigger),
        new Option(`after every ${name}`, EVERY + trigger),
      ]),
      new Option("when a formula is true", WHEN),
      new Option("whenever a formula is true", WHENEVER),
      this.pendingGroup,
    );
    // An arrow key changes a closed select at each option, and must be able to continue to the next.
    let usesKeyboard = false;
    for (const type of ["keydown", "pointerdown"])
      this.selection.addEventListener(type, () => {
        usesKeyboard = type === "keydown";
      });
    this.selection.addEventListener("change", () => {
      const { placeholder } = this.steps;
      this.updateView();
      // A step must not become a delay, nor a delay a step.
      if (this.steps.placeholder !== placeholder) this.steps.value = "";
      if (!usesKeyboard) (this.formula.hidden ? this.steps : this.formula).focus();
    });
    this.setOptions([], false);
  }

  get isImmediate(): boolean {
    return this.selection.value === "";
  }

  /** Displays the control in `container`, or else in `root`. */
  moveTo(container: HTMLElement = this.root): void {
    container.replaceChildren(this.control);
  }

  removeFormulaOptions(): void {
    for (const option of [...this.selection.options]) if ([WHEN, WHENEVER].includes(option.value)) option.remove();
  }

  /** Shows or hides the field `every`, which only some commands have. */
  setPeriodic(isPeriodic: boolean): void {
    this.periodLabel.hidden = !isPeriodic;
    this.period.value = "";
  }

  /** `anchors` holds the id and description of each pending command that another can follow. */
  setOptions(anchors: [string, string][], detectsChanges: boolean, immediateLabel = "immediately"): void {
    // Replacing the options of an open select would close it.
    const key = JSON.stringify([anchors, detectsChanges, immediateLabel]);
    if (key === this.renderedKey) return;
    this.renderedKey = key;
    for (const option of this.selection.querySelectorAll<HTMLOptionElement>(":scope > [value$=':detection']"))
      option.hidden = option.disabled = !detectsChanges;
    const { value } = this.selection;
    const options = anchors.map(([id, text]) => new Option(`after ${text}`, AFTER + id));
    // The selected option is kept even if its command has since taken effect.
    const [selectedOption] = [...this.pendingGroup.children].filter(
      (option) => option === this.selection.selectedOptions[0],
    );
    this.pendingGroup.replaceChildren(
      ...(selectedOption && !options.some((option) => option.value === value) ? [selectedOption] : []),
      ...options,
    );
    this.pendingGroup.hidden = this.pendingGroup.childElementCount === 0;
    this.immediateOption.text = immediateLabel;
    this.selection.value = value;
    this.updateView();
  }

  /** Returns the timing fields that differ from their defaults. May throw an `InputError`. */
  read(): Timing {
    const period = this.period.value.trim();
    return { ...this.readStart(), ...(period !== "" && { every: parseCount("every", period) }) };
  }

  /** Returns a function that restores the current selection. */
  saveSelection(): () => void {
    const values = this.inputs.map(({ value }) => value);
    return () => this.setValues(values);
  }

  clear(): void {
    this.setValues([]);
  }

  private get inputs(): (HTMLInputElement | HTMLSelectElement)[] {
    return [this.selection, this.steps, this.formula, this.period];
  }

  private readStart(): Timing {
    const [selection, text] = [this.selection.value, this.steps.value];
    if (selection === "") return {};
    if (selection === "at") return { at: parseCount("at", text) };
    const delay = text.trim() === "" ? 0 : parseCount("delay", text);
    const repeat = selection === WHENEVER || selection.startsWith(EVERY);
    const trigger = this.formula.hidden
      ? { after: selection.slice(selection.indexOf(":") + 1) }
      : { when: this.formula.value.trim() };
    if (trigger.when === "") throw new InputError("when: expected a formula over signals, such as abs(td_error) > 5");
    return { ...trigger, ...(delay > 0 && { delay }), ...(repeat && { repeat }) };
  }

  private setValues(values: string[]): void {
    for (const [index, input] of this.inputs.entries()) input.value = values[index] ?? "";
    // The option of a pending command may have been removed.
    if (this.selection.selectedIndex < 0) this.selection.value = "";
    this.updateView();
  }

  private updateView(): void {
    const { value } = this.selection;
    this.steps.hidden = value === "";
    this.formula.hidden = value !== WHEN && value !== WHENEVER;
    this.steps.placeholder = value === "at" ? "step" : "+ 0 steps";
    this.control.classList.toggle("active", value !== "");
  }
}
