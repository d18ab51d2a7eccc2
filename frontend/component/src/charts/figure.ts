// The interface between a plot and what it draws.

import type { SignalInfo } from "../protocol";
import type { Cell } from "./download";
import type { PlotCanvas } from "./plot-canvas";
import type { Scene } from "./scene";

export interface Pointer {
  /** The horizontal position, as a fraction of the plot's width. */
  xFraction: number;
  /** The vertical position from the top, as a fraction of the plot's height. */
  yFraction: number;
  figure: Figure;
  /** The plot's width, and the pointer's window coordinates, in pixels. */
  width: number;
  x: number;
  y: number;
}

export interface Cursor {
  step: number;
  pointer: Pointer;
}

export interface Tick {
  /** The position from the bottom or the left, as a fraction of the plot's size. */
  position: number;
  label: string;
}

export interface LegendEntry {
  label: string;
  color: string;
}

/** What a panel draws against the steps: curves, a heat map, or the runs' lanes. */
export interface Figure {
  legend: HTMLElement;
  /** Whether the vertical axis labels rows, in which case it has no grid. */
  hasRows: boolean;
  /** Fits the vertical axis to `height` pixels and returns its ticks. Called before each `paint`. */
  computeTicks(scene: Scene, height: number): Tick[];
  paint(canvas: PlotCanvas): void;
  /** Updates the legend. Returns the signals that have no value in view. */
  updateText(scene: Scene, cursor: Cursor | null): SignalInfo[];
  /** Returns the legend of a downloaded SVG file. */
  getLegendEntries?(scene: Scene): LegendEntry[];
  /** Returns the header and the rows of a downloaded CSV file. */
  getRows(scene: Scene): Cell[][];
}
