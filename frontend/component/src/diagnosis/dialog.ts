// The Diagnose dialog: starts a diagnosis, shows it as it fills in, and keeps its id in the URL.

import type { CommandEditor } from "../commands/editor";
import type { CommandSender } from "../controls/command-sender";
import { createButton, createElement, createSymbolButton, setText } from "../dom";
import { formatCount, InputError } from "../numbers";
import type { Diagnosis, DiagnosisRow, DiagnosisSummary } from "../protocol";
import { CommandError } from "../stream/command-queue";
import type { LiveRun } from "../stream/run";
import { getUrlParameter, setUrlParameter } from "../urls";
import { DiagnosisClient } from "./client";
import { RankingChart } from "./ranking-chart";
import { RecoveryChart } from "./recovery-chart";
import { RequestForm } from "./request-form";
import { RowActions } from "./row-actions";

const URL_PARAMETER = "diagnosis";
const PROMPT = "Choose a step, and run a diagnosis.";

export class DiagnosisDialog {
  readonly root = createElement("dialog", { class: "diagnosis", "aria-label": "Diagnosis" });
  private readonly client: DiagnosisClient;
  private readonly form: RequestForm;
  private readonly history = createElement("select", { "aria-label": "Stored diagnoses" });
  private readonly answer = createElement("p", { class: "answer", role: "status", "aria-label": "Answer" });
  private readonly explanation = createElement("p", { class: "explanation" });
  private readonly progress = createElement("progress", { class: "grow", "aria-label": "Diagnosis progress" });
  private readonly cancelButton = createButton("Cancel", () => this.client.cancel(this.diagnosis?.id ?? ""));
  private readonly progressRow = createElement("div", { class: "row" }, this.progress, this.cancelButton);
  private readonly errorText = createElement("p", { class: "error", role: "alert" });
  private readonly scope = createElement("p", { class: "hint scope" });
  private readonly ranking = new RankingChart((row) => this.selectRow(row));
  private readonly recovery = new RecoveryChart();
  private readonly actions: RowActions;
  private readonly content: HTMLElement;
  private diagnosis: Diagnosis | null = null;
  /** The commands of the row that the user has selected, as JSON. Until then, the recommended or top row is. */
  private selectedKey = "";
  private isStarting = false;

  constructor(
    private readonly run: LiveRun,
    sender: CommandSender,
    editor: CommandEditor,
  ) {
    this.client = new DiagnosisClient(run.id, this.handleUpdate, this.handleError);
    this.form = new RequestForm(run, editor, () => this.start());
    this.actions = new RowActions(run, sender, this.client, () => this.root.close());
    const close = createSymbolButton("×", "Close the diagnosis", () => this.root.close());
    close.autofocus = true;
    const details = createElement("div", { class: "details" }, this.recovery.root, this.actions.root);
    this.content = createElement("div", { class: "content" }, this.ranking.root, details);
    this.root.append(
      createElement(
        "header",
        { class: "row" },
        createElement("h2", {}, "Diagnose"),
        this.form.root,
        this.history,
        close,
      ),
      this.form.candidateList,
      this.errorText,
      createElement("div", { class: "conclusion" }, this.answer, this.explanation, this.progressRow),
      this.content,
      this.scope,
    );
    this.history.addEventListener("change", () => this.client.open(this.history.value));
    this.root.addEventListener("close", () => this.root.open || setUrlParameter(URL_PARAMETER, null));
    // A dialog can open only once it is on the page.
    queueMicrotask(() => {
      const id = getUrlParameter(URL_PARAMETER);
      if (id && this.root.isConnected) this.openStored(id);
    });
  }

  /** Returns the button that diagnoses the latest step, beside one that opens the dialog and starts nothing. */
  createButtons(): HTMLElement {
    const title = "Try every reset, restore and setting on replicas of this moment, and rank them";
    return createElement(
      "span",
      { class: "button-group diagnose" },
      createButton("Diagnose", () => this.diagnoseStep(null), { class: "primary", title }),
      createSymbolButton("…", "Stored diagnoses and settings", () => this.openStored()),
    );
  }

  /** Opens the dialog, and diagnoses `step`, or the latest step if it is null. An active diagnosis is shown instead. */
  diagnoseStep(step: number | null): void {
    this.showModal();
    if (this.isBusy()) return;
    this.form.setStep(step);
    this.start();
  }

