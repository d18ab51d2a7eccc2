// Selects the step of each run that is drawn at 0. The selection is stored in the URL, as `align=switch:2`.

import { createElement, createTextInput } from "../dom";
import { InputError, parseCount } from "../numbers";
import type { LiveRun } from "../stream/run";
import { getUrlParameter, setUrlParameter } from "../urls";

const PARAMETER = "align";

interface Rule {
  label: string;
  /** The label of the rule's numeric parameter, if it has one. */
  number?: string;
  getStep(run: LiveRun, n: number): number | undefined;
}

const RULES: Record<string, Rule> = {
  start: { label: "the start", getStep: () => 0 },
  step: { label: "step", number: "Step", getStep: (_, n) => n },
  fork: { label: "each run's fork", getStep: (run) => run.state?.origin?.step },
  switch: {
    label: "switch number",
    number: "Switch number",
    getStep: (run, n) => (run.log.skipped ? undefined : run.switches[n - 1]),
  },
  last: { label: "the last switch", getStep: (run) => run.switches.at(-1) },
};

export class AlignmentSelector {
  private readonly select = createElement("select", { class: "grow", "aria-label": "Align on" });
  private readonly input = createTextInput("Align on number", { class: "count", value: "1" });
  readonly root = createElement(
    "div",
    { class: "row" },
    createElement("span", {}, "Align on"),
    this.select,
    this.input,
  );
  private n = 1;

  constructor(
    private readonly runs: LiveRun[],
    private readonly onChange: () => void,
  ) {
    const [kind = "", n = "1"] = getUrlParameter(PARAMETER)?.split(":") ?? [];
    this.select.append(...Object.entries(RULES).map(([key, { label }]) => new Option(label, key, false, key === kind)));
    if (/^\d{1,12}$/.test(n)) [this.n, this.input.value] = [Number(n), n];
    this.input.hidden = !this.rule.number;
    this.input.addEventListener("input", () => this.input.setCustomValidity(""));
    this.root.addEventListener("change", () => this.handleChange());
  }

  /** Whether the runs are aligned on something other than their start. */
  get relative(): boolean {
    return this.select.value !== "start";
  }

  /** Aligns the runs. Returns whether any offset changed. */
  apply(): boolean {
    const steps = this.runs.map((run) => this.rule.getStep(run, this.n) ?? null);
    const moved = this.runs.some((run, i) => run.alignmentStep !== steps[i]);
    if (moved) for (const [i, run] of this.runs.entries()) run.alignOn(steps[i] ?? null);
    return moved;
  }

  private get rule(): Rule {
    return RULES[this.select.value] as Rule;
  }

  private handleChange(): void {
    const { number } = this.rule;
    this.input.hidden = !number;
    try {
      if (number) this.n = parseCount(number, this.input.value);
      if (this.select.value === "switch" && this.n === 0) throw new InputError("Switches are counted from 1");
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      this.input.setCustomValidity(error.message);
      this.input.reportValidity();
      return;
    }
    setUrlParameter(PARAMETER, number ? `${this.select.value}:${this.n}` : this.select.value);
    this.apply();
    this.onChange();
  }
}
