// The settings of the next diagnosis: its step, horizon and replicas, and the user's own candidates.

import type { CommandEditor } from "../commands/editor";
import { createButton, createElement, createSymbolButton, createTextInput } from "../dom";
import { formatCount, parseCount } from "../numbers";
import type { Diagnosis, DiagnosisRequestInput } from "../protocol";
import type { Command } from "../stream/command-queue";
import type { LiveRun } from "../stream/run";

export class RequestForm {
  private readonly inputs = {
    step: createTextInput("Diagnosed step", { class: "count", placeholder: "now" }),
    horizon: createTextInput("Horizon", { class: "count", placeholder: "10,000" }),
    replicas: createTextInput("Replicas", { class: "count replicas", placeholder: "24" }),
  };
  private readonly submitButton = createElement("button", {}, "Run");
  private readonly nowButton: HTMLButtonElement;
  private readonly switchButton: HTMLButtonElement;
  private readonly candidates = new Set<Command>();
  readonly candidateList = createElement("ul", { class: "candidates", "aria-label": "Your candidates" });
  readonly root: HTMLElement;

  constructor(
    private readonly run: LiveRun,
    editor: CommandEditor,
    onSubmit: () => void,
  ) {
    const submitAt = (step: number | null) => {
      this.setStep(step);
      onSubmit();
    };
    this.nowButton = createButton("Now", () => submitAt(null), { title: "Diagnose the run's latest step" });
    this.switchButton = createButton("At last switch", () => submitAt(run.switches.at(-1) ?? 0), {
      title: "Diagnose the moment of the last regime switch",
    });
    const submit = async (label: string, command: Command) => this.addCandidate(label, command);
    const target = { title: "Candidate", submitLabel: "Add", immediateLabel: "at the step", live: false, submit };
    const createLabel = (text: string, input: HTMLElement, title: string) =>
      createElement("label", { class: "row", title }, text, input);
    const { step, horizon, replicas } = this.inputs;
    this.root = createElement(
      "form",
      { class: "row grow" },
      createLabel("Step", step, "The moment to diagnose"),
      createLabel("Horizon", horizon, "The steps over which each replica is measured"),
      createLabel("Replicas", replicas, "The fresh replicas that confirm the finalists"),
      createButton("+ Candidate", () => editor.open(target), { class: "dashed", title: "Try any command as well" }),
      createElement("span", { class: "button-group" }, this.submitButton, this.nowButton, this.switchButton),
    );
    this.root.addEventListener("submit", (event) => {
      event.preventDefault();
      if (!this.submitButton.disabled) onSubmit();
    });
  }

  /** May throw an `InputError`. */
  read(): DiagnosisRequestInput {
    const filled = Object.entries(this.inputs).filter(([, { value }]) => value.trim() !== "");
    const counts = Object.fromEntries(filled.map(([name, { value }]) => [name, parseCount(name, value)]));
    return { ...counts, candidates: [...this.candidates].map((command) => [command]) };
  }

  fill({ step, request }: Diagnosis): void {
    this.setStep(step);
    this.inputs.horizon.value = formatCount(request.horizon);
    this.inputs.replicas.value = formatCount(request.replicas);
  }

  setStep(step: number | null): void {
    this.inputs.step.value = step === null ? "" : formatCount(step);
  }

  update(isBusy: boolean): void {
    this.submitButton.disabled = this.nowButton.disabled = isBusy;
    this.switchButton.disabled = isBusy || this.run.switches.length === 0;
  }

  private addCandidate(label: string, command: Command): null {
    const remove = createSymbolButton("×", `Remove ${label}`, () => {
      this.candidates.delete(command);
      item.remove();
    });
    const item = createElement("li", { class: "row" }, label, remove);
    this.candidates.add(command);
    this.candidateList.append(item);
    return null;
  }
}
