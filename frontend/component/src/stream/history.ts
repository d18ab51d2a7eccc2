// The client's copy of a run's data: the buckets and samples of the current view.

import type { SignalInfo } from "../protocol";
import { type Frame, STATISTIC_COUNT } from "./frame";

/** A series over time. Entry i covers `width` steps from `steps[i]`. */
export interface Track {
  steps: number[];
  width: number;
  low: number[];
  mean: number[];
  high: number[];
  /** How many of each entry's values were not finite. */
  nonFiniteCounts: number[];
  /** Whether the entries are samples, each of which holds until the next. */
  sampled: boolean;
  /** Whether the samples are probes, which say nothing about the steps between them. */
  probed?: boolean;
  /** One past the run's newest step. */
  end: number;
}

/** The samples of this group have one value per layer, and repeat the latest probe. */
export const PROBED_GROUP = "Plasticity";

/** Returns the index of the last of the ascending `steps` that is at most `step`, or −1. */
export function findIndexAtOrBefore(steps: number[], step: number): number {
  let [low, high] = [0, steps.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((steps[middle] as number) <= step) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** Columns of equal length, with one row per step. */
class Table {
  readonly steps: number[] = [];
  private readonly columns: number[][] = [];

  getColumn(index: number): number[] {
    while (this.columns.length <= index) this.columns.push([]);
    return this.columns[index] as number[];
  }

  getTrack(firstColumn: number, width: number, sampled: boolean, end: number): Track {
    const getStatistic = (statistic: number) => this.getColumn(firstColumn + statistic);
    return {
      steps: this.steps,
      width,
      low: getStatistic(0),
      mean: getStatistic(1),
      high: getStatistic(2),
      nonFiniteCounts: getStatistic(3),
      sampled,
      end,
    };
  }

  dropFrom(step: number): void {
    const length = findIndexAtOrBefore(this.steps, step - 1) + 1;
    for (const column of [this.steps, ...this.columns]) column.length = length;
  }

  /** Keeps the row that `step` falls in. */
  dropBefore(step: number): void {
    const count = findIndexAtOrBefore(this.steps, step);
    if (count > 0) for (const column of [this.steps, ...this.columns]) column.splice(0, count);
  }
}

/** Steps are stored relative to `alignmentStep`, so that runs aligned on different steps share one axis. */
export class History {
  /** The number of steps per bucket. */
  width = 1;
  /** The number of dimensions of each sampled signal. */
  sizes: Record<string, number> = {};
  private alignmentStep = 0;
  private end = 0;
  private readonly buckets = new Table();
  /** For each sampled signal: the statistics across its dimensions, then one column per dimension. */
  private readonly samples = new Map<string, Table>();

  private signals: { series: SignalInfo[]; samples: SignalInfo[] } = { series: [], samples: [] };
  private probeInterval = 1;

  setSignals(series: SignalInfo[], samples: SignalInfo[], probeInterval: number): void {
    this.probeInterval = probeInterval;
    this.signals = { series, samples };
  }

  setAlignmentStep(alignmentStep: number): void {
    const shift = this.alignmentStep - alignmentStep;
    for (const { steps } of [this.buckets, ...this.samples.values()])
      for (const [i, step] of steps.entries()) steps[i] = step + shift;
    this.end += shift;
    this.alignmentStep = alignmentStep;
  }

  add({ header, buckets, samples, sampleSteps }: Frame): void {
    const { first, count, width } = header;
    const replacedFrom = header.reset ? Number.NEGATIVE_INFINITY : first * width - this.alignmentStep;
    this.width = width;
    this.sizes = header.sample_sizes;
    this.end = header.step - this.alignmentStep;
    this.buckets.dropFrom(replacedFrom);
    for (let i = 0; i < count; i++) this.buckets.steps.push((first + i) * width - this.alignmentStep);
    for (let c = 0; c < this.signals.series.length * STATISTIC_COUNT; c++) {
      const column = this.buckets.getColumn(c);
      for (let i = 0; i < count; i++) column.push(buckets[c * count + i] as number);
    }
    for (const table of this.samples.values()) table.dropFrom(replacedFrom);
    for (const [name, values] of samples) {
      const size = header.sample_sizes[name] ?? 0;
      const table = this.getSampleTable(name);
      const mayBeMissing = this.signals.samples.some((signal) => signal.name === name && signal.nan_condition);
      const isProbed = this.isProbed(name);
      sampleSteps.forEach((sampleStep, i) => {
        // Each probe is kept once, at the step at which it was taken. There is none at step 0.
        const step = isProbed ? sampleStep - (sampleStep % this.probeInterval) : sampleStep;
        if (isProbed && (step === 0 || step - this.alignmentStep === table.steps.at(-1))) return;
        addSample(table, step - this.alignmentStep, values.subarray(i * size, (i + 1) * size), mayBeMissing);
      });
    }
  }

  dropBefore(step: number): void {
    for (const table of [this.buckets, ...this.samples.values()]) table.dropBefore(step - this.alignmentStep);
  }

  getSeries(name: string): Track {
    const index = this.signals.series.findIndex((signal) => signal.name === name);
    return (index < 0 ? new Table() : this.buckets).getTrack(
      Math.max(index, 0) * STATISTIC_COUNT,
      this.width,
      false,
      this.end,
    );
  }

  /** A sampled signal's range over all its dimensions. */
  getEnvelope(name: string): Track {
    return { ...this.getSampleTable(name).getTrack(0, 1, true, this.end), probed: this.isProbed(name) };
  }

  getDimension(name: string, index: number): Track {
    const values = this.getValues(name, index);
    return { ...this.getEnvelope(name), low: values, mean: values, high: values };
  }

  /** One dimension's samples, at the steps of the envelope. */
  getValues(name: string, index: number): number[] {
    return this.getSampleTable(name).getColumn(STATISTIC_COUNT + index);
  }

  private isProbed(name: string): boolean {
    return this.signals.samples.some((signal) => signal.name === name && signal.group === PROBED_GROUP);
  }

  private getSampleTable(name: string): Table {
    const table = this.samples.get(name) ?? new Table();
    this.samples.set(name, table);
    return table;
  }
}

function addSample(table: Table, step: number, values: Float32Array, mayBeMissing: boolean): void {
  let nonFiniteCount = 0;
  let [low, high, sum, finiteCount] = [Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY, 0, 0];
  for (let dimension = 0; dimension < values.length; dimension++) {
    const value = values[dimension] as number;
    table.getColumn(STATISTIC_COUNT + dimension).push(Number.isFinite(value) ? value : Number.NaN);
    if (!Number.isFinite(value)) {
      if (!(mayBeMissing && Number.isNaN(value))) nonFiniteCount++;
      continue;
    }
    low = Math.min(low, value);
    high = Math.max(high, value);
    sum += value;
    finiteCount++;
  }
  table.steps.push(step);
  [finiteCount ? low : Number.NaN, sum / finiteCount, finiteCount ? high : Number.NaN, nonFiniteCount].forEach(
    (value, c) => {
      table.getColumn(c).push(value);
    },
  );
}