  update(): void {
    if (!this.root.open) return;
    this.form.update(this.isBusy());
    this.actions.update();
  }

  destroy(): void {
    this.client.stopFollowing();
  }

  private isBusy(): boolean {
    return this.isStarting || this.diagnosis?.status === "running";
  }

  private showModal(): void {
    this.root.showModal();
    this.render();
  }

  /** Opens the dialog on the diagnosis `id`, by default the one shown last or else the newest. */
  private async openStored(id = this.diagnosis?.id): Promise<void> {
    this.showModal();
    const [newest] = id ? [{ id }] : await this.loadHistory();
    if (newest && !this.isStarting) this.client.open(newest.id);
  }

  private start(): void {
    try {
      const request = this.form.read();
      [this.isStarting, this.diagnosis] = [true, null];
      setText(this.errorText, "");
      this.render();
      this.client.start(request);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      setText(this.errorText, error.message);
    }
  }

  private handleUpdate = (diagnosis: Diagnosis): void => {
    const previous = this.diagnosis;
    [this.isStarting, this.diagnosis] = [false, diagnosis];
    if (diagnosis.id !== previous?.id) {
      this.selectedKey = "";
      this.form.fill(diagnosis);
    }
    if (diagnosis.id !== previous?.id || diagnosis.status !== previous.status) this.loadHistory();
    setText(this.errorText, diagnosis.error ?? "");
    if (this.root.open) this.render();
  };

  private handleError = (message: string): void => {
    // It is no longer followed, so it must not block a new one.
    if (this.isBusy()) [this.isStarting, this.diagnosis] = [false, null];
    setText(this.errorText, message);
    if (this.root.open) this.render();
  };

  private async loadHistory(): Promise<DiagnosisSummary[]> {
    const summaries = await this.client.listSummaries().catch((error) => {
      if (!(error instanceof CommandError)) throw error;
      return [];
    });
    const options = summaries.map(({ id, step, status, answer }) => {
      const outcome = answer?.replace(/^Recommended: /, "").split(/, which|: /)[0] ?? status;
      return new Option(`${formatCount(step)} · ${outcome}`, id, false, id === this.diagnosis?.id);
    });
    this.history.replaceChildren(...options);
    this.history.hidden = options.length === 0;
    return summaries;
  }

  private selectRow(row: DiagnosisRow): void {
    this.selectedKey = JSON.stringify(row.commands);
    this.render();
  }

  private render(): void {
    const { diagnosis } = this;
    const rows = diagnosis?.rows ?? [];
    const selected =
      rows.find(({ commands }) => JSON.stringify(commands) === this.selectedKey) ??
      rows[diagnosis?.recommended_row ?? 0];
    if (diagnosis) setUrlParameter(URL_PARAMETER, diagnosis.id);
    this.root.dataset.state = diagnosis?.status ?? "";
    this.answer.classList.toggle("better", diagnosis?.recommended_row != null);
    setText(this.answer, diagnosis ? getHeadline(diagnosis) : this.isStarting ? "Restoring the run…" : PROMPT);
    setText(this.explanation, diagnosis?.explanation ?? "");
    setText(this.scope, diagnosis ? this.describeScope(diagnosis) : "");
    this.history.hidden = this.history.length === 0;
    this.progressRow.hidden = !this.isBusy();
    this.progress.value = diagnosis?.progress ?? 0;
    this.cancelButton.disabled = diagnosis === null;
    this.content.classList.toggle("empty", rows.length === 0);
    for (const view of [this.actions, this.ranking, this.recovery]) view.show(diagnosis, selected);
    this.update();
  }

  private describeScope({ step, notes }: Diagnosis): string {
    const lastSwitch = this.run.log.events.findLast(
      (event) => event.step <= step && event.command.command === "switch_regime",
    );
    const since = lastSwitch ? `, ${formatCount(step - lastSwitch.step)} steps after the ${lastSwitch.summary}` : "";
    return [
      `This is about this learner at step ${formatCount(step)}${since}. Other seeds and steps may differ.`,
      "Verdicts are corrected for the number of rows.",
      ...notes,
    ].join(" ");
  }
}

function getHeadline({ status, stage, answer }: Diagnosis): string {
  if (status === "running") return `${stage}…`;
  return (
    answer ?? `${status === "cancelled" ? "Cancelled" : "Failed"}. Any rows are provisional, and have no verdicts.`
  );
}
