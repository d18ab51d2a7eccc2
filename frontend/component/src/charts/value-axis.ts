// A panel's vertical axis: its scale, its extent and its ticks.

import { formatPercent, formatTick } from "../numbers";
import { findIndexAtOrBefore } from "../stream/history";
import type { Curve } from "./curves";
import type { Tick } from "./figure";
import type { Panel } from "./panels";
import type { Range } from "./viewport";

const TICK_SPACING = 19;
// Fractions of the range. Wide panels need more space at the top for regime labels.
const [BOTTOM_PADDING, TOP_PADDING, LABEL_PADDING] = [0.05, 0.08, 0.2];

export class ValueAxis {
  /** Maps a value to a coordinate that is linear on the screen. `invert` is the inverse. */
  private readonly transform: (value: number) => number;
  private readonly invert: (position: number) => number;
  private bottom = 0;
  private top = 1;

  constructor(
    private readonly panel: Panel,
    private readonly isLog: boolean,
  ) {
    const threshold = panel.linearThreshold;
    if (isLog)
      [this.transform, this.invert] = [(value) => Math.log10(Math.max(value, 1e-45)), (position) => 10 ** position];
    else if (threshold)
      [this.transform, this.invert] = [(value) => Math.asinh(value / threshold), (at) => threshold * Math.sinh(at)];
    else this.transform = this.invert = (value) => value;
  }

  /** Returns the height of `value` as a fraction of the plot's. On a logarithmic axis, zero is at the bottom. */
  getPosition = (value: number): number =>
    Math.max((this.transform(value) - this.bottom) / (this.top - this.bottom), 0);

  format = (value: number): string => (this.panel.isRate ? formatPercent(value) : formatTick(value));

  /** Sets the extent to cover all values of `curves` in `range`. */
  fit(curves: Curve[], range: Range): void {
    let low = this.panel.isRate ? 0 : (this.panel.guide?.value ?? Number.POSITIVE_INFINITY);
    let high = this.panel.isRate ? 0.01 : (this.panel.guide?.value ?? Number.NEGATIVE_INFINITY);
    const floor = this.isLog ? 0 : Number.NEGATIVE_INFINITY;
    for (const { track, marks } of curves) {
      const end = findIndexAtOrBefore(track.steps, range.stop - 1);
      for (const values of marks === "line" ? [track.mean] : [track.low, track.high]) {
        for (let i = Math.max(findIndexAtOrBefore(track.steps, range.start), 0); i <= end; i++) {
          const value = values[i] as number;
          if (value < low && value > floor) low = value;
          if (value > high && value > floor && value < Number.POSITIVE_INFINITY) high = value;
        }
      }
    }
    if (low > high) [low, high] = this.isLog ? [0.1, 10] : [0, 1];
    this.setExtent(low, high);
  }

  /** Sets the extent to cover the values from `low` to `high`, with padding. */
  setExtent(low: number, high: number): void {
    let [bottom, top] = [this.transform(low), this.transform(high)];
    // A minimum extent keeps rounding noise in a constant series from being magnified.
    const minExtent = this.isLog ? 0.02 : 0.01 * Math.max(Math.abs(bottom), Math.abs(top)) || 1;
    if (top - bottom < minExtent) [bottom, top] = [(bottom + top - minExtent) / 2, (bottom + top + minExtent) / 2];
    const [below, above] = [BOTTOM_PADDING, this.panel.wide ? LABEL_PADDING : TOP_PADDING];
    [this.bottom, this.top] = [bottom - below * (top - bottom), top + above * (top - bottom)];
  }

  getTicks(height: number, format = this.format): Tick[] {
    return this.computeTicks(height).map((value) => ({ position: this.getPosition(value), label: format(value) }));
  }

  /** Returns round tick values with enough spacing for a plot of `height` pixels. */
  private computeTicks(height: number): number[] {
    const [min, max] = [this.invert(this.bottom), this.invert(this.top)];
    const gap = ((this.top - this.bottom) * TICK_SPACING) / Math.max(height, TICK_SPACING);
    const threshold = this.panel.linearThreshold;
    const withinADecade = min * max > 0 && Math.max(max / min, min / max) < 10;
    let candidates: number[];
    if (this.isLog && max / min > 5) {
      const stride = Math.ceil(gap);
      const decades = getMultiples(stride, Math.floor(Math.log10(min)), Math.log10(max)).map((power) => 10 ** power);
      candidates = [1, ...(gap < 0.3 ? [2, 5] : gap < 0.47 ? [3] : [])].flatMap((m) => decades.map((d) => m * d));
    } else if (threshold && Math.max(max, -min) > 2 * threshold && !withinADecade) {
      const decades = getMultiples(1, Math.log10(threshold), Math.log10(Math.max(max, -min))).map(
        (power) => 10 ** power,
      );
      const sizes = [1, ...decades, ...(gap < 1 ? decades.map((decade) => 3 * decade) : [])];
      candidates = [0, ...sizes.flatMap((size) => [size, -size])];
    } else {
      // Measured at both ends, since a non-linear axis is denser at one of them.
      const minSpacing = Math.max(max - this.invert(this.top - gap), this.invert(this.bottom + gap) - min);
      const decade = 10 ** Math.floor(Math.log10(minSpacing));
      return getMultiples(decade * ([1, 2, 5].find((m) => m * decade >= minSpacing) ?? 10), min, max);
    }
    const ticks: number[] = [];
    for (const value of candidates) {
      const crowded = ticks.some((tick) => Math.abs(this.transform(tick) - this.transform(value)) < 0.6 * gap);
      if (value >= min && value <= max && !crowded) ticks.push(value);
    }
    return ticks.sort((a, b) => a - b);
  }
}

export function getMultiples(unit: number, from: number, to: number): number[] {
  const first = Math.ceil(from / unit);
  return Array.from({ length: Math.floor(to / unit) - first + 1 }, (_, i) => (first + i) * unit + 0);
}
