// Starts a run's diagnoses, and follows one of them until it ends.

import type { Diagnosis, DiagnosisRequestInput, DiagnosisSummary } from "../protocol";
import { CommandError } from "../stream/command-queue";
import { requestJson } from "../stream/request";
import { getRunPath } from "../urls";

// Drawing competes with the replicas for the CPU, so polling slows down once there are rows to show.
const [MIN_POLL_INTERVAL_MS, MAX_POLL_INTERVAL_MS] = [80, 300];

export class DiagnosisClient {
  private readonly path: string;
  /** Changes whenever the followed diagnosis does, so that replies about an earlier one are dropped. */
  private generation = 0;

  constructor(
    runId: string,
    private readonly onUpdate: (diagnosis: Diagnosis) => void,
    private readonly onError: (message: string) => void,
  ) {
    this.path = `${getRunPath(runId)}/diagnoses`;
  }

  getPath = (id: string): string => `${this.path}/${encodeURIComponent(id)}`;

  listSummaries = (): Promise<DiagnosisSummary[]> => requestJson(this.path);

  start(request: DiagnosisRequestInput): Promise<void> {
    return this.follow(requestJson(this.path, request));
  }

  open(id: string): Promise<void> {
    return this.follow(requestJson(this.getPath(id)));
  }

  cancel(id: string): Promise<void> {
    return this.follow(requestJson(`${this.getPath(id)}/cancel`, {}));
  }

  stopFollowing(): void {
    this.generation++;
  }

  private async follow(firstReply: Promise<Diagnosis>): Promise<void> {
    const generation = ++this.generation;
    try {
      let diagnosis = await firstReply;
      while (generation === this.generation) {
        this.onUpdate(diagnosis);
        if (diagnosis.status !== "running") return;
        const delay = diagnosis.rows.length > 0 ? MAX_POLL_INTERVAL_MS : MIN_POLL_INTERVAL_MS;
        await new Promise((resolve) => setTimeout(resolve, delay));
        diagnosis = await requestJson(this.getPath(diagnosis.id));
      }
    } catch (error) {
      if (!(error instanceof CommandError)) throw error;
      if (generation === this.generation) this.onError(error.message);
    }
  }
}
