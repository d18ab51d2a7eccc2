// The data behind a panel's drawing, as the rows of a CSV file.

import type { Track } from "../stream/history";
import type { Cell } from "./download";
import type { Timeline } from "./timeline";
import type { Range } from "./viewport";

/** Returns one row per bucket or sample of each named track in `range`, omitting those that have no value. */
export function getTrackRows(tracks: [string, Track][], range: Range): Cell[][] {
  const rows = tracks.flatMap(([name, { steps, width, low, mean, high, nonFiniteCounts, end }]) =>
    steps.flatMap((step, i) => {
      const isEmpty = Number.isNaN(mean[i]) && !nonFiniteCounts[i];
      if (isEmpty || step + width <= range.start || step >= range.stop) return [];
      const values = [low, mean, high].map((statistic) => shortenFloat32(statistic[i] as number));
      return [[name, step, Math.max(Math.min(step + width, end) - 1, step), ...values, nonFiniteCounts[i] ?? 0]];
    }),
  );
  return [["curve", "first_step", "last_step", "minimum", "mean", "maximum", "not_finite"], ...rows];
}

/** Returns one row per regime span and marker of each named lane. */
export function getLaneRows(lanes: [string, Timeline][]): Cell[][] {
  const rows = lanes.flatMap(([name, { spans, markers }]) => [
    ...spans.map(({ start, stop, regime, drift }) => [name, drift ? "drift" : "regime", start, stop - 1, regime]),
    ...markers.filter(({ kind }) => kind !== "pin").map(({ step, kind, summary }) => [name, kind, step, step, summary]),
  ]);
  return [["lane", "kind", "first_step", "last_step", "label"], ...rows];
}

/** Returns the shortest decimal that rounds to the same float32 as `value`, such as 0.1 for 0.10000000149. */
function shortenFloat32(value: number): number {
  const candidates = [6, 7, 8, 9].map((digits) => Number(value.toPrecision(digits)));
  return candidates.find((candidate) => Math.fround(candidate) === Math.fround(value)) ?? value;
}
