// What can be done with the selected row: apply it to the run, open it as forks, or repeat it over seeds.

import { SEEDS } from "../compare/repeat";
import type { CommandSender } from "../controls/command-sender";
import { createButton, createElement, setText } from "../dom";
import { formatCount } from "../numbers";
import type { Diagnosis, DiagnosisRow, ExperimentState, ForkRequest, RepeatRowRequest, WhatIf } from "../protocol";
import { CommandError } from "../stream/command-queue";
import { requestJson } from "../stream/request";
import type { LiveRun } from "../stream/run";
import { getComparePageUrl, getExperimentPageUrl, getRunPath } from "../urls";
import type { DiagnosisClient } from "./client";
import { formatEffect, formatRowCommands, getRowCommands } from "./formatting";

type Action = (row: DiagnosisRow, diagnosis: Diagnosis) => Promise<void>;

export class RowActions {
  private readonly summary = createElement("p");
  private readonly preview = createElement("code", { class: "preview", role: "note", "aria-label": "Row commands" });
  private readonly applyButton = createButton("Apply to the run", () => this.perform(this.applyRow), {
    class: "primary",
  });
  private readonly repeatButton = createButton(`Repeat over ${SEEDS} seeds`, () => this.perform(this.repeatRow), {
    title: "Retrain up to this step with each seed, to see whether the result holds for other learners",
  });
  private readonly buttons = createElement(
    "fieldset",
    { class: "row" },
    this.applyButton,
    createButton("Open as forks", () => this.perform(this.openForks), {
      title: "Fork this step with and without these commands, and compare all their signals",
    }),
    this.repeatButton,
  );
  private readonly hint = createElement("p", { class: "hint" });
  private readonly errorText = createElement("p", { class: "error", role: "alert" });
  readonly root = createElement(
    "section",
    { class: "row-actions", "aria-label": "Selected candidate" },
    ...[this.summary, this.preview, this.buttons, this.hint, this.errorText],
  );
  private selection: [DiagnosisRow, Diagnosis] | null = null;

  constructor(
    private readonly run: LiveRun,
    private readonly sender: CommandSender,
    private readonly client: DiagnosisClient,
    private readonly onApplied: () => void,
  ) {
    // The back button can restore the page from the browser's cache in its busy state.
    addEventListener("pageshow", () => {
      this.buttons.disabled = false;
    });
  }

  show(diagnosis: Diagnosis | null, row?: DiagnosisRow): void {
    if (row?.intervention !== this.selection?.[0].intervention) setText(this.errorText, "");
    this.selection = diagnosis && row ? [row, diagnosis] : null;
    this.root.hidden = !row;
    if (!row) return;
    const failures = row.failed_replicas > 0 ? `, and ${row.failed_replicas} of its replicas diverged or failed` : "";
    const verdict = diagnosis?.status === "finished" ? row.verdict : "provisional";
    this.summary.replaceChildren(
      createElement("b", {}, row.intervention),
      `: ${formatEffect(row)}, ${verdict}${failures}`,
    );
    setText(this.preview, formatRowCommands(row));
    this.update();
  }

  update(): void {
    const { acceptsCommands, profile, step } = this.run;
    this.applyButton.disabled = !acceptsCommands;
    this.repeatButton.hidden = profile?.features.includes("prediction") ?? false;
    const elapsed = step - (this.selection?.[1].step ?? step);
    const hint = `The run is ${formatCount(elapsed)} steps past this moment, so applying it now can have another effect.`;
    setText(this.hint, elapsed > 0 ? hint : "");
  }

  private async perform(action: Action): Promise<void> {
    if (this.selection === null) return;
    setText(this.errorText, "");
    this.buttons.disabled = true;
    try {
      await action(...this.selection);
    } catch (error) {
      if (!(error instanceof CommandError)) throw error;
      this.buttons.disabled = false;
      setText(this.errorText, error.message);
    }
  }

  private applyRow: Action = async (row) => {
    // Sent together, so that few steps run between them.
    const replies = getRowCommands(row).map((command) => this.sender.sendNow(row.intervention, () => command));
    const errorMessage = (await Promise.all(replies)).find((reply) => reply !== null);
    if (errorMessage) throw new CommandError(errorMessage);
    this.buttons.disabled = false;
    this.onApplied();
  };

  private openForks: Action = async (row, { step, horizon }) => {
    const fork: ForkRequest = { step, steps: horizon, commands: getRowCommands(row), follow_parent: false, pace: null };
    const { control, treated } = await requestJson<WhatIf>(`${getRunPath(this.run.id)}/what-if`, fork);
    location.assign(getComparePageUrl([control.id, treated.id]));
  };

  private repeatRow: Action = async (row, { id }) => {
    const repeat = { commands: getRowCommands(row), seeds: SEEDS } as RepeatRowRequest;
    const experiment = await requestJson<ExperimentState>(`${this.client.getPath(id)}/experiments`, repeat);
    location.assign(getExperimentPageUrl(experiment.id));
  };
}
