// A heat map of a per-dimension signal, with one row per dimension.

import { createElement, setText } from "../dom";
import { clamp, formatTick, formatValue } from "../numbers";
import type { SignalInfo } from "../protocol";
import { findIndexAtOrBefore, type History } from "../stream/history";
import { markCommands } from "./annotations";
import { getTrackRows } from "./chart-data";
import type { DimensionSelection } from "./dimensions";
import type { Cell } from "./download";
import type { Cursor, Figure, LegendEntry, Tick } from "./figure";
import type { PlotCanvas } from "./plot-canvas";
import type { Scene } from "./scene";

// Blue and vermilion are distinguishable under all common kinds of colour blindness. Zero is transparent.
const [NEGATIVE_COLOR, POSITIVE_COLOR] = [
  [31, 127, 212],
  [226, 84, 12],
] as const;
// In pixels.
const MIN_ROW_HEIGHT = 2;
const MIN_LABEL_SPACING = 14;
// In characters. Longer labels are drawn inside the plot, so that its step axis aligns with other panels.
const MAX_AXIS_LABEL_LENGTH = 7;

export class HeatFigure implements Figure {
  readonly hasRows = true;
  readonly legend: HTMLElement;
  private readonly dimension = createElement("span");
  private readonly value = createElement("b");
  private readonly cells = document.createElement("canvas");
  /** If the dimensions do not all fit, each row shows the largest magnitude among several. */
  private rowCount = 1;
  private ticks: Tick[] = [];
  private readonly hasInnerLabels: boolean;

  constructor(
    private readonly signal: SignalInfo,
    private readonly limit: number,
    private readonly dimensions: DimensionSelection,
    private readonly history: History,
  ) {
    this.hasInnerLabels = dimensions.allLabels.some((label) => label.length > MAX_AXIS_LABEL_LENGTH);
    const bar = createElement("i");
    bar.style.background = `linear-gradient(to right, rgb(${NEGATIVE_COLOR}), transparent, rgb(${POSITIVE_COLOR}))`;
    const key = createElement("span", { class: "key" }, `≤ ${formatTick(-limit)}`, bar, `≥ ${formatTick(limit)}`);
    this.legend = createElement(
      "div",
      { class: "legend" },
      createElement("output", {}, this.dimension, " ", this.value),
      key,
    );
  }

  private get labels(): string[] {
    return this.dimensions.labels;
  }

  computeTicks(_: Scene, height: number): Tick[] {
    const { labels } = this;
    this.rowCount = clamp(Math.floor(height / MIN_ROW_HEIGHT), 1, labels.length);
    const stride = Math.ceil((MIN_LABEL_SPACING * labels.length) / height);
    const all = labels.map((label, i) => ({ position: 1 - (i + 0.5) / labels.length, label }));
    // Each tick labels the middle of its rows. The last is omitted if the edge would clip it.
    this.ticks = all
      .filter((_, i) => i % stride === Math.floor(stride / 2) && i + stride / 2 <= labels.length)
      .reverse();
    return this.hasInnerLabels ? [] : this.ticks;
  }

  paint(canvas: PlotCanvas): void {
    const { context, box, scene } = canvas;
    const { steps, end } = this.history.getEnvelope(this.signal.name);
    const image = new ImageData(Math.max(Math.round(box.width), 1), this.rowCount);
    const getColumn = (step: number) => clamp(Math.round(canvas.toX(step) - box.left), 0, image.width);
    const edges = [...steps, end].map(getColumn);
    for (let row = 0; row < this.rowCount; row++) {
      const series = this.getRowDimensions(row).map((dimension) => this.history.getValues(this.signal.name, dimension));
      let value = 0;
      for (let i = 0; i < steps.length; i++) {
        for (const values of series) if (Math.abs(values[i] as number) > Math.abs(value)) value = values[i] as number;
        const [left, right] = [edges[i] as number, edges[i + 1] as number];
        // Samples that share a pixel are pooled like the dimensions, except those before the view.
        if (right === left && left > 0) continue;
        const [red, green, blue] = value < 0 ? NEGATIVE_COLOR : POSITIVE_COLOR;
        const alpha = (255 * Math.abs(value)) / this.limit;
        for (let offset = 4 * (row * image.width + left); offset < 4 * (row * image.width + right); offset += 4) {
          image.data[offset] = red;
          image.data[offset + 1] = green;
          image.data[offset + 2] = blue;
          image.data[offset + 3] = alpha;
        }
        value = 0;
      }
    }
    [this.cells.width, this.cells.height] = [image.width, image.height];
    this.cells.getContext("2d")?.putImageData(image, 0, 0);
    context.imageSmoothingEnabled = false;
    context.drawImage(this.cells, box.left, box.top, box.width, box.height);
    markCommands(canvas, scene.timeline);
    if (!this.hasInnerLabels) return;
    for (const { position, label } of this.ticks)
      canvas.drawLabel(
        label,
        box.left + 4 * canvas.pixelRatio,
        box.top + (1 - position) * box.height - 6 * canvas.pixelRatio,
      );
  }

  /** Shows the value of the row under the pointer, or else of the dimension with the largest magnitude. */
  updateText({ range }: Scene, cursor: Cursor | null): SignalInfo[] {
    const { name } = this.signal;
    const i = findIndexAtOrBefore(this.history.getEnvelope(name).steps, cursor?.step ?? range.stop - 1);
    const yFraction = cursor?.pointer.figure === this ? cursor.pointer.yFraction : null;
    const row = yFraction === null ? null : clamp(Math.floor(yFraction * this.rowCount), 0, this.rowCount - 1);
    let largest: { label: string; value: number } | null = null;
    for (const dimension of row === null ? this.labels.keys() : this.getRowDimensions(row)) {
      const value = this.history.getValues(name, dimension)[i] as number;
      if (Math.abs(value) > Math.abs(largest?.value ?? 0) || (largest === null && value === 0))
        largest = { label: this.labels[dimension] ?? "", value };
    }
    setText(
      this.dimension,
      `${row === null ? `largest of ${this.dimensions.countText}: ` : ""}${largest?.label ?? ""}`,
    );
    setText(this.value, largest === null ? "–" : formatValue(largest.value));
    return largest === null ? [this.signal] : [];
  }

  getLegendEntries(): LegendEntry[] {
    return [
      { label: `≤ ${formatTick(-this.limit)}`, color: `rgb(${NEGATIVE_COLOR})` },
      { label: `≥ ${formatTick(this.limit)}`, color: `rgb(${POSITIVE_COLOR})` },
    ];
  }

  getRows({ range }: Scene): Cell[][] {
    return getTrackRows(
      this.labels.map((label, i) => [label, this.history.getDimension(this.signal.name, i)]),
      range,
    );
  }

  private getRowDimensions(row: number): number[] {
    const getRowStart = (index: number) => Math.floor((index * this.labels.length) / this.rowCount);
    return Array.from({ length: getRowStart(row + 1) - getRowStart(row) }, (_, i) => getRowStart(row) + i);
  }
}
