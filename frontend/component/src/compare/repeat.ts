// Starts an experiment that repeats a what-if over many seeds, and opens its page.

import { createButton, createElement, setText } from "../dom";
import type { ExperimentState, RepeatRequest } from "../protocol";
import { CommandError } from "../stream/command-queue";
import { requestJson } from "../stream/request";
import type { LiveRun } from "../stream/run";
import { getExperimentPageUrl, REPEAT_PATH } from "../urls";

export const SEEDS = 30;

/** Returns the fork from the same parent and step without an intervention, if `run` is a treated fork. */
export function findControl({ state, displayStatus }: LiveRun, all: LiveRun[]): LiveRun | undefined {
  if (!state?.origin?.intervention.length || displayStatus === "gone") return undefined;
  const { parent, step } = state.origin;
  return all.find((other) => {
    const origin = other.displayStatus === "gone" ? null : other.state?.origin;
    return origin?.parent === parent && origin.step === step && origin.intervention.length === 0;
  });
}

export class RepeatButton {
  private readonly button = createButton(`Repeat over ${SEEDS} seeds`, () => this.start(), {
    class: "primary",
    title: "One seed is not conclusive. Retrain up to the fork with each seed, and compare this fork with its control",
  });
  private readonly errorText = createElement("p", { class: "error", role: "alert" });
  readonly root = createElement("div", { class: "repeat", hidden: "" }, this.button, this.errorText);

  constructor(
    private readonly run: LiveRun,
    private readonly all: LiveRun[],
  ) {}

  update(): void {
    const hasReturns = this.run.profile?.features.includes("prediction") === false;
    this.root.hidden = !hasReturns || findControl(this.run, this.all) === undefined;
  }

  private async start(): Promise<void> {
    const repeat: RepeatRequest = {
      control: findControl(this.run, this.all)?.id ?? "",
      treated: this.run.id,
      seeds: SEEDS,
    };
    setText(this.errorText, "");
    this.button.disabled = true;
    try {
      location.assign(getExperimentPageUrl((await requestJson<ExperimentState>(REPEAT_PATH, repeat)).id));
    } catch (error) {
      if (!(error instanceof CommandError)) throw error;
      this.button.disabled = false;
      setText(this.errorText, error.message);
    }
  }
}
