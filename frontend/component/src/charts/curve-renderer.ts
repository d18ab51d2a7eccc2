// Draws curves in a plot: bands, lines, points and marks for non-finite values.

import { findIndexAtOrBefore, type Track } from "../stream/history";
import { labelTimeline, markCommands, shadeRegimes } from "./annotations";
import { type Curve, getCurveColor } from "./curves";
import type { Panel } from "./panels";
import type { PlotCanvas } from "./plot-canvas";

// In pixels.
const MIN_POINT_SPACING = 6;

export class CurveRenderer {
  constructor(
    private readonly canvas: PlotCanvas,
    private readonly panel: Panel,
    private readonly toY: (value: number) => number,
  ) {}

  paint(curves: Curve[]): void {
    const { canvas, panel } = this;
    const { timeline, lanes, theme } = canvas.scene;
    shadeRegimes(canvas, timeline);
    // The first curve is the most important, so it is drawn last.
    const ordered = curves.toReversed();
    for (const curve of ordered)
      if (curve.marks !== "line") this.drawBand(curve, (curves.length > 1 ? 0.19 : 0.32) + (theme.dark ? 0.07 : 0));
    markCommands(canvas, timeline);
    // In a comparison, the lanes label the commands.
    const labelled = lanes.length > 1 ? timeline.markers.filter(({ kind }) => kind === "fork") : timeline.markers;
    if (panel.wide) labelTimeline(canvas, { ...timeline, markers: labelled });
    const showsPoints = curves.every(({ track }) => this.canFitPoints(track));
    for (const curve of ordered) if (curve.marks !== "band") this.drawLine(curve, showsPoints);
    if (panel.guide) this.drawGuide(panel.guide);
    for (const curve of curves) this.drawNonFiniteMarks(curve.track);
  }

  /** Returns the index range of the entries in view, plus one on each side so that the line reaches the edges. */
  private getVisibleIndices({ steps }: Track): [number, number] {
    const { start, stop } = this.canvas.scene.range;
    return [
      Math.max(findIndexAtOrBefore(steps, start), 0),
      Math.min(findIndexAtOrBefore(steps, stop) + 2, steps.length),
    ];
  }

  private getEntryEnd({ steps, width, sampled, probed, end: last }: Track, i: number): number {
    const end = sampled && !probed ? (steps[i + 1] ?? Number.POSITIVE_INFINITY) : (steps[i] as number) + width;
    return Math.min(end, last);
  }

  private getEntryX(track: Track, i: number): number {
    const start = track.steps[i] as number;
    return this.canvas.toX(track.sampled ? start + 0.5 : (start + this.getEntryEnd(track, i)) / 2);
  }

  private getColor(curve: Curve): string {
    return getCurveColor(curve, this.canvas.scene.theme);
  }

  /** Fills each pixel column with the range of all its entries, so that no spike is lost to antialiasing. */
  private drawBand(curve: Curve, opacity: number): void {
    const { track } = curve;
    const [first, end] = this.getVisibleIndices(track);
    this.canvas.setColor(this.getColor(curve), opacity);
    let [low, high] = [Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
    for (let i = first; i < end; i++) {
      if ((track.low[i] as number) < low) low = track.low[i] as number;
      if ((track.high[i] as number) > high) high = track.high[i] as number;
      let left = Math.round(this.canvas.toX(track.steps[i] as number));
      const right = Math.round(this.canvas.toX(this.getEntryEnd(track, i)));
      if (right === left && i < end - 1 && !track.probed) continue;
      left = Math.min(left, right - 1);
      if (low < high) {
        const top = Math.floor(this.toY(high));
        this.canvas.context.fillRect(left, top, right - left, Math.ceil(this.toY(low)) - top);
      }
      [low, high] = [Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
    }
  }

  private canFitPoints(track: Track): boolean {
    const points = track.mean.slice(...this.getVisibleIndices(track)).filter(Number.isFinite);
    return points.length * MIN_POINT_SPACING * this.canvas.pixelRatio <= this.canvas.box.width;
  }

  private drawLine(curve: Curve, showsPoints: boolean): void {
    const { context, pixelRatio } = this.canvas;
    const { track } = curve;
    const [first, end] = this.getVisibleIndices(track);
    const points: [number, number][] = [];
    let joined = false;
    context.beginPath();
    for (let i = first; i < end; i++) {
      const value = track.mean[i] as number;
      if (!Number.isFinite(value)) {
        joined &&= curve.sparse && !track.nonFiniteCounts[i];
        continue;
      }
      const [x, y] = [this.getEntryX(track, i), this.toY(value)];
      if (joined) context.lineTo(x, y);
      else context.moveTo(x, y);
      if (track.sampled && !track.probed && i === track.steps.length - 1)
        context.lineTo(Math.max(x, this.canvas.toX(track.end)), y);
      points.push([x, y]);
      joined = true;
    }
    this.canvas.setColor(this.getColor(curve), curve.color === null ? 0.4 : 1);
    // Without a GPU, a jagged line wider than one pixel is many times slower to draw.
    context.lineWidth =
      curve.color !== null && (showsPoints || track.sampled || this.panel.wide) ? 1.4 * pixelRatio : pixelRatio;
    // Nothing was measured between two probes, so their line is faint, and their points are always drawn.
    if (track.probed) context.globalAlpha = 0.4;
    context.stroke();
    const isCrowded = !showsPoints && points.length > 1;
    if ((isCrowded && !track.probed) || curve.color === null) return;
    context.globalAlpha = 1;
    context.beginPath();
    for (const [x, y] of points) {
      context.moveTo(x, y);
      context.arc(x, y, (isCrowded ? 1.2 : 2.3) * pixelRatio, 0, 2 * Math.PI);
    }
    context.fill();
  }

  private drawGuide({ value, label }: NonNullable<Panel["guide"]>): void {
    const { context, box, pixelRatio } = this.canvas;
    const y = Math.round(this.toY(value));
    this.canvas.setColor(this.canvas.scene.theme.text, 0.8);
    for (let x = 0; x < box.width; x += 7 * pixelRatio) context.fillRect(box.left + x, y, 4 * pixelRatio, pixelRatio);
    const left = box.left + box.width - context.measureText(label).width - 4 * pixelRatio;
    this.canvas.drawLabel(label, left, y - box.top > 13 * pixelRatio ? y - 13 * pixelRatio : y + 3 * pixelRatio);
  }

  /** Draws a cross on a vertical line wherever a value was NaN or infinite. */
  private drawNonFiniteMarks(track: Track): void {
    const { context, box, pixelRatio } = this.canvas;
    const [first, end] = this.getVisibleIndices(track);
    const [arm, y] = [3.5 * pixelRatio, box.top + 7 * pixelRatio];
    for (let i = first; i < end; i++) {
      if (!track.nonFiniteCounts[i]) continue;
      const middle = this.getEntryX(track, i);
      if (middle < box.left || middle > box.left + box.width) continue;
      // A failed run's last step is at the right edge, where the cross would be clipped.
      const x = Math.min(middle, box.left + box.width - arm - pixelRatio);
      this.canvas.setColor(this.canvas.scene.theme.error);
      context.fillRect(Math.floor(middle - pixelRatio / 2), box.top, pixelRatio, box.height);
      context.lineWidth = 2 * pixelRatio;
      context.beginPath();
      for (const side of [-arm, arm]) {
        context.moveTo(x - arm, y - side);
        context.lineTo(x + arm, y + side);
      }
      context.stroke();
    }
  }
}
