// The choices of a run's pace, in steps per second. Null is full speed.

import { formatCount, formatSpeed } from "../numbers";

const PACES = [10, 100, 500, 2_000, 10_000, 50_000, 200_000];

export function formatPace(pace: number | null, realTimePace: number | null): string {
  if (pace === null) return "full speed";
  const speed = Number.isInteger(pace) ? formatCount(pace) : formatSpeed(pace);
  return pace === realTimePace ? `real time (${speed}/s)` : `${speed} steps/s`;
}

/** Lists the paces in `select`, and selects `currentPace`. */
export function renderPaces(select: HTMLSelectElement, currentPace: number | null, realTimePace: number | null): void {
  const paces = [...new Set([...PACES, currentPace, realTimePace])].filter((pace) => pace !== null);
  select.replaceChildren(
    ...[...paces.sort((a, b) => a - b), null].map(
      (pace) => new Option(formatPace(pace, realTimePace), `${pace ?? ""}`, false, pace === currentPace),
    ),
  );
}

export const readPace = ({ value }: HTMLSelectElement): number | null => Number(value) || null;
