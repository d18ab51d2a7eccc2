// Two lanes: the true regime and the agent's believed regime.

import { createElement, setText } from "../dom";
import { formatCount } from "../numbers";
import type { DetectionScore, SignalInfo } from "../protocol";
import type { LiveRun } from "../stream/run";
import { getLaneRows } from "./chart-data";
import type { Cell } from "./download";
import type { Figure, Tick } from "./figure";
import { getLaneTicks, paintLanes } from "./lane-figure";
import type { PlotCanvas } from "./plot-canvas";
import type { Scene } from "./scene";
import type { Timeline } from "./timeline";

const LANE_LABELS = ["true", "belief"];

export class BeliefFigure implements Figure {
  readonly hasRows = true;
  readonly legend = createElement("div", { class: "score", role: "status", "aria-label": "Detections" });

  constructor(private readonly run: LiveRun) {}

  computeTicks(): Tick[] {
    return getLaneTicks(LANE_LABELS);
  }

  paint(canvas: PlotCanvas): void {
    paintLanes(canvas, this.getLanes(canvas.scene));
  }

  getRows(scene: Scene): Cell[][] {
    return getLaneRows(this.getLanes(scene).map((lane, i) => [LANE_LABELS[i] as string, lane]));
  }

  updateText(): SignalInfo[] {
    const memory = this.run.learner?.memory;
    const known = memory ? `${formatQuantity(memory.regimes.length, "known regime")}.` : "";
    setText(this.legend, memory?.score ? `${describeScore(memory.score)} ${known}` : known);
    return [];
  }

  private getLanes({ lanes: [lane] }: Scene): Timeline[] {
    if (!lane) return [];
    const getMarkers = (kind: string) => lane.markers.filter((marker) => marker.kind === kind);
    const isOracle = this.run.profile?.memory === "oracle";
    return [
      { spans: lane.spans, markers: getMarkers("switch") },
      { spans: isOracle ? lane.spans : (lane.beliefs ?? []), markers: getMarkers("detection") },
    ];
  }
}

const formatQuantity = (count: number, noun: string): string =>
  `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

function describeScore({ changes, found, mean_delay, false_alarms }: DetectionScore): string {
  if (changes === 0) return `Detected ${formatQuantity(false_alarms, "change")}, and no switch was made.`;
  const delay = mean_delay === null ? "" : `, after ${formatQuantity(Math.round(mean_delay), "step")} on average`;
  return `Detected ${formatCount(found)} of ${formatQuantity(changes, "change")}${delay}, with ${formatQuantity(false_alarms, "false alarm")}.`;
}
