// Measures a what-if on reseeded replicas of its fork, since one pair of branches often points the wrong way.

import type { Curve } from "../charts/curves";
import { DiagnosisClient } from "../diagnosis/client";
import { formatEffect } from "../diagnosis/formatting";
import { createButton, createElement, setText } from "../dom";
import { formatValue } from "../numbers";
import type { BranchResult, Diagnosis, DiagnosisRequestInput } from "../protocol";
import { CommandError } from "../stream/command-queue";
import { requestJson } from "../stream/request";
import type { LiveRun } from "../stream/run";
import { getRunLetter } from "../theme";
import { getRunPath } from "../urls";
import { findControl } from "./repeat";

/** The signal that shows each measure of a diagnosis. */
const MEASURE_SIGNALS: Record<string, string> = {
  return: "episode_return",
  "reward per step": "reward",
  "prediction error": "prediction_error",
};
// Beyond this, or outside the compiled engine, replicas can take minutes, so they wait for a click.
const MAX_AUTOMATIC_HORIZON = 100_000;

export class ReplicaView {
  private readonly result = createElement("p", { role: "note", "aria-label": "Effect over replicas" });
  private readonly startButton = createButton("Measure over replicas", () => this.load(true), { hidden: "" });
  private readonly cancelButton = createButton("Cancel", () => this.client?.cancel(this.diagnosis?.id ?? ""), {
    hidden: "",
  });
  readonly root = createElement("div", { class: "repeat" }, this.result, this.startButton, this.cancelButton);
  private control: LiveRun | undefined;
  private client: DiagnosisClient | undefined;
  private diagnosis: Diagnosis | null = null;

  constructor(
    private readonly run: LiveRun,
    private readonly all: LiveRun[],
    private readonly redraw: () => void,
  ) {}

  update(): void {
    this.root.hidden = findControl(this.run, this.all) === undefined;
    if (this.control || this.root.hidden) return;
    this.control = findControl(this.run, this.all) as LiveRun;
    this.client = new DiagnosisClient(this.control.id, this.handleUpdate, this.handleError);
    this.load(false);
  }

  /** Returns the bands of the control's and this branch's replicas, if they are of `signalName`. */
  getCurves(signalName: string): Curve[] {
    const { diagnosis, control } = this;
    const [row] = diagnosis?.rows ?? [];
    if (!diagnosis?.control || !row || !control || MEASURE_SIGNALS[diagnosis.measure] !== signalName) return [];
    const createCurve = (run: LiveRun, { curve }: BranchResult): Curve[] => {
      if (run.alignmentStep === null) return [];
      const [color, start] = [this.all.indexOf(run), diagnosis.step - run.alignmentStep];
      const width = diagnosis.horizon / curve.mean.length;
      const steps = curve.mean.map((_, i) => start + i * width);
      const track = { ...curve, steps, width, nonFiniteCounts: [], sampled: false, end: start + diagnosis.horizon };
      return [{ id: `${getRunLetter(color)} replicas`, label: "", color, track, marks: "band", sparse: false }];
    };
    return [...createCurve(control, diagnosis.control), ...createCurve(this.run, row)];
  }

  destroy(): void {
    this.client?.stopFollowing();
  }

  /** Shows the stored measurement of this what-if. Without one, starts it if that is quick or `isRequested`. */
  private async load(isRequested: boolean): Promise<void> {
    const { client, control } = this;
    if (!client || !control) return;
    this.startButton.hidden = true;
    try {
      const path = `${getRunPath(control.id)}/replica-request?${new URLSearchParams({ treated: this.run.id })}`;
      const [request, summaries] = await Promise.all([
        requestJson<DiagnosisRequestInput>(path),
        client.listSummaries(),
      ]);
      const stored = summaries.find((summary) => JSON.stringify(summary.request) === JSON.stringify(request));
      const isQuick = control.hello?.run.environment.compiled && (request.horizon ?? 0) <= MAX_AUTOMATIC_HORIZON;
      if (stored && !isRequested) client.open(stored.id);
      else if (isQuick || isRequested) client.start(request);
      else this.startButton.hidden = false;
    } catch (error) {
      if (!(error instanceof CommandError)) throw error;
      this.handleError(error.message);
    }
  }

  private handleUpdate = (diagnosis: Diagnosis): void => {
    if (diagnosis.error) {
      this.handleError(diagnosis.error);
      return;
    }
    const { status, rows, control, measure } = diagnosis;
    const [row] = rows;
    this.diagnosis = diagnosis;
    this.cancelButton.hidden = status !== "running";
    this.startButton.hidden = status !== "cancelled";
    if (row && control) {
      const outcome = status === "finished" ? row.verdict : status === "running" ? "so far" : status;
      const means = `mean ${measure} ${formatValue(row.mean)} against ${formatValue(control.mean)}`;
      this.result.replaceChildren(
        `Over ${row.replicas} replicas (the bands): ${means}. Effect ${formatEffect(row)}, `,
        createElement("b", { class: row.verdict }, outcome),
      );
    } else setText(this.result, status === "running" ? "Running replicas…" : "");
    this.redraw();
  };

  private handleError = (message: string): void => {
    [this.startButton.hidden, this.cancelButton.hidden] = [false, true];
    setText(this.result, `No replicas: ${message}`);
  };
}
