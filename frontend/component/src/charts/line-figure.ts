// Curves against a value axis.

import type { SignalInfo } from "../protocol";
import { getTrackRows } from "./chart-data";
import { CurveRenderer } from "./curve-renderer";
import { type Curve, getCurveColor } from "./curves";
import type { Cell } from "./download";
import type { Cursor, Figure, LegendEntry, Tick } from "./figure";
import { Legend } from "./legend";
import type { Panel } from "./panels";
import type { PlotCanvas } from "./plot-canvas";
import type { Scene } from "./scene";
import { ValueAxis } from "./value-axis";

export class LineFigure implements Figure {
  readonly hasRows = false;
  readonly legend: HTMLElement;
  private readonly entries: Legend;
  private readonly axis: ValueAxis;
  private visibleCurves: Curve[] = [];

  /** With several signals, `getCurves` must return one curve per signal. */
  constructor(
    private readonly panel: Panel,
    private readonly signals: SignalInfo[],
    private readonly getCurves: () => Curve[],
    redraw: () => void,
  ) {
    this.entries = new Legend(panel, redraw);
    this.legend = this.entries.root;
    this.axis = new ValueAxis(panel, signals[0]?.axis === "log");
  }

  computeTicks({ range }: Scene, height: number): Tick[] {
    const { axis } = this;
    this.visibleCurves = this.getCurves().filter(this.entries.isVisible);
    axis.fit(this.visibleCurves, range);
    return axis.getTicks(height);
  }

  paint(canvas: PlotCanvas): void {
    const { top, height } = canvas.box;
    new CurveRenderer(canvas, this.panel, (value) => top + height * (1 - this.axis.getPosition(value))).paint(
      this.visibleCurves,
    );
  }

  getLegendEntries({ theme }: Scene): LegendEntry[] {
    const labelled = this.getCurves().filter((curve) => curve.label && this.entries.isVisible(curve));
    return labelled.map((curve) => ({ label: curve.label, color: getCurveColor(curve, theme) }));
  }

  getRows({ range }: Scene): Cell[][] {
    const curves = this.getCurves().filter(this.entries.isVisible);
    return getTrackRows(
      curves.map(({ label, id, track }) => [label || id, track]),
      range,
    );
  }

  updateText({ range }: Scene, cursor: Cursor | null): SignalInfo[] {
    const curves = this.getCurves();
    this.entries.update(curves, range, cursor?.step ?? null);
    const empty = curves.map(({ track }) =>
      track.probed
        ? !track.steps.some((step) => range.start <= step && step < range.stop)
        : !track.mean.some(Number.isFinite) && !track.nonFiniteCounts.some(Boolean),
    );
    return this.signals.filter((_, i) => (this.signals.length > 1 ? empty[i] : empty.every(Boolean)));
  }
}
