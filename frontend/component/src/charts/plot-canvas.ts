// A plot's canvas context, with the mapping from steps to x coordinates.

import type { Scene } from "./scene";
import type { DrawingContext } from "./svg-context";

export interface Box {
  left: number;
  top: number;
  width: number;
  height: number;
}

/** Uses device pixels. Step n spans `toX(n)` to `toX(n + 1)`, so a command at step n is at its left edge. */
export class PlotCanvas {
  constructor(
    readonly context: DrawingContext,
    readonly box: Box,
    readonly scene: Scene,
    readonly pixelRatio = devicePixelRatio,
  ) {}

  /** Calls `paint` with drawing clipped to the box, then restores the context for uPlot. */
  paintClipped(paint: (canvas: PlotCanvas) => void): void {
    const { context, box } = this;
    context.save();
    context.beginPath();
    context.rect(box.left, box.top, box.width, box.height);
    context.clip();
    context.font = `${11.5 * this.pixelRatio}px ${this.scene.theme.font}`;
    context.textAlign = "left";
    context.textBaseline = "top";
    context.lineJoin = "bevel";
    paint(this);
    context.restore();
  }

  toX(step: number): number {
    const { start, stop } = this.scene.range;
    return this.box.left + ((step - start) * this.box.width) / (stop - start);
  }

  setColor(color: string, alpha = 1): void {
    this.context.fillStyle = this.context.strokeStyle = color;
    this.context.globalAlpha = alpha;
  }

  /** Draws `text` on a background rectangle, so that it is readable over the data. */
  drawLabel(text: string, x: number, y: number, color = this.scene.theme.text): void {
    const { context, pixelRatio } = this;
    this.setColor(this.scene.theme.background, 0.75);
    context.fillRect(
      x - 2 * pixelRatio,
      y - pixelRatio,
      context.measureText(text).width + 4 * pixelRatio,
      13 * pixelRatio,
    );
    this.setColor(color, 0.9);
    context.fillText(text, x, y);
  }

  fillPolygon(...corners: [number, number][]): void {
    this.context.beginPath();
    for (const [x, y] of corners) this.context.lineTo(x, y);
    this.context.fill();
  }
}
