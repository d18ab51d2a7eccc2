// Maps numbers to colours. Both palettes are distinguishable under the common kinds of colour blindness.

import { clamp } from "../numbers";

type Rgb = [number, number, number];

// Samples of viridis.
const SEQUENTIAL: Rgb[] = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];
const DIVERGING: Rgb[] = [
  [20, 101, 178],
  [243, 243, 243],
  [205, 72, 8],
];

export class ColorScale {
  constructor(
    readonly low: number,
    readonly high: number,
    private readonly stops = SEQUENTIAL,
  ) {}

  /** Returns a scale from the minimum of `values` to their maximum. */
  static fromValues(values: number[]): ColorScale {
    return values.length === 0 ? new ColorScale(0, 0) : new ColorScale(Math.min(...values), Math.max(...values));
  }

  /** Returns a scale for `values` that is symmetric about zero. */
  static fromDifferences(values: number[]): ColorScale {
    const limit = Math.max(0, ...values.map(Math.abs));
    return new ColorScale(-limit, limit, DIVERGING);
  }

  getColor(value: number): number[] {
    const fraction = this.high > this.low ? (value - this.low) / (this.high - this.low) : 0.5;
    const position = clamp(fraction, 0, 1) * (this.stops.length - 1);
    const index = Math.min(Math.floor(position), this.stops.length - 2);
    const [from, to] = this.stops.slice(index) as [Rgb, Rgb];
    return from.map((channel, i) => channel + (position - index) * ((to[i] as number) - channel));
  }
}
