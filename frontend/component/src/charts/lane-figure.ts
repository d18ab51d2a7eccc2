// A lane for each compared run, with its own regimes and commands.

import { createElement } from "../dom";
import type { SignalInfo } from "../protocol";
import { getRunLetter, getSeriesColor } from "../theme";
import { labelTimeline, markCommands, shadeRegimes } from "./annotations";
import { getLaneRows } from "./chart-data";
import type { Cell } from "./download";
import type { Figure, Tick } from "./figure";
import { PlotCanvas } from "./plot-canvas";
import type { Scene } from "./scene";
import type { Timeline } from "./timeline";

export class LaneFigure implements Figure {
  readonly hasRows = true;
  readonly legend = createElement("div");

  computeTicks({ lanes }: Scene): Tick[] {
    return getLaneTicks(lanes.map((_, run) => getRunLetter(run)));
  }

  paint(canvas: PlotCanvas): void {
    const { lanes, theme } = canvas.scene;
    paintLanes(canvas, lanes, (run) => getSeriesColor(run, theme.dark));
  }

  updateText(): SignalInfo[] {
    return [];
  }

  getRows({ lanes }: Scene): Cell[][] {
    return getLaneRows(lanes.map((lane, run) => [getRunLetter(run), lane]));
  }
}

export const getLaneTicks = (labels: string[]): Tick[] =>
  labels.map((label, i) => ({ position: 1 - (i + 0.5) / labels.length, label })).reverse();

/** Draws one row per lane. `getStripeColor` gives the colour of a stripe at a lane's left edge. */
export function paintLanes(
  { context, box, scene, pixelRatio }: PlotCanvas,
  lanes: Timeline[],
  getStripeColor?: (i: number) => string,
): void {
  const laneHeight = box.height / lanes.length;
  lanes.forEach((lane, i) => {
    const row = { ...box, top: Math.round(box.top + i * laneHeight), height: Math.round(laneHeight - 3 * pixelRatio) };
    new PlotCanvas(context, row, scene, pixelRatio).paintClipped((canvas) => {
      const [first, last] = [lane.spans[0], lane.spans.at(-1)];
      canvas.setColor(scene.theme.muted, 0.08);
      if (first && last)
        context.fillRect(canvas.toX(first.start), row.top, canvas.toX(last.stop) - canvas.toX(first.start), row.height);
      shadeRegimes(canvas, lane, 0.2);
      markCommands(canvas, lane);
      labelTimeline(canvas, lane, 3);
      if (!getStripeColor) return;
      canvas.setColor(getStripeColor(i));
      context.fillRect(row.left, row.top, 3 * pixelRatio, row.height);
    });
  });
}
